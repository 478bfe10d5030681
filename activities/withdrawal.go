package activities

import (
	"context"
	"slices"
	"time"

	"go.temporal.io/api/enums/v1"
	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/api/workflowservice/v1"

	"github.com/trellis-flow/trellis/internal/clock"
)

// lookInterval bounds how long a cancellation takes to arrive.
const lookInterval = 2 * time.Second

// watchForWithdrawal asks for a heartbeat whenever the activity seems no longer to be wanted, until the work ends.
// Temporal Cloud bills a heartbeat and not a description, so heartbeats can be rare and work still stop at once.
func (l *link) watchForWithdrawal(doubted chan<- struct{}) {
	// All work looks at the same moments, so that the activities of one execution share a call.
	for clock.Sleep(l.work, time.Until(time.Now().Truncate(lookInterval).Add(lookInterval))) == nil {
		if l.seemsWithdrawn() {
			select {
			case doubted <- struct{}{}:
			case <-l.work.Done():
			}
		}
	}
}

func (l *link) seemsWithdrawn() bool {
	execution, _ := l.current()
	found, err, _ := l.looks.Do(execution, func() (any, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(l.work), 5*lookInterval)
		defer cancel()
		described, err := l.client.DescribeWorkflow(ctx, l.info.WorkflowExecution.ID, execution)
		if err != nil {
			return nil, err
		}
		return described.RawResponse, nil
	})
	if err != nil {
		return gone(err)
	}
	described := found.(*workflowservice.DescribeWorkflowExecutionResponse)
	return described.GetWorkflowExecutionInfo().GetCloseTime() != nil ||
		!slices.ContainsFunc(described.GetPendingActivities(), func(a *workflowpb.PendingActivityInfo) bool {
			return a.GetActivityId() == l.info.ActivityID && a.GetState() == enums.PENDING_ACTIVITY_STATE_STARTED
		})
}
