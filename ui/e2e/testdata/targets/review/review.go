// Package review is the workflow that the browser tests drive: a fan-out, a join, an agent, a form and a loop.
package review

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/graph/agent"
	"github.com/trellis-flow/trellis/graph/plugin"
)

// Workflow reviews a change.
var Workflow = graph.New("review",
	graph.Node(plan, graph.Start(), graph.Description("List the changed files")),
	graph.Node(check, graph.Retries(1), graph.Description("Check one file")),
	graph.Node(collect, graph.Join(), graph.Description("Gather the findings")),
	graph.Node(fix, graph.Description("Have an agent fix them")),
	graph.Node(approve, graph.Description("Ask a person")),

	plugin.Table("findings", findings),
	plugin.Markdown("summary", summary),
	plugin.KeyValue("change", plugin.Input[Change]),
	plugin.BarChart("sizes", sizes, plugin.ForNode("check")),
	plugin.LineChart("trend", trend, plugin.ForWorkflow()),
	plugin.Assets(assets),
	plugin.Element("gauge", "gauge.js", findings),
	plugin.Action("recheck", recheck, plugin.Title("Recheck a file")),
)

// Change is the input.
type Change struct {
	Goal   string            `json:"goal" jsonschema:"What the change is for"`
	Files  []string          `json:"files"`
	Ticket int64             `json:"ticket,omitempty"`
	Labels map[string]string `json:"labels,omitempty"`
}

// Finding is what check makes of a file.
type Finding struct {
	File  string `json:"file"`
	Lines int    `json:"lines"`
}

// Verdict is the answer to the form.
type Verdict struct {
	Ship    bool   `json:"ship"`
	Version string `json:"version" jsonschema:"The tag to create"`
	Percent int    `json:"percent,omitempty" jsonschema:"How many of the users get it first"`
}

func plan(ctx context.Context, to struct{ Check graph.Edge[string] }, c Change) (graph.Route, error) {
	graph.Log(ctx, "Planning: "+c.Goal)
	return graph.Each(c.Files, to.Check), nil
}

// check waits while the workspace has FILE.hold, and fails while it has FILE.fail.
func check(ctx context.Context, _ struct{ Collect graph.Edge[Finding] }, file string) (Finding, error) {
	marked := func(suffix string) bool {
		_, err := os.Stat(filepath.Join(graph.Task(ctx).Workspace, file+suffix))
		return err == nil
	}
	for marked(".hold") && ctx.Err() == nil {
		time.Sleep(50 * time.Millisecond)
	}
	if marked(".fail") {
		return Finding{}, errors.New(file + " does not compile")
	}
	return Finding{file, 17 * len(file)}, ctx.Err()
}

func collect(context.Context, struct{ Fix graph.Edge[any] }, []graph.Arrival[Finding]) error {
	return nil
}

func fix(ctx context.Context, _ struct{ Approve graph.Edge[string] }) (string, error) {
	c, err := graph.Input[Change](ctx)
	if err != nil {
		return "", err
	}
	res, err := agent.Run(ctx, agent.Spec{Name: "engineer"}, c.Goal)
	return res.Text, err
}

func approve(ctx context.Context, to struct{ Fix graph.Edge[any] }, _ string) (graph.Route, error) {
	c, err := graph.Input[Change](ctx)
	if err != nil {
		return nil, err
	}
	v, err := graph.Ask[Verdict](ctx, "**Ready to ship?** "+c.Goal)
	if err != nil || !v.Ship {
		return to.Fix, err
	}
	return graph.End(v), nil
}

func findings(ctx context.Context, run plugin.Run) ([]Finding, error) {
	return plugin.Results[Finding](ctx, run, "check")
}

func summary(ctx context.Context, run plugin.Run) (string, error) {
	c, err := plugin.Input[Change](ctx, run)
	return fmt.Sprintf("**Goal:** %s\n\n- %s", c.Goal, strings.Join(c.Files, "\n- ")), err
}

func sizes(ctx context.Context, run plugin.Run) (points []plugin.Point, _ error) {
	all, err := findings(ctx, run)
	for _, f := range all {
		points = append(points, plugin.Point{Label: f.File, Value: float64(f.Lines)})
	}
	return points, err
}

func trend(context.Context, plugin.Run) (points []plugin.Point, _ error) {
	for i, day := range []string{"Mon", "Tue", "Wed", "Thu", "Fri"} {
		points = append(points,
			plugin.Point{Label: day, Series: "found", Value: float64(9 + i*i%7)},
			plugin.Point{Label: day, Series: "fixed", Value: float64(2 + 2*i)})
	}
	return points, nil
}

type another struct {
	File string `json:"file"`
}

func recheck(ctx context.Context, run plugin.Run, a another) (string, error) {
	if !strings.HasSuffix(a.File, ".go") {
		return "", plugin.Reject("file", "is no Go file")
	}
	next, err := plugin.Submit(ctx, plugin.Submission{
		Title: "Recheck " + a.File, Input: Change{Goal: "Recheck", Files: []string{a.File}}, Workspace: run.Workspace,
	})
	return "Started " + next.ID, err
}
