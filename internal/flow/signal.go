package flow

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/trellis-flow/trellis/internal/clip"
	"github.com/trellis-flow/trellis/internal/wire"
)

// Await parks the body until a signal comes whose value, nil for none, accept takes. A zero within is no limit.
func Await(ctx context.Context, key string, within time.Duration, accept func(json.RawMessage) error) error {
	s, err := enterNewer(ctx, "graph.Await")
	if err != nil {
		return err
	}
	defer s.leave()
	if s.attempt.ref.Attempt > 1 {
		Log(ctx, wire.FromEngine, fmt.Sprintf("this attempt waits for a new signal %q; one that an earlier attempt took is kept only by graph.Once", key))
	}
	// After a signal that does not fit, the engine alone keeps the time. The next may have come before a deadline that has passed since.
	for waiting, again := ctx, false; ; waiting, again = context.WithoutCancel(ctx), true {
		await := &wire.Await{Key: key, Within: untilDeadline(ctx, within), Again: again}
		r, err := s.effect(waiting, "graph.Await", &wire.Yield{Kind: wire.EffectSignal, Call: digest("await", key), Await: await}, nil)
		if err != nil {
			return err
		}
		if len(r.Values) == 0 {
			Log(ctx, wire.FromEngine, fmt.Sprintf("no signal %q came in time", key))
			return ErrNoSignal
		}
		what := fmt.Sprintf("the signal %q", key)
		value := r.Values[0].JSON
		if len(value) > 0 {
			what += " with " + clip.Head(string(value), 1000)
		}
		problem := accept(value)
		if problem == nil {
			Log(ctx, wire.FromEngine, "received "+what)
			return nil
		}
		Log(ctx, wire.FromEngine, fmt.Sprintf("dropped %s, and waits for another: %v", what, problem))
	}
}
