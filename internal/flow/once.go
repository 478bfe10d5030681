package flow

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/trellis-flow/trellis/internal/wire"
)

// Once hands accept the value recorded under name, or else the one that compute
// returns, which it records. A recorded value that accept refuses is computed anew.
func Once(ctx context.Context, name string,
	compute func(context.Context) (json.RawMessage, error), accept func(json.RawMessage) error,
) error {
	s, err := enter(ctx, "graph.Once")
	if err != nil {
		return err
	}
	defer s.leave()
	a := s.attempt

	a.mu.Lock()
	recorded, known := a.once[name]
	repeated, start := a.named[name], a.position
	a.named[name] = true
	a.mu.Unlock()
	if repeated {
		return Fault(ctx, "graph.Once was given the name %q twice in one task; in a loop, put the index into the name", name)
	}
	if known {
		problem := accept(recorded.JSON)
		if problem == nil {
			return nil
		}
		a.log(wire.FromEngine, fmt.Sprintf("the record of Once %q does not fit the call (%v); it is dropped, and the function runs again", name, problem))
	}

	if err := context.Cause(a.ctx); err != nil {
		return err
	}
	raw, err := compute(withScope(ctx, a))
	if err != nil {
		a.mu.Lock()
		delete(a.named, name) // only a success uses the name up
		a.mu.Unlock()
		return err
	}
	if err := accept(raw); err != nil {
		return Fault(ctx, "the value of Once %q does not survive JSON: %v", name, err)
	}
	// A replay skips the function, so the records of the calls inside it must go.
	a.mu.Lock()
	end := a.position
	a.position = start
	a.mu.Unlock()
	_, err = a.yield(&wire.Yield{Kind: wire.EffectOnce, Once: &wire.Once{Name: name, Value: wire.Inline(raw)}, DropFrom: start, DropTo: end})
	return err
}
