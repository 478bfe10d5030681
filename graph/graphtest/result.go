package graphtest

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/schema"
	"github.com/trellis-flow/trellis/internal/wire"
)

// Result is how a run went.
type Result struct {
	// Err is nil if the run completed. Its text starts with the failure's code, such as dead_letter or join_incomplete.
	Err error
	// Output is nil unless the run completed.
	Output json.RawMessage
	// Tasks is in order of creation; Questions and Sessions, in the order in which they were dealt with.
	Tasks     []Task
	Questions []Question
	Sessions  []Session
	// Log holds the lines of the work log.
	Log []string
}

// Task is one visit to a node.
type Task struct {
	ID, Node string
	// Status is done or dead_letter.
	Status   string
	Attempts int
	Error    string
}

// Path returns the node of each task.
func (r *Result) Path() []string {
	nodes := make([]string, len(r.Tasks))
	for i, t := range r.Tasks {
		nodes[i] = t.Node
	}
	return nodes
}

// Output returns a run's output as a T. It fails the test if the run failed or the output does not fit.
func Output[T any](tb testing.TB, r *Result) T {
	tb.Helper()
	var output T
	if r.Err != nil {
		tb.Fatalf("graphtest: the run failed: %v", r.Err)
	}
	if err := schema.Decode(r.Output, &output); err != nil {
		tb.Fatalf("graphtest: the output %s does not fit %T: %v", r.Output, output, err)
	}
	return output
}

func (d *driver) conclude() *Result {
	r := &d.result
	r.Log = d.log.all()
	for _, t := range d.m.Tasks {
		r.Tasks = append(r.Tasks, Task{ID: machine.TaskID(t.N), Node: t.Node, Status: string(t.Status), Attempts: t.Attempt, Error: t.Error})
	}
	if failure := d.m.Summary().Error; failure != nil {
		r.Err = fmt.Errorf("%s: %s", failure.Code, failure.Message)
		return r
	}
	var values []json.RawMessage
	for _, v := range d.m.Output() {
		values = append(values, v.JSON)
	}
	if len(values) == 1 {
		r.Output = values[0]
	} else {
		r.Output, _ = schema.Encode(values) // each is JSON already
	}
	return r
}

// memoryLog is the wire.Services of a run whose values are all inline.
type memoryLog struct {
	mu    sync.Mutex
	lines []string
}

func (l *memoryLog) Log(_ context.Context, _ string, entry wire.LogEntry) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lines = append(l.lines, entry.Text)
	return nil
}

func (l *memoryLog) Load(_ context.Context, _ string, v wire.Value) (json.RawMessage, error) {
	return v.JSON, nil
}

func (l *memoryLog) all() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.lines)
}
