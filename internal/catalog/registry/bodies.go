package registry

import (
	"container/list"
	"context"
	"time"

	"github.com/trellis-flow/trellis/internal/clock"
	"github.com/trellis-flow/trellis/internal/wire"
)

// body is a parked attempt. It holds a reference to its version.
type body struct {
	token   string
	task    Task
	version *version
	since   time.Time
	element *list.Element
	unwatch func() bool
}

// Step runs a body in the program where it is parked, and otherwise in the
// workflow's current one. A step of a name that is not served, or is removed
// meanwhile, is Interrupted.
func (r *Registry) Step(ctx context.Context, step wire.Step) (wire.Outcome, error) {
	task := &Task{Run: step.Run, ID: step.Task}
	e, refused := r.begin(step, task)
	if e == nil {
		return wire.Outcome{Kind: refused}, nil
	}
	life := e.entry.life
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(life, cancel)()

	outcome, err := e.Code.Step(ctx, step)
	var alive context.Context
	if err == nil && outcome.Yield != nil {
		alive = e.Code.Alive(outcome.Yield.Token)
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	defer r.unref(e)
	delete(e.entry.running, task)
	switch {
	case life.Err() != nil && (err != nil || outcome.Kind == wire.Failed):
		return wire.Outcome{Kind: wire.Interrupted, LateOnce: outcome.LateOnce}, nil
	case life.Err() == nil && alive != nil:
		r.park(alive, &body{token: outcome.Yield.Token, task: *task, version: e})
	}
	return outcome, err
}

// begin chooses the version for a step and takes a reference to it. With none, it says what the outcome is.
func (r *Registry) begin(step wire.Step, task *Task) (*version, wire.OutcomeKind) {
	r.mu.Lock()
	defer r.mu.Unlock()
	s := r.served[step.Workflow]
	if s == nil {
		return nil, wire.Interrupted
	}
	e, parked := s.current, r.byTask[*task]
	switch {
	case parked != nil && step.Resume != nil && parked.token == step.Resume.Token:
		e = parked.version
		e.refs++
		r.unpark(parked)
	case step.Replay == nil:
		return nil, wire.Missed
	case step.Batched && e.Description.Graph.Version != step.GraphVersion:
		return nil, wire.Interrupted
	default:
		e.refs++
		if parked != nil {
			r.release(parked)
		}
	}
	e.entry.running[task] = struct{}{}
	return e, ""
}

func (r *Registry) park(alive context.Context, b *body) {
	b.version.refs++
	if older := r.byTask[b.task]; older != nil {
		r.release(older)
	}
	b.since, b.element = time.Now(), r.byAge.PushBack(b)
	b.unwatch = context.AfterFunc(alive, func() { r.Release(b.token) })
	r.byToken[b.token], r.byTask[b.task] = b, b
	if r.maxParked > 0 && r.byAge.Len() > r.maxParked {
		r.release(r.byAge.Front().Value.(*body))
	}
}

// unpark forgets a body, which is about to be resumed or to go with its program.
func (r *Registry) unpark(b *body) {
	b.unwatch()
	r.byAge.Remove(b.element)
	delete(r.byToken, b.token)
	delete(r.byTask, b.task)
	r.unref(b.version)
}

// release forgets a body and cancels it.
func (r *Registry) release(b *body) {
	go b.version.Code.Release(b.token)
	r.unpark(b)
}

// Release cancels the body parked under token, if there is one.
func (r *Registry) Release(token string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if b := r.byToken[token]; b != nil {
		r.release(b)
	}
}

// Sweep releases the bodies whose run has closed without saying so, as a
// terminated one does. Until ctx ends it asks closed about each run that has had
// a body parked for longer than age, in rounds of that length.
func (r *Registry) Sweep(ctx context.Context, age time.Duration, closed func(ctx context.Context, run string) bool) {
	for clock.Sleep(ctx, age) == nil {
		for run, tokens := range r.parkedBefore(time.Now().Add(-age)) {
			if closed(ctx, run) {
				for _, token := range tokens {
					r.Release(token)
				}
			}
		}
	}
}

// parkedBefore returns tokens by run.
func (r *Registry) parkedBefore(t time.Time) map[string][]string {
	r.mu.Lock()
	defer r.mu.Unlock()
	tokens := map[string][]string{}
	for _, b := range r.byToken {
		if b.since.Before(t) {
			tokens[b.task.Run] = append(tokens[b.task.Run], b.token)
		}
	}
	return tokens
}
