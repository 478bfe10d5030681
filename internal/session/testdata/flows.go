package flows

import (
	"context"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/graph/agent"
)

// Workflow has a session for each prompt, and no retries to spend.
var Workflow = graph.New("sessions",
	graph.Node(spread, graph.Start()),
	graph.Node(work, graph.Retries(0)),
)

func spread(_ context.Context, to struct{ Work graph.Edge[string] }, prompts []string) (graph.Route, error) {
	return graph.Each(prompts, to.Work), nil
}

func work(ctx context.Context, prompt string) (string, error) {
	res, err := agent.Run(ctx, agent.Spec{Name: "worker", CanAsk: true}, prompt)
	return res.Text, err
}
