package workflows

import (
	"errors"
	"fmt"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/protocol"
	"github.com/trellis-flow/trellis/internal/wire"
)

// unbounded stands for no time limit, which Temporal has no way to say. Heartbeats bound an activity.
const unbounded = 10 * 365 * 24 * time.Hour

const lostHost = "its host stopped answering"

// execute schedules an activity, and reports its end to the machine.
func (r *interpreter) execute(f *machine.Activity, compact bool) {
	options := protocol.CallOptions{Format: r.m.Format, Compact: compact}
	if r.m.Pool != "" {
		options.Lease = r.lease.execution
	}
	ctx, cancel := workflow.WithCancel(workflow.WithActivityOptions(r.ctx, r.activityOptions(f)))
	r.cancels[f.ID], r.worked = cancel, true

	var future workflow.Future
	if f.Step != nil {
		future = workflow.ExecuteActivity(ctx, protocol.RunNode, protocol.StepCall{Step: *f.Step, CallOptions: options})
	} else {
		future = workflow.ExecuteActivity(ctx, protocol.AgentSession, protocol.JobCall{SessionJob: *f.Job, CallOptions: options})
	}
	r.onReady(future, func() {
		delete(r.cancels, f.ID)
		cancel() // frees the context
		var refusal protocol.Refusal
		if f.Step != nil {
			result := r.stepResult(f, future)
			r.m.CompleteStep(f, result.Outcome, r.now())
			refusal = result.Refusal
		} else {
			result := r.jobResult(f, future)
			r.m.CompleteJob(f, result.SessionOutcome, r.now())
			refusal = result.Refusal
			delete(r.asking, f.Job.Key)
		}
		if refusal.UnservedBy != "" {
			r.m.Unpin(f)
			r.awaitHost(refusal.UnservedBy)
		}
		if refusal.Execution != "" {
			r.voidLeases(options.Lease, refusal.Execution)
		}
	})
}

func (r *interpreter) activityOptions(f *machine.Activity) workflow.ActivityOptions {
	o := workflow.ActivityOptions{
		StartToCloseTimeout: unbounded,
		HeartbeatTimeout:    r.tuning.Heartbeat,
		WaitForCancellation: true,
		RetryPolicy:         &temporal.RetryPolicy{MaximumAttempts: 1}, // the machine retries
	}
	if f.Step != nil {
		o.ActivityID, o.Summary = fmt.Sprintf("%s-%d", f.Step.Task, f.ID), f.Step.Node
		if f.Step.Resume != nil || len(f.Step.Replay.Journal) > 0 {
			o.Summary += " (continued)"
		}
	} else {
		o.ActivityID, o.Summary = fmt.Sprintf("%s-%d", f.Job.Task, f.ID), fmt.Sprintf("%s: agent %.60s", f.Job.Node, f.Job.Agent)
	}
	r.place(&o, f.Host)
	return o
}

func (r *interpreter) stepResult(f *machine.Activity, future workflow.Future) (result protocol.StepResult) {
	err := future.Get(r.ctx, &result)
	if err == nil {
		return result
	}
	if timeout, ok := errors.AsType[*temporal.TimeoutError](err); ok {
		result.Kind, result.Error = wire.Lost, lostHost
		if timeout.TimeoutType() == enumspb.TIMEOUT_TYPE_SCHEDULE_TO_START {
			result.Kind = wire.Interrupted
			r.unclaimed(f)
		}
		_ = timeout.LastHeartbeatDetails(&result.Attempt) // sent in format 1 only
		return result
	}
	if temporal.IsCanceledError(err) {
		result.Kind = wire.Interrupted
		return result
	}
	if failure, ok := errors.AsType[*temporal.ApplicationError](err); ok && failure.HasDetails() && failure.Details(&result) == nil {
		return result
	}
	// The SDK failed it, as when a payload cannot be stored.
	result.Outcome = wire.Outcome{Kind: wire.Failed, Attempt: f.Step.Attempt + f.Retries, Error: cause(err)}
	return result
}

func (r *interpreter) jobResult(f *machine.Activity, future workflow.Future) (result protocol.JobResult) {
	err := future.Get(r.ctx, &result)
	if err == nil {
		return result
	}
	result.Kind, result.Error = wire.SessionInterrupted, cause(err)
	if timeout, ok := errors.AsType[*temporal.TimeoutError](err); ok {
		result.Error = lostHost
		if timeout.TimeoutType() == enumspb.TIMEOUT_TYPE_SCHEDULE_TO_START {
			result.Kind = wire.SessionHeld
			r.unclaimed(f)
		}
		_ = timeout.LastHeartbeatDetails(&result.Progress) // without them, the last signal stands
	}
	return result
}

// cause leaves out the activity's ids, which mean nothing to an author.
func cause(err error) string {
	if inner := errors.Unwrap(err); inner != nil {
		return inner.Error()
	}
	return err.Error()
}
