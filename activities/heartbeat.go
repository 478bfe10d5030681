package activities

import (
	"context"
	"errors"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"
)

// errOutOfTouch is the cause with which work stops when Temporal may have given it to someone else.
var errOutOfTouch = errors.New("its host lost touch with Temporal")

// maxBeat bounds the time between heartbeats, and so how long a cancellation takes to arrive.
const maxBeat = 2 * time.Second

// keepAlive heartbeats until stop is called. The context that it returns ends
// when the activity is cancelled or gone, its worker stops, life ends, or Temporal
// has been out of reach for almost the heartbeat timeout.
//
// It calls the client rather than activity.RecordHeartbeat, which cancels the
// activity at the first heartbeat that fails: a restart of Temporal would then cut off hours of work.
func keepAlive(ctx, life context.Context, details func() any) (work context.Context, stop func()) {
	info := activity.GetInfo(ctx)
	interval := min(info.HeartbeatTimeout/5, maxBeat)
	tenure := info.HeartbeatTimeout - interval

	work, cancel := context.WithCancelCause(ctx)
	unlink := context.AfterFunc(life, func() { cancel(context.Canceled) })
	expiry := time.AfterFunc(tenure, func() { cancel(errOutOfTouch) })
	beating, quit := context.WithCancel(context.WithoutCancel(ctx))

	beat := func() {
		sent := time.Now()
		call, done := context.WithTimeout(beating, tenure)
		defer done()
		err := activity.GetClient(ctx).RecordActivityHeartbeat(call, info.TaskToken, details())
		if err == nil {
			expiry.Reset(tenure - time.Since(sent))
		} else if calledOff(err) {
			cancel(context.Canceled)
		}
	}
	if info.Attempt > 1 {
		beat() // so that a timeout reports this attempt's number
	}
	go func() {
		ticker := time.NewTicker(interval)
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				beat() // also while cancelled work winds down
			case <-beating.Done():
				return
			}
		}
	}()
	go func() {
		select {
		case <-activity.GetWorkerStopChannel(ctx):
			cancel(context.Canceled)
		case <-work.Done():
		}
	}()
	return work, func() {
		quit()
		unlink()
		expiry.Stop()
		cancel(context.Canceled)
	}
}

func calledOff(err error) bool {
	_, gone := errors.AsType[*serviceerror.NotFound](err)
	return gone || temporal.IsCanceledError(err) || errors.Is(err, activity.ErrActivityPaused) || errors.Is(err, activity.ErrActivityReset)
}
