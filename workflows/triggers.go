package workflows

import (
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/trellis-flow/trellis/internal/protocol"
)

// registerTriggers registers the workflows of protocol.TriggerQueue.
func registerTriggers(r Registry) {
	r.RegisterWorkflowWithOptions(tick, workflow.RegisterOptions{Name: protocol.TickWorkflow})
	r.RegisterWorkflowWithOptions(schedule, workflow.RegisterOptions{Name: protocol.ScheduleWorkflow})
	r.RegisterWorkflowWithOptions(delivery, workflow.RegisterOptions{Name: protocol.DeliveryWorkflow})
	r.RegisterWorkflowWithOptions(notification, workflow.RegisterOptions{Name: protocol.NotificationWorkflow})
}

func retryForADay() *temporal.RetryPolicy {
	return &temporal.RetryPolicy{InitialInterval: time.Second, MaximumInterval: protocol.MaxBackOff, MaximumAttempts: protocol.MaxTries}
}

// notification sends one message. It fails if the channel does for a day, or if no host has the channel for a week.
func notification(ctx workflow.Context, n protocol.Notification) error {
	return workflow.ExecuteActivity(workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		TaskQueue:              protocol.ChannelQueue(n.Channel),
		StartToCloseTimeout:    15 * time.Second,
		ScheduleToCloseTimeout: 7 * 24 * time.Hour,
		RetryPolicy:            retryForADay(),
	}), protocol.SendNotification, n).Get(ctx, nil)
}

// announce has a run's notices turned into notifications, which are workflows of their own, so that the run never waits for a channel.
func (r *interpreter) announce() {
	if r.announcing {
		return
	}
	notices := r.m.Notices()
	if len(notices) == 0 {
		return
	}
	r.announcing = true
	summary, done := "notify of: "+string(notices[0].Type), func() { r.announcing = false }
	// Temporal may yet refuse this workflow task, and its next try end the run at another time or in another way. An activity
	// starts only once the task is recorded, but would double the cost of a short run of which nobody is told.
	check := r.local(protocol.CheckNotices, summary, notices)
	r.mustFinish(check, func() {
		var wanted bool
		if check.Get(r.ctx, &wanted) == nil && !wanted {
			done()
		} else {
			r.mustFinish(r.housekeeping(protocol.Announce, summary, notices), done)
		}
	})
}
