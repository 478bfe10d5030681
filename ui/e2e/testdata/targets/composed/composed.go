// Package composed holds the workflows that call others, await signals, join early and tidy up.
package composed

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/graph/agent"
)

// The workflows.
var (
	Nightly = graph.New("nightly",
		graph.Node(list, graph.Start()),
		graph.Node(each, graph.Limit(4)),
		graph.Node(report, graph.Join()),
	)
	Race = graph.New("race",
		graph.Node(enter, graph.Start()),
		graph.Node(build, graph.Retries(0)),
		graph.Node(pick, graph.Join(), graph.First(2), graph.Deadline(6*time.Hour), graph.Tolerate()),
		graph.Node(tidy, graph.Finally(), graph.Retries(0)),
	)
	Gate = graph.New("gate", graph.Node(gate, graph.Start()))
)

// Job is one call that Nightly makes.
type Job struct {
	Workflow string `json:"workflow"`
	Title    string `json:"title"`
	Input    any    `json:"input,omitempty"`
}

func list(ctx context.Context, to struct{ Each graph.Edge[Job] }, jobs []Job) (graph.Route, error) {
	_, err := agent.Run(ctx, agent.Spec{Name: "planner"}, "Plan the night")
	return graph.Each(jobs, to.Each), err
}

func each(ctx context.Context, _ struct{ Report graph.Edge[any] }, job Job) (any, error) {
	return graph.Call[any](ctx, job.Workflow, job.Input, graph.Title(job.Title))
}

func report(_ context.Context, all []graph.Arrival[any]) (int, error) { return len(all), nil }

func enter(_ context.Context, to struct{ Build graph.Edge[string] }, names []string) (graph.Route, error) {
	return graph.Each(names, to.Build), nil
}

func build(ctx context.Context, _ struct{ Pick graph.Edge[string] }, name string) (string, error) {
	return name, obey(ctx, name)
}

func pick(_ context.Context, all []graph.Arrival[string]) (names []string, _ error) {
	for _, a := range all {
		if a.Value != "" {
			names = append(names, a.Value)
		}
	}
	return names, nil
}

func tidy(ctx context.Context) error { return obey(ctx, "tidy") }

// obey waits while the workspace has NAME.hold, and fails while it has NAME.fail.
func obey(ctx context.Context, name string) error {
	marked := func(suffix string) bool {
		_, err := os.Stat(filepath.Join(graph.Task(ctx).Workspace, name+suffix))
		return err == nil
	}
	for marked(".hold") && ctx.Err() == nil {
		time.Sleep(50 * time.Millisecond)
	}
	if marked(".fail") {
		return errors.New(name + " is out of order")
	}
	return ctx.Err()
}

// gate awaits each key in turn, and returns the numbers that came.
func gate(ctx context.Context, keys []string) (numbers []*int64, _ error) {
	for _, key := range keys {
		n, err := graph.Await[*int64](ctx, key, graph.Within(2*time.Hour))
		if err != nil {
			return nil, err
		}
		numbers = append(numbers, n)
	}
	return numbers, nil
}
