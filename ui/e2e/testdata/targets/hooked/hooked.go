// Package hooked has a webhook, whose handler fails while the file hooked.fail exists.
package hooked

import (
	"context"
	"errors"
	"os"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/graph/plugin"
)

// Workflow asks whether to go on.
var Workflow = graph.New("hooked", graph.Node(ask, graph.Start()), plugin.Webhook("in", plugin.Bearer("HOOK"), receive))

func ask(ctx context.Context) (bool, error) { return graph.Ask[bool](ctx, "Go on?") }

func receive(ctx context.Context, d plugin.Delivery) error {
	if _, err := os.Stat("hooked.fail"); err == nil {
		return graph.NonRetryable(errors.New("cannot read " + string(d.Body)))
	}
	_, err := plugin.Submit(ctx, plugin.Submission{Title: "From outside"})
	return err
}
