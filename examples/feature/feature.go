// Package feature is a workflow that builds features in the git repository in
// its workspace. An agent plans them. Each gets a coding agent in a worktree of
// its own, whose work must pass the tests and a reviewer. A person then decides on the merge.
package feature

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/graph/agent"
)

// Workflow builds what a Request asks for.
var Workflow = graph.New("feature",
	graph.Node(plan, graph.Start(), graph.Description("Split the request into features")),
	graph.Node(code, graph.Description("Have an agent build one, in its own worktree")),
	graph.Node(test, graph.Description("Run the tests there")),
	graph.Node(review, graph.Description("Have another agent judge the change")),
	graph.Node(approve, graph.Join(), graph.Tolerate(), graph.Description("Ask whether to merge")),
	graph.Node(merge, graph.Description("Merge the branches")),
)

// Request is the run's input.
type Request struct {
	Goal string `json:"goal" jsonschema:"What to build"`
	Test string `json:"test" jsonschema:"The shell command that runs the tests"`
}

// Feature is a piece of the goal that can be built without the others.
type Feature struct {
	Name  string `json:"name" jsonschema:"A few words"`
	Brief string `json:"brief" jsonschema:"All that a programmer needs in order to build it"`
}

// Report is the run's output.
type Report struct {
	Merged []string `json:"merged"`
	// Left says, for each other feature, why it was not merged and where its work is.
	Left []string `json:"left"`
}

var planner = agent.Spec{
	Name:         "planner",
	Instructions: "You plan work for programmers who cannot talk to one another. Prefer few features that touch different files.",
	Tools:        []agent.Tool{agent.Read, agent.Search},
	CanAsk:       true,
}

func plan(ctx context.Context, to struct{ Code graph.Edge[Work] }, req Request) (graph.Route, error) {
	if strings.TrimSpace(req.Goal) == "" || strings.TrimSpace(req.Test) == "" {
		return nil, graph.NonRetryable(errors.New("the input needs a goal and a test command"))
	}
	features, _, err := agent.Get[[]Feature](ctx, planner, "Split this goal into features:\n\n"+req.Goal)
	if err != nil {
		return nil, err
	}
	if len(features) == 0 {
		return graph.End(Report{}), nil
	}
	var branches graph.Fanout
	for _, f := range features {
		branches = append(branches, to.Code(Work{Feature: f}))
	}
	return branches, nil
}

// decision is what the person agreed to.
type decision struct {
	Merge []Work
	Left  []string
}

func approve(ctx context.Context, _ struct{ Merge graph.Edge[decision] }, arrivals []graph.Arrival[Work]) (decision, error) {
	var d decision
	var summary strings.Builder
	for _, a := range arrivals {
		switch w := a.Value; {
		case a.Error != "":
			d.Left = append(d.Left, fmt.Sprintf("feature %d failed: %s", a.Index+1, a.Error))
		case w.Complaint != "":
			d.Left = append(d.Left, w.left(fmt.Sprintf("not accepted after %d rounds", w.Rounds)))
		default:
			d.Merge = append(d.Merge, w)
			fmt.Fprintf(&summary, "\n- %s (%s): %s", w.Name, w.Branch, w.Verdict)
		}
	}
	if len(d.Merge) == 0 {
		return d, nil
	}
	yes, err := graph.Ask[bool](ctx, fmt.Sprintf("%d of %d features passed. Merge them?\n%s", len(d.Merge), len(arrivals), &summary))
	if err == nil && !yes {
		for _, w := range d.Merge {
			d.Left = append(d.Left, w.left("declined"))
		}
		d.Merge = nil
	}
	return d, err
}

func merge(ctx context.Context, d decision) (Report, error) {
	report := Report{Left: d.Left}
	for _, w := range d.Merge {
		merged, err := agent.Merge(ctx, "", w.Branch)
		switch {
		case err != nil:
			return Report{}, err
		case merged.Conflicts != nil:
			report.Left = append(report.Left, w.left("conflicts in "+strings.Join(merged.Conflicts, ", ")))
		default:
			report.Merged = append(report.Merged, w.Name)
		}
	}
	return report, nil
}
