package mcpserver

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"strings"

	"github.com/trellis-flow/trellis"
	"github.com/trellis-flow/trellis/internal/cli/apiclient"
	"github.com/trellis-flow/trellis/internal/clip"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/view"
)

func (s *server) offerReading() {
	offer(s, "reference", "Read how to write a workflow: the whole API, with examples.", view.RoleViewer, reference)
	offer(s, "check", "Build a workflow, and report its compile errors and the defects of its graph. It runs no node.", view.RoleViewer, s.check)
	offer(s, "list", "List the registered workflows and the latest runs.", view.RoleViewer, online(s, list))
	offer(s, "show", "Show a run: its state, output, questions, the tasks that need attention and the end of its log. Or show one task.", view.RoleViewer, online(s, s.show))
	offer(s, "cost", "Sum up what agents have cost, deleted runs included.", view.RoleViewer, online(s, cost))
}

func reference(context.Context, struct{}) (string, error) {
	page, err := fs.ReadFile(trellis.Source(), "docs/reference.md")
	return string(page), err
}

type targetInput struct {
	Target string `json:"target" jsonschema:"A file or a package, with the variable if it has several workflows: flows/triage.go:Workflow"`
}

func (s *server) check(ctx context.Context, in targetInput) (string, error) {
	w, err := s.Project.Check(ctx, in.Target)
	if err != nil {
		return "", err
	}
	return "ok: " + describeWorkflow(w), nil
}

func describeWorkflow(w view.Workflow) string {
	var b strings.Builder
	fmt.Fprintf(&b, "workflow %s\n", w.Name)
	for _, n := range w.Nodes {
		fmt.Fprintf(&b, "%s -> %s\n", n.Name, cmp.Or(strings.Join(n.Edges, ", "), "(end)"))
	}
	input := string(w.InputSchema)
	if input == "" || input == "null" {
		input = "none"
	}
	return b.String() + "input: " + input
}

type listInput struct {
	Workflow string `json:"workflow,omitempty" jsonschema:"Describe this workflow, with the schema of its input, and list only its runs"`
	Status   string `json:"status,omitempty" jsonschema:"queued, running, waiting, paused, completed, failed or cancelled"`
}

// listed is the number of runs in a list.
const listed = 20

func list(ctx context.Context, c *apiclient.Client, in listInput) (string, error) {
	all, err := c.Workflows(ctx)
	if err != nil {
		return "", err
	}
	var names []string
	var b strings.Builder
	for _, w := range all {
		if names = append(names, w.Name); w.Name == in.Workflow {
			b.WriteString(clip.Head(describeWorkflow(w), maxReply/2) + "\n")
		}
	}
	if b.Len() == 0 {
		b.WriteString("workflows: " + cmp.Or(strings.Join(names, ", "), "none") + "\n")
	}
	q := view.RunQuery{Workflow: in.Workflow, Page: view.Page{Limit: listed}}
	if in.Status != "" {
		q.Status = []machine.RunStatus{machine.RunStatus(in.Status)}
	}
	runs, err := c.Runs(ctx, q)
	for _, r := range runs.Runs {
		b.WriteString(headline(r) + "\n")
	}
	if len(runs.Runs) == 0 {
		b.WriteString("no runs")
	} else if runs.NextPageToken != "" {
		b.WriteString("there may be older runs")
	}
	return b.String(), err
}

func headline(r view.Run) string {
	line := fmt.Sprintf("run %s of %s: %s", r.ID, r.Workflow, r.Status)
	if r.CostUSD != nil {
		line += fmt.Sprintf(", $%.2f", *r.CostUSD)
	}
	if r.Title != "" {
		line += fmt.Sprintf(", %q", clip.Head(r.Title, 80))
	}
	return line
}
