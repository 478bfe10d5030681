package graph_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/trellis-flow/trellis/graph"
)

func split(_ context.Context, to struct{ Count graph.Edge[string] }, text string) (graph.Route, error) {
	lines := strings.FieldsFunc(text, func(r rune) bool { return r == '\n' })
	if len(lines) == 0 {
		return graph.End(0), nil // an empty fan-out would reach no join
	}
	return graph.Each(lines, to.Count), nil
}

func count(_ context.Context, _ struct{ Total graph.Edge[int] }, line string) (int, error) {
	return len(strings.Fields(line)), nil
}

func total(_ context.Context, counts []graph.Arrival[int]) (int, error) {
	sum := 0
	for _, c := range counts {
		sum += c.Value
	}
	return sum, nil
}

// A workflow that fans out over the lines of a text, and joins their word counts.
func ExampleNew() {
	words := graph.New("words",
		graph.Node(split, graph.Start()),
		graph.Node(count, graph.Retries(1)),
		graph.Node(total, graph.Join()),
	)
	fmt.Println(words.Name(), words.Check())
	// Output: words <nil>
}

func ExampleWorkflow_Check() {
	words := graph.New("words",
		graph.Node(split, graph.Start()),
		graph.Node(count, graph.Name("counts")),
		graph.Node(total, graph.Join()),
	)
	_, defect, _ := strings.Cut(words.Check().Error(), " ") // after the file and line
	fmt.Println(defect)
	// Output: node split: edge Count names no node; did you mean counts?
}

// A node that runs the workflow "words" as a child run, and goes on without it if it fails.
func ExampleCall() {
	measure := func(ctx context.Context, text string) (int, error) {
		n, err := graph.Call[int](ctx, "words", text, graph.Title("Count the words"))
		if failed, ok := errors.AsType[*graph.CallError](err); ok {
			graph.Log(ctx, "no count: "+failed.Message)
			return 0, nil
		}
		return n, err
	}
	fmt.Println(graph.New("measure", graph.Node(measure, graph.Name("measure"), graph.Start())).Check())
	// Output: <nil>
}

// A node that waits up to an hour for `trellis signal RUN ci '{"passed": true}'`.
func ExampleAwait() {
	type build struct {
		Passed bool `json:"passed"`
	}
	gate := func(ctx context.Context) (string, error) {
		b, err := graph.Await[build](ctx, "ci", graph.Within(time.Hour))
		switch {
		case errors.Is(err, graph.ErrNoSignal):
			return "no word from CI", nil
		case err != nil:
			return "", err
		case b.Passed:
			return "green", nil
		}
		return "red", nil
	}
	fmt.Println(graph.New("gate", graph.Node(gate, graph.Name("gate"), graph.Start())).Check())
	// Output: <nil>
}
