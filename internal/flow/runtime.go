package flow

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/trellis-flow/trellis/internal/wire"
)

// grace is how long a cancelled body is waited for before the engine goes on without it.
const grace = 2 * time.Second

// Runtime runs the bodies of one workflow in this process. It implements wire.Program.
type Runtime struct {
	spec     Spec
	services wire.Services
	life     context.Context
	end      context.CancelFunc

	mu     sync.Mutex
	parked map[string]*attempt  // by token
	latest map[taskKey]*attempt // of each task whose goroutine lives
}

type taskKey struct{ run, task string }

// NewRuntime returns the runtime of a workflow, or its defects.
func NewRuntime(def *Definition, services wire.Services) (*Runtime, error) {
	if def == nil || (def.spec.Err == nil && def.spec.Bodies == nil) {
		return nil, errors.New("the workflow is nil or empty; build one with graph.New")
	}
	if def.spec.Err != nil {
		return nil, def.spec.Err
	}
	r := &Runtime{spec: def.spec, services: services, parked: map[string]*attempt{}, latest: map[taskKey]*attempt{}}
	r.life, r.end = context.WithCancel(context.Background())
	return r, nil
}

// Close cancels every body, and gives them a moment to run their deferred calls.
func (r *Runtime) Close() {
	r.end()
	r.mu.Lock()
	attempts := slices.Collect(maps.Values(r.latest))
	r.mu.Unlock()
	deadline := time.After(grace)
	for _, a := range attempts {
		select {
		case <-a.done:
		case <-deadline:
			return
		}
	}
}

// Describe implements wire.Program. The graph's version covers its shape, not its code.
func (r *Runtime) Describe() *wire.Description { return new(r.spec.Description) }

// CheckInput implements wire.Program.
func (r *Runtime) CheckInput(_ context.Context, input json.RawMessage) (string, error) {
	return problemOf(r.spec.CheckInput, input), nil
}

// CheckPayload implements wire.Program.
func (r *Runtime) CheckPayload(_ context.Context, d wire.Delivery) (string, error) {
	check := r.spec.PayloadChecks[d.Node]
	if check == nil {
		return "the workflow no longer has that node", nil
	}
	return problemOf(check, d.Payload), nil
}

func problemOf[T any](check func(T) error, value T) (problem string) {
	defer func() {
		if p := recover(); p != nil { // in an author's UnmarshalJSON
			problem = fmt.Sprintf("decoding it panicked: %v", p)
		}
	}()
	if err := check(value); err != nil {
		problem = err.Error()
	}
	return problem
}

// Release implements wire.Program.
func (r *Runtime) Release(token string) {
	if a := r.unpark(token); a != nil {
		a.cancel(context.Canceled)
	}
}

// ReleaseAndWait is Release, and then gives the body a moment to return.
func (r *Runtime) ReleaseAndWait(token string) {
	if a := r.unpark(token); a != nil {
		a.cancel(context.Canceled)
		select {
		case <-a.done:
		case <-time.After(grace):
		}
	}
}

// Step implements wire.Program.
func (r *Runtime) Step(ctx context.Context, step wire.Step) (wire.Outcome, error) {
	if step.Resume != nil {
		if a := r.unpark(step.Resume.Token); a != nil {
			return r.drive(ctx, a, step.Spent, func() { a.wake <- step.Resume.Values })
		}
	}
	if step.Replay == nil {
		return wire.Outcome{Kind: wire.Missed}, nil
	}
	g := &r.spec.Description.Graph
	node := g.Node(step.Node)
	if node == nil {
		return wire.Outcome{Kind: wire.Failed, Final: true, KeepJournal: true, Error: fmt.Sprintf(
			"workflow %s no longer has a node %s; add it back and retry, or move the task", g.Name, step.Node)}, nil
	}
	if step.Format < 2 && slices.ContainsFunc(g.Nodes, func(n wire.Node) bool { return n.Early() || n.Limit > 0 || n.Finally }) {
		return wire.Outcome{Kind: wire.Failed, Final: true, KeepJournal: true, Error: needsNewerHost("First, Deadline, Limit or Finally")}, nil
	}
	a := newAttempt(r.life, r.services, step, node.Timeout)
	return r.drive(ctx, a, step.Spent, func() { r.begin(a, r.spec.Bodies[node.Name]) })
}

// begin starts an attempt's goroutine, once the task's previous one has returned.
func (r *Runtime) begin(a *attempt, body Body) {
	key := taskKey{a.ref.Run, a.ref.Task}
	r.mu.Lock()
	previous := r.latest[key]
	r.latest[key] = a
	r.mu.Unlock()
	go func() {
		defer func() {
			r.mu.Lock()
			if r.latest[key] == a {
				delete(r.latest, key)
			}
			delete(r.parked, a.token)
			r.mu.Unlock()
			close(a.done)
		}()
		if previous != nil {
			a.replace(previous)
		}
		a.run(body)
	}()
}

// drive sets an attempt going and watches it until it yields or ends.
func (r *Runtime) drive(ctx context.Context, a *attempt, spent time.Duration, start func()) (wire.Outcome, error) {
	began := time.Now()
	if a.timeout > 0 {
		expire := func() { a.cancel(timeoutError(a.timeout)) }
		if spent >= a.timeout {
			expire()
		}
		defer time.AfterFunc(a.timeout-spent, expire).Stop()
	}
	start()
	select {
	case y := <-a.yields:
		y.Token, y.Spent = r.park(a), spent+time.Since(began)
		if y.Timeout > 0 { // the call's own deadline
			y.Timeout += y.Spent
		}
		if y.Timeout == 0 || (a.timeout > 0 && a.timeout < y.Timeout) {
			y.Timeout = a.timeout
		}
		return wire.Outcome{Kind: wire.Yielded, Yield: y}, nil
	case <-ctx.Done():
		a.cancel(context.Canceled)
	case <-a.ctx.Done():
	}
	select {
	case <-a.done:
	case <-time.After(grace):
	}
	return a.outcome()
}

func (r *Runtime) park(a *attempt) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	a.token = strings.ToLower(rand.Text()[:12])
	r.parked[a.token] = a
	return a.token
}

func (r *Runtime) unpark(token string) *attempt {
	r.mu.Lock()
	defer r.mu.Unlock()
	a := r.parked[token]
	delete(r.parked, token)
	return a
}
