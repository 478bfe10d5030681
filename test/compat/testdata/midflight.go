// Package flows has the workflows of killed.zip. It uses only what the first release has, so that any release can record it.
package flows

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/graph/agent"
)

var Free, Pooled = flight("free"), flight("pooled")

func flight(name string) *graph.Workflow {
	return graph.New(name, graph.Node(begin, graph.Start(), graph.Retries(0)), graph.Node(branch, graph.Retries(0)), graph.Node(gather, graph.Join()))
}

func recording() bool { return os.Getenv("COMPAT_RECORDING") != "" }

func begin(ctx context.Context, to struct{ Branch graph.Edge[string] }, scene string) (graph.Route, error) {
	if scene == "fan" {
		return graph.Each([]string{"done", "body", "question"}, to.Branch), nil
	}
	text, err := play(ctx, scene)
	return graph.End(text), err
}

func branch(ctx context.Context, _ struct{ Gather graph.Edge[string] }, scene string) (string, error) {
	return play(ctx, scene)
}

func gather(_ context.Context, arrivals []graph.Arrival[string]) (texts []string, _ error) {
	for _, a := range arrivals {
		texts = append(texts, a.Value)
	}
	return texts, nil
}

// play says whether it began, and whether it ended, under the host that was killed.
func play(ctx context.Context, scene string) (string, error) {
	began, err := graph.Once(ctx, "began", func(context.Context) (bool, error) { return recording(), nil })
	if err != nil {
		return "", err
	}
	text := scene
	switch scene {
	case "session":
		var res agent.Result
		res, err = agent.Run(ctx, agent.Spec{Name: "writer"}, "Write a draft.")
		text = res.Text
	case "question":
		text, err = graph.Ask[string](ctx, "Which title?")
	case "sleep":
		err = graph.Sleep(ctx, 15*time.Second)
	case "body":
		if recording() {
			graph.Log(ctx, "at work")
			<-ctx.Done()
			err = ctx.Err()
		}
	}
	return fmt.Sprintf("%t %s %t", began, text, recording()), err
}
