package flows

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/trellis-flow/trellis/graph"
)

// Limit is that of the node limited.
const Limit = 2

// The keys of signals.
const (
	News = "news"
	Go   = "go"
)

// Child is the plan of the run that a branch calls.
func (p Plan) Child(branch int) Plan {
	child := Plan{Shape: Interview, Size: 1, Ticks: p.Ticks, Padding: p.Padding}
	switch {
	case (p.Shape == Family || p.Shape == Abandoned) && p.Size > 1 && branch == 0:
		child.Shape, child.Hold = p.Shape, p.Hold
	case p.Shape == Late || (p.Shape == Family && p.Hold && branch == 0):
		child.Shape, child.Hold = Held, true
	case p.Shape == Race || p.Shape == Abandoned:
		child.Shape = Ignored
	case p.Shape == Tolerant && branch == 0:
		child.Shape = Brittle
	}
	return child
}

// callChild runs the body's own workflow as a child, and so in the same pool. The first branch has a session to replay
// before the call, and the others may be held there.
func callChild(ctx context.Context, p Payload) (Payload, error) {
	p, err := take(ctx, p)
	if err != nil {
		return p, err
	}
	if p.Branch > 0 {
		err = hold(ctx, p)
	} else if p.Plan.Shape == Family {
		_, err = session(ctx, p.Key, "work")
	}
	if err != nil {
		return p, err
	}
	plan := p.Plan.Child(p.Branch)
	plan.Caller = p.Key
	workflow, _, _ := strings.Cut(p.Key, "-")
	got, err := graph.Call[Payload](ctx, workflow, plan)
	if err != nil {
		return p, err
	}
	note(ctx, "used", got.Key, got.Nonce)
	if got.Plan != plan {
		return p, fmt.Errorf("the output is that of another call: %s", got.Key)
	}
	return p.say("[%s]", got.Text), nil
}

func call(ctx context.Context, _ struct{ OuterJoin edge }, p Payload) (Payload, error) {
	return callChild(ctx, p)
}

func loser(ctx context.Context, _ struct{ FirstJoin edge }, p Payload) (Payload, error) {
	return callChild(ctx, p)
}

func straggler(ctx context.Context, _ struct{ TimedJoin edge }, p Payload) (Payload, error) {
	return callChild(ctx, p)
}

func venture(ctx context.Context, _ struct{ TolerantJoin edge }, p Payload) (Payload, error) {
	return callChild(ctx, p)
}

func winner(ctx context.Context, _ struct{ FirstJoin edge }, p Payload) (Payload, error) {
	p, err := take(ctx, p)
	if err == nil {
		_, err = graph.Await[struct{}](ctx, Go)
	}
	return p.say("winner"), err
}

func ignored(ctx context.Context, p Payload) (Payload, error) {
	p, err := take(ctx, p)
	if err == nil {
		err = ask(ctx, p.Key+Unanswered)
	}
	return p, err
}

// tolerantJoin has a result of its own for each number of arrivals.
func tolerantJoin(ctx context.Context, all []graph.Arrival[Payload]) (Payload, error) {
	all = slices.DeleteFunc(all, func(a graph.Arrival[Payload]) bool { return a.Error != "" })
	if len(all) == 0 {
		return Payload{}, errors.New("every branch has died")
	}
	all[0].Value.Path = fmt.Sprint("+", len(all))
	return outerJoin(ctx, all)
}

// brittle fails until an operator retries it, after a session that must not be paid for again.
func brittle(ctx context.Context, p Payload) (Payload, error) {
	p, err := take(ctx, p)
	if err != nil {
		return p, err
	}
	err = once(ctx, p.Key+"/once", false, func(ctx context.Context) error {
		_, err := session(ctx, p.Key, "work")
		return err
	})
	attempt := graph.Task(ctx).Attempt
	if err == nil && attempt == 1 {
		err = errors.New("the first attempt fails")
	}
	return p.say("attempt %d", attempt), err
}

// listen may be held after its first signal, so that the run has to keep the others.
func listen(ctx context.Context, p Payload) (Payload, error) {
	p, err := take(ctx, p)
	for i := 0; err == nil && i < p.Plan.Size; i++ {
		var value string
		if value, err = graph.Await[string](ctx, News); err == nil {
			note(ctx, "used", fmt.Sprint(p.Key, "/signal", i), strings.TrimSuffix(value, p.Plan.Padding))
			p, err = p.say("signal "), hold(ctx, p)
		}
	}
	return p, err
}

// limited waits for an answer, which frees its slot in the pool and not its room under the Limit.
func limited(ctx context.Context, _ struct{ OuterJoin edge }, p Payload) (Payload, error) {
	run := graph.Task(ctx).RunID
	note(ctx, "entered", run, p.Path)
	p, err := take(ctx, p)
	if err == nil {
		err = ask(ctx, p.Key+"/question")
	}
	if err == nil {
		note(ctx, "left", run, p.Path)
	}
	return p.say("answer"), err
}

// tidy writes no ticks, since the pool does not hold it.
func tidy(ctx context.Context, end graph.Ending) error {
	task := graph.Task(ctx)
	err := cmp.Or(once(ctx, task.RunID+"/tidy/"+task.ID+"/once", false, nothing), graph.Sleep(ctx, 50*time.Millisecond))
	if err == nil {
		note(ctx, "tidied", task.RunID, end.Status+" "+task.ID)
	}
	return err
}
