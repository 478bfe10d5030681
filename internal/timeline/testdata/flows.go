package flows

import (
	"context"
	"errors"
	"time"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/graph/agent"
)

// Workflow has a branch for each thing to do.
var Workflow = graph.New("day",
	graph.Node(spread, graph.Start()),
	graph.Node(do, graph.Retries(0)),
)

func spread(_ context.Context, to struct{ Do graph.Edge[string] }, things []string) (graph.Route, error) {
	return graph.Each(things, to.Do), nil
}

func do(ctx context.Context, thing string) (out string, err error) {
	switch thing {
	case "call":
		_, err = graph.Call[any](ctx, "day", []string{"wait"}, graph.Title("The child"))
	case "wait":
		if _, err = graph.Ask[string](ctx, "Go on?"); err == nil {
			_, err = graph.Await[string](ctx, "go")
		}
		if err == nil {
			err = graph.Sleep(ctx, 100*time.Millisecond)
		}
	case "fail":
		if graph.Task(ctx).Attempt == 1 {
			err = errors.New("not yet")
		}
	default:
		_, err = agent.Run(ctx, agent.Spec{Name: "worker"}, thing)
	}
	return thing, err
}
