// Package flows has the workflows that the tests of traces run, in their own process and as a target.
package flows

import (
	"context"
	"errors"
	"time"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/graph/agent"
)

// Private is in every prompt, value and error, and must be in no span.
const Private = "for-our-eyes-only"

// Feature has a session, a child with another, a question, a sleep and a signal.
var Feature = graph.New("feature", graph.Node(plan, graph.Start()), graph.Node(approve))

// Patch is Feature's child.
var Patch = graph.New("patch", graph.Node(work, graph.Start()))

// Flaky fails at its first attempt, and has no retries.
var Flaky = graph.New("flaky", graph.Node(try, graph.Start(), graph.Retries(0)))

func plan(ctx context.Context, next struct{ Approve graph.Edge[string] }) (graph.Route, error) {
	if _, err := agent.Run(ctx, agent.Spec{Name: "planner"}, "Plan "+Private); err != nil {
		return nil, err
	}
	built, err := graph.Call[string](ctx, "patch", Private, graph.Title(Private))
	return next.Approve(built), err
}

func approve(ctx context.Context, _ struct{}, built string) (string, error) {
	if _, err := graph.Ask[string](ctx, "Ship "+built+"?"); err != nil {
		return "", err
	}
	if err := graph.Sleep(ctx, 50*time.Millisecond); err != nil {
		return "", err
	}
	return graph.Await[string](ctx, "ci")
}

func work(ctx context.Context, _ struct{}, what string) (string, error) {
	result, err := agent.Run(ctx, agent.Spec{Name: "builder"}, "Build "+what)
	return result.Text, err
}

func try(ctx context.Context, _ struct{}) (string, error) {
	if graph.Task(ctx).Attempt == 1 {
		return "", errors.New(Private)
	}
	return Private, nil
}
