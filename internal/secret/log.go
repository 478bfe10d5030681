package secret

import (
	"bytes"
	"encoding/json"

	"github.com/rs/zerolog"
)

// Logger returns a logger that masks each entry, and passes it on to log.
func (s *Set) Logger(log zerolog.Logger) zerolog.Logger {
	if !s.masks() {
		return log
	}
	return zerolog.New(maskedLog{s, log}).Level(log.GetLevel())
}

// maskedLog decodes entries, since a logger does not give up its writer.
type maskedLog struct {
	set *Set
	log zerolog.Logger
}

func (m maskedLog) Write(entry []byte) (int, error) { return m.WriteLevel(zerolog.NoLevel, entry) }

func (m maskedLog) WriteLevel(level zerolog.Level, entry []byte) (int, error) {
	var fields map[string]any
	decoder := json.NewDecoder(bytes.NewReader(entry))
	decoder.UseNumber()
	if err := decoder.Decode(&fields); err != nil {
		return 0, err
	}
	m.mask(fields)
	message, _ := fields[zerolog.MessageFieldName].(string)
	delete(fields, zerolog.MessageFieldName)
	delete(fields, zerolog.LevelFieldName)
	m.log.WithLevel(level).Fields(fields).Msg(message)
	return len(entry), nil
}

func (m maskedLog) mask(value any) any {
	switch v := value.(type) {
	case string:
		return m.set.Mask(v)
	case []any:
		for i := range v {
			v[i] = m.mask(v[i])
		}
	case map[string]any:
		for key := range v {
			v[key] = m.mask(v[key])
		}
	}
	return value
}
