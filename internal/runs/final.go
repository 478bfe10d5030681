package runs

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/protocol"
	"github.com/trellis-flow/trellis/internal/view"
)

// windDown is how long an agent that ignores its cancellation lives after its host's next heartbeat, at most.
const windDown = 15 * time.Second

// final is the state in which an execution closed. It is shared, so it is only read.
type final struct {
	*machine.Machine
	// broken is set if the interpreter itself failed.
	broken *machine.Failure
}

func (f *final) detail() machine.Detail {
	d := f.Detail()
	if f.broken != nil {
		d.Status, d.Error = machine.Failed, f.broken
	}
	return d
}

func (s *Service) final(ctx context.Context, e *execution) (*final, error) {
	if f, ok := s.finalCache.Get(e.id); ok {
		return f, nil
	}
	f, err := s.loadFinal(ctx, e)
	if is[*serviceerror.NotFound](err) {
		return nil, errNoRun(e.run)
	}
	if err != nil {
		return nil, fmt.Errorf("reading the end of run %s: %w", e.run, err)
	}
	s.finalCache.Add(e.id, f)
	return f, nil
}

func (s *Service) loadFinal(ctx context.Context, e *execution) (*final, error) {
	state, failure, err := s.closingState(ctx, e)
	if err != nil {
		return nil, err
	}
	f := &final{}
	if state != nil {
		f.Machine, err = machine.Restore(state)
		return f, err
	}
	if failure != nil && e.status == enums.WORKFLOW_EXECUTION_STATUS_FAILED {
		f.broken = &machine.Failure{Code: string(view.CodeInternal), Message: failure.Error()}
	}
	if f.Machine, err = s.recoverState(ctx, e); err != nil {
		return nil, err
	}
	f.Terminate(e.closed, max(s.o.Tuning.Heartbeat, windDown))
	return f, nil
}

// awaitFinal waits for an open execution to close. It returns nil if that leaves no state, as when it continues as new or is terminated.
func (s *Service) awaitFinal(ctx context.Context, e *execution) (*final, error) {
	state, _, err := s.closingState(ctx, e)
	if state == nil {
		return nil, err
	}
	m, err := machine.Restore(state)
	if err != nil {
		return nil, err
	}
	f := &final{Machine: m}
	s.finalCache.Add(e.id, f)
	return f, nil
}

// closingState waits for an execution to close, and returns the state in which it did, or else why it has none.
func (s *Service) closingState(ctx context.Context, e *execution) (_ *machine.State, failure, err error) {
	var closing protocol.Final
	err = s.o.Client.GetWorkflow(ctx, e.run, e.id).GetWithOptions(ctx, &closing, client.WorkflowRunGetOptions{DisableFollowingRuns: true})
	if workflow.IsContinueAsNewError(err) {
		return nil, err, nil
	}
	if ending, ok := errors.AsType[*temporal.WorkflowExecutionError](err); ok {
		if failed, ok := errors.AsType[*temporal.ApplicationError](ending); ok && failed.HasDetails() {
			err = failed.Details(&closing)
		} else if cancelled, ok := errors.AsType[*temporal.CanceledError](ending); ok && cancelled.HasDetails() {
			err = cancelled.Details(&closing)
		} else {
			return nil, ending.Unwrap(), nil
		}
	}
	if err != nil {
		return nil, nil, err
	}
	return closing.State, nil, nil
}

// recoverState recovers the state of an execution that was terminated: by
// replay, or from its argument if it never ran or cannot be replayed.
func (s *Service) recoverState(ctx context.Context, e *execution) (*machine.Machine, error) {
	reply, err := s.o.Client.QueryWorkflow(ctx, e.run, e.id, protocol.QueryState)
	if err == nil {
		var state machine.State
		if err := reply.Get(&state); err != nil {
			return nil, err
		}
		return machine.Restore(&state)
	}
	if !is[*serviceerror.QueryFailed](err) && !is[*serviceerror.WorkflowNotReady](err) && !is[*serviceerror.FailedPrecondition](err) {
		return nil, err
	}
	first, err := s.firstEvent(ctx, e)
	if err != nil {
		return nil, err
	}
	var start protocol.Start
	if args := first.GetWorkflowExecutionStartedEventAttributes().GetInput().GetPayloads(); len(args) > 0 {
		if err := s.decode(ctx, args[0], &start); err != nil {
			return nil, err
		}
	}
	return start.Machine(e.started)
}
