package plugin

import (
	"context"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/internal/wire"
)

// OnStatus declares a handler for when a run of the workflow has a new status.
// A status that passes quickly may be left out.
//
// Events are not stored. Each host that serves the workflow calls its handlers, one event at a
// time, with what happens while it is up, and logs their errors. What must happen belongs in a node.
func OnStatus(handle func(context.Context, Run) error, options ...Option) graph.Part {
	d := declare(wire.CallRun, "the OnStatus handler", handle != nil, options)
	d.run = func(ctx context.Context, call wire.PluginCall) (wire.PluginReply, error) {
		return wire.PluginReply{}, handle(ctx, Run(call.Run))
	}
	return d.part()
}

// Question is a question or a request for permission that waits for a person.
type Question struct {
	// ID is what `trellis answer` takes.
	ID     string
	Node   string
	Prompt string
	// Options holds the answers to choose from, if there is a choice.
	Options []string
}

// OnQuestion declares a handler for when a run of the workflow asks a person.
// A question that is answered at once may be left out. Events are delivered as for [OnStatus].
func OnQuestion(handle func(context.Context, Run, Question) error, options ...Option) graph.Part {
	d := declare(wire.CallRequest, "the OnQuestion handler", handle != nil, options)
	d.run = func(ctx context.Context, call wire.PluginCall) (wire.PluginReply, error) {
		return wire.PluginReply{}, handle(ctx, Run(call.Run), Question(call.Question))
	}
	return d.part()
}
