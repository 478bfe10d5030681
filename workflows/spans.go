package workflows

import (
	"go.temporal.io/sdk/workflow"

	"github.com/trellis-flow/trellis/internal/machine"
)

// trace returns the function with which each turn ends. It adds nothing to the history.
func (h host) trace(r *interpreter) (handOver func()) {
	if h.tracer == nil {
		return func() {}
	}
	var spans []machine.Span
	r.m.OnSpan(func(s machine.Span) { spans = append(spans, s) })
	turn := h.tracer(workflow.GetInfo(r.ctx).WorkflowExecution.ID)
	return func() {
		if !workflow.IsReplaying(r.ctx) {
			turn(spans, r.now())
		}
		spans = nil
	}
}
