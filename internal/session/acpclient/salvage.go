package acpclient

import (
	"bytes"
	"encoding/json"
	"regexp"
)

// messageStart finds where a JSON-RPC message may begin, whichever key comes first.
var messageStart = regexp.MustCompile(`\{\s*"(jsonrpc|id|method|params|result|error)"\s*:`)

// maxFalseStarts bounds the work on a long line that holds no message.
const maxFalseStarts = 32

// salvage receives the messages in a line that has other output too, such as a terminal's escape sequence
// with no newline after it. It returns ErrDamaged if the line begins like a message, and that cannot be read.
func (c *conn) salvage(line []byte) error {
	var noise []byte
	for falseStarts := 0; falseStarts < maxFalseStarts; {
		at := messageStart.FindIndex(line)
		if at == nil {
			break
		}
		noise, line = append(noise, line[:at[0]]...), line[at[0]:]
		var m message
		decoder := json.NewDecoder(bytes.NewReader(line))
		err := decoder.Decode(&m)
		if err == nil && m.JSONRPC == "2.0" && c.receive(m) {
			line = line[decoder.InputOffset():]
			continue
		}
		if err != nil && len(noise) == 0 && bytes.Contains(line, []byte(`"jsonrpc"`)) {
			c.handler.InvalidLine(line)
			return ErrDamaged
		}
		noise, line, falseStarts = append(noise, line[0]), line[1:], falseStarts+1
	}
	c.handler.InvalidLine(append(noise, line...))
	return nil
}
