package main

import (
	"context"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/trellis-flow/trellis/internal/cli/apiclient"
	"github.com/trellis-flow/trellis/internal/cli/console"
	"github.com/trellis-flow/trellis/internal/cli/follow"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/view"
)

// pageSize is how many rows of a list are asked for at once.
const pageSize = 100

// collect reads a paged list until it has limit rows, or all of them if limit is 0. The token is that of the next page.
func collect[T any](limit uint, read func(view.Page) ([]T, string, error)) (rows []T, token string, err error) {
	rows = []T{}
	for {
		page := view.Page{Limit: pageSize, Token: token}
		if limit > 0 {
			page.Limit = int(min(pageSize, limit-uint(len(rows))))
		}
		var more []T
		if more, token, err = read(page); err != nil {
			return nil, "", err
		}
		if rows = append(rows, more...); token == "" || (limit > 0 && uint(len(rows)) >= limit) {
			return rows, token, nil
		}
	}
}

func (a *app) newListCommand() *cobra.Command {
	var (
		query  view.RunQuery
		states []string
		limit  uint
	)
	cmd := &cobra.Command{
		Use:   "ls [TEXT]",
		Short: "List runs, open ones first",
		Long:  "List runs, open ones first. TEXT is looked for in their ids, titles and workflows.",
		Example: `  trellis ls --status waiting,failed
  trellis ls --workflow triage -n 0 --json`,
		Args: takes("[TEXT]"), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.online(func(ctx context.Context, c *apiclient.Client, args []string) error {
			query.Text = strings.Join(args, "")
			for _, s := range states {
				query.Status = append(query.Status, machine.RunStatus(s))
			}
			runs, next, err := collect(limit, func(page view.Page) ([]view.Run, string, error) {
				query.Page = page
				list, err := c.Runs(ctx, query)
				return list.Runs, list.NextPageToken, err
			})
			if err != nil {
				return err
			}
			t := table{{"RUN", "WORKFLOW", "STATUS", "AT", "STARTED", "COST", "TITLE"}}
			for _, r := range runs {
				t.add(r.ID, r.Workflow, status(r), clip(strings.Join(r.Nodes, ","), 30), humanize.Time(r.Created), follow.Dollars(r.CostUSD), clip(r.Title, 60))
			}
			if next != "" && !a.json {
				defer a.console.Print(console.Faint.Of("There may be more; -n 0 lists all."))
			}
			return a.result(view.RunList{Runs: runs, NextPageToken: next}, t.String())
		}),
	}
	flags := cmd.Flags()
	flags.StringSliceVar(&states, "status", nil, "only runs in these `STATES`: "+runStates)
	flags.StringVar(&query.Workflow, "workflow", "", "only runs of the workflow `NAME`")
	flags.UintVarP(&limit, "limit", "n", 30, "list at most `N` runs; 0 is all")
	// These fail only for a flag that does not exist.
	_ = cmd.RegisterFlagCompletionFunc("status", cobra.FixedCompletions(strings.Split(runStates, ", "), cobra.ShellCompDirectiveNoFileComp))
	_ = cmd.RegisterFlagCompletionFunc("workflow", a.complete(workflowNames, workflowNames))
	return a.withJSON(cmd)
}

const runStates = "queued, running, waiting, paused, completed, failed, cancelled"

func status(r view.Run) string {
	switch {
	case r.Unregistered && !r.Status.Ended():
		return string(r.Status) + " (unregistered)"
	case r.OverBudget:
		return string(r.Status) + " (over budget)"
	}
	return string(r.Status)
}
