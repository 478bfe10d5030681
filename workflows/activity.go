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
func (r *interpreter) execute(a *machine.Activity, compact bool) {
	options := protocol.CallOptions{Format: r.m.Format, Compact: compact}
	if r.m.Pool != "" {
		options.Lease = r.lease.execution
	}
	ctx, cancel := workflow.WithCancel(workflow.WithActivityOptions(r.ctx, r.activityOptions(a)))
	r.cancels[a.ID], r.worked = cancel, true

	var future workflow.Future
	if a.Step != nil {
		future = workflow.ExecuteActivity(ctx, protocol.RunNode, protocol.StepCall{Step: *a.Step, CallOptions: options})
	} else {
		future = workflow.ExecuteActivity(ctx, protocol.AgentSession, protocol.JobCall{SessionJob: *a.Job, CallOptions: options})
	}
	r.onReady(future, func() {
		delete(r.cancels, a.ID)
		cancel() // frees the context
		var refusal protocol.Refusal
		if a.Step != nil {
			result := r.stepResult(a, future)
			r.m.CompleteStep(a, result.Outcome, r.now())
			refusal = result.Refusal
		} else {
			result := r.jobResult(a, future)
			r.m.CompleteJob(a, result.SessionOutcome, r.now())
			refusal = result.Refusal
			delete(r.asking, a.Job.Key)
		}
		if refusal.UnservedBy != "" {
			r.m.Unpin(a)
			r.awaitHost(refusal.UnservedBy)
		}
		if refusal.Execution != "" {
			r.voidLeases(options.Lease, refusal.Execution)
		}
	})
}

func (r *interpreter) activityOptions(a *machine.Activity) workflow.ActivityOptions {
	o := workflow.ActivityOptions{
		StartToCloseTimeout: unbounded,
		HeartbeatTimeout:    r.tuning.Heartbeat,
		WaitForCancellation: true,
		RetryPolicy:         &temporal.RetryPolicy{MaximumAttempts: 1}, // the machine retries
	}
	if a.Step != nil {
		o.ActivityID, o.Summary = fmt.Sprintf("%s-%d", a.Step.Task, a.ID), a.Step.Node
		if a.Step.Resume != nil || len(a.Step.Replay.Journal) > 0 {
			o.Summary += " (continued)"
		}
	} else {
		o.ActivityID, o.Summary = fmt.Sprintf("%s-%d", a.Job.Task, a.ID), fmt.Sprintf("%s: agent %.60s", a.Job.Node, a.Job.Agent)
	}
	r.place(&o, a.Host)
	return o
}

func (r *interpreter) stepResult(a *machine.Activity, future workflow.Future) (result protocol.StepResult) {
	err := future.Get(r.ctx, &result)
	if err == nil {
		return result
	}
	if timeout, ok := errors.AsType[*temporal.TimeoutError](err); ok {
		result.Kind, result.Error = wire.Lost, lostHost
		if timeout.TimeoutType() == enumspb.TIMEOUT_TYPE_SCHEDULE_TO_START {
			result.Kind = wire.Interrupted
			r.unclaimed(a)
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
	result.Outcome = wire.Outcome{Kind: wire.Failed, Attempt: a.Step.Attempt + a.Retries, Error: cause(err)}
	return result
}

func (r *interpreter) jobResult(a *machine.Activity, future workflow.Future) (result protocol.JobResult) {
	err := future.Get(r.ctx, &result)
	if err == nil {
		return result
	}
	result.Kind, result.Error = wire.SessionInterrupted, cause(err)
	if timeout, ok := errors.AsType[*temporal.TimeoutError](err); ok {
		result.Error = lostHost
		if timeout.TimeoutType() == enumspb.TIMEOUT_TYPE_SCHEDULE_TO_START {
			result.Kind = wire.SessionHeld
			r.unclaimed(a)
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
