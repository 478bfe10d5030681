package starter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/trellis-flow/trellis/graph/steps"
	"github.com/trellis-flow/trellis/internal/cli/console"
	"github.com/trellis-flow/trellis/internal/cli/exit"
	"github.com/trellis-flow/trellis/internal/cli/project"
	"github.com/trellis-flow/trellis/internal/datadir"
	"github.com/trellis-flow/trellis/internal/session"
	"github.com/trellis-flow/trellis/internal/session/profile"
	"github.com/trellis-flow/trellis/internal/view"
)

// ChooseAgent refuses a request that no agent would take. The agent of flags goes into r if a running server would ignore the flag.
func ChooseAgent(ctx context.Context, p *project.Project, flags *project.HostFlags, r *steps.Request, s *view.Submission) error {
	set, err := p.Settings(flags.ByKey())
	if err != nil {
		return err
	}
	agents := view.Agents{Default: set.DefaultAgent, Profiles: session.Profiles(set.Agents)}
	if c, err := p.Connect(ctx); err == nil {
		if agents, err = c.Agents(ctx); view.CodeOf(err) == view.CodeNotFound { // the first release cannot say
			return nil
		} else if err != nil {
			return err
		}
		r.Agent, flags.Agent = flags.Agent, ""
	} else if !errors.Is(err, datadir.ErrNoServer) {
		return err
	}
	switch chosen, all := cmp.Or(r.Agent, agents.Default), strings.Join(agents.Profiles, ", "); {
	case chosen == "":
		return exit.Errorf(exit.Usage, "no agent is chosen, so no run was made. Add --agent, or set default_agent in trellis.toml, to one of %s.\n"+
			"To try it for free, with no model: --agent %s", all, profile.Demo)
	case !slices.Contains(agents.Profiles, chosen):
		return exit.Errorf(exit.Usage, "there is no agent profile %q, so no run was made; choose one of %s, or add [agents.%[1]s] to trellis.toml", chosen, all)
	case chosen == profile.Demo:
		r.Agent = profile.Demo // so that it costs nothing on a later host either
		return moveDemo(p, *r, s)
	}
	return nil
}

// moveDemo gives the demo a directory of its own. A real agent would otherwise go on from its brief, or have its own spoilt.
func moveDemo(p *project.Project, r steps.Request, s *view.Submission) error {
	if s.Worktree {
		return nil
	} else if r.Isolate || p.Remote() {
		return exit.Errorf(exit.Usage, "the demo works in a directory of its own, so with --isolate or another machine's server it needs --worktree")
	}
	s.Workspace = filepath.Join(s.Workspace, "trellis-demo")
	if err := os.Mkdir(s.Workspace, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("making the demo's directory: %w", err)
	}
	p.Console.Print(console.Faint.Of("The demo works in %s, which you can delete afterwards.", s.Workspace))
	return nil
}
