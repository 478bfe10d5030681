package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/trellis-flow/trellis"
	"github.com/trellis-flow/trellis/internal/catalog/loader"
	"github.com/trellis-flow/trellis/internal/cli/apiclient"
	"github.com/trellis-flow/trellis/internal/cli/console"
	"github.com/trellis-flow/trellis/internal/link"
	"github.com/trellis-flow/trellis/internal/view"
)

func (a *app) newRunCommand() *cobra.Command {
	var (
		submission submitFlags
		hosting    hostFlags
		quiet      bool
	)
	cmd := &cobra.Command{
		Use:   "run TARGET|NAME [JSON|@FILE|-]",
		Short: "Run a workflow and follow it to its end",
		Long: `Run a workflow, show its progress, ask its questions and print its output as JSON.

It uses this data directory's server, where a TARGET is added or reloaded, or else
starts one for as long as it takes. Lines piped to standard input answer questions.
Ctrl-C leaves the run alive.`,
		Example: `  trellis run flows/triage.go:Workflow '{"files": ["a.go"]}'
  trellis run triage @ticket.json -w ~/src/app --agent claude --budget 5
  echo yes | trellis run ./examples/audit:Workflow > result.json`,
		Args:              takes("TARGET or NAME", "[JSON]"),
		ValidArgsFunction: a.complete(workflowNames),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			s, err := submission.read(a, cmd, args[1:])
			if err != nil {
				return err
			}
			h, name, err := a.hostFor(ctx, hosting, args[0])
			if err != nil {
				return err
			}
			defer h.close()
			run, err := h.submit(ctx, name, s)
			if err != nil {
				return err
			}
			return h.follow(ctx, run, quiet)
		},
	}
	submission.bind(cmd)
	hosting.bind(cmd)
	bindQuiet(cmd, &quiet)
	return cmd
}

// submit is not cut short by an interruption, which would lose the id of a run that has started.
func (h *host) submit(ctx context.Context, workflow string, s view.Submission) (view.Run, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	return h.Submit(ctx, workflow, s)
}

// hostFor returns a host that serves what is to be run, and the name under which it does.
func (a *app) hostFor(ctx context.Context, flags hostFlags, what string) (h *host, name string, err error) {
	register := a.registerProject
	if loader.IsTarget(what) {
		register = func(ctx context.Context, s *trellis.Server) (err error) {
			name, err = s.RegisterTarget(ctx, what)
			return err
		}
	}
	if h, err = a.openHost(ctx, flags, register); err != nil {
		return nil, "", err
	}
	switch {
	case !loader.IsTarget(what):
		name, err = what, h.recall(ctx, what)
	case h.own == nil:
		name, err = a.load(ctx, h.Client, what)
	}
	if err == nil {
		err = h.remember(ctx, name)
	}
	if err != nil {
		h.close()
		return nil, "", err
	}
	return h, name, nil
}

// load adds a target to a running server, or reloads it there, and returns its workflow's name.
func (a *app) load(ctx context.Context, c *apiclient.Client, target string) (string, error) {
	a.console.Status(console.Faint.Of("Building"))
	defer a.console.Status()
	registration := view.Registration{Target: a.serverTarget(target)}
	known, err := c.Workflows(ctx)
	if err != nil {
		return "", err
	}
	for _, w := range known {
		if w.Target != "" && a.serverTarget(w.Target) == registration.Target {
			_, err := c.ReplaceWorkflow(ctx, w.Name, registration)
			// The code may now declare another name, under which it is added below.
			if code := view.CodeOf(err); err == nil || (code == view.CodeLoadFailed && !refusedAtRegister(err)) {
				return w.Name, err
			}
		}
	}
	w, err := c.AddWorkflow(ctx, registration)
	if view.CodeOf(err) != view.CodeConflict || a.remote() {
		return w.Name, err
	}
	// The name is taken, and only the code can say which it is.
	if w, err = a.inspect(ctx, target); err != nil {
		return "", err
	}
	old, err := c.Workflow(ctx, w.Name)
	if err != nil {
		return "", err
	}
	if w, err = c.ReplaceWorkflow(ctx, w.Name, registration); err == nil && old.Target != "" && loader.Absolute(old.Target) != loader.Absolute(w.Target) {
		a.console.Print(console.Yellow.Of("Workflow %s now comes from %s, no longer from %s.", w.Name, w.Target, old.Target))
	}
	return w.Name, err
}

func refusedAtRegister(err error) bool {
	e, ok := errors.AsType[*view.Error](err)
	return ok && e.Stage == string(link.StageRegister)
}

// serverTarget spells a target so that a server with another working directory finds it.
func (a *app) serverTarget(target string) string {
	if a.remote() || target == "" {
		return target
	}
	return loader.Absolute(target)
}
