package activities

import (
	"context"
	"errors"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"

	"github.com/trellis-flow/trellis/internal/clock"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/protocol"
	"github.com/trellis-flow/trellis/internal/triggers"
)

// triggerActivities are those of schedules, deliveries and notifications.
type triggerActivities triggers.Services

func (t triggerActivities) register(register func(name string, fn any)) {
	register(protocol.WakeSchedule, func(ctx context.Context, w protocol.Wake) error { return t.Schedules.Wake(ctx, w) })
	register(protocol.PlanTicks, func(ctx context.Context, c protocol.PlanCall) (protocol.Plan, error) { return t.Schedules.Plan(ctx, c) })
	register(protocol.StartTick, t.startTick)
	register(protocol.AwaitRun, t.awaitRun)
	register(protocol.HandleDelivery, t.handleDelivery)
	register(protocol.ForgetDelivery, func(ctx context.Context, key string) error { return t.Webhooks.Forget(ctx, key) })
	register(protocol.Announce, t.announce)
	register(protocol.CheckNotices, func(ctx context.Context, notices []machine.Notice) (bool, error) {
		if t.Notifier == nil {
			return false, nil
		}
		return t.Notifier.Wanted(ctx, notices)
	})
	register(protocol.SendNotification, t.send)
}

// beating heartbeats for work that is safe to repeat. The context also ends when the worker stops, so that another host takes over at once.
func beating(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		select {
		case <-activity.GetWorkerStopChannel(ctx):
			cancel()
		case <-ctx.Done():
		}
	}()
	go func() {
		for clock.Sleep(ctx, activity.GetInfo(ctx).HeartbeatTimeout/5) == nil {
			activity.RecordHeartbeat(ctx)
		}
	}()
	return ctx, cancel
}

func (t triggerActivities) startTick(ctx context.Context, call protocol.TickCall) (protocol.Tick, error) {
	work, stop := beating(ctx)
	defer stop()
	tick, err := t.Schedules.Start(work, call)
	return tick, retried(ctx, err, 0)
}

func (t triggerActivities) awaitRun(ctx context.Context, id string) error {
	work, stop := beating(ctx)
	defer stop()
	return retried(ctx, t.Schedules.AwaitRun(work, id), 0)
}

func (t triggerActivities) handleDelivery(ctx context.Context, d protocol.Delivery) (protocol.Handled, error) {
	work, stop := beating(ctx)
	defer stop()
	handled, err := t.Webhooks.Handle(work, d)
	handled.Tries = int(activity.GetInfo(ctx).Attempt)
	return handled, retried(ctx, err, 0)
}

func (t triggerActivities) announce(ctx context.Context, notices []machine.Notice) error {
	if t.Notifier == nil {
		return nil
	}
	return t.Notifier.Announce(ctx, notices)
}

func (t triggerActivities) send(ctx context.Context, n protocol.Notification) error {
	wait, err := t.Notifier.Send(ctx, n)
	return retried(ctx, err, wait)
}

// retried returns an error that Temporal retries, after wait if that is set, and that the SDK does not log as a fault of the host's.
func retried(ctx context.Context, err error, wait time.Duration) error {
	switch {
	case err == nil || ctx.Err() != nil:
		return err
	case errors.Is(err, context.Canceled):
		err, wait = errors.New("its host has stopped"), time.Second
	}
	return temporal.NewApplicationErrorWithOptions(err.Error(), "", temporal.ApplicationErrorOptions{
		Category: temporal.ApplicationErrorCategoryBenign, NextRetryDelay: wait,
	})
}
