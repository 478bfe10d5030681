package activities

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"go.temporal.io/sdk/activity"

	"github.com/trellis-flow/trellis/internal/blob"
	"github.com/trellis-flow/trellis/internal/proc"
	"github.com/trellis-flow/trellis/internal/wire"
)

// errNoHeartbeat is the cause with which work stops when Temporal may have given it to someone else.
var errNoHeartbeat = errors.New("its host could not reach Temporal")

// beatInterval is a tenth of the timeout. Under 20 s it is lookInterval, or a fifth if that is less.
func beatInterval(timeout time.Duration) time.Duration {
	return max(timeout/10, min(timeout/5, lookInterval))
}

// keepAlive heartbeats until stop is called. It sets l.work, which ends
// when the activity is cancelled or gone, its worker stops, life ends, or Temporal
// has been out of reach for almost the heartbeat timeout; it may have ended already.
// It carries that last moment as a lease, for the case that the host is frozen.
//
// It calls the client rather than activity.RecordHeartbeat, which cancels the
// activity at the first heartbeat that fails: a restart of Temporal would then cut off hours of work.
func (l *link) keepAlive(ctx, life context.Context, details func() any) (stop func()) {
	info := l.info
	interval := beatInterval(info.HeartbeatTimeout)
	validFor := info.HeartbeatTimeout - interval

	// The timeout has been running since Temporal handed the activity out.
	age := max(0, time.Since(info.StartedTime))
	var until atomic.Pointer[time.Time]
	until.Store(new(time.Now().Add(validFor - age)))
	left := func() time.Duration { return time.Until(*until.Load()) }

	work, cancel := context.WithCancelCause(proc.WithLease(ctx, left))
	l.work, l.left = blob.Observe(work, l.blocked), left
	unlink := context.AfterFunc(life, func() { cancel(context.Canceled) })
	beating, quit := context.WithCancel(context.WithoutCancel(ctx))

	beat := func() {
		sent := time.Now()
		call, done := context.WithTimeout(beating, validFor)
		defer done()
		err := l.call(call, l.heartbeat(call, details()))
		if err == nil {
			until.Store(new(sent.Add(validFor)))
		} else if withdrawn(err) {
			cancel(context.Canceled)
		}
	}
	// An activity that is late, as one sent to a frozen host is, may be another's by now.
	if age > interval {
		beat()
	}
	if left() <= 0 {
		cancel(errNoHeartbeat)
	}
	doubted := make(chan struct{})
	if interval > lookInterval {
		go l.watchForWithdrawal(doubted)
	}
	go func() {
		ticker := time.NewTicker(interval)
		defer ticker.Stop()
		for {
			select {
			case <-doubted:
				beat()
			case <-ticker.C:
				beat() // also while cancelled work winds down
			case <-beating.Done():
				return
			}
		}
	}()
	go func() {
		for work.Err() == nil {
			select {
			case <-time.After(left()):
				if left() <= 0 {
					cancel(errNoHeartbeat)
				}
			case <-activity.GetWorkerStopChannel(ctx):
				cancel(context.Canceled)
			case <-work.Done():
			}
		}
	}()
	return func() {
		quit()
		unlink()
		cancel(context.Canceled)
	}
}

// worked is the time for which this host has had the activity.
func (l *link) worked() wire.Interval {
	return wire.Interval{From: l.info.StartedTime.UnixMilli(), To: l.info.StartedTime.Add(time.Since(l.began)).UnixMilli()}
}

func (l *link) heartbeat(ctx context.Context, details any) func(execution string) error {
	return func(execution string) error {
		if l.first(execution) {
			return l.client.RecordActivityHeartbeat(ctx, l.info.TaskToken, details, l.worked())
		}
		return l.client.RecordActivityHeartbeatByID(ctx, l.info.Namespace, l.info.WorkflowExecution.ID, execution, l.info.ActivityID, details, l.worked())
	}
}
