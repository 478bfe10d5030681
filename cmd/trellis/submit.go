package main

import (
	"fmt"
	"math"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/trellis-flow/trellis/internal/catalog/loader"
	"github.com/trellis-flow/trellis/internal/cli/exit"
	"github.com/trellis-flow/trellis/internal/view"
)

// submitFlags are the flags of a command that starts a run.
type submitFlags struct {
	view.Submission
	budget float64
}

func (f *submitFlags) bind(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVarP(&f.Workspace, "workspace", "w", "", "`DIR` in which the run works (default the current one)")
	flags.StringVar(&f.Title, "title", "", "`TEXT` to show in lists")
	flags.StringVar(&f.ID, "id", "", "the run's `ID`; if that run exists, no new one starts")
	flags.Float64Var(&f.budget, "budget", 0, "pause the run once its agents have cost this many `USD`")
	flags.BoolVar(&f.Fresh, "new", false, "start new agent sessions instead of continuing those of earlier runs")
	flags.BoolVar(&f.Worktree, "worktree", false, "work in a git worktree, on a branch of the run's own, from the workspace's HEAD")
	_ = cmd.MarkFlagDirname("workspace") // Fails only for a flag that does not exist.
}

// read returns the submission, with the input that args holds, if any.
func (f *submitFlags) read(a *app, cmd *cobra.Command, args []string) (s view.Submission, err error) {
	s = f.Submission
	if s.BudgetUSD, err = budget(cmd, f.budget); err != nil {
		return s, err
	}
	if !a.Remote() {
		if s.Workspace, err = filepath.Abs(s.Workspace); err != nil {
			return s, err
		}
		// A named server may be in a container, and checks for itself.
		if info, err := os.Stat(s.Workspace); a.NamedServer() == "" && (err != nil || !info.IsDir()) {
			return s, exit.Errorf(exit.Usage, "the workspace %s is not a directory; create it, or name another with -w", s.Workspace)
		}
	}
	s.Input, err = a.readInput(cmd.Context(), args)
	return s, err
}

// budget returns the value of --budget, or nil if it was not given.
func budget(cmd *cobra.Command, usd float64) (*float64, error) {
	if !cmd.Flags().Changed("budget") {
		return nil, nil
	}
	if usd < 0 || math.IsNaN(usd) || math.IsInf(usd, 0) {
		return nil, misuse(cmd, fmt.Errorf("--budget must be an amount of dollars, not %v", usd))
	}
	return &usd, nil
}

func (a *app) newSubmitCommand() *cobra.Command {
	var submission submitFlags
	cmd := &cobra.Command{
		Use:   "submit NAME|TARGET [JSON|@FILE|-]",
		Short: "Start a run on the server and print its id",
		Example: `  trellis submit triage '{"files": ["a.go"]}' --title "Ticket 12"
  trellis attach "$(trellis submit triage @ticket.json --id ticket-12)"`,
		Args:              takes("NAME", "[JSON]"),
		ValidArgsFunction: a.complete(workflowNames),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, name := cmd.Context(), args[0]
			s, err := submission.read(a, cmd, args[1:])
			if err != nil {
				return err
			}
			c, err := a.Connect(ctx)
			if err == nil && loader.IsTarget(name) {
				name, err = a.Register(ctx, c, name)
			}
			if err != nil {
				return err
			}
			run, err := a.Submit(ctx, c, name, s)
			if err != nil {
				return err
			}
			return a.result(run, run.ID+"\n")
		},
	}
	submission.bind(cmd)
	return a.withJSON(cmd)
}
