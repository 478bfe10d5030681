// Package parts holds a workflow that has more to show than fits at once.
package parts

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/graph/plugin"
)

// Workflow makes parts side by side.
var Workflow = graph.New("parts",
	graph.Node(split, graph.Start()),
	graph.Node(build, graph.Retries(0)),
	graph.Node(count, graph.Join()),

	plugin.Table("notes", notes),
	plugin.BarChart("load", load),
	plugin.Action("poke", poke),
	plugin.Action("snooze", snooze),
)

// Order is the input.
type Order struct {
	Parts    int           `json:"parts"`
	Patience time.Duration `json:"patience,omitempty"`
}

// Part is long enough for sixty to go to the blob store.
type Part struct {
	Name   string `json:"name"`
	Filler string `json:"filler"`
}

func split(_ context.Context, to struct{ Build graph.Edge[Part] }, o Order) (graph.Route, error) {
	parts := make([]Part, o.Parts)
	for i := range parts {
		parts[i] = Part{fmt.Sprint("part-", i), strings.Repeat("x", 2000)}
	}
	return graph.Each(parts, to.Build), nil
}

// build fails, at length, while the workspace has NAME.fail.
func build(ctx context.Context, _ struct{ Count graph.Edge[string] }, p Part) (string, error) {
	if _, err := os.Stat(filepath.Join(graph.Task(ctx).Workspace, p.Name+".fail")); err == nil {
		return "", errors.New(strings.Repeat("broken\n", 140))
	}
	return p.Name, nil
}

func count(_ context.Context, all []graph.Arrival[string]) (int, error) { return len(all), nil }

type note struct {
	Text string `json:"text"`
}

func notes(context.Context, plugin.Run) ([]note, error) { return []note{{"one\ntwo"}}, nil }

func load(context.Context, plugin.Run) (points []plugin.Point, _ error) {
	for i := range 12 * 8 {
		points = append(points, plugin.Point{Label: fmt.Sprint("machine ", i/8), Series: fmt.Sprint("core ", i%8), Value: float64(1 + i%11)})
	}
	return points, nil
}

func poke(context.Context, plugin.Run, struct{}) (string, error) { return "Poked", nil }

type nap struct {
	For time.Duration `json:"length"`
}

func snooze(_ context.Context, _ plugin.Run, n nap) (string, error) {
	return "Snoozed for " + n.For.String(), nil
}
