package trellis

import (
	"errors"
	"fmt"

	"github.com/trellis-flow/trellis/internal/catalog/loader"
	"github.com/trellis-flow/trellis/internal/view"
)

// The errors that a Server's methods wrap.
var (
	// ErrNotFound is for a workflow or a run that does not exist.
	ErrNotFound = errors.New("not found")
	// ErrConflict is for a workflow's name, or a run's id, that something else has.
	ErrConflict = errors.New("already taken")
	// ErrInput is for input that does not fit a workflow's start node.
	ErrInput = errors.New("input does not fit")
)

var errNilWorkflow = errors.New("the workflow is nil; make one with graph.New")

// LoadError says why a workflow could not be registered.
type LoadError struct {
	// Target is the target, or the name of a workflow that has none.
	Target string
	// Stage is how far the load got: "target" (it is malformed), "import" (it is not
	// found, does not compile, or dies or hangs at start), "attribute", "finalize"
	// (the graph has defects), "plugins" or "register" (the name is not allowed).
	Stage string
	// Detail is the whole cause, such as all that the compiler said.
	Detail string

	cause error
}

// Error returns the text of every failure, if several targets were loaded together. The fields are those of the first.
func (e *LoadError) Error() string {
	if e.cause == nil {
		return fmt.Sprintf("cannot load %s (%s): %s", e.Target, e.Stage, e.Detail)
	}
	return e.cause.Error()
}

// Unwrap returns the underlying error.
func (e *LoadError) Unwrap() error { return e.cause }

// RunError says that a run ended without completing.
type RunError struct {
	RunID string
	// Status is "failed" or "cancelled".
	Status string
	// Code and Message say why a run failed. TaskID is the task to retry, if one is to blame.
	Code, Message, TaskID string
}

func (e *RunError) Error() string {
	if e.Message == "" {
		return fmt.Sprintf("run %s %s", e.RunID, e.Status)
	}
	return fmt.Sprintf("run %s %s: %s", e.RunID, e.Status, e.Message)
}

// sentinelError is an error that also matches a sentinel.
type sentinelError struct {
	error
	sentinel error
}

func (m sentinelError) Unwrap() []error { return []error{m.error, m.sentinel} }

// public lets callers outside this module tell what kind of error err is.
func public(err error) error {
	if e, ok := errors.AsType[*loader.Error](err); ok {
		return &LoadError{Target: e.Target, Stage: string(e.Stage), Detail: e.Detail, cause: err}
	}
	sentinels := map[view.Code]error{view.CodeNotFound: ErrNotFound, view.CodeConflict: ErrConflict, view.CodeInvalidInput: ErrInput}
	if sentinel := sentinels[view.CodeOf(err)]; sentinel != nil {
		return sentinelError{err, sentinel}
	}
	return err
}
