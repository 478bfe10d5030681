package project

import (
	"bytes"
	"encoding/json"
	"strings"

	"github.com/rs/zerolog"

	"github.com/trellis-flow/trellis/internal/cli/console"
	"github.com/trellis-flow/trellis/internal/logging"
	"github.com/trellis-flow/trellis/internal/settings"
)

// Log is the log of a host that serves one command. It shows warnings and what authors' code prints.
func (p *Project) Log(set *settings.Settings) zerolog.Logger {
	level, _ := logging.ParseLevel(set.LogLevel) // The settings are valid.
	return zerolog.New(consoleLog{p.Console, level == zerolog.DebugLevel}).Level(level).With().Timestamp().Logger()
}

type consoleLog struct {
	console *console.Console
	verbose bool
}

func (g consoleLog) Write(p []byte) (int, error) {
	var event struct{ Level, Stream, Message string }
	if err := json.Unmarshal(p, &event); err != nil {
		return 0, err
	}
	switch {
	case event.Stream != "":
		g.console.Print(console.Faint.Of("  %s │ ", event.Stream), console.Plain.Of("%s", event.Message))
	case g.verbose || event.Level != zerolog.LevelInfoValue:
		var line bytes.Buffer
		if _, err := logging.Console(&line, false).Write(p); err != nil {
			return 0, err
		}
		g.console.Print(console.Faint.Of("%s", strings.TrimSpace(line.String())))
	}
	return len(p), nil
}
