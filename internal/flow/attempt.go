package flow

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/trellis-flow/trellis/internal/clip"
	"github.com/trellis-flow/trellis/internal/wire"
)

// attempt is one run of one body, from the top.
type attempt struct {
	// merges counts the calls of agent.Merge.
	merges atomic.Int64

	ref      wire.TaskRef
	services wire.Services
	replay   *wire.Replay
	timeout  time.Duration
	token    string // guarded by the runtime's mutex

	// The first cause given to cancel is how the attempt ended: a returned, a
	// failure, or context.Canceled when it was cancelled.
	ctx    context.Context
	cancel context.CancelCauseFunc
	yields chan *wire.Yield
	wake   chan []wire.Value
	done   chan struct{}

	mu       sync.Mutex
	ahead    []wire.Record // the journal's records that the body has yet to reach
	position int           // the number of records behind it
	once     map[string]wire.Value
	named    map[string]string // the names of Once that this attempt has used, each with the path of its scope
	lateOnce *wire.Yield
	refused  bool
}

// returned is the cause with which a successful attempt's context ends.
type returned struct{ route *wire.Route }

func (returned) Error() string { return "the node's body has returned" }

// failed is the cause with which a failed attempt's context ends. It keeps a
// body that fails with a context.Canceled of its own apart from one that was cancelled.
type failed struct {
	message string
	final   bool
	// keepsJournal says that the body has only passed on a misfit.
	keepsJournal bool
}

func (f failed) Error() string { return f.message }

// blocked is the cause with which an attempt ends when its host cannot give it what it needs.
type blocked struct{ error }

func newAttempt(life context.Context, services wire.Services, step wire.Step, timeout time.Duration) *attempt {
	a := &attempt{
		ref: step.TaskRef, services: services, replay: step.Replay, timeout: timeout,
		yields: make(chan *wire.Yield), wake: make(chan []wire.Value, 1), done: make(chan struct{}),
		ahead: slices.Clone(step.Replay.Journal), once: map[string]wire.Value{}, named: map[string]string{},
	}
	maps.Copy(a.once, step.Replay.Once)
	a.ctx, a.cancel = context.WithCancelCause(life)
	return a
}

// replace waits for the goroutine that this one replaces. One attempt never
// runs twice at once; a new attempt does not wait long for one that ignores its context.
func (a *attempt) replace(previous *attempt) {
	previous.cancel(context.Canceled)
	select {
	case <-previous.done:
		return
	case <-time.After(grace):
	}
	if previous.ref.Attempt == a.ref.Attempt {
		a.log(wire.FromEngine, "waiting for the interrupted body to return before starting it again; it should watch its context")
		<-previous.done
	}
}

func (a *attempt) run(body Body) {
	if a.ctx.Err() != nil {
		return
	}
	defer func() {
		if p := recover(); p != nil {
			a.log(wire.FromEngine, fmt.Sprintf("panic: %v\n\n%s", p, debug.Stack()))
			a.cancel(failed{message: clip.Head(fmt.Sprintf("panic: %v", p), maxError)})
		}
		a.cancel(failed{message: "the body called runtime.Goexit"})
	}()
	route, err := body(bodyContext{withScope(a.ctx, a, "", "")}, wire.Payload{JSON: a.replay.Payload.JSON, Typing: a.replay.Typing, Arrivals: a.replay.Arrivals})
	if err == nil {
		a.cancel(returned{route})
		return
	}
	message := err.Error()
	if len(message) > maxError {
		a.log(wire.FromEngine, message)
	}
	a.cancel(failed{message: clip.Head(cmp.Or(message, "an error with no text"), maxError), final: IsFinal(err), keepsJournal: errors.As(err, new(misfit))})
}

// outcome reads an attempt whose context has ended.
func (a *attempt) outcome() (wire.Outcome, error) {
	a.mu.Lock()
	lateOnce, begun := a.lateOnce, a.position > 0
	a.mu.Unlock()
	cause := context.Cause(a.ctx)
	if r, ok := errors.AsType[returned](cause); ok {
		return wire.Outcome{Kind: wire.Returned, Route: r.route}, nil
	}
	if b, ok := errors.AsType[blocked](cause); ok {
		return wire.Outcome{Kind: wire.Blocked, Error: b.Error(), LateOnce: lateOnce}, nil
	}
	switch f, ok := errors.AsType[failed](cause); {
	case ok:
		return wire.Outcome{Kind: wire.Failed, Error: f.message, Final: f.final, KeepJournal: f.keepsJournal}, nil
	case !errors.Is(cause, context.Canceled):
		// A timeout, or a graph error, which no record has caused if it came before the first call.
		return wire.Outcome{
			Kind: wire.Failed, Error: clip.Head(cause.Error(), maxError), Final: IsFinal(cause),
			KeepJournal: IsFinal(cause) && (!begun || errors.As(cause, new(misfit))), LateOnce: lateOnce,
		}, nil
	case lateOnce != nil:
		return wire.Outcome{Kind: wire.Interrupted, LateOnce: lateOnce}, nil
	}
	return wire.Outcome{}, cause
}

// log outlasts the attempt's context, so that a body can say why it stops.
// A line that cannot be stored is no reason to fail the work.
func (a *attempt) log(source wire.Source, text string) {
	_ = a.services.Log(context.WithoutCancel(a.ctx), a.ref.Run, a.ref.LogEntry(source, text))
}

// bodyContext reports a node's Timeout as a deadline would. It has no Deadline, since its clock stops.
type bodyContext struct{ context.Context }

func (c bodyContext) Err() error {
	err := c.Context.Err()
	if err != nil && errors.Is(context.Cause(c.Context), context.DeadlineExceeded) {
		return context.DeadlineExceeded
	}
	return err
}
