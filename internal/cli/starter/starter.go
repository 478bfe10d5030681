// Package starter submits the requests of `trellis go`, one at a time for each workspace.
package starter

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/trellis-flow/trellis/graph/steps"
	"github.com/trellis-flow/trellis/internal/catalog"
	"github.com/trellis-flow/trellis/internal/cli/apiclient"
	"github.com/trellis-flow/trellis/internal/cli/console"
	"github.com/trellis-flow/trellis/internal/cli/exit"
	"github.com/trellis-flow/trellis/internal/cli/project"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/view"
	"github.com/trellis-flow/trellis/internal/workspace"
	"github.com/trellis-flow/trellis/internal/workspace/git"
)

// CheckIsolate refuses a workspace that workers would not see as it is, and into which git would not merge their work.
func CheckIsolate(ctx context.Context, p *project.Project, r steps.Request, s view.Submission) error {
	dir := s.Workspace
	if !r.Isolate || s.Worktree || p.Remote() {
		return nil
	}
	if _, err := git.Run(ctx, dir, "rev-parse", "--verify", "HEAD"); err != nil {
		return exit.Errorf(exit.Usage, "--isolate needs git, and a repository with a commit in %s", dir)
	}
	changes, err := git.Run(ctx, dir, "--no-optional-locks", "status", "--porcelain", "--untracked-files=normal", "--", ":/", ":(exclude).workbench")
	if err != nil {
		return fmt.Errorf("looking for changes in %s: %w", dir, err)
	}
	if first, _, _ := strings.Cut(changes, "\n"); first != "" && !r.ClarifyOnly {
		return exit.Errorf(exit.Usage, "--isolate starts workers from HEAD, but %s has uncommitted changes, such as %s; commit or stash them, or leave out --isolate",
			dir, first[len("XY "):])
	}
	return nil
}

// Registered is HostFor for someone who may not register the workflow.
func Registered(ctx context.Context, p *project.Project, flags project.HostFlags) (*project.Host, string, error) {
	c, err := p.Connect(ctx)
	if err != nil {
		return nil, "", err
	}
	known, err := c.Workflows(ctx)
	if i := slices.IndexFunc(known, func(w view.Workflow) bool { return w.Target == catalog.StarterTarget }); i >= 0 {
		return p.HostFor(ctx, flags, known[i].Name)
	}
	return nil, "", cmp.Or(err, fmt.Errorf("this server has no workflow for go, and an admin must first run: trellis workflows add %s --persist", catalog.StarterTarget))
}

// Start returns the run for s, whose input is r: a new one, or an unfinished one that was asked the same.
// The workspace's other unfinished runs would work on the same files, so it first cancels them or calls wait on each.
func Start(ctx context.Context, h *project.Host, workflow string, s view.Submission, r steps.Request, wait func(view.Run) error) (view.Run, error) {
	if s.Worktree {
		return startInWorktree(ctx, h, workflow, s, r)
	}
	// The first release lists the runs of every workspace.
	earlier, err := unfinished(ctx, h.Client, view.RunQuery{Workflow: workflow, Workspace: s.Workspace}, func(run view.Run) bool { return run.Workspace == s.Workspace })
	if err != nil {
		return view.Run{}, err
	}
	say := h.Project.Console.Print
	for i, run := range earlier {
		if s.Fresh && run.ID != s.ID {
			say(console.Yellow.Of("Cancelling the unfinished run %s: %s", run.ID, run.Title))
			if _, err := h.Cancel(ctx, run.ID); err != nil && view.CodeOf(err) != view.CodeConflict {
				return run, err
			}
			continue
		}
		say(console.Yellow.Of("Continuing the unfinished run %s, with the flags that it had: %s", run.ID, run.Title))
		if err := rebudget(ctx, h, run, s); err != nil {
			return run, err
		}
		var was steps.Request
		_ = json.Unmarshal(run.Input, &was) // A run with no input had no words.
		if same := (r.Want == "" || r.Want == was.Want) && r.ClarifyOnly == was.ClarifyOnly; same && i == len(earlier)-1 {
			return run, nil
		}
		say(console.Yellow.Of("Your new request starts when that run has ended. To cancel it and start over instead, add --new."))
		if err := wait(run); err != nil {
			return run, err
		}
	}
	if len(earlier) > 0 { // they may have left changes
		if err := CheckIsolate(ctx, h.Project, r, s); err != nil {
			return view.Run{}, err
		}
	}
	return h.Start(ctx, workflow, s)
}

// startInWorktree is Start for a run that shares no files with another.
func startInWorktree(ctx context.Context, h *project.Host, workflow string, s view.Submission, r steps.Request) (view.Run, error) {
	earlier, err := unfinished(ctx, h.Client, view.RunQuery{Workflow: workflow}, func(run view.Run) bool {
		home := workspace.Home(run.Workspace)
		return !s.Fresh && s.ID == "" && run.Branch != "" && run.ForkedFrom == nil && (home == s.Workspace || git.SameFile(home, s.Workspace))
	})
	if err != nil {
		return view.Run{}, err
	}
	for _, run := range slices.Backward(earlier) {
		var was steps.Request
		if json.Unmarshal(run.Input, &was) == nil && was.Want == r.Want && was.ClarifyOnly == r.ClarifyOnly {
			h.Project.Console.Print(console.Yellow.Of("Continuing the unfinished run %s, with the flags that it had; --new starts another: %s", run.ID, run.Title))
			return run, rebudget(ctx, h, run, s)
		}
	}
	return h.Start(ctx, workflow, s)
}

// rebudget gives a run the budget of s, if that has one.
func rebudget(ctx context.Context, h *project.Host, run view.Run, s view.Submission) error {
	if s.BudgetUSD == nil {
		return nil
	}
	if _, err := h.Edit(ctx, run.ID, view.Edit{BudgetUSD: s.BudgetUSD}); err != nil && view.CodeOf(err) != view.CodeConflict {
		return err
	}
	return nil
}

// unfinished returns the open runs that q finds and that are wanted, with their inputs, oldest first.
func unfinished(ctx context.Context, c *apiclient.Client, q view.RunQuery, wanted func(view.Run) bool) (runs []view.Run, err error) {
	q.Status = []machine.RunStatus{machine.Queued, machine.Running, machine.Waiting, machine.Paused}
	list, err := c.AllRuns(ctx, q, 0)
	if err != nil {
		return nil, err
	}
	for _, listed := range slices.Backward(list.Runs) {
		if !wanted(listed) {
			continue
		}
		if run, err := c.Run(ctx, listed.ID); err == nil && !run.Status.Ended() {
			runs = append(runs, run)
		} else if err != nil && view.CodeOf(err) != view.CodeNotFound {
			return nil, err
		}
	}
	return runs, nil
}
