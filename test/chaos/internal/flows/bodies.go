package flows

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/trellis-flow/trellis/graph"
)

func loop(ctx context.Context, to struct{ Loop, Flaky edge }, p Payload) (graph.Route, error) {
	p, err := take(ctx, p)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(once(ctx, p.Key+"/once", false, nothing), graph.Sleep(ctx, 100*time.Millisecond)); err != nil {
		return nil, err
	}
	if p.Path += "+"; len(p.Path) < p.Plan.Size {
		return to.Loop(p.say("pass ")), nil
	}
	return to.Flaky(p.say("pass ")), nil
}

func flaky(ctx context.Context, p Payload) (Payload, error) {
	p, err := take(ctx, p)
	if err != nil {
		return p, err
	}
	attempt := graph.Task(ctx).Attempt
	if err = once(ctx, p.Key+"/once", false, nothing); err == nil && attempt == 1 {
		err = errors.New("the first attempt fails")
	}
	return p.say("attempt %d", attempt), err
}

func branch(ctx context.Context, to struct{ Leaf edge }, p Payload) (graph.Route, error) {
	p, err := take(ctx, p)
	return graph.Each(p.split(p.Plan.Size), to.Leaf), err
}

func leaf(ctx context.Context, _ struct{ InnerJoin edge }, p Payload) (Payload, error) {
	p, err := take(ctx, p)
	return p.say("%s", p.Path), err
}

func innerJoin(ctx context.Context, _ struct{ OuterJoin edge }, all []graph.Arrival[Payload]) (Payload, error) {
	return outerJoin(ctx, all)
}

func outerJoin(ctx context.Context, all []graph.Arrival[Payload]) (Payload, error) {
	var given []Payload
	var texts []string
	for _, a := range all {
		given, texts = append(given, a.Value), append(texts, a.Value.Text)
	}
	p, err := take(ctx, given...)
	p.Text = "(" + strings.Join(texts, " ") + ")"
	return p, err
}

func interview(ctx context.Context, _ struct{ Consult edge }, p Payload) (Payload, error) {
	p, err := take(ctx, p)
	for i := 0; err == nil && i < p.Plan.Size; i++ {
		if err = ask(ctx, fmt.Sprint(p.Key, "/question", i)); err == nil {
			p, err = p.say("answer "), work(ctx, p, func(ticks int) bool { return ticks > 0 })
		}
	}
	return p, err
}

func consult(ctx context.Context, p Payload) (Payload, error) {
	p, err := take(ctx, p)
	if err != nil {
		return p, err
	}
	res, err := session(ctx, p.Key, "consult")
	if err != nil {
		return p, err
	}
	// The wait leaves time for a fault that makes the body start again, with the session on record.
	return p.say("advice %t", strings.HasSuffix(res.Text, "Advised.")), graph.Sleep(ctx, 500*time.Millisecond)
}

// rebuild tries a Once that holds a session, and fails the first time.
func rebuild(ctx context.Context, p Payload) (Payload, error) {
	p, err := take(ctx, p)
	if err != nil {
		return p, err
	}
	first, second := p.Key+"/try1", p.Key+"/try2"
	err = once(ctx, first, false, func(ctx context.Context) error {
		_, err := session(ctx, first, "work")
		return cmp.Or(err, fmt.Errorf("%w: %s", errBuild, rand.Text()[:8]))
	})
	if !errors.Is(err, errBuild) {
		return p, fmt.Errorf("the first try did not fail as it should: %w", err)
	}
	failure := err.Error()
	if ctx.Err() == nil { // or else the error may not have been recorded
		note(ctx, "got", first, strconv.Quote(failure))
	}
	if err := once(ctx, second, true, func(ctx context.Context) error {
		_, err := session(ctx, second, "work")
		return err
	}); err != nil {
		return p, err
	}
	if err := ask(ctx, p.Key+"/question"); err != nil {
		return p, err
	}
	return p.say("rebuilt"), hold(ctx, p)
}

var errBuild = errors.New("the build failed")

// deadline makes calls before, at and after a deadline. Faults decide which are in time, but no replay may differ.
func deadline(ctx context.Context, p Payload) (Payload, error) {
	p, err := take(ctx, p)
	if err != nil {
		return p, err
	}
	end, err := graph.Once(ctx, "end", func(context.Context) (time.Time, error) { return time.Now().Add(3 * time.Second), nil })
	if err != nil {
		return p, err
	}
	limited, cancel := context.WithDeadline(ctx, end)
	defer cancel()
	got := func(call string, err error) {
		if ctx.Err() == nil {
			note(ctx, "got", p.Key+call, strconv.Quote(fmt.Sprint(err)))
		}
	}
	_, err = session(limited, p.Key+"/early", "work")
	got("/early", err)
	got(Unanswered, ask(limited, p.Key+Unanswered))
	_, err = session(limited, p.Key+"/late", "work")
	got("/late", err)
	if err := ask(ctx, p.Key+"/question"); err != nil {
		return p, err
	}
	return p.say("expired"), hold(ctx, p)
}

func holdBody(ctx context.Context, _ struct{ OuterJoin edge }, p Payload) (Payload, error) {
	p, err := take(ctx, p)
	if err != nil {
		return p, err
	}
	return p.say("body"), hold(ctx, p)
}

func holdAgent(ctx context.Context, _ struct{ OuterJoin edge }, p Payload) (Payload, error) {
	p, err := take(ctx, p)
	if err == nil {
		_, err = session(ctx, p.Key, "hold")
	}
	return p.say("agent"), err
}

func largeOnce(ctx context.Context, p Payload) (Payload, error) {
	p, err := take(ctx, p)
	if err == nil {
		err = once(ctx, p.Key+"/once", true, func(ctx context.Context) error { return hold(ctx, p) })
	}
	return p.say("recorded"), err
}

func largeSession(ctx context.Context, p Payload) (Payload, error) {
	p, err := take(ctx, p)
	if err != nil {
		return p, err
	}
	res, err := session(ctx, p.Key, "echo", Data)
	return p.say("echoed %t", strings.HasSuffix(res.Text, Data)), err
}

func largePayload(ctx context.Context, p Payload) (Payload, error) {
	p, err := take(ctx, p)
	return p.say("intact %t", p.Data == Data), err
}

func permission(ctx context.Context, p Payload) (Payload, error) {
	p, err := take(ctx, p)
	if err != nil {
		return p, err
	}
	res, err := session(ctx, p.Key, "permit")
	return p.say("denied %d", len(res.Denied)), err
}

func crash(ctx context.Context, p Payload) (Payload, error) {
	p, err := take(ctx, p)
	if err != nil {
		return p, err
	}
	if p.Plan.Shape == Exit {
		fmt.Fprintln(os.Stderr, p.Key, "exits")
		os.Exit(7)
	}
	go panic(p.Key + " panics")
	<-ctx.Done()
	return p, ctx.Err()
}
