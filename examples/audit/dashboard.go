package audit

import (
	"context"
	"fmt"

	"github.com/trellis-flow/trellis/graph/plugin"
)

// findings fills a table on the run's page. It grows as packages are checked, and then gains those that could not be.
func findings(ctx context.Context, run plugin.Run) ([]Finding, error) {
	audits, err := plugin.Results[Audit](ctx, run, "collect")
	if len(audits) > 0 {
		return audits[len(audits)-1].Findings, nil
	}
	if err == nil {
		audits, err = plugin.Results[Audit](ctx, run, "check")
	}
	var found []Finding
	for _, a := range audits {
		found = append(found, a.Findings...)
	}
	return found, err
}

// Limits is the form of the action "Audit again".
type Limits struct {
	MaxLines int `json:"max_lines,omitempty" jsonschema:"Files longer than this are findings; as in this run by default"`
}

// again starts another audit of the run's repository.
func again(ctx context.Context, run plugin.Run, limits Limits) (string, error) {
	if limits.MaxLines < 0 {
		return "", plugin.Reject("max_lines", "cannot be negative")
	}
	options, err := plugin.Input[Options](ctx, run)
	if err != nil {
		return "", err
	}
	if limits.MaxLines > 0 {
		options.MaxLines = limits.MaxLines
	}
	next, err := plugin.Submit(ctx, plugin.Submission{Input: options, Title: run.Title, Workspace: run.Workspace})
	return fmt.Sprintf("Started run %s.", next.ID), err
}
