package subprocess

import (
	"bufio"
	"io"
	"strings"

	"github.com/trellis-flow/trellis/internal/link"
)

const (
	// maxLine is the length at which a printed line is split across log entries.
	maxLine = 16 << 10
	// maxStderrTail bounds what an error quotes of a dead process's output.
	maxStderrTail = 4 << 10
)

// relay logs each line that the process prints, and hands it to keep.
func (p *process) relay(r io.Reader, stream string, keep func(line string)) {
	lines := bufio.NewReaderSize(r, maxLine)
	for origin := (link.Origin{}); ; {
		data, _, err := lines.ReadLine()
		if err != nil {
			return
		}
		line, next, changes := link.CutOrigin(string(data))
		if line != "" || !changes {
			keep(line)
		}
		if strings.TrimSpace(line) != "" {
			entry := p.log.Load().Info().Str("stream", stream)
			if origin.Run != "" {
				entry.Str("run", origin.Run)
			}
			if origin.Task != "" {
				entry.Str("task", origin.Task)
			}
			entry.Msg(line)
		}
		if changes {
			origin = next
		}
	}
}

// stderrTail is the end of a process's standard error. Of the Go runtime's
// report of a crash it is the beginning, where the cause is.
type stderrTail struct {
	text    string
	crashed bool
}

func (w *stderrTail) add(line string) {
	if strings.HasPrefix(line, "panic: ") || strings.HasPrefix(line, "fatal error: ") {
		w.text, w.crashed = "", true
	}
	w.text += line + "\n"
	switch excess := len(w.text) - maxStderrTail; {
	case excess <= 0:
	case w.crashed:
		w.text = w.text[:maxStderrTail]
	default:
		w.text = w.text[excess:]
	}
}

// quote returns the text as the end of a message. It is for use once the process is gone.
func (w *stderrTail) quote() string {
	text := strings.TrimSpace(strings.ToValidUTF8(w.text, ""))
	if text == "" {
		return ""
	}
	return ":\n" + text
}
