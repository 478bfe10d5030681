package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/trellis-flow/trellis/graph/steps"
	"github.com/trellis-flow/trellis/internal/catalog"
	"github.com/trellis-flow/trellis/internal/cli/project"
	"github.com/trellis-flow/trellis/internal/cli/starter"
	"github.com/trellis-flow/trellis/internal/view"
)

// goFlags are the flags of `trellis go`.
type goFlags struct {
	submitFlags
	hosting     project.HostFlags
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
  trellis go --agent demo "Anything"   # free: it follows a script, in ./trellis-demo
  trellis go --agent claude "Also document it" --permissions allow --budget 5`,
		Args: takes("[WORDS]"),
		RunE: func(cmd *cobra.Command, args []string) error {
			s, err := f.submission(a, cmd, args)
			if err != nil {
				return err
			}
			h, name, err := a.HostFor(cmd.Context(), f.hosting, catalog.StarterTarget)
			if view.CodeOf(err) == view.CodeForbidden {
				h, name, err = starter.Registered(cmd.Context(), &a.Project, f.hosting)
			}
			if err != nil {
				return err
			}
			defer h.Close()
			run, err := starter.Start(cmd.Context(), h, name, s, f.request, func(earlier view.Run) error {
				_, err := a.watch(cmd.Context(), h, earlier, f.quiet)
				return err
			})
			if err != nil {
				return err
			}
			return a.follow(cmd.Context(), h, run, f.quiet, a.printReport)
		},
	}
	f.bind(cmd)
	bindHost(cmd, &f.hosting)
	bindQuiet(cmd, &f.quiet)
	flags := cmd.Flags()
	flags.Lookup("new").Usage = "start over: archive this directory's brief and sessions, and cancel its unfinished run"
	flags.IntVar(&f.request.Rounds, "rounds", 3, "fail after `N` rounds of work that the judge does not pass")
	flags.DurationVar(&f.timeout, "timeout", 30*time.Minute, "wait `DURATION` for each answer of yours; 0 never waits")
	flags.StringVar(&f.permissions, "permissions", "ask", "`POLICY` for workers' permission requests: ask or allow")
	flags.BoolVar(&f.request.Isolate, "isolate", false, "give each worker a git worktree, and merge it afterwards; needs a clean working tree")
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
		return s, misuse(cmd, errors.New("--no-goal runs no judge, so --judge-can-run and --rounds cannot go with it"))
	}
	if len(args) > 0 {
		if r.Want, err = a.readPrompt(cmd.Context(), args[0]); err != nil {
			return s, err
		}
	}
	if r.Want = strings.TrimSpace(r.Want); r.Want == "" && f.Fresh {
		return s, misuse(cmd, errors.New("--new needs words that say what you want done"))
	}
	if s, err = f.read(a, cmd, nil); err != nil {
		return s, err
	}
	if s.Worktree && r.Want == "" {
		return s, misuse(cmd, errors.New("--worktree starts with no brief, so it needs words; to continue in a run's worktree, name that with -w"))
	}
	if err := starter.CheckIsolate(cmd.Context(), &a.Project, *r, s); err != nil {
		return s, err
	}
	if err := starter.ChooseAgent(cmd.Context(), &a.Project, &f.hosting, r, &s); err != nil {
		return s, err
	}
	r.TimeoutSeconds, r.Allow = new(int(math.Ceil(f.timeout.Seconds()))), f.permissions == "allow"
	s.Title = cmp.Or(s.Title, clip(r.Want, 60))
	s.Input, err = json.Marshal(r)
	return s, err
}

// printReport prints the coordinator's report, or else the brief.
func (a *app) printReport(raw json.RawMessage) error {
	var output struct {
		Brief steps.Brief `json:"brief"`
		Work  string      `json:"work"`
	}
	if err := json.Unmarshal(raw, &output); err != nil {
		return err
	}
	return a.result(raw, cmp.Or(output.Work, output.Brief.String())+"\n")
}
