package compat

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/graph/agent"
)

// large is stored by reference, and medium inline: enough of those make a payload that is stored.
var large, medium = strings.Repeat("large ", 4000), strings.Repeat("medium ", 600)

const agentScript = `
[[reply]]
match = 'verdict'
steps = [{ submit = { approved = true } }, { cost = 0.25 }]

[[reply]]
match = 'permission'
steps = [{ tool = "Deploy", kind = "execute", permission = true }]
say = "Deployed."

[[reply]]
match = 'curious'
steps = [{ ask = "Which region?" }]

[[reply]]
match = 'crash'
steps = [{ crash = "lost" }]
say = "Recovered."

[[reply]]
steps = [{ cost = 0.5 }]
say = "Drafted."
`

type verdict struct {
	Approved bool `json:"approved"`
}

// recording is set while a release records. Nodes use it to tell that release from the later ones.
var recording atomic.Bool

// review is the workflow of the data directory. Its input says how the run is to be left.
var review = graph.New("review",
	graph.Node(begin, graph.Start()), graph.Node(draft, graph.Retries(0)), graph.Node(attach), graph.Node(publish, graph.Join()))

func begin(_ context.Context, to struct{ Draft, Attach graph.Edge[string] }, leave string) (graph.Fanout, error) {
	return graph.Fanout{to.Draft(leave), to.Attach(large)}, nil
}

func attach(_ context.Context, _ struct{ Publish graph.Edge[string] }, text string) (string, error) {
	return text, nil
}

// A later version has no agent and gives one answer, so a record that it cannot read or match shows in the output.
func draft(ctx context.Context, _ struct{ Publish graph.Edge[string] }, leave string) (string, error) {
	recorded, err := graph.Once(ctx, "when", func(context.Context) (bool, error) { return recording.Load(), nil })
	switch {
	case err != nil:
		return "", err
	case leave == "failed" && recording.Load():
		return "", errors.New("the printer is on fire")
	case leave != "waiting":
		return fmt.Sprint(recorded), nil
	}
	res, errAgent := agent.Run(ctx, agent.Spec{Name: "writer", Instructions: "Be brief."}, "Write a draft.")
	errSleep := graph.Sleep(ctx, time.Millisecond)
	form, errForm := graph.Ask[verdict](ctx, "Is it good?")
	title, errTitle := graph.Ask[string](ctx, "Which title?")
	return fmt.Sprintf("%t %s %t %s", recorded, res.Text, form.Approved, title), errors.Join(errAgent, errSleep, errForm, errTitle)
}

func publish(ctx context.Context, parts []graph.Arrival[string]) (string, error) {
	graph.Log(ctx, "published")
	return fmt.Sprintf("%s %t", parts[0].Value, parts[1].Value == large), nil
}

// tour is the workflow of the histories. Its input names one of the scenes.
func tour(name string) *graph.Workflow {
	return graph.New(name,
		graph.Node(play, graph.Start(), graph.Retries(1)),
		graph.Node(split), graph.Node(leaf, graph.Priority(1)), graph.Node(inner, graph.Join(), graph.Tolerate()), graph.Node(outer, graph.Join()),
		graph.Node(count), graph.Node(stall, graph.Retries(0), graph.Timeout(50*time.Millisecond)))
}

func play(ctx context.Context, to struct {
	Split graph.Edge[string]
	Count graph.Edge[int]
	Stall graph.Edge[any]
}, scene string) (graph.Route, error) {
	var err error
	switch scene {
	case "fan":
		return graph.Each([]string{large, medium, medium, "asks", "dies"}, to.Split), nil
	case "loop":
		return graph.Fanout{to.Count(50), to.Split("asks")}, nil
	case "timeout":
		return to.Stall, nil
	case "ask":
		_, err = graph.Ask[string](ctx, "Which way?", graph.Options("left", "right"))
	case "timers":
		if err = graph.Sleep(ctx, 20*time.Millisecond); err == nil {
			_, err = graph.Ask[bool](ctx, "Anyone there?", graph.Within(50*time.Millisecond))
		}
		if errors.Is(err, graph.ErrNoAnswer) {
			err = nil
		}
	case "sleep":
		err = graph.Sleep(ctx, 24*time.Hour)
	case "retry-after-record":
		if _, err = graph.Once(ctx, "text", func(context.Context) (string, error) { return large, nil }); err != nil {
			return nil, err
		}
		fallthrough
	case "retry":
		if graph.Task(ctx).Attempt == 1 {
			err = errors.New("not yet")
		}
	case "fail":
		err = graph.NonRetryable(errors.New("never"))
	case "sessions":
		err = sessions(ctx)
	case "permission", "curious":
		_, err = agent.Run(ctx, agent.Spec{Name: scene, CanAsk: true}, scene)
	case "hold":
		<-ctx.Done()
		err = ctx.Err()
	}
	return graph.End(scene), err
}

func sessions(ctx context.Context) error {
	spec := agent.Spec{Name: "writer"}
	_, first, err := agent.Get[verdict](ctx, spec, "Give a verdict.")
	if err == nil {
		_, err = agent.All(ctx,
			agent.Call{Spec: spec, Prompt: "Go on.", Options: []agent.Option{agent.Resume(first.SessionID)}}, agent.Call{Spec: spec, Prompt: "Now crash."})
	}
	return err
}

func split(_ context.Context, to struct{ Leaf graph.Edge[string] }, text string) (graph.Fanout, error) {
	return graph.Fanout{to.Leaf(text), to.Leaf(medium)}, nil
}

func leaf(ctx context.Context, _ struct{ Inner graph.Edge[string] }, text string) (string, error) {
	switch text {
	case "asks":
		return graph.Ask[string](ctx, "Which word?")
	case "dies":
		return "", graph.NonRetryable(errors.New("died"))
	}
	return text, nil
}

func inner(_ context.Context, _ struct{ Outer graph.Edge[int] }, texts []graph.Arrival[string]) (int, error) {
	return len(texts[0].Value), nil
}

func outer(_ context.Context, lengths []graph.Arrival[int]) (int, error) { return len(lengths), nil }

func count(_ context.Context, to struct{ Count, Outer graph.Edge[int] }, left int) (graph.Route, error) {
	if left == 0 {
		return to.Outer(0), nil
	}
	return to.Count(left - 1), nil
}

func stall(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}
