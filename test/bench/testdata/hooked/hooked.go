// Package hooked has a workflow and a webhook that do nothing.
package hooked

import (
	"context"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/graph/plugin"
)

// Workflow needs the secret HOOK.
var Workflow = graph.New("hooked", graph.Node(measure, graph.Start()),
	plugin.Webhook("in", plugin.GitHub("HOOK"), func(context.Context, plugin.Delivery) error { return nil }))

func measure(_ context.Context, text string) (int, error) { return len(text), nil }
