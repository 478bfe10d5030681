// Package tree holds the workflows with which the command's tests call children and send signals.
package tree

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/graph/agent"
)

// Parent calls a child for each order, which is "WORKFLOW INPUT".
var Parent = graph.New("parent",
	graph.Node(list, graph.Start()),
	graph.Node(each, graph.Limit(4)),
	graph.Node(report, graph.Join(), graph.Tolerate(), graph.Deadline(6*time.Hour)),
)

// Race is Parent for which one child is enough.
var Race = graph.New("race",
	graph.Node(list, graph.Start()),
	graph.Node(each),
	graph.Node(report, graph.Join(), graph.First(1)),
)

// Child does what its input says.
var Child = graph.New("child", graph.Node(work, graph.Start()), graph.Node(tidy, graph.Finally()))

func list(_ context.Context, to struct{ Each graph.Edge[string] }, orders []string) (graph.Route, error) {
	return graph.Each(orders, to.Each), nil
}

func each(ctx context.Context, _ struct{ Report graph.Edge[string] }, order string) (string, error) {
	workflow, input, _ := strings.Cut(order, " ")
	return graph.Call[string](ctx, workflow, input, graph.Title(input))
}

func report(_ context.Context, all []graph.Arrival[string]) (string, error) {
	var parts []string
	for _, a := range all {
		parts = append(parts, a.Value+a.Error)
	}
	return strings.Join(parts, "|"), nil
}

func work(ctx context.Context, do string) (string, error) {
	switch verb, rest, _ := strings.Cut(do, " "); verb {
	case "ask":
		return graph.Ask[string](ctx, "Who are you?")
	case "await":
		value, err := graph.Await[json.RawMessage](ctx, rest)
		return string(value), err
	case "pay":
		res, err := agent.Run(ctx, agent.Spec{Name: "scribe"}, "Write a note.")
		return res.Text, err
	}
	if _, err := os.Stat(filepath.Join(graph.Task(ctx).Workspace, do+".broken")); err == nil {
		return "", graph.NonRetryable(errors.New(do + " is broken"))
	}
	return "old " + do, nil
}

// tidy leaves a file named after the ending. After a cancel it first awaits a signal, if there is a file called hold.
func tidy(ctx context.Context, end graph.Ending) error {
	dir := graph.Task(ctx).Workspace
	if _, err := os.Stat(filepath.Join(dir, "hold")); err == nil && end.Status == "cancelled" {
		if _, err := graph.Await[struct{}](ctx, "tidy"); err != nil {
			return err
		}
	}
	if _, err := os.Stat(filepath.Join(dir, "tidy.broken")); err == nil {
		return graph.NonRetryable(errors.New("no broom"))
	}
	return os.WriteFile(filepath.Join(dir, "tidied-"+end.Status), nil, 0o600)
}
