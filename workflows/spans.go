package workflows

import (
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/trellis-flow/trellis/internal/machine"
)

// Tracer is called each time a run's interpreter is built, which includes every replay. The function that it returns
// is called at each turn that is not replayed, with the spans that ended in it, if any. Neither may block.
// Temporal has yet to accept that turn, and if it refuses, another interpreter takes it again.
type Tracer func(workflowID string) func(spans []machine.Span, ended time.Time)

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
