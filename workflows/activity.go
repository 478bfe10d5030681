package workflows

import (
	"errors"
	"fmt"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/protocol"
	"github.com/trellis-flow/trellis/internal/wire"
)

// unbounded stands for no time limit, which Temporal has no way to say. Heartbeats bound an activity.
const unbounded = 10 * 365 * 24 * time.Hour

// execute schedules an activity, and reports its end to the machine.
func (r *interpreter) execute(a *machine.Activity, compact bool) {
	options := r.callOptions(compact)
	ctx, cancel := workflow.WithCancel(workflow.WithActivityOptions(r.ctx, r.activityOptions(a)))
	r.cancels[a.ID], r.worked = cancel, r.worked || !a.Carried

	var future workflow.Future
	switch {
	case a.Carried:
		future = workflow.ExecuteActivity(ctx, protocol.Reattach)
	case a.Step != nil:
		future = workflow.ExecuteActivity(ctx, protocol.RunNode, protocol.StepCall{Step: *a.Step, CallOptions: options})
	default:
		future = workflow.ExecuteActivity(ctx, protocol.AgentSession, protocol.JobCall{SessionJob: *a.Job, CallOptions: options})
	}
	complete := func() {
		delete(r.cancels, a.ID)
		cancel() // frees the context
		r.complete(a, future, options.Lease)
	}
	r.onReady(future, func() {
		// Cancelled before it started, it has not reached the work, which goes on until its host has missed its heartbeats.
		if a.Carried && temporal.IsCanceledError(future.Get(r.ctx, nil)) {
			r.onReady(workflow.NewTimer(r.ctx, r.tuning.Heartbeat), complete)
		} else {
			complete()
		}
	})
}

func (r *interpreter) callOptions(compact bool) protocol.CallOptions {
	options := protocol.CallOptions{Compact: compact}
	if r.m.Pool != "" {
		options.Lease = r.lease.execution
	}
	return options
}

func (r *interpreter) complete(a *machine.Activity, future workflow.Future, lease string) {
	var refusal protocol.Refusal
	if a.Step != nil {
		result := r.stepResult(a, future)
		if refusal = result.Refusal; refusal != (protocol.Refusal{}) {
			r.m.Decline(a)
		}
		r.noteWork(a, future, result.Worked)
		r.m.CompleteStep(a, result.Outcome, r.now())
	} else {
		result := r.jobResult(a, future)
		refusal = result.Refusal
		r.noteWork(a, future, result.Worked)
		r.m.CompleteJob(a, result.SessionOutcome, r.now())
	}
	if refusal.UnservedBy != "" {
		r.m.Unpin(a)
		r.awaitHost(refusal.UnservedBy)
	}
	if refusal.Execution != "" {
		r.voidLeases(lease, refusal.Execution)
	}
}

// noteWork tells the machine when a host had an activity, if its result or its last heartbeat says, or if none began it.
func (r *interpreter) noteWork(a *machine.Activity, future workflow.Future, worked wire.Interval) {
	unheard := false
	if timeout, ok := errors.AsType[*temporal.TimeoutError](future.Get(r.ctx, nil)); ok {
		unheard = !timeout.HasLastHeartbeatDetails()
		_ = timeout.LastHeartbeatDetails(new(converter.RawValue), &worked) // an older host sends only the first
	}
	if unheard || worked != (wire.Interval{}) {
		r.m.Worked(a, worked, r.now())
	}
}

func (r *interpreter) activityOptions(a *machine.Activity) workflow.ActivityOptions {
	o := workflow.ActivityOptions{
		ActivityID:          a.Name(),
		Summary:             a.Ref().Node,
		StartToCloseTimeout: unbounded,
		HeartbeatTimeout:    r.tuning.Heartbeat,
		WaitForCancellation: true,
		RetryPolicy:         &temporal.RetryPolicy{MaximumAttempts: 1}, // the machine retries
	}
	if a.Job != nil {
		o.Summary += fmt.Sprintf(": agent %.60s", a.Job.Agent)
	} else if a.Carried || a.Step.Resume != nil || len(a.Step.Replay.Journal) > 0 {
		o.Summary += " (continued)"
	}
	if a.Carried { // a host that is too old to know it must not end it
		o.RetryPolicy = &temporal.RetryPolicy{MaximumInterval: time.Second, NonRetryableErrorTypes: []string{"TemporalTimeout:Heartbeat"}}
	} else {
		r.place(&o, a.Host)
	}
	return o
}

func (r *interpreter) stepResult(a *machine.Activity, future workflow.Future) (result protocol.StepResult) {
	err := future.Get(r.ctx, &result)
	if err == nil {
		return result
	}
	if timeout, ok := errors.AsType[*temporal.TimeoutError](err); ok {
		result.Kind, result.Error = wire.Lost, protocol.LostHost
		if timeout.TimeoutType() == enumspb.TIMEOUT_TYPE_SCHEDULE_TO_START {
			result.Kind = wire.Interrupted
			r.unclaimed(a)
		}
		if a.Step.Format < 2 {
			_ = timeout.LastHeartbeatDetails(&result.Attempt) // the first attempt may not have sent any
		} else {
			_ = timeout.LastHeartbeatDetails(&result.Crashed) // a suspect sends them before it begins
		}
		return result
	}
	if temporal.IsCanceledError(err) {
		result.Kind = wire.Interrupted
		return result
	}
	if failure, ok := errors.AsType[*temporal.ApplicationError](err); ok && failure.HasDetails() && failure.Details(&result) == nil {
		return result
	}
	// The SDK failed it, as when its argument cannot be read from the store, or Temporal did, in a reset.
	result.Outcome = wire.Outcome{Kind: wire.Blocked, Error: cause(err)}
	if r.m.Format == 1 {
		result.Kind, result.Attempt = wire.Failed, a.Step.Attempt+a.Retries
	}
	return result
}

func (r *interpreter) jobResult(a *machine.Activity, future workflow.Future) (result protocol.JobResult) {
	err := future.Get(r.ctx, &result)
	if err == nil {
		return result
	}
	result.Kind, result.Error = wire.SessionInterrupted, cause(err)
	if timeout, ok := errors.AsType[*temporal.TimeoutError](err); ok {
		result.Error = protocol.LostHost
		if timeout.TimeoutType() == enumspb.TIMEOUT_TYPE_SCHEDULE_TO_START {
			result.Kind = wire.SessionHeld
			r.unclaimed(a)
		}
		_ = timeout.LastHeartbeatDetails(&result.Progress) // without them, the last signal stands
	} else if r.m.Format > 1 && !temporal.IsCanceledError(err) {
		result.Kind = wire.SessionBlocked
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
