package workflows

import (
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/protocol"
)

// maxSyncs bounds the messages to children that are on their way at once.
const maxSyncs = 64

// sync starts a child, or brings it its orders. The machine tries again if that fails.
func (r *interpreter) sync(s *machine.Sync) {
	summary := "child " + s.Child
	if s.Call != nil {
		summary += " of workflow " + s.Call.Workflow
	}
	future := workflow.ExecuteActivity(workflow.WithActivityOptions(r.ctx, workflow.ActivityOptions{
		Summary:             summary,
		StartToCloseTimeout: max(r.tuning.Heartbeat, 15*time.Second),
		RetryPolicy:         &temporal.RetryPolicy{MaximumAttempts: 1},
	}), protocol.SyncChild, s)
	r.worked = true
	r.mustFinish(future, func() {
		var result machine.Synced
		if err := future.Get(r.ctx, &result); err != nil {
			result = machine.Synced{Error: "its child run cannot be reached: " + cause(err)}
		}
		r.m.CompleteSync(s, result, r.now())
	})
}

// report sends a child's news to its parent, one report at a time.
func (r *interpreter) report() {
	if r.reporting {
		return
	}
	news, ok := r.m.News()
	if !ok {
		return
	}
	r.reporting = true
	call := protocol.ReportCall{Parent: r.m.Parent.Run(), Report: news}
	summary, done := "report to run "+call.Parent, func() { r.reporting = false }
	byActivity := func() { r.mustFinish(r.housekeeping(protocol.TellParent, summary, call), done) }
	if r.unrecorded() {
		byActivity()
		return
	}
	// A local activity saves a workflow task, which is much of what a short run costs.
	first := r.local(protocol.TellParent, summary, call)
	r.mustFinish(first, func() {
		if first.Get(r.ctx, nil) == nil {
			done()
		} else {
			byActivity()
		}
	})
}
