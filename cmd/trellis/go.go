package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/trellis-flow/trellis/graph/steps"
	"github.com/trellis-flow/trellis/internal/catalog"
	"github.com/trellis-flow/trellis/internal/cli/console"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/view"
)

// goFlags are the flags of `trellis go`.
type goFlags struct {
	submitFlags
	hosting     hostFlags
	request     steps.Request
	timeout     time.Duration
	permissions string
	quiet       bool
}

func (a *app) newGoCommand() *cobra.Command {
	var f goFlags
	cmd := &cobra.Command{
		Use:   "go [WORDS|@FILE|-]",
		Short: "Clarify a request, set a goal and work until it is judged done",
		Long: `Say what you want. An agent asks what it needs to know and writes a brief, which
becomes a checklist. A coordinator then has workers do it, until a judge passes the result.

Run again in the same directory, it continues: a run that was interrupted is finished
first, and new words are added to the brief. You can edit the brief, which is
.workbench/notes/starter/brief.md.`,
		Example: `  trellis go --agent claude "Add a --json flag to the export command"
  trellis go --agent claude "Also document it" --permissions allow --budget 5`,
		Args: takes("[WORDS]"),
		RunE: func(cmd *cobra.Command, args []string) error {
			s, err := f.submission(a, cmd, args)
			if err != nil {
				return err
			}
			h, name, err := a.hostFor(cmd.Context(), f.hosting, catalog.StarterTarget)
			if err != nil {
				return err
			}
			defer h.close()
			return h.goOn(cmd.Context(), name, s, &f)
		},
	}
	f.bind(cmd)
	f.hosting.bind(cmd)
	bindQuiet(cmd, &f.quiet)
	flags := cmd.Flags()
	flags.Lookup("new").Usage = "start over: archive this directory's brief and sessions, and cancel its unfinished run"
	flags.IntVar(&f.request.Rounds, "rounds", 3, "fail after `N` rounds of work that the judge does not pass")
	flags.DurationVar(&f.timeout, "timeout", 30*time.Minute, "wait `DURATION` for each answer of yours; 0 waits for none")
	flags.StringVar(&f.permissions, "permissions", "ask", "`POLICY` for workers' permission requests: ask or allow")
	flags.BoolVar(&f.request.Isolate, "isolate", false, "give each worker a git worktree, and merge it afterwards; all must be committed first")
	flags.BoolVar(&f.request.NoGoal, "no-goal", false, "work from the brief, with no checklist and no judge")
	flags.BoolVar(&f.request.ClarifyOnly, "clarify-only", false, "stop once there is a brief")
	flags.BoolVar(&f.request.JudgeCanRun, "judge-can-run", false, "let the judge run commands, in a throwaway copy")
	return a.withJSON(cmd)
}

// submission finds what it can that is wrong before anything is paid for.
func (f *goFlags) submission(a *app, cmd *cobra.Command, args []string) (s view.Submission, err error) {
	r := &f.request
	switch {
	case r.Rounds < 1:
		return s, misuse(cmd, errors.New("--rounds must be at least 1"))
	case f.timeout < 0 || f.timeout.Seconds() > math.MaxInt32:
		return s, misuse(cmd, fmt.Errorf("--timeout cannot be %s", f.timeout))
	case f.permissions != "ask" && f.permissions != "allow":
		return s, misuse(cmd, fmt.Errorf("--permissions must be ask or allow, not %q", f.permissions))
	case f.timeout == 0 && f.permissions == "ask" && !r.ClarifyOnly:
		return s, misuse(cmd, errors.New("with --timeout 0, workers would be denied all that they ask for; add --permissions allow"))
	case r.NoGoal && (r.JudgeCanRun || cmd.Flags().Changed("rounds")):
		return s, misuse(cmd, errors.New("--no-goal leaves no judge for --judge-can-run or --rounds"))
	}
	if len(args) > 0 {
		if r.Want, err = a.readPrompt(cmd.Context(), args[0]); err != nil {
			return s, err
		}
	}
	if r.Want = strings.TrimSpace(r.Want); r.Want == "" && f.Fresh {
		return s, misuse(cmd, errors.New("--new needs words that say what you want"))
	}
	if s, err = f.read(a, cmd, nil); err != nil {
		return s, err
	}
	if err := f.checkIsolate(cmd.Context(), a, s.Workspace); err != nil {
		return s, err
	}
	r.TimeoutSeconds, r.Allow = new(int(math.Ceil(f.timeout.Seconds()))), f.permissions == "allow"
	s.Title = cmp.Or(s.Title, clip(r.Want, 60))
	s.Input, err = json.Marshal(r)
	return s, err
}

