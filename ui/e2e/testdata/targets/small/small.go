// Package small holds workflows that each do one thing for the browser tests.
package small

import (
	"context"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/graph/agent"
)

// The workflows.
var (
	Ping   = graph.New("ping", graph.Node(pong, graph.Start()))
	Survey = graph.New("survey", graph.Node(ask, graph.Start()))
	Gate   = graph.New("gate", graph.Node(approve, graph.Start()))
	Chat   = graph.New("chat", graph.Node(talk, graph.Start()))
	Wide   = graph.New("wide", graph.Node(spread, graph.Start()), graph.Node(square), graph.Node(sum, graph.Join()))
)

func pong(context.Context) (string, error) { return "pong", nil }

func ask(ctx context.Context) ([]any, error) {
	name, err := graph.Ask[string](ctx, "What is the release called?")
	if err != nil {
		return nil, err
	}
	channel, err := graph.Ask[string](ctx, "Which channel?", graph.Options("stable", "beta"))
	if err != nil {
		return nil, err
	}
	announce, err := graph.Ask[bool](ctx, "Announce it?")
	return []any{name, channel, announce}, err
}

func approve(ctx context.Context) (string, error) {
	return graph.Ask[string](ctx, "Why deploy?", graph.Approvers("ana", "bo"))
}

func talk(ctx context.Context, prompt string) (bool, error) {
	res, err := agent.Run(ctx, agent.Spec{Name: "assistant"}, prompt)
	return res.OK, err
}

func spread(_ context.Context, to struct{ Square graph.Edge[int] }, n int) (graph.Route, error) {
	var all graph.Fanout
	for i := range n {
		all = append(all, to.Square(i))
	}
	return all, nil
}

func square(_ context.Context, _ struct{ Sum graph.Edge[int] }, n int) (int, error) {
	return n * n, nil
}

func sum(_ context.Context, all []graph.Arrival[int]) (int, error) { return len(all), nil }
