package main

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/trellis-flow/trellis/internal/cli/apiclient"
	"github.com/trellis-flow/trellis/internal/cli/console"
	"github.com/trellis-flow/trellis/internal/cli/follow"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/view"
)

func (a *app) newListCommand() *cobra.Command {
	var (
		query  view.RunQuery
		states []string
		limit  uint
	)
	cmd := &cobra.Command{
		Use:   "ls [TEXT]",
		Short: "List runs, open ones first",
		Long:  "List runs, open ones first. TEXT is looked for in their ids, titles and workflows.\nChild runs are listed only with a TEXT or a filter, and then with their parents' ids.",
		Example: `  trellis ls --status waiting,failed
  trellis ls --workflow triage -n 0 --json
  trellis ls --parent 4f2a --status failed`,
		Args: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("parent") && query.Parent == "" {
				return errors.New("the id after --parent is empty")
			}
			return takes("[TEXT]")(cmd, args)
		},
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.online(func(ctx context.Context, c *apiclient.Client, args []string) error {
			query.Text = strings.Join(args, "")
			for _, s := range states {
				query.Status = append(query.Status, machine.RunStatus(s))
			}
			if query.Parent != "" {
				parent, err := c.Resolve(ctx, query.Parent)
				if err != nil {
					return err
				}
				query.Parent = parent
			}
			list, err := c.AllRuns(ctx, query, limit)
			if err != nil {
				return err
			}
			if i := slices.IndexFunc(list.Runs, func(r view.Run) bool { return r.Blocked != "" }); i >= 0 && !a.json {
				defer a.Console.Print(console.Yellow.Of("Run %s is blocked: %s", list.Runs[i].ID, oneLine(list.Runs[i].Blocked)))
			}
			if list.NextPageToken != "" && !a.json {
				defer a.Console.Print(console.Faint.Of("There may be more; -n 0 lists all."))
			}
			return a.result(list, runTable(list.Runs))
		}),
	}
	flags := cmd.Flags()
	flags.StringSliceVar(&states, "status", nil, "only runs in these `STATES`: "+runStates)
	flags.StringVar(&query.Workflow, "workflow", "", "only runs of the workflow `NAME`")
	flags.StringVar(&query.Parent, "parent", "", "only the children of the `RUN`")
	flags.UintVarP(&limit, "limit", "n", 30, "list at most `N` runs; 0 is all")
	// These fail only for a flag that does not exist.
	_ = cmd.RegisterFlagCompletionFunc("status", cobra.FixedCompletions(strings.Split(runStates, ", "), cobra.ShellCompDirectiveNoFileComp))
	_ = cmd.RegisterFlagCompletionFunc("workflow", a.complete(workflowNames, workflowNames))
	_ = cmd.RegisterFlagCompletionFunc("parent", a.complete(runIDs, runIDs))
	return a.withJSON(cmd)
}

// runTable has a column for parents only if some run has one.
func runTable(runs []view.Run) string {
	t := table{{"RUN", "PARENT", "WORKFLOW", "STATUS", "NODES", "STARTED", "COST", "TITLE"}}
	for _, r := range runs {
		t.add(r.ID, cmp.Or(r.Parent, &view.Parent{RunID: "-"}).RunID, r.Workflow, status(r), clip(strings.Join(r.Nodes, ","), 30), humanize.Time(r.Created),
			follow.Dollars(r.CostUSD), clip(r.Title, 60))
	}
	if !slices.ContainsFunc(runs, func(r view.Run) bool { return r.Parent != nil }) {
		for i, row := range t {
			t[i] = slices.Delete(row, 1, 2)
		}
	}
	return t.String()
}

const runStates = "queued, running, waiting, paused, completed, failed, cancelled"

func status(r view.Run) string {
	switch {
	case r.Unregistered && !r.Status.Ended():
		return string(r.Status) + " (workflow unregistered)"
	case r.Blocked != "":
		return string(r.Status) + " (blocked)"
	case r.Ending != "":
		return string(r.Status) + " (ending as " + string(r.Ending) + ")"
	case r.HeldBy != "" && !r.Status.Ended():
		return string(r.Status) + " (held by " + r.HeldBy + ")"
	case r.FinallyError != "":
		return string(r.Status) + " (Finally failed)"
	case r.OverBudget:
		return string(r.Status) + " (over budget)"
	}
	return string(r.Status)
}
