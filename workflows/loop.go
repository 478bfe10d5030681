package workflows

import (
	"slices"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"
)

// loop is a workflow's single thread. The workflow receives all that a workflow
// task brought, acts on it once, and awaits the next.
type loop struct {
	// ctx is not cancelled with the workflow, which has to wind down in order.
	ctx        workflow.Context
	inboxes    []inbox
	watches    []*watch
	unfinished int // watches that must fire before the execution may end

	timerAt   time.Time
	stopTimer workflow.CancelFunc
}

type inbox struct {
	channel workflow.ReceiveChannel
	receive func()
}

// watch calls then once, when ready.
type watch struct {
	ready func() bool
	then  func()
}

func newLoop(ctx workflow.Context) loop {
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	return loop{ctx: ctx}
}

// onSignal handles every signal of a name. The SDK drops, and logs, one that does not decode.
func onSignal[T any](l *loop, name string, handle func(T)) {
	channel := workflow.GetSignalChannel(l.ctx, name)
	l.inboxes = append(l.inboxes, inbox{channel, func() {
		var v T
		if channel.ReceiveAsync(&v) {
			handle(v)
		}
	}})
}

func (l *loop) onCancel(ctx workflow.Context, then func()) {
	l.watches = append(l.watches, &watch{func() bool { return ctx.Err() != nil }, then})
}

func (l *loop) onReady(f workflow.Future, then func()) {
	l.watches = append(l.watches, &watch{f.IsReady, then})
}

// mustFinish is onReady for something that the execution has to wait for.
func (l *loop) mustFinish(f workflow.Future, then func()) {
	l.unfinished++
	l.onReady(f, func() {
		l.unfinished--
		then()
	})
}

// housekeeping starts one of the engine's own short activities, which is tried until it succeeds.
func (l *loop) housekeeping(activity, summary string, arg any) workflow.Future {
	return workflow.ExecuteActivity(workflow.WithActivityOptions(l.ctx, workflow.ActivityOptions{
		Summary:             summary,
		StartToCloseTimeout: 15 * time.Second,
		RetryPolicy:         &temporal.RetryPolicy{InitialInterval: 200 * time.Millisecond, MaximumInterval: 30 * time.Second},
	}), activity, arg)
}

// local starts a local activity, which is tried once.
func (l *loop) local(activity, summary string, arg any) workflow.Future {
	return workflow.ExecuteLocalActivity(workflow.WithLocalActivityOptions(l.ctx, workflow.LocalActivityOptions{
		Summary:             summary,
		StartToCloseTimeout: 3 * time.Second,
		RetryPolicy:         &temporal.RetryPolicy{MaximumAttempts: 1},
	}), activity, arg)
}

// wakeAt makes sure that the loop turns at a time, unless that is zero. A timer
// that is no longer needed is left to fire, which costs less than cancelling it.
func (l *loop) wakeAt(at time.Time) {
	if at.IsZero() || (!l.timerAt.IsZero() && !l.timerAt.After(at)) {
		return
	}
	if !l.timerAt.IsZero() {
		l.stopTimer()
	}
	ctx, stop := workflow.WithCancel(l.ctx)
	l.timerAt, l.stopTimer = at, stop
	l.onReady(workflow.NewTimer(ctx, max(at.Sub(workflow.Now(ctx)), time.Millisecond)), func() {
		if l.timerAt.Equal(at) {
			l.timerAt = time.Time{}
		}
		stop()
	})
}

// receive takes signals first, since a job signals before it ends.
func (l *loop) receive() {
	for _, in := range l.inboxes {
		for in.channel.Len() > 0 {
			in.receive()
		}
	}
	var fired []*watch
	l.watches = slices.DeleteFunc(l.watches, func(w *watch) bool {
		ready := w.ready()
		if ready {
			fired = append(fired, w)
		}
		return ready
	})
	for _, w := range fired {
		w.then()
	}
}

func (l *loop) hasEvents() bool {
	return slices.ContainsFunc(l.inboxes, func(in inbox) bool { return in.channel.Len() > 0 }) ||
		slices.ContainsFunc(l.watches, func(w *watch) bool { return w.ready() })
}

// idle reports whether the execution could end without losing anything.
func (l *loop) idle() bool { return l.unfinished == 0 && !l.hasEvents() }

func (l *loop) await() error { return workflow.Await(l.ctx, l.hasEvents) }
