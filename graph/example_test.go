package graph_test

import (
	"context"
	"fmt"
	"strings"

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
