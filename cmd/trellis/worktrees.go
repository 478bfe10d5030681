package main

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/trellis-flow/trellis/internal/cli/apiclient"
	"github.com/trellis-flow/trellis/internal/cli/console"
	"github.com/trellis-flow/trellis/internal/view"
)

func (a *app) newWorktreesCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "worktrees [RUN]",
		Short: "List the git worktrees of runs and sessions, or remove them",
		Long: `List the git worktrees that the server can see: all, or those of a run and its children,
which may have been deleted. HOLDS says what would be lost with each.`,
		Example: "  trellis worktrees\n  trellis worktrees 4f2a\n  trellis worktrees rm 4f2a",
		Args:    takes("[RUN]"), ValidArgsFunction: a.complete(worktreeRuns),
		RunE: a.online(func(ctx context.Context, c *apiclient.Client, args []string) (err error) {
			var id string
			if len(args) > 0 {
				if id, err = resolveOwner(ctx, c, args[0]); err != nil {
					return err
				}
			}
			list, err := c.Worktrees(ctx, id)
			if err != nil {
				return err
			}
			t := table{{"RUN", "TASK", "BRANCH", "PATH", "HOLDS"}}
			for _, w := range list.Worktrees {
				if w.RunDeleted {
					w.RunID += " (deleted)"
				}
				if w.Holds = cmp.Or(w.Holds, "nothing"); w.InUse != "" {
					w.Holds += "; " + w.InUse
				}
				t.add(w.RunID, cmp.Or(w.TaskID, "-"), w.Branch, w.Path, w.Holds)
			}
			return a.result(list, t.String())
		}),
	}
	cmd.AddCommand(a.newRemoveWorktreesCommand())
	return a.withJSON(cmd)
}

func (a *app) newRemoveWorktreesCommand() *cobra.Command {
	var request view.WorktreeRemoval
	cmd := &cobra.Command{
		Use:   "rm RUN|PATH",
		Short: "Remove worktrees and their branches",
		Long: `Remove the worktrees of a run and its children, or the one at a path, with their branches.
A path has a slash in it. One that holds work is kept unless --force is given, and one that
is in use is always kept. If any is kept, the exit code is 1.`,
		Example: "  trellis worktrees rm 4f2a\n  trellis worktrees rm --force .trellis-work/ticket-12",
		Args:    takes("RUN or PATH"), ValidArgsFunction: a.complete(worktreeRuns),
		RunE: a.online(func(ctx context.Context, c *apiclient.Client, args []string) (err error) {
			if typed := args[0]; strings.Contains(typed, "/") || strings.HasPrefix(typed, ".") {
				request.Path, err = filepath.Abs(typed)
			} else if request.Run, err = resolveOwner(ctx, c, typed); err == nil && request.Run != typed && !generatedID.MatchString(request.Run) {
				err = fmt.Errorf("there is no run %s; to remove the worktrees of %s, give its whole id", typed, request.Run)
			}
			if err != nil {
				return err
			}
			done, err := c.RemoveWorktrees(ctx, request)
			if err != nil {
				return err
			}
			text := describeRemoved("removed", done.Removed) + describeKept("kept", done.Kept)
			if err := a.result(done, cmp.Or(text, "run "+request.Run+" has no worktrees that the server can see\n")); err != nil || len(done.Kept) == 0 {
				return err
			}
			remedy := "try again once that has changed"
			if slices.ContainsFunc(done.Kept, func(w view.Worktree) bool { return w.InUse == "" }) {
				remedy = "merge or save the work, or give it up with --force"
			}
			return fmt.Errorf("kept %s; %s", english.Plural(len(done.Kept), "worktree", ""), remedy)
		}),
	}
	cmd.Flags().BoolVarP(&request.Force, "force", "f", false, "also remove those that hold work which is nowhere else")
	return a.withJSON(cmd)
}

// resolveOwner returns the run whose id is, or begins with, what was typed. A deleted run is known by its worktrees.
func resolveOwner(ctx context.Context, c *apiclient.Client, typed string) (string, error) {
	id, err := c.Resolve(ctx, typed)
	if err == nil && id == typed || typed == "" || err != nil && view.CodeOf(err) != view.CodeNotFound {
		return id, err
	}
	if list, failure := c.Worktrees(ctx, typed); failure != nil || len(list.Worktrees) > 0 {
		return typed, failure
	}
	if err == nil {
		return id, nil
	}
	list, _ := c.Worktrees(ctx, "") // without it, the run is not found
	ids := slices.DeleteFunc(owners(list), func(id string) bool { return !strings.HasPrefix(id, typed) })
	if len(ids) == 1 {
		return ids[0], nil
	}
	return "", err
}

func owners(list view.WorktreeList) (ids []string) {
	for _, w := range list.Worktrees {
		ids = append(ids, w.RunID)
	}
	return slices.Compact(slices.Sorted(slices.Values(ids)))
}

func worktreeRuns(ctx context.Context, c *apiclient.Client, _ []string) []string {
	list, _ := c.Worktrees(ctx, "")
	return owners(list)
}

func describeRemoved(verb string, removed []view.Worktree) string {
	var text strings.Builder
	for _, w := range removed {
		fmt.Fprintf(&text, "%s %s and the branch %s\n", verb, oneLine(w.Path), oneLine(w.Branch))
	}
	return text.String()
}

func describeKept(verb string, kept []view.Worktree) string {
	var text strings.Builder
	for _, w := range kept {
		why := cmp.Or(w.InUse, "it could not be removed at the time")
		if w.InUse == "" && w.Holds != "" {
			why = "it holds " + w.Holds
		}
		fmt.Fprintf(&text, "%s %s and the branch %s: %s\n", verb, oneLine(w.Path), oneLine(w.Branch), oneLine(why))
	}
	return text.String()
}

// reportKept says which worktrees have outlived a run that has just been deleted.
func (a *app) reportKept(ctx context.Context, c *apiclient.Client, id string) error {
	list, err := c.Worktrees(ctx, id)
	if err != nil && view.CodeOf(err) != view.CodeNotFound { // the first release has no such route
		a.Console.Print(console.Yellow.Of("Cannot tell whether any of its worktrees were kept: %v", err))
	}
	if len(list.Worktrees) == 0 {
		return nil
	}
	if err := a.printf("%s", describeKept("kept", list.Worktrees)); err != nil {
		return err
	}
	a.Console.Print(console.Faint.Of("Once what they hold is merged, moved or deleted, `%s worktrees rm %s` removes them. With --force, it gives that up.", a.Command(), id))
	return nil
}
