package agent_test

import (
	"context"
	"fmt"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/graph/agent"
)

func ExampleGet() {
	type Verdict struct {
		Approved bool   `json:"approved"`
		Notes    string `json:"notes" jsonschema:"What must change, if anything"`
	}
	reviewer := agent.Spec{Name: "reviewer", Tools: []agent.Tool{agent.Read, agent.Search}}
	review := func(ctx context.Context, file string) (Verdict, error) {
		verdict, _, err := agent.Get[Verdict](ctx, reviewer, "Review "+file)
		return verdict, err
	}
	fmt.Println(graph.New("review", graph.Node(review, graph.Name("review"), graph.Start())).Check())
	// Output: <nil>
}
