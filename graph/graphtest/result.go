package graphtest

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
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
	// Err is nil if the run completed. Its text starts with the failure's code, such as dead_letter or join_incomplete,
	// or with cancelled.
	Err error
	// FinallyErr is the failure of the Finally node, which changes no outcome.
	FinallyErr error
	// Output is nil unless the run completed.
	Output json.RawMessage
	// Tasks is in order of creation; Questions and Sessions, in the order in which they were dealt with,
	// and with those of the run's descendants.
	Tasks     []Task
	Questions []Question
	Sessions  []Session
	// Calls holds the run's own children, in the order in which they were started.
	Calls []Call
	// Log holds the lines of the run's own work log.
	Log []string
	// Workspace is the run's directory.
	Workspace string
}

// Task is one visit to a node.
type Task struct {
	ID, Node string
	// Status is done, dead_letter or cancelled.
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

func (r *run) conclude(log []string) {
	result, summary := &r.result, r.m.Summary()
	result.Log, result.Workspace = log, summary.Workspace
	for _, t := range r.m.Tasks {
		result.Tasks = append(result.Tasks, Task{ID: machine.TaskID(t.N), Node: t.Node, Status: string(t.Status), Attempts: t.Attempt, Error: t.Error})
	}
	if summary.FinallyError != "" {
		result.FinallyErr = errors.New(summary.FinallyError)
	}
	switch {
	case summary.Error != nil:
		result.Err = fmt.Errorf("%s: %s", summary.Error.Code, cmp.Or(r.scriptedError, summary.Error.Message))
	case summary.Status == machine.Cancelled:
		result.Err = errors.New("cancelled: the run was cancelled")
	default:
		var values []json.RawMessage
		for _, v := range r.m.Output() {
			values = append(values, v.JSON)
		}
		if len(values) == 1 {
			result.Output = values[0]
		} else {
			result.Output, _ = schema.Encode(values) // each is JSON already
		}
	}
}

// memoryLog is the wire.Services of runs whose values are all inline.
type memoryLog struct {
	mu      sync.Mutex
	lines   map[string][]string // by run
	secrets map[string]string
}

func (l *memoryLog) Secret(_ context.Context, name string) (string, error) {
	if value, ok := l.secrets[name]; ok {
		return value, nil
	}
	return "", fmt.Errorf("there is no secret %q; give it with graphtest.Secret", name)
}

func (l *memoryLog) Log(_ context.Context, run string, entry wire.LogEntry) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.lines == nil {
		l.lines = map[string][]string{}
	}
	l.lines[run] = append(l.lines[run], entry.Text)
	return nil
}

func (l *memoryLog) Load(_ context.Context, _ string, v wire.Value) (json.RawMessage, error) {
	return v.JSON, nil
}

func (l *memoryLog) of(run string) []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.lines[run])
}
