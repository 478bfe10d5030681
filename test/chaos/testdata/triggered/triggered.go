// Package triggered is the workflow that a schedule and a webhook start throughout the faults.
package triggered

import (
	"context"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/graph/plugin"
)

// Workflow's runs have the id of their delivery as their title, and end with the signal that it sends.
var Workflow = graph.New("triggered", graph.Node(await, graph.Start()), plugin.Webhook("in", plugin.GitHub("HOOK"), receive))

func await(ctx context.Context, signalled bool) (string, error) {
	if !signalled {
		return "", nil
	}
	return graph.Await[string](ctx, "id")
}

func receive(ctx context.Context, d plugin.Delivery) error {
	run, err := plugin.Submit(ctx, plugin.Submission{Title: d.ID, Input: true})
	if err != nil {
		return err
	}
	return plugin.Signal(ctx, run.ID, "id", d.ID)
}
