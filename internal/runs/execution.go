package runs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/sdk/client"

	"github.com/trellis-flow/trellis/internal/clock"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/protocol"
	"github.com/trellis-flow/trellis/internal/view"
)

// execution is one of the Temporal executions that a run takes, as Temporal describes it.
type execution struct {
	run, id string
	status  enums.WorkflowExecutionStatus
	started time.Time
	closed  time.Time
	// summary is the memo, corrected by the way in which the execution closed.
	summary machine.Summary
	// events is the length of the history; idle says that the run has acted on all of it.
	events int64
	idle   bool
	// deletion is the execution that has claimed the run for deletion, if one has.
	deletion string
	// pending is set only by locate.
	pending []*workflowpb.PendingActivityInfo
}

func (e *execution) open() bool { return e.status == enums.WORKFLOW_EXECUTION_STATUS_RUNNING }

func (e *execution) terminated() bool {
	return e.status == enums.WORKFLOW_EXECUTION_STATUS_TERMINATED || e.status == enums.WORKFLOW_EXECUTION_STATUS_TIMED_OUT
}

func (b *backend) newExecution(ctx context.Context, info *workflowpb.WorkflowExecutionInfo) *execution {
	e := &execution{
		run: info.GetExecution().GetWorkflowId(), id: info.GetExecution().GetRunId(),
		status: info.GetStatus(), started: info.GetStartTime().AsTime(), events: info.GetHistoryLength(),
	}
	e.summary = machine.Summary{ID: e.run, Status: machine.Running, Created: e.started}
	if memo := info.GetMemo().GetFields()[protocol.MemoSummary]; memo != nil {
		if err := b.decode(ctx, memo, &e.summary); err != nil {
			b.o.Log.Debug().Err(err).Str("run", e.run).Msg("cannot read a run's memo")
		}
	}
	if e.open() {
		return e
	}
	e.closed = info.GetCloseTime().AsTime()
	switch e.status {
	case enums.WORKFLOW_EXECUTION_STATUS_CONTINUED_AS_NEW:
		return e
	case enums.WORKFLOW_EXECUTION_STATUS_COMPLETED:
		e.summary.Status = machine.Completed
	case enums.WORKFLOW_EXECUTION_STATUS_FAILED:
		e.summary.Status = machine.Failed
	default:
		e.summary.Status = machine.Cancelled
	}
	e.summary.Ended = cmp.Or(e.summary.Ended, e.closed)
	e.summary.Nodes, e.summary.Requests, e.summary.OverBudget, e.summary.Blocked = nil, 0, false, ""
	e.summary.ChildRequests, e.summary.HeldBy, e.summary.Ending, e.summary.LimitedUntil = 0, "", "", time.Time{}
	return e
}

func errNoRun(id string) error {
	return view.Errorf(view.CodeNotFound, "there is no run %q; `trellis ls` lists the runs", id)
}

func missing(err error) bool { return view.CodeOf(err) == view.CodeNotFound }

// locate returns a run's current execution. Unlike visibility, it never lags.
func (s *Service) locate(ctx context.Context, id string) (*execution, error) {
	if !validID.MatchString(id) {
		return nil, errNoRun(id)
	}
	for {
		found, err := s.o.Client.DescribeWorkflow(ctx, id, "")
		var deletion, last string
		if err == nil {
			if deletion, last = claimOf(found); deletion != "" {
				found, err = s.o.Client.DescribeWorkflow(ctx, id, last)
			}
		}
		if is[*serviceerror.NotFound](err) {
			return nil, errNoRun(id)
		}
		if err != nil {
			return nil, err
		}
		info := found.RawResponse.GetWorkflowExecutionInfo()
		if info.GetType().GetName() != protocol.RunWorkflow {
			return nil, errNoRun(id)
		}
		if info.GetStatus() == enums.WORKFLOW_EXECUTION_STATUS_CONTINUED_AS_NEW {
			if err := clock.Sleep(ctx, retryDelay); err != nil { // it did so during the call
				return nil, err
			}
			continue
		}
		e := s.newExecution(ctx, info)
		e.idle, e.deletion = found.RawResponse.GetPendingWorkflowTask() == nil, deletion
		if e.open() {
			e.pending = found.RawResponse.GetPendingActivities()
		}
		// Another host may have finished the deletion a moment ago.
		if (deletion != "" && s.tombstones.hasNow(ctx, e.id)) || (!e.open() && s.tombstones.has(ctx, e.id)) {
			return nil, errNoRun(id)
		}
		return e, nil
	}
}

// retryDelay is the pause before a run that changed during a call is read again.
const retryDelay = 10 * time.Millisecond

var errClosed = errors.New("the execution has closed")

// firstTaskTimeout bounds the wait for an execution's first workflow task, which Temporal holds back after a quick continue-as-new.
const firstTaskTimeout = 20 * time.Second

// notStarted reports whether a query reached an execution before its code had run, and so found no handler.
func notStarted(err error) bool {
	failed, ok := errors.AsType[*serviceerror.QueryFailed](err)
	return ok && strings.HasPrefix(failed.Message, "unknown queryType")
}

// query asks an open execution, and fails with errClosed if it is no longer that.
func query[T any](ctx context.Context, b *backend, e *execution, name string, args ...any) (T, error) {
	var result T
	key, lasting := keyOfReply(e, name, args)
	if known, ok := b.replies.Get(key); ok && lasting {
		err := known.Get(&result)
		return result, err
	}
	request := &client.QueryWorkflowWithOptionsRequest{
		WorkflowID: e.run, RunID: e.id, QueryType: name, Args: args, QueryRejectCondition: enums.QUERY_REJECT_CONDITION_NOT_OPEN,
	}
	reply, err := b.o.Client.QueryWorkflowWithOptions(ctx, request)
	for began := time.Now(); notStarted(err) && time.Since(began) < firstTaskTimeout && clock.Sleep(ctx, 5*retryDelay) == nil; {
		reply, err = b.o.Client.QueryWorkflowWithOptions(ctx, request)
	}
	switch {
	case is[*serviceerror.NotFound](err), err == nil && reply.QueryRejected != nil:
		return result, errClosed
	case is[*serviceerror.WorkflowNotReady](err):
		return result, errors.Join(b.blockedError(ctx, e), err)
	case err != nil:
		return result, fmt.Errorf("reading run %s: %w", e.run, err)
	case !reply.QueryResult.HasValue():
		return result, nil
	case lasting:
		b.rememberReply(key, reply.QueryResult)
	}
	err = reply.QueryResult.Get(&result)
	return result, err
}

// read queries a run while it is open, and gets the same from its final state once it is not.
func read[T any](ctx context.Context, s *Service, id string, ended func(*final) T, name string, args ...any) (T, *execution, error) {
	var none T
	for {
		e, err := s.locate(ctx, id)
		if err != nil {
			return none, nil, err
		}
		if !e.open() {
			f, err := s.final(ctx, e)
			if err != nil {
				return none, nil, err
			}
			return ended(f), e, nil
		}
		if result, err := query[T](ctx, s.backend, e, name, args...); !errors.Is(err, errClosed) {
			return result, e, err
		}
	}
}
