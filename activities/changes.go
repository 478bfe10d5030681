package activities

import (
	"context"

	"github.com/trellis-flow/trellis/internal/wire"
	"github.com/trellis-flow/trellis/internal/workspace/checkpoint"
)

// recordStep runs a step, between two checkpoints if its node asks for them. Only the host sets an outcome's Change.
func (h *Host) recordStep(ctx context.Context, step wire.Step, run func() wire.Outcome) wire.Outcome {
	var node *wire.Node
	if g, _, ok := h.Programs.Serving(step.Workflow); ok {
		node = g.Node(step.Node)
	}
	if node == nil || !node.Checkpoint || !h.Checkpoints.Enabled() {
		o := run()
		o.Change = nil
		return o
	}
	var change *wire.Change
	name := checkpoint.TaskName(step.Task)
	if step.Replay != nil { // the body may start from the top
		change = h.Checkpoints.Begin(ctx, step.TaskRef, name, step.Workspace)
	}
	o := run()
	// After a Once, the body goes on at once.
	goesOn := o.Yield != nil && (o.Yield.Kind == wire.EffectOnce || o.Yield.Kind == wire.EffectError)
	if !goesOn && o.Kind != wire.Missed && o.Kind != wire.Blocked {
		change = h.Checkpoints.End(ctx, step.TaskRef, name)
	}
	o.Change = change
	return o
}
