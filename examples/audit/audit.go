// Package audit is a workflow that audits the Go repository in its workspace:
// it checks every package, has an agent sum up the findings, and asks before it writes a report.
package audit

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/graph/agent"
	"github.com/trellis-flow/trellis/graph/plugin"
)

// Workflow is the audit.
var Workflow = graph.New("audit",
	graph.Node(list, graph.Start(), graph.Description("List the repository's packages")),
	graph.Node(check, graph.Retries(1), graph.Timeout(10*time.Minute), graph.Description("Vet, format and measure one package")),
	graph.Node(collect, graph.Join(), graph.Tolerate(), graph.Quick(), graph.Description("Gather the findings")),
	graph.Node(summarise, graph.Description("Have an agent sum them up")),
	graph.Node(publish, graph.Description("Ask, and write the report")),

	plugin.Table("findings", findings),
	plugin.Action("audit-again", again, plugin.Description("Start another audit of this repository")),
)

// Options is the run's input.
type Options struct {
	Report   string `json:"report,omitempty" jsonschema:"Where to write the report; audit-report.md by default"`
	MaxLines int    `json:"max_lines,omitempty" jsonschema:"Files longer than this are findings; 500 by default"`
}

// Audit is what the checks found.
type Audit struct {
	Packages int       `json:"packages"`
	Lines    int       `json:"lines"`
	Findings []Finding `json:"findings"`
	Summary  string    `json:"summary,omitempty"`
}

// Outcome is the run's output.
type Outcome struct {
	Audit
	// Report is the report's path, if one was written.
	Report string `json:"report,omitempty"`
}

func list(ctx context.Context, to struct{ Check graph.Edge[Package] }, _ Options) (graph.Route, error) {
	packages, err := listPackages(ctx, graph.Task(ctx).Workspace)
	if err != nil {
		return nil, graph.NonRetryable(err)
	}
	if len(packages) == 0 {
		return graph.End(Outcome{}), nil // an empty fan-out would reach no join
	}
	graph.Log(ctx, fmt.Sprintf("checking %d packages", len(packages)))
	return graph.Each(packages, to.Check), nil
}

func check(ctx context.Context, _ struct{ Collect graph.Edge[Audit] }, p Package) (Audit, error) {
	options, err := graph.Input[Options](ctx)
	if err != nil {
		return Audit{}, err
	}
	return p.audit(ctx, graph.Task(ctx).Workspace, cmp.Or(options.MaxLines, 500))
}

func collect(_ context.Context, _ struct{ Summarise graph.Edge[Audit] }, checked []graph.Arrival[Audit]) (Audit, error) {
	all := Audit{Packages: len(checked), Findings: []Finding{}}
	for _, c := range checked {
		all.Lines += c.Value.Lines
		all.Findings = append(all.Findings, c.Value.Findings...)
		if c.Error != "" {
			var p Package
			if err := json.Unmarshal(c.Key, &p); err != nil {
				return all, err
			}
			all.Findings = append(all.Findings, Finding{Check: "error", Where: p.ImportPath, Message: c.Error})
		}
	}
	return all, nil
}

var summariser = agent.Spec{
	Name:         "summariser",
	Instructions: "You sum up code audits for the repository's maintainers. Be brief, and put what matters most first.",
	Permissions:  agent.Deny,
}

func summarise(ctx context.Context, _ struct{ Publish graph.Edge[Audit] }, a Audit) (Audit, error) {
	res, err := agent.Run(ctx, summariser, fmt.Sprintf(
		"Sum up this audit in one paragraph. Packages: %d. Lines: %d. Findings: %d.\n\n%s", a.Packages, a.Lines, len(a.Findings), a.table()))
	a.Summary = res.Text
	return a, err
}

func publish(ctx context.Context, a Audit) (Outcome, error) {
	options, err := graph.Input[Options](ctx)
	if err != nil {
		return Outcome{}, err
	}
	path := cmp.Or(options.Report, "audit-report.md")
	if !filepath.IsAbs(path) {
		path = filepath.Join(graph.Task(ctx).Workspace, path)
	}
	yes, err := graph.Ask[bool](ctx, "Write the report to "+path+"?")
	if err != nil || !yes {
		return Outcome{Audit: a}, err
	}
	return Outcome{Audit: a, Report: path}, os.WriteFile(path, []byte(a.markdown()), 0o644)
}
