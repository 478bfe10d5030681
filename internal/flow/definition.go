// Package flow runs node bodies. Each attempt is a coroutine: a goroutine that
// parks when it needs a question answered, a timer, a record or a session, while
// the step that ran it ends. A parked goroutine is only a cache: without it, the
// body starts from the top and its journal supplies what it was given before.
package flow

import (
	"context"
	"encoding/json"

	"github.com/trellis-flow/trellis/internal/wire"
)

// Definition is what graph.New builds. It hides its Spec, because graph.Workflow is defined on it.
type Definition struct{ spec Spec }

// Define wraps a Spec.
func Define(s Spec) *Definition { return &Definition{spec: s} }

// Spec returns the definition's contents.
func (d *Definition) Spec() Spec { return d.spec }

// Spec is a workflow with its types erased.
type Spec struct {
	// Err lists the workflow's defects. When it is set, only the graph's name is of use.
	Err         error
	Description wire.Description
	Bodies      map[string]Body
	// CheckInput says why input, nil for none, does not fit the start node.
	CheckInput func(input json.RawMessage) error
	// PayloadChecks says, for each node, why it cannot decode a payload.
	PayloadChecks map[string]func(wire.Payload) error
	// Extras holds the parts that package graph does not know.
	Extras []any
}

// Body runs a node.
type Body func(ctx context.Context, payload wire.Payload) (*wire.Route, error)

// Part is an argument of graph.New. It hides its value, because graph.Part is defined on it.
type Part struct{ value any }

// NewPart wraps a value.
func NewPart(value any) Part { return Part{value: value} }

// Value returns what NewPart was given.
func (p Part) Value() any { return p.value }
