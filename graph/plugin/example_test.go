package plugin_test

import (
	"context"
	"fmt"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/graph/plugin"
)

type Finding struct {
	File    string `json:"file"`
	Problem string `json:"problem"`
}

func lint(_ context.Context, file string) (Finding, error) { return Finding{file, "too long"}, nil }

// The run's page gets a table with the columns file and problem, and a form that starts another run.
func Example() {
	wf := graph.New("lint",
		graph.Node(lint, graph.Start()),
		plugin.Table("findings", func(ctx context.Context, run plugin.Run) ([]Finding, error) {
			return plugin.Results[Finding](ctx, run, "lint")
		}),
		plugin.Action("lint-another", func(ctx context.Context, run plugin.Run, form struct{ File string }) (string, error) {
			next, err := plugin.Submit(ctx, plugin.Submission{Input: form.File, Workspace: run.Workspace})
			return "Started " + next.ID, err
		}),
	)
	fmt.Println(wf.Name(), wf.Check())
	// Output: lint <nil>
}
