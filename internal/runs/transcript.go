package runs

import (
	"context"
	"io"
	"slices"
	"time"

	"github.com/trellis-flow/trellis/internal/blob"
	"github.com/trellis-flow/trellis/internal/clock"
	"github.com/trellis-flow/trellis/internal/wire"
)

// These bound, in bytes, what a reader that has stalled keeps in memory. A single line may be longer.
const logBudget, transcriptBudget = 256 << 10, 32 << 10

// within returns the lines up to the one that exhausts a budget, and whether one does.
func within(lines []blob.Line, budget int) (_ []blob.Line, full bool) {
	for i, line := range lines {
		if budget -= len(line.Data); budget <= 0 {
			return slices.Clone(lines[:i+1]), true
		}
	}
	return lines, false
}

// Transcript reads the chunks of a task's agent sessions. It is for one goroutine.
type Transcript struct {
	service   *Service
	run, task string
	cursor    string
	// limit is about the number of lines that fill the budget.
	limit int
	// live says that more may be written, as of checked.
	live    bool
	checked time.Time
}

// Transcript opens a task's transcript after a position ("" is the start). It
// ends with what is stored or, with follow, once the task has ended.
func (s *Service) Transcript(ctx context.Context, id, task, after string, follow bool) (*Transcript, error) {
	t := &Transcript{service: s, run: id, task: task, cursor: after, limit: 1}
	if err := t.check(ctx); err != nil {
		return nil, err
	}
	t.live = t.live && follow
	_, err := s.o.Values.Read(ctx, id, wire.TranscriptStream(task), after, 0)
	return t, err
}

func (t *Transcript) check(ctx context.Context) error {
	t.checked = time.Now()
	task, e, err := t.service.task(ctx, t.run, t.task, false)
	if err != nil {
		return err
	}
	// The agents of a cancelled run write their last lines before its execution closes.
	t.live = task.Status.Live() || e.open() && e.summary.Status.Ended()
	return nil
}

// Next waits for lines, each a wire.Chunk, and returns io.EOF at the end.
func (t *Transcript) Next(ctx context.Context) ([]blob.Line, error) {
	for {
		lines, err := t.service.o.Values.Read(ctx, t.run, wire.TranscriptStream(t.task), t.cursor, t.limit)
		switch {
		case err != nil:
			return nil, err
		case len(lines) > 0:
			lines, full := within(lines, transcriptBudget)
			if t.cursor, t.limit = lines[len(lines)-1].Cursor, len(lines); !full {
				t.limit = min(2*t.limit, maxPage)
			}
			return lines, nil
		case !t.live:
			return nil, io.EOF
		}
		if err := clock.Sleep(ctx, 100*time.Millisecond); err != nil {
			return nil, err
		}
		if time.Since(t.checked) > pollInterval || t.service.changes.since(t.run, t.checked) {
			if err := t.check(ctx); err != nil && !transient(err) {
				return nil, err
			}
		}
	}
}
