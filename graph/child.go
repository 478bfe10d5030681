package graph

import (
	"context"
	"errors"
	"path/filepath"
	"reflect"

	"github.com/trellis-flow/trellis/internal/flow"
	"github.com/trellis-flow/trellis/internal/schema"
	"github.com/trellis-flow/trellis/internal/wire"
)

// CallOption configures a [Call].
type CallOption struct{ apply func(*wire.ChildCall) }

// In sets the child's workspace. The default is the parent's, from which a relative path starts too.
func In(dir string) CallOption { return CallOption{func(c *wire.ChildCall) { c.Dir = dir }} }

// Title sets the child's title.
func Title(title string) CallOption { return CallOption{func(c *wire.ChildCall) { c.Title = title }} }

// CallError says that a child run has failed or was cancelled, or could not be started. A body that returns it is not retried.
type CallError struct {
	// RunID is empty if no run was started.
	RunID string `json:"run_id,omitempty"`
	// Code is that of the child's failure, or "cancelled". With no run, it is "not_found", "invalid_input", "invalid" or "limit".
	Code    string `json:"code"`
	Message string `json:"message"`
}

func (e *CallError) Error() string {
	if e.RunID == "" {
		return "the child run cannot be started: " + e.Message
	}
	return "child run " + e.RunID + ": " + e.Message
}

var errCall = flow.Final(errors.New("a call has failed"))

// Unwrap returns an error that is marked as by [NonRetryable].
func (*CallError) Unwrap() error { return errCall }

// Call runs a registered workflow as a child run, and returns its output. input, nil for none, travels as JSON.
// Fields of the output that T lacks are ignored, and a T of struct{} takes any output.
//
// The same call after a crash or a retry finds the same child. A child that does not complete gives a
// [*CallError], and an operator's retry of the task reopens it. Like [Ask], the wait holds no slot and stops
// the node's [Timeout]. A deadline on ctx cancels the child.
func Call[T any](ctx context.Context, workflow string, input any, options ...CallOption) (output T, _ error) {
	call := wire.ChildCall{Workflow: workflow}
	for _, o := range options {
		if o.apply != nil {
			o.apply(&call)
		}
	}
	call.Dir = filepath.Clean(flow.Task(ctx).Path(call.Dir))
	if err := schema.Carries(reflect.TypeFor[T]()); err != nil {
		return output, flow.Fault(ctx, "graph.Call: %s cannot be passed as JSON: %v", schema.Name(reflect.TypeFor[T]()), err)
	}
	if input != nil {
		var err error
		if call.Input.JSON, err = schema.Encode(input); err != nil {
			return output, flow.Fault(ctx, "graph.Call: the input for %s cannot be encoded: %v", workflow, err)
		}
	}
	result, raw, err := flow.Call(ctx, call)
	if err != nil {
		return output, err
	}
	if result.Code != "" {
		return output, new(CallError(result))
	}
	if output, err = readPart[T](raw); err != nil {
		return output, flow.Misfit(ctx, "the output of child run %s: %v", result.RunID, err)
	}
	return output, nil
}
