package graph

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"time"

	"github.com/trellis-flow/trellis/internal/flow"
	"github.com/trellis-flow/trellis/internal/schema"
	"github.com/trellis-flow/trellis/internal/wire"
)

// Once calls fn unless the task has already recorded a success under name, in this
// attempt or an earlier one, and returns the value as it comes back from JSON. An
// error is replayed in this attempt only, and frees the name for another try.
// Otherwise a name is used once in a task; a loop-back is a new task.
//
// fn may ask and run agents, with the context that it is given. If the process
// is lost after fn has acted but before its success is recorded, fn runs again.
func Once[T any](ctx context.Context, name string, fn func(context.Context) (T, error)) (T, error) {
	var result T
	if err := schema.Carries(reflect.TypeFor[T]()); err != nil {
		return result, flow.Fault(ctx, "the value of Once %q cannot be recorded: %v", name, err)
	}
	var lost []schema.Problem
	computed := false
	compute := func(ctx context.Context) (json.RawMessage, error) {
		computed = true
		v, err := fn(ctx)
		if err != nil {
			return nil, err
		}
		raw, err := schema.Encode(v)
		if err != nil {
			return nil, flow.Fault(ctx, "the value of Once %q cannot be recorded: %v", name, err)
		}
		return raw, nil
	}
	accept := func(raw json.RawMessage) error {
		var v T
		dropped, err := schema.Read(raw, &v)
		if err == nil {
			result, lost = v, dropped
		}
		return err
	}
	if err := flow.Once(ctx, name, compute, accept); err != nil || computed {
		return result, err
	}
	return result, reportLoss(ctx, fmt.Sprintf("the record of Once %q", name), reflect.TypeFor[T](), lost)
}

// Sleep waits on a durable timer. The wait holds no slot and does not count against the node's [Timeout].
func Sleep(ctx context.Context, d time.Duration) error { return flow.Sleep(ctx, d) }

// Input returns the run's input, from any node; the zero T if the run has none.
// A T other than the start node's payload may take just a part of it.
func Input[T any](ctx context.Context) (T, error) {
	var input T
	raw, err := flow.Input(ctx)
	if err != nil || len(raw) == 0 {
		return input, err
	}
	t := reflect.TypeFor[T]()
	lost, err := schema.Read(raw, &input)
	if err != nil {
		return input, flow.Misfit(ctx, "the run's input does not fit %s: %v", schema.Name(t), err)
	}
	if own, _ := ctx.Value(inputTypeKey{}).(reflect.Type); own == nil || pointee(own) != pointee(t) {
		return input, nil
	}
	return input, reportLoss(ctx, "the run's input", t, lost)
}

// inputTypeKey holds, in a body's context, the type of the start node's payload.
type inputTypeKey struct{}

// Log adds a line to the run's work log, which people and agents can read. Any goroutine of the body may call it.
func Log(ctx context.Context, text string) { flow.Log(ctx, wire.FromBody, text) }

// Secret returns a value that the host's [secrets] table names. A plugin's functions may call it too. It is not recorded.
// The value is masked in logs, transcripts and errors, but not in what the body passes on, records or prompts with.
//
// For a secret that the host lacks, the error is [NonRetryable]. If the body returns it, a retry keeps the body's records.
func Secret(ctx context.Context, name string) (string, error) { return flow.Secret(ctx, name) }

// TaskInfo identifies the attempt that a body is part of.
type TaskInfo struct {
	RunID    string
	Workflow string
	// ID is unique within the run.
	ID   string
	Node string
	// Attempt counts from 1. It stays the same when the body starts again after a lost process.
	Attempt int
	// Workspace is the absolute path of the run's directory. It is not the process's working directory.
	Workspace string
	// Fresh says that the run was asked to start over, not to continue what earlier runs left in the workspace.
	Fresh bool
}

// Task identifies the attempt that ctx belongs to. It is zero outside a body.
func Task(ctx context.Context) TaskInfo {
	r := flow.Task(ctx)
	return TaskInfo{RunID: r.Run, Workflow: r.Workflow, ID: r.Task, Node: r.Node, Attempt: r.Attempt, Workspace: r.Workspace, Fresh: r.Fresh}
}
