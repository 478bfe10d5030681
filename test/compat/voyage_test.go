//go:build record

package compat

import (
	"context"
	"errors"
	"time"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/graph/agent"
	"github.com/trellis-flow/trellis/graph/plugin"
)

// voyage is the workflow of the histories of what came with v0.2.0. Its input names one of the scenes.
var voyage = graph.New("voyage",
	graph.Node(depart, graph.Start(), graph.Retries(0)),
	graph.Node(hop, graph.Quick()), graph.Node(spread, graph.Quick()), graph.Node(sum, graph.Quick(), graph.Join()),
	graph.Node(race, graph.Limit(2)), graph.Node(winner, graph.Join(), graph.First(2), graph.Deadline(2*time.Second)),
	graph.Node(tidy, graph.Finally()),
	plugin.Webhook("forge", plugin.Bearer("HOOK"), func(ctx context.Context, d plugin.Delivery) error {
		if string(d.Body) == "bad" {
			return graph.NonRetryable(errors.New("it makes no sense"))
		}
		_, err := plugin.Submit(ctx, plugin.Submission{ID: "delivered", Input: "nothing", Workspace: "/"})
		return err
	}))

func depart(ctx context.Context, to struct {
	Hop  graph.Edge[int]
	Race graph.Edge[string]
}, scene string) (graph.Route, error) {
	var err error
	switch scene {
	case "quick":
		return to.Hop(20), nil
	case "first":
		return graph.Each([]string{"asks", "runs", "runs", "asks"}, to.Race), nil
	case "deadline":
		return graph.Each([]string{"asks", "runs"}, to.Race), nil
	case "call-ask", "call-fail", "call-sessions":
		_, err = graph.Call[string](ctx, "tour", scene[len("call-"):])
	case "await":
		if _, err = graph.Await[int](ctx, "never", graph.Within(20*time.Millisecond)); errors.Is(err, graph.ErrNoSignal) {
			_, err = graph.Await[int](ctx, "number")
		}
	case "steered":
		_, err = agent.Run(ctx, agent.Spec{Name: "writer"}, "Ask for permission.")
	}
	return graph.End(scene), err
}

// hop makes a durable call on its way, which ends a batch.
func hop(ctx context.Context, to struct{ Hop, Spread graph.Edge[int] }, left int) (graph.Route, error) {
	switch left {
	case 0:
		return graph.Each([]int{1, 2, 3}, to.Spread), nil
	case 10:
		return to.Hop(left - 1), graph.Sleep(ctx, time.Millisecond)
	}
	return to.Hop(left - 1), nil
}

func spread(_ context.Context, _ struct{ Sum graph.Edge[int] }, n int) (int, error) { return n, nil }

func sum(_ context.Context, parts []graph.Arrival[int]) (int, error) { return len(parts), nil }

func race(ctx context.Context, _ struct{ Winner graph.Edge[string] }, how string) (string, error) {
	if how == "asks" {
		return graph.Ask[string](ctx, "Which word?")
	}
	return how, nil
}

func winner(_ context.Context, arrived []graph.Arrival[string]) (int, error) {
	return len(arrived), nil
}

func tidy(context.Context, graph.Ending) error { return nil }
