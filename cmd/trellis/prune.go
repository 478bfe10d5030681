package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/trellis-flow/trellis/internal/cli/apiclient"
	"github.com/trellis-flow/trellis/internal/cli/console"
	"github.com/trellis-flow/trellis/internal/view"
)

func (a *app) newPruneCommand() *cobra.Command {
	var request view.Prune
	cmd := &cobra.Command{
		Use:   "prune --older-than AGE",
		Short: "Delete the runs that ended long ago, and all that they left",
		Long: `Delete the runs that ended, with all their children, longer ago than AGE, and what is left of runs
that Temporal has dropped. Their costs stay on record. A worktree that holds unmerged work is kept and
named, unless --force is given. If it is interrupted, run it again.`,
		Example: "  trellis prune --older-than 30d --dry-run\n  trellis prune --older-than 30d",
		Args: func(cmd *cobra.Command, args []string) error {
			if request.OlderThan == "" {
				return errors.New("--older-than is missing; give an age, such as 30d")
			}
			return takes()(cmd, args)
		},
		RunE: a.online(func(ctx context.Context, c *apiclient.Client, _ []string) error {
			done, err := c.Prune(ctx, request)
			if err != nil {
				return err
			}
			if err := a.result(done, describePruned(done, request.DryRun)); err != nil {
				return err
			}
			if !request.Force && slices.ContainsFunc(done.Worktrees.Kept, func(w view.Worktree) bool { return w.InUse == "" }) {
				a.Console.Print(console.Faint.Of("Once what they hold is merged, moved or deleted, pruning again removes them. With --force, it gives that up."))
			}
			if len(done.Problems) > 0 {
				return fmt.Errorf("cannot prune %s", strings.Join(done.Problems, "\ncannot prune "))
			}
			return nil
		}),
	}
	cmd.Flags().StringVar(&request.OlderThan, "older-than", "", "an `AGE` such as 12h, 30d, 8w or 1y")
	cmd.Flags().BoolVar(&request.DryRun, "dry-run", false, "only say what would be deleted")
	cmd.Flags().BoolVarP(&request.Force, "force", "f", false, "also remove worktrees that hold unmerged work, if that is as old")
	return a.withJSON(cmd)
}

func describePruned(done view.Pruned, dryRun bool) string {
	deleted, removed, kept := "deleted", "removed", "kept"
	if dryRun {
		deleted, removed, kept = "would delete", "would remove", "would keep"
	}
	var text strings.Builder
	runs := len(done.Runs)
	for _, run := range done.Runs {
		what := run.ID
		if runs += run.Descendants; run.Descendants > 0 {
			what += " and " + english.Plural(run.Descendants, "child run", "")
		}
		fmt.Fprintf(&text, "%s %s: %s, ended %s\n", deleted, what, oneLine(strings.TrimSpace(run.Workflow+" "+run.Title)), run.Ended.Local().Format(time.DateTime))
	}
	for _, id := range done.Leftovers {
		fmt.Fprintf(&text, "%s what is left of %s, which Temporal has dropped\n", deleted, id)
	}
	text.WriteString(describeRemoved(removed, done.Worktrees.Removed) + describeKept(kept, done.Worktrees.Kept))
	var counts []string
	count := func(n int, one, many string) {
		if n > 0 {
			counts = append(counts, english.Plural(n, one, many))
		}
	}
	count(runs, "run", "")
	count(len(done.Leftovers), "dropped run's leftovers", "dropped runs' leftovers")
	count(len(done.Worktrees.Removed), "worktree", "")
	count(done.Deliveries, "delivery's request", "deliveries' requests")
	count(done.Files, "session record or manifest", "session records and manifests")
	if len(counts) == 0 {
		counts = []string{"nothing"}
	}
	fmt.Fprintf(&text, "%s %s from before %s\n", deleted, english.WordSeries(counts, "and"), done.Before.Local().Format(time.DateTime))
	return text.String()
}
