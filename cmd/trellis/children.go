package main

import (
	"context"
	"fmt"

	"github.com/trellis-flow/trellis/internal/cli/apiclient"
	"github.com/trellis-flow/trellis/internal/cli/follow"
	"github.com/trellis-flow/trellis/internal/view"
)

// describeChildren tabulates a run's children, open ones first, up to as many as its tasks.
func (a *app) describeChildren(ctx context.Context, c *apiclient.Client, run view.Run) (string, error) {
	list, err := c.AllRuns(ctx, view.RunQuery{Parent: run.ID}, shownTasks)
	if err != nil {
		return "", err
	}
	t := table{{"CHILD", "TASK", "WORKFLOW", "STATUS", "COST", "TITLE"}}
	for _, child := range list.Runs {
		if !child.Status.Ended() { // a list lags, and the parent's own state does not
			if now, err := c.Run(ctx, child.ID); err == nil {
				child = now
			}
		}
		if child.Parent != nil {
			t.add(child.ID, child.Parent.TaskID, child.Workflow, status(child), follow.Dollars(child.CostUSD), clip(child.Title, 60))
		}
	}
	text := t.String()
	if len(list.Runs) < run.Children {
		text += fmt.Sprintf("\nAll %d children: %s ls --parent %s -n 0\n", run.Children, a.Command(), run.ID)
	}
	return text, nil
}

// splitCost gives a total and, if children have spent some of it, their part.
func splitCost(total, children *float64) string {
	if children == nil {
		return follow.Dollars(total)
	}
	return fmt.Sprintf("%s, of which children %s", follow.Dollars(total), follow.Dollars(children))
}

// childrenCost accounts for the part of a manifest's total that its sessions do not.
func (a *app) childrenCost(m view.Manifest) string {
	if m.Children.CostUSD == nil {
		return ""
	}
	return fmt.Sprintf("\nIn all %s. Their sessions are in their own manifests: %s ls --parent %s\n", splitCost(m.CostUSD, m.Children.CostUSD), a.Command(), m.RunID)
}
