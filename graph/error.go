package graph

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/trellis-flow/trellis/internal/flow"
)

// ErrNoAnswer is what [Ask] returns when its time has run out. A body that returns it is not retried.
var ErrNoAnswer = flow.ErrNoAnswer

// NonRetryable makes err dead-letter its task at once, however it is wrapped. It returns nil for nil.
func NonRetryable(err error) error { return flow.Final(err) }

// Fault returns a graph error: a mistake in the workflow itself. The task that ctx belongs to is
// dead-lettered even if its body drops the error, so a helper that returns no error can call it too.
func Fault(ctx context.Context, format string, args ...any) error {
	return flow.Fault(ctx, format, args...)
}

// Error lists the defects of a workflow.
type Error struct {
	Workflow string
	Defects  []Defect
}

// Defect is one thing that is wrong with a workflow.
type Defect struct {
	// Node is empty for a defect of the whole workflow.
	Node    string
	File    string
	Line    int
	Message string
}

// Error gives each defect a line, which starts with its file and line.
func (e *Error) Error() string {
	dir, _ := os.Getwd() // without it, paths stay absolute
	lines := make([]string, len(e.Defects))
	for i, d := range e.Defects {
		file, subject := d.File, "workflow "+e.Workflow
		if rel, err := filepath.Rel(dir, file); err == nil && filepath.IsLocal(rel) {
			file = rel
		}
		if d.Node != "" {
			subject = "node " + d.Node
		}
		lines[i] = fmt.Sprintf("%s:%d: %s: %s", file, d.Line, subject, d.Message)
	}
	return strings.Join(lines, "\n")
}
