package workflows

import (
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/protocol"
)

const (
	// batchSize bounds the ready tasks that a batch is given.
	batchSize = 1000
	// A workflow task runs batches for batchTime, and at most maxBatches, whose results then fit in a request beside a Window of activities.
	batchTime  = 100 * time.Millisecond
	maxBatches = 64
	// firstHistoryLength is that of an execution's first workflow task, at its first try.
	firstHistoryLength = 3
)

// batching is an execution's account of its batches. They are local activities, which Temporal records only
// as their workflow task ends. Until then, nothing that follows from them may leave the workflow.
type batching struct {
	// history is the history's length in the last workflow task that ran batches, from began on, count of them.
	history, count int
	began          time.Time
	// size stands for the bytes that their tasks would have added to the history as activities.
	size int
	// live is set once this copy of the interpreter has run a batch outside a replay. No decision depends on it.
	live bool
	// off is set once a workflow task has kept failing.
	off bool
}

// unrecorded reports whether the current workflow task has run a batch.
func (r *interpreter) unrecorded() bool {
	return r.batching.history == workflow.GetInfo(r.ctx).GetCurrentHistoryLength()
}

func (r *interpreter) runBatch(b *machine.Batch, compact bool) {
	s := &r.batching
	if !r.unrecorded() {
		s.history, s.count, s.began = workflow.GetInfo(r.ctx).GetCurrentHistoryLength(), 0, r.now()
	}
	left := batchTime - r.now().Sub(s.began)
	if left <= 0 || s.count == maxBatches {
		r.record(b)
		return
	}
	call := protocol.BatchCall{
		Batch: b, Time: left, Heartbeat: r.tuning.Heartbeat, Expires: s.began.Add(workflow.GetInfo(r.ctx).WorkflowTaskTimeout),
		Replayed: !s.live && s.history > firstHistoryLength, CallOptions: r.callOptions(compact),
	}
	s.count, s.live, r.worked = s.count+1, !workflow.IsReplaying(r.ctx), true
	future := r.local(protocol.RunBatch, "quick nodes", call)
	r.mustFinish(future, func() {
		var result protocol.BatchResult
		if future.Get(r.ctx, &result) != nil {
			result.Declined = true
		}
		for _, step := range result.Steps {
			s.size += step.Size()
		}
		s.off = result.Failing
		r.m.CompleteBatch(b, result.BatchResult, r.now())
		if result.Execution != "" {
			r.voidLeases(call.Lease, result.Execution)
		}
	})
}

// record lets the workflow task end, and has the batch's tasks offered again in the next, after any signals.
// A timer would do, but Temporal fires none in less than a second.
func (r *interpreter) record(b *machine.Batch) {
	r.mustFinish(workflow.ExecuteActivity(workflow.WithActivityOptions(r.ctx, workflow.ActivityOptions{
		Summary:             "record quick nodes",
		StartToCloseTimeout: 2 * time.Second,
		RetryPolicy:         &temporal.RetryPolicy{MaximumAttempts: 1},
	}), protocol.Record), func() { r.m.CompleteBatch(b, machine.BatchResult{}, r.now()) })
}
