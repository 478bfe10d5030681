package activities

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
	"golang.org/x/sync/singleflight"

	"github.com/trellis-flow/trellis/internal/blob"
	"github.com/trellis-flow/trellis/internal/clip"
	"github.com/trellis-flow/trellis/internal/clock"
	"github.com/trellis-flow/trellis/internal/protocol"
)

// link connects a step or a job to its run. The work outlives the execution that started it: when the run
// continues as new, the next execution schedules a Reattach under the activity's id, and the link speaks to that.
type link struct {
	client client.Client
	info   activity.Info
	began  time.Time
	looks  *singleflight.Group
	// carried says that the run's format has Reattach.
	carried bool

	// work ends when the work must stop; see keepAlive. left is its lease.
	work context.Context
	left func() time.Duration

	mu        sync.Mutex
	execution string
	moved     chan struct{} // closed when execution changes
}

func (h *Host) newLink(ctx context.Context, format int) *link {
	info := activity.GetInfo(ctx)
	return &link{
		client: activity.GetClient(ctx), info: info, began: time.Now(), looks: &h.looks, carried: format >= 2,
		execution: info.WorkflowExecution.RunID, moved: make(chan struct{}),
	}
}

// reattach only has to start, so that its heartbeat timeout runs.
func reattach(context.Context) error { return activity.ErrResultPending }

func (l *link) current() (execution string, moved <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.execution, l.moved
}

func (l *link) first(execution string) bool { return execution == l.info.WorkflowExecution.RunID }

var errNotAttached = errors.New("the run has continued as new, and has yet to take over this work")

// call makes a request of the execution that has the work.
func (l *link) call(ctx context.Context, request func(execution string) error) error {
	for {
		execution, _ := l.current()
		err := request(execution)
		if !gone(err) || !l.carried {
			return err
		}
		closing := l.client.GetWorkflowHistory(ctx, l.info.WorkflowExecution.ID, execution, false, enums.HISTORY_EVENT_FILTER_TYPE_CLOSE_EVENT)
		if !closing.HasNext() {
			if l.first(execution) {
				return err
			}
			return errNotAttached
		}
		event, unread := closing.Next()
		next := event.GetWorkflowExecutionContinuedAsNewEventAttributes().GetNewExecutionRunId()
		if next == "" {
			return cmp.Or(unread, err)
		}
		l.mu.Lock()
		if l.execution == execution {
			close(l.moved)
			l.execution, l.moved = next, make(chan struct{})
		}
		l.mu.Unlock()
	}
}

// retry is call through an outage of Temporal, for as long as ctx lasts.
func (l *link) retry(ctx context.Context, request func(execution string) error) error {
	for pause := 50 * time.Millisecond; ; pause = min(pause*3/2, time.Second) {
		if err := l.call(ctx, request); err == nil || withdrawn(err) || blob.Unavailable(err) {
			return err
		}
		if clock.Sleep(ctx, pause) != nil {
			return context.Cause(ctx)
		}
	}
}

func (l *link) signal(ctx context.Context, name string, arg any) error {
	return l.retry(ctx, func(execution string) error {
		return l.client.SignalWorkflow(ctx, l.info.WorkflowExecution.ID, execution, name, arg)
	})
}

func (l *link) query(ctx context.Context, into any, name string, args ...any) error {
	return l.retry(ctx, func(execution string) error {
		reply, err := l.client.QueryWorkflowWithOptions(ctx, &client.QueryWorkflowWithOptionsRequest{
			WorkflowID: l.info.WorkflowExecution.ID, RunID: execution, QueryType: name, Args: args,
			QueryRejectCondition: enums.QUERY_REJECT_CONDITION_NOT_OPEN,
		})
		switch {
		case err != nil:
			return err
		case reply.QueryRejected != nil:
			return serviceerror.NewNotFound("the execution has closed")
		}
		return reply.QueryResult.Get(into)
	})
}

// blocked tells the run why the work waits, or with nil that it goes on.
func (l *link) blocked(cause error) {
	signal := protocol.Blocked{Activity: l.info.ActivityID}
	if cause != nil {
		signal.Reason = clip.Head(cause.Error(), compactError)
	}
	if l.carried {
		_ = l.signal(l.work, protocol.SignalBlocked, signal) // it fails only when the work has ended
	}
}

// completeTimeout bounds the tries at reporting a result to a Temporal that is away.
const completeTimeout = time.Minute

// complete reports the activity's result, or the error that failure makes of it. The SDK would drop
// a result that meets a new execution, and fail the activity for one that the store cannot take.
func (l *link) complete(result any, failure func(details any) error) error {
	send := func(result any) error {
		var failed error
		if failure != nil {
			result, failed = nil, failure(result)
		}
		ctx, cancel := context.WithTimeout(context.WithoutCancel(l.work), completeTimeout)
		defer cancel()
		return l.retry(ctx, func(execution string) error {
			if l.first(execution) {
				return l.client.CompleteActivityWithOptions(ctx, client.CompleteActivityOptions{
					TaskToken: l.info.TaskToken, WorkflowID: l.info.WorkflowExecution.ID, Result: result, Err: failed,
				})
			}
			return l.client.CompleteActivityByID(ctx, l.info.Namespace, l.info.WorkflowExecution.ID, execution, l.info.ActivityID, result, failed)
		})
	}
	err := blob.Wait(l.work, func() error { return send(result) })
	if blob.Unavailable(err) { // and the work can wait no longer, so the history is the one safe place
		if result, err = protocol.Inline(result); err == nil {
			err = send(result)
		}
	}
	if err != nil && !gone(err) {
		activity.GetLogger(l.work).Error("Cannot report a result, so its work will be taken up again.", "Error", err)
	}
	return activity.ErrResultPending
}

func gone(err error) bool {
	_, gone := errors.AsType[*serviceerror.NotFound](err)
	return gone
}

func withdrawn(err error) bool {
	return gone(err) || temporal.IsCanceledError(err) || errors.Is(err, activity.ErrActivityPaused) || errors.Is(err, activity.ErrActivityReset)
}
