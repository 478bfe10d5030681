// Package culprit has a body that ends its process, and one that works beside it until it is released.
package culprit

import (
	"context"
	"os"
	"path/filepath"
	"time"

	"github.com/trellis-flow/trellis/graph"
)

// Workflow does what its input says.
var Workflow = graph.New("culprit", graph.Node(act, graph.Start(), graph.Retries(0)))

func act(ctx context.Context, what string) (string, error) {
	exists := func(name string) bool {
		_, err := os.Stat(filepath.Join(graph.Task(ctx).Workspace, name))
		return err == nil
	}
	word, err := graph.Ask[string](ctx, "word?")
	switch {
	case err != nil || exists("released"):
		return word, err
	case what == "exit":
		os.Exit(3)
	case what == "panic":
		go func() { panic("in a goroutine") }()
	}
	for !exists("released") && ctx.Err() == nil {
		time.Sleep(20 * time.Millisecond)
	}
	return word, ctx.Err()
}
