// Package flows holds the workflows of the command's tests.
package flows

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/graph/agent"
)

// Job says what to do.
type Job struct {
	Do    string   `json:"do"`
	Items []string `json:"items,omitempty"`
}

// Order is a form.
type Order struct {
	Name   string   `json:"name"`
	Copies int      `json:"copies"`
	Tags   []string `json:"tags,omitempty"`
}

// Workflow does any of the things that the command must show.
var Workflow = graph.New("demo",
	graph.Node(begin, graph.Start()),
	graph.Node(item),
	graph.Node(gather, graph.Join(), graph.Label(`all "items"`)),
	graph.Node(interview),
	graph.Node(confirm),
	graph.Node(consult),
)

func begin(ctx context.Context, to struct {
	Item                        graph.Edge[string]
	Interview, Confirm, Consult graph.Edge[any]
}, job Job) (graph.Route, error) {
	switch job.Do {
	case "items":
		return graph.Each(job.Items, to.Item), nil
	case "interview":
		return to.Interview, nil
	case "confirm":
		return to.Confirm, nil
	case "consult":
		return to.Consult, nil
	}
	fmt.Println("printed", job.Do)
	graph.Log(ctx, "logged "+job.Do)
	return graph.End(job.Do), nil
}

func item(ctx context.Context, _ struct{ Gather graph.Edge[string] }, name string) (string, error) {
	graph.Log(ctx, "working on "+name)
	if _, err := os.Stat(filepath.Join(graph.Task(ctx).Workspace, name+".broken")); err == nil {
		return "", graph.NonRetryable(errors.New(name + " is broken"))
	}
	return name + "!", nil
}

func gather(_ context.Context, found []graph.Arrival[string]) (all string, _ error) {
	for _, a := range found {
		all += a.Value
	}
	return all, nil
}

func interview(ctx context.Context) (string, error) {
	name, err := graph.Ask[string](ctx, "Who are you?")
	if err != nil {
		return "", err
	}
	colour, err := graph.Ask[string](ctx, "Which colour?", graph.Options("red", "green"))
	if err != nil {
		return "", err
	}
	order, err := graph.Ask[Order](ctx, "What will it be?")
	return fmt.Sprint(name, " ", colour, " ", order), err
}

func confirm(ctx context.Context) (bool, error) { return graph.Ask[bool](ctx, "Go ahead?") }

func consult(ctx context.Context) (string, error) {
	res, err := agent.Run(ctx, agent.Spec{Name: "scribe"}, "Write a note.")
	return res.Text, err
}