// checkIsolate refuses a workspace that workers would not see as it is, and into which git would not merge their work.
func (f *goFlags) checkIsolate(ctx context.Context, a *app, workspace string) error {
	if !f.request.Isolate || a.remote() {
		return nil
	}
	if exec.CommandContext(ctx, "git", "-C", workspace, "rev-parse", "--verify", "HEAD").Run() != nil {
		return exitf(exitUsage, "--isolate needs git, and a repository with a commit in %s", workspace)
	}
	changes, err := exec.CommandContext(ctx, "git", "-C", workspace, "--no-optional-locks",
		"status", "--porcelain", "--untracked-files=normal", "--", ":/", ":(exclude).workbench").Output()
	if err != nil {
		return fmt.Errorf("running git status in %s: %w", workspace, err)
	}
	if first, _, dirty := strings.Cut(string(changes), "\n"); dirty && !f.request.ClarifyOnly {
		return exitf(exitUsage, "--isolate starts workers from HEAD, but %s has uncommitted changes, such as %s; commit or stash them, or leave out --isolate",
			workspace, first[len("XY "):])
	}
	return nil
}

// goOn sees to the workspace's unfinished runs, beside which another would work on the same files, and then to the request.
func (h *host) goOn(ctx context.Context, workflow string, s view.Submission, f *goFlags) error {
	unfinished, err := h.unfinished(ctx, workflow, s.Workspace)
	if err != nil {
		return err
	}
	for i, run := range unfinished {
		if s.Fresh && run.ID != s.ID {
			h.app.console.Print(console.Yellow.Of("Cancelling the unfinished run %s: %s", run.ID, run.Title))
			if _, err := h.Cancel(ctx, run.ID); err != nil && view.CodeOf(err) != view.CodeConflict {
				return err
			}
			continue
		}
		h.app.console.Print(console.Yellow.Of("Continuing the unfinished run %s, with the flags that it had: %s", run.ID, run.Title))
		if s.BudgetUSD != nil {
			if _, err := h.Edit(ctx, run.ID, view.Edit{BudgetUSD: s.BudgetUSD}); err != nil && view.CodeOf(err) != view.CodeConflict {
				return err
			}
		}
		var was steps.Request
		_ = json.Unmarshal(run.Input, &was) // A run with no input had no words.
		same := (f.request.Want == "" || f.request.Want == was.Want) && f.request.ClarifyOnly == was.ClarifyOnly
		if same && i == len(unfinished)-1 {
			return h.seeThrough(ctx, run, f.quiet)
		}
		h.app.console.Print(console.Yellow.Of("What you ask now comes after it. To drop it and start over instead, add --new."))
		if _, err := h.watch(ctx, run, f.quiet); err != nil {
			return err
		}
	}
	if len(unfinished) > 0 { // they may have left changes
		if err := f.checkIsolate(ctx, h.app, s.Workspace); err != nil {
			return err
		}
	}
	run, err := h.submit(ctx, workflow, s)
	if err != nil {
		return err
	}
	return h.seeThrough(ctx, run, f.quiet)
}

// unfinished returns a workflow's open runs in a workspace, oldest first.
func (h *host) unfinished(ctx context.Context, workflow, workspace string) (runs []view.Run, err error) {
	q := view.RunQuery{Workflow: workflow, Status: []machine.RunStatus{machine.Queued, machine.Running, machine.Waiting, machine.Paused}}
	for {
		list, err := h.Runs(ctx, q)
		if err != nil {
			return nil, err
		}
		for _, listed := range list.Runs {
			run, err := h.Run(ctx, listed.ID)
			if err != nil && view.CodeOf(err) != view.CodeNotFound {
				return nil, err
			}
			if err == nil && run.Workspace == workspace && !run.Status.Ended() {
				runs = append(runs, run)
			}
		}
		if q.Token = list.NextPageToken; q.Token == "" {
			slices.Reverse(runs)
			return runs, nil
		}
	}
}

// seeThrough follows a run of the starter, and prints the coordinator's report, or else the brief.
func (h *host) seeThrough(ctx context.Context, run view.Run, quiet bool) error {
	run, err := h.watch(ctx, run, quiet)
	if err != nil {
		return err
	}
	if run.Status == machine.Completed {
		var output struct {
			Brief steps.Brief `json:"brief"`
			Work  string      `json:"work"`
		}
		if err := json.Unmarshal(run.Output, &output); err != nil {
			return err
		}
		if err := h.app.result(run.Output, cmp.Or(output.Work, output.Brief.String())+"\n"); err != nil {
			return err
		}
	}
	return h.conclude(ctx, run)
}
