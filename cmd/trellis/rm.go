package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"regexp"
	"slices"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/trellis-flow/trellis/internal/cli/apiclient"
	"github.com/trellis-flow/trellis/internal/datadir"
	"github.com/trellis-flow/trellis/internal/view"
)

// generatedID matches the ids that Trellis makes up. Only those may be shortened
// here: of ids that people choose, ticket-1 is the beginning of ticket-12.
var generatedID = regexp.MustCompile(`^([a-z2-7]{12}|_[a-z2-7]{18})$`)

func (a *app) newRemoveCommand() *cobra.Command {
	var force bool
	cmd := &cobra.Command{
		Use:   "rm RUN...",
		Short: "Delete runs, with their logs, transcripts and values",
		Long: `Delete runs, with their children and all that they stored. A child is deleted only with its
parent. Its worktrees go too, but for those that hold unmerged work or are in use, which it names.
Those of branches that an early join cancelled go, merged or not, unless someone has worked in them since.`,
		Example: "  trellis rm 4f2a 77c0\n  trellis rm --force 4f2a",
		Args:    cobra.MinimumNArgs(1),
		ValidArgsFunction: func(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
			return a.complete(runIDs)(cmd, nil, typed)
		},
		RunE: a.online(func(ctx context.Context, c *apiclient.Client, ids []string) error {
			set, err := a.Settings(nil)
			if err != nil {
				return err
			}
			_ = c.FreeReserve(ctx) // an older host has no such route, and the next call reports any other failure
			// One wrong id deletes nothing.
			for i, typed := range ids {
				if ids[i], err = c.Resolve(ctx, typed); err != nil {
					return err
				}
				if ids[i] != typed && !generatedID.MatchString(ids[i]) {
					return fmt.Errorf("there is no run %s; to delete %s, give its whole id", typed, ids[i])
				}
			}
			slices.Sort(ids)
			trees, err := deletable(ctx, c, slices.Compact(ids), force)
			if err != nil {
				return err
			}
			for _, id := range slices.Sorted(maps.Keys(trees)) {
				if err := c.Delete(ctx, id); err != nil {
					return err
				}
				for _, run := range append(trees[id], view.Run{ID: id}) {
					if err := os.Remove(datadir.ManifestFile(set.Data, run.ID)); err != nil && !errors.Is(err, fs.ErrNotExist) {
						return err
					}
				}
				what := id
				if n := len(trees[id]); n > 0 {
					what += " and " + english.Plural(n, "child run", "")
				}
				if err := errors.Join(a.printf("deleted %s\n", what), a.reportKept(ctx, c, id)); err != nil {
					return err
				}
			}
			return nil
		}),
	}
	cmd.Flags().BoolVarP(&force, "force", "f", false, "also delete a run that has not ended, cancelling it without its Finally node")
	return cmd
}

// deletable returns the runs to delete, each with its descendants. It leaves out a child that goes with another of them.
func deletable(ctx context.Context, c *apiclient.Client, ids []string, force bool) (map[string][]view.Run, error) {
	trees := map[string][]view.Run{}
	for _, id := range ids {
		run, err := c.Run(ctx, id)
		root := run
		if err == nil {
			root, err = c.Root(ctx, run)
		}
		if err == nil && root.ID != id {
			if !slices.Contains(ids, root.ID) {
				return nil, fmt.Errorf("run %s is a child, and is deleted only with run %s, which may need its output", id, root.ID)
			}
			continue
		}
		if trees[id] = nil; err == nil && run.Children > 0 {
			trees[id], err = c.Descendants(ctx, id)
		}
		if force { // which also deletes a run that cannot be read
			continue
		}
		if err == nil {
			err = checkEnded(ctx, c, run, trees[id])
		}
		if err != nil {
			return nil, err
		}
	}
	return trees, nil
}

// checkEnded refuses a run whose deletion would cut work short, in itself or below it.
func checkEnded(ctx context.Context, c *apiclient.Client, run view.Run, descendants []view.Run) error {
	switch {
	case run.Ending != "":
		return fmt.Errorf("run %s has yet to finish its Finally node; wait for that, or cut it short with --force", run.ID)
	case !run.Status.Ended():
		return fmt.Errorf("run %s is %s; cancel it first, or use --force", run.ID, run.Status)
	}
	for _, listed := range descendants {
		if listed.Status.Ended() {
			continue
		}
		if child, err := c.Run(ctx, listed.ID); err != nil { // a list lags
			return err
		} else if !child.Status.Ended() {
			return fmt.Errorf("run %s has ended, but its child %s is %s; wait for that, or cut it and its Finally node short with --force", run.ID, child.ID, status(child))
		}
	}
	return nil
}
