package flow

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"strconv"
	"strings"

	"github.com/trellis-flow/trellis/internal/wire"
)

// Once hands accept the value recorded under name, or else the one that compute returns, which it
// records. A recorded value that accept refuses is computed anew. An error is recorded for this attempt only.
func Once(ctx context.Context, name string,
	compute func(context.Context) (json.RawMessage, error), accept func(json.RawMessage) error,
) error {
	s, err := enter(ctx, "graph.Once")
	if err != nil {
		return err
	}
	defer s.leave()
	a, path, call := s.attempt, s.path+strconv.Quote(name), digest("once", name)
	try := s.name + strconv.Quote(name) + s.count(call)

	a.mu.Lock()
	recorded, known := a.once[name]
	_, repeated := a.named[name]
	a.mu.Unlock()
	if repeated {
		return Fault(ctx, "graph.Once was given the name %q twice in one task; in a loop, put the index into the name", name)
	}
	// This try failed, even if a later one under the same name has succeeded.
	if r, ok := s.replay(func(recorded string) bool { return recorded == call }); ok {
		return a.decodeError(r.Values)
	}
	a.mu.Lock()
	a.named[name] = path
	a.mu.Unlock()
	if known {
		problem := accept(recorded.JSON)
		if problem == nil {
			return nil
		}
		a.log(wire.FromEngine, fmt.Sprintf("the record of Once %q does not fit the call (%v); it is dropped, and the function runs again", name, problem))
	}

	if a.ctx.Err() != nil {
		return a.refuse(nil)
	}
	start, merges := a.here().from, a.merges.Load()
	raw, err := compute(withScope(ctx, a, path, try))
	if err != nil {
		a.mu.Lock()
		maps.DeleteFunc(a.named, func(_, at string) bool { return strings.HasPrefix(at, path) }) // only a success uses names up
		a.mu.Unlock()
		s.recordError(&wire.Yield{Call: call, End: wire.EndFailed, Error: encodeError(err)}, span{start, a.skip(path)})
		return err
	}
	if err := accept(raw); err != nil {
		return Fault(ctx, "the value of Once %q does not survive JSON: %v", name, err)
	}
	// A replay skips the function, so the records of the calls inside it must go.
	end := a.skip(path)
	a.mu.Lock()
	a.position = start
	a.once[name] = wire.Inline(raw)
	a.mu.Unlock()
	_, err = a.yield(&wire.Yield{Kind: wire.EffectOnce, Once: &wire.Once{
		Name: name, Value: wire.Inline(raw), Merged: a.merges.Load() > merges, Internal: strings.HasPrefix(name, "agent.Discard "),
	}, DropFrom: start, DropTo: end})
	return err
}

// NoteMerge lets the Once calls around a merge say that they have made one.
func NoteMerge(ctx context.Context) {
	if s, ok := ctx.Value(scopeKey{}).(*scope); ok {
		s.attempt.merges.Add(1)
	}
}

// Ensure is a durable call that does work unless the task has done so for that subject. Unlike a Once, it may be repeated.
func Ensure(ctx context.Context, call, subject string, work func() error) error {
	s, err := enterNewer(ctx, call)
	if err != nil {
		return err
	}
	s.leave()
	a, name := s.attempt, call+" "+subject
	a.mu.Lock()
	_, repeated := a.named[name]
	a.mu.Unlock()
	if repeated {
		return nil
	}
	return Once(ctx, name, func(context.Context) (json.RawMessage, error) { return json.RawMessage("true"), work() }, func(json.RawMessage) error { return nil })
}

// skip passes the records that a Once's function made before it was started again and did not reach this time.
// It returns the place after them.
func (a *attempt) skip(path string) int {
	a.mu.Lock()
	defer a.mu.Unlock()
	for len(a.ahead) > 0 && strings.HasPrefix(a.ahead[0].Scope, path) {
		a.ahead, a.position = a.ahead[1:], a.position+1
	}
	return a.position
}
