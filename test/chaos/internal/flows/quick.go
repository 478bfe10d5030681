package flows

import (
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"github.com/trellis-flow/trellis/graph"
)

// Laps is how many a Relay has for each of its Size. A lap is strides Quick tasks, a Quick fan-out and its join, and then an ordinary task.
const Laps, strides = 5, 12

// takeQuickly begins a Quick body, which may be repeated with another result. The ordinary task that follows must only ever see one.
func takeQuickly(ctx context.Context, p Payload) Payload {
	p.Key, p.Nonce = fmt.Sprintf("%s/%s%s/%d", graph.Task(ctx).RunID, graph.Task(ctx).Node, p.Path, p.Branch), rand.Text()[:8]
	note(ctx, "quick", p.Key, p.Nonce)
	time.Sleep(10 * time.Millisecond)
	return p
}

func stride(ctx context.Context, to struct{ Stride, Hurdle edge }, p Payload) (graph.Route, error) {
	if p.Branch == 0 {
		note(ctx, "used", p.Key, p.Nonce)
	}
	p = takeQuickly(ctx, p)
	if p.Branch++; p.Branch < strides {
		return to.Stride(p), nil
	}
	return graph.Each(p.split(3), to.Hurdle), nil
}

// hurdle is too slow for a batch in one branch of the second lap.
func hurdle(ctx context.Context, _ struct{ QuickJoin edge }, p Payload) (Payload, error) {
	if p = takeQuickly(ctx, p); p.Path == "+.1" {
		return p, work(ctx, p, func(ticks int) bool { return ticks >= 5 })
	}
	return p, nil
}

func quickJoin(ctx context.Context, _ struct{ Lap edge }, all []graph.Arrival[Payload]) (Payload, error) {
	p := all[0].Value
	p.Path = p.Path[:len(p.Path)-len(".0")]
	return takeQuickly(ctx, p), nil
}

func lap(ctx context.Context, to struct{ Stride edge }, p Payload) (graph.Route, error) {
	p, err := take(ctx, p)
	if p = p.say("lap "); len(p.Path)+1 == Laps*p.Plan.Size {
		return graph.End(p), err
	}
	p.Path += "+"
	return to.Stride(p), err
}
