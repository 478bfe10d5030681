package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"slices"

	"github.com/spf13/cobra"

	"github.com/trellis-flow/trellis/internal/cli/apiclient"
	"github.com/trellis-flow/trellis/internal/cli/project"
)

// generatedID matches the ids that Trellis makes up. Only those may be shortened
// here: of ids that people choose, ticket-1 is the beginning of ticket-12.
var generatedID = regexp.MustCompile(`^[a-z2-7]{12}$`)

func (a *app) newRemoveCommand() *cobra.Command {
	var force bool
	cmd := &cobra.Command{
		Use:     "rm RUN...",
		Short:   "Delete runs, with their logs, transcripts and values",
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
				if force {
					continue
				}
				if run, err := c.Run(ctx, ids[i]); err != nil {
					return err
				} else if !run.Status.Ended() {
					return fmt.Errorf("run %s is %s; cancel it first, or use --force", run.ID, run.Status)
				}
			}
			slices.Sort(ids)
			for _, id := range slices.Compact(ids) {
				if err := c.Delete(ctx, id); err != nil {
					return err
				}
				if err := os.Remove(project.ManifestFile(set.Data, id)); err != nil && !errors.Is(err, fs.ErrNotExist) {
					return err
				}
				if err := a.printf("deleted %s\n", id); err != nil {
					return err
				}
			}
			return nil
		}),
	}
	cmd.Flags().BoolVarP(&force, "force", "f", false, "also delete a run that has not ended, cancelling it")
	return cmd
}
