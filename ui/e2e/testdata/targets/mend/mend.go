// Package mend holds a workflow whose agents change files.
package mend

import (
	"context"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/graph/agent"
)

// Workflow has one agent take notes and another do a job, and then asks a person.
var Workflow = graph.New("mend", graph.Node(plan, graph.Start()), graph.Node(edit), graph.Node(approve))

// Job names the script that the agent runs.
type Job struct {
	Script string `json:"script"`
	Ticket int64  `json:"ticket,omitempty"`
}

func plan(ctx context.Context, _ struct{ Edit graph.Edge[Job] }, job Job) (Job, error) {
	_, err := agent.Run(ctx, agent.Spec{Name: "planner"}, "Take notes")
	return job, err
}

func edit(ctx context.Context, _ struct{ Approve graph.Edge[Job] }, job Job) (Job, error) {
	_, err := agent.Run(ctx, agent.Spec{Name: "editor"}, "Run the script "+job.Script)
	return job, err
}

func approve(ctx context.Context, _ Job) (string, error) {
	return graph.Ask[string](ctx, "What do you make of it?")
}
