package activities

import (
	"context"
	"time"

	"go.temporal.io/sdk/activity"

	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/protocol"
	"github.com/trellis-flow/trellis/internal/wire"
)

const (
	// slowAfter is how long a batch waits for one step before it leaves that to an ordinary activity.
	slowAfter = 250 * time.Millisecond
	// batchBytes ends a batch whose outcomes hold that many bytes inline.
	batchBytes = 1 << 20
	// batchTries is how often a workflow task is tried with batches. One that keeps failing may do so because of them,
	// and only an ordinary step can be blamed for ending its host, or wait for the blob store.
	batchTries = 2
)

// runBatch runs tasks of Quick nodes inside their run's workflow task, which it must not hold up for long.
func (h *Host) runBatch(ctx context.Context, call protocol.BatchCall) (result protocol.BatchResult, _ error) {
	b := call.Batch
	life, refusal := h.admit(ctx, b.Ref.Workflow, call.CallOptions)
	g, _, served := h.Programs.Serving(b.Ref.Workflow)
	switch {
	case refusal.Execution != "":
		result.Execution = refusal.Execution
	case life == nil || !served || time.Now().After(call.Expires) || h.Worktrees.NeedsSetup(b.Ref):
		result.Declined = true
	case call.Replayed && failsAgain(ctx):
		result.Declined, result.Failing = true, true
	case g.Version != b.Graph.Version:
		result.Graph = g
	default:
		result.Steps = h.runSteps(ctx, life, call)
		if call.Compact {
			h.compact(ctx, b.Ref.Run, result.Steps)
		}
	}
	return result, nil
}

// failsAgain reports whether the workflow task that a local activity is part of has used up its batchTries.
func failsAgain(ctx context.Context) bool {
	execution := activity.GetInfo(ctx).WorkflowExecution
	found, err := activity.GetClient(ctx).DescribeWorkflow(ctx, execution.ID, execution.RunID)
	return err == nil && found.RawResponse.GetPendingWorkflowTask().GetAttempt() > batchTries
}

// runSteps runs a batch's steps until its time is up. It leaves one that turns out to be slow running.
func (h *Host) runSteps(ctx, life context.Context, call protocol.BatchCall) []machine.BatchStep {
	next := make(chan func()) // for one goroutine, since growing the stack of a new one is a tenth of a step
	defer close(next)
	go func() {
		for run := range next {
			run()
		}
	}()
	end, size := time.Now().Add(call.Time), 0
	return call.Batch.Run(func(step wire.Step) (result machine.BatchStep, goOn bool) {
		began := time.Now()
		s, run := h.newStep(ctx, life, step, call.Heartbeat)
		next <- run
		select {
		case <-s.done:
			result.Outcome, _ = h.explain(ctx, step, s.outcome, call.CallOptions)
			result.Attempt, result.Graph = 0, nil
		case <-time.After(slowAfter):
			result.Running = &machine.Parked{Token: h.keepSlow(s), Host: h.ID}
		}
		result.Took = time.Since(began)
		size += result.Size()
		return result, time.Now().Before(end) && size < batchBytes && ctx.Err() == nil
	})
}

// compact does for a whole batch, with one blob, what CallOptions.Compact asks. If the store is away, the values stay inline.
func (h *Host) compact(ctx context.Context, run string, steps []machine.BatchStep) {
	var all []*wire.Value
	for i := range steps {
		values, _ := machine.OutcomeValues(&steps[i].Outcome)
		all = append(all, values...)
	}
	_ = h.Values.Shrink(ctx, run, wire.SmallValue*len(steps), all...)
}
