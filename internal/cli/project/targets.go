package project

import (
	"context"
	"fmt"
	"slices"

	"github.com/trellis-flow/trellis"
	"github.com/trellis-flow/trellis/internal/catalog"
	"github.com/trellis-flow/trellis/internal/catalog/loader"
	"github.com/trellis-flow/trellis/internal/cli/apiclient"
	"github.com/trellis-flow/trellis/internal/cli/console"
	"github.com/trellis-flow/trellis/internal/link"
	"github.com/trellis-flow/trellis/internal/view"
)

// HostFor returns a host that serves what, a target or a workflow's name, and the name under which it does.
func (p *Project) HostFor(ctx context.Context, flags HostFlags, what string) (h *Host, name string, err error) {
	register := p.RegisterAll
	if loader.IsTarget(what) {
		register = func(ctx context.Context, s *trellis.Server) (err error) {
			name, err = s.RegisterTarget(ctx, what)
			return err
		}
	}
	if h, err = p.OpenHost(ctx, flags, register); err != nil {
		return nil, "", err
	}
	if !loader.IsTarget(what) {
		name = what
	} else if h.Own == nil {
		name, err = p.Register(ctx, h.Client, what)
	}
	if err == nil {
		err = h.Serve(ctx, name)
	}
	if err != nil {
		h.Close()
		return nil, "", err
	}
	return h, name, nil
}

// Register adds a target to a running server, or reloads it there, and returns its workflow's name.
func (p *Project) Register(ctx context.Context, c *apiclient.Client, target string) (string, error) {
	p.Console.Status(console.Faint.Of("Building"))
	defer p.Console.Status()
	known, err := c.Workflows(ctx)
	if err != nil {
		return "", err
	}
	target = p.ServerTarget(target)
	register := c.AddOrReplaceWorkflow
	// On another machine, a workflow from a different target is likely to be someone else's.
	if p.Remote() && !slices.ContainsFunc(known, func(w view.Workflow) bool { return w.Target == target }) {
		register = c.AddWorkflow
	}
	w, err := register(ctx, view.Registration{Target: target})
	if view.CodeOf(err) == view.CodeForbidden {
		name := "a name from `trellis workflows`"
		if i := slices.IndexFunc(known, func(w view.Workflow) bool { return p.ServerTarget(w.Target) == target }); i >= 0 {
			name = "its name, " + known[i].Name
		}
		return "", fmt.Errorf("cannot register %s: %w; to run the code that the server already has, give %s", target, err, name)
	}
	for _, old := range known {
		if old.Name == w.Name && old.Target != "" && p.ServerTarget(old.Target) != p.ServerTarget(w.Target) {
			p.Console.Print(console.Yellow.Of("Workflow %s now comes from %s, no longer from %s.", w.Name, w.Target, old.Target))
		}
	}
	return w.Name, err
}

// ServerTarget returns a target in a form that a server with another working directory can find.
func (p *Project) ServerTarget(target string) string {
	if p.Remote() || target == "" {
		return target
	}
	return loader.Absolute(target)
}

// Check loads a target in this process, and describes it.
func (p *Project) Check(ctx context.Context, target string) (view.Workflow, error) {
	set, err := p.Settings(nil)
	if err != nil {
		return view.Workflow{}, err
	}
	l := loader.New(loader.Options{Source: trellis.Source(), Secrets: set.Secrets, Log: p.Log(set)})
	defer l.Close()
	program, err := l.Load(ctx, target)
	if err != nil {
		return view.Workflow{}, err
	}
	defer program.Close()
	w := view.NewWorkflow(program.Describe(), program.Target, "", false)
	if _, pool := set.Pools[w.Name]; pool || catalog.Reserved(w.Name) {
		return w, &loader.Error{Target: target, Stage: link.StageRegister, Detail: w.Name + " is the name of a command or a pool; give the workflow another"}
	}
	return w, nil
}
