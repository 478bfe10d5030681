package wire

import (
	"context"
	"encoding/json"
)

// Program is a workflow's code, compiled in or behind a subprocess. Its methods
// may be called concurrently. Values in a Step and an Outcome are inline, except Replay.Input.
type Program interface {
	// Describe returns the checked workflow.
	Describe() *Description
	// CheckInput says why input, nil for none, does not fit the start node, or "" if it does.
	CheckInput(ctx context.Context, input json.RawMessage) (problem string, err error)
	// CheckPayload says why a node of Description.Payloads cannot decode a payload, or "" if it can.
	CheckPayload(ctx context.Context, d Delivery) (problem string, err error)
	// Step runs a body until it returns or yields. Cancelling ctx cancels the
	// body. An error means that ctx ended or the body's process was lost.
	Step(ctx context.Context, step Step) (Outcome, error)
	// Release cancels the body parked under token, if there is one.
	Release(token string)
}

// Services is what a running body needs from its host.
type Services interface {
	// Log appends to a run's work log, and returns once the line can be read.
	Log(ctx context.Context, run string, entry LogEntry) error
	// Load returns the JSON that a value of a run stands for.
	Load(ctx context.Context, run string, v Value) (json.RawMessage, error)
	// Secret returns one of the host's secrets.
	Secret(ctx context.Context, name string) (string, error)
}
