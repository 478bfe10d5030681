package trellis

import (
	"context"
	"slices"
	"time"

	"github.com/trellis-flow/trellis/internal/catalog/registry"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/runs"
	"github.com/trellis-flow/trellis/internal/view"
)

// findCalled loads a workflow when it is first called, unless another host serves it.
func (s *Server) findCalled(all runs.Catalog) func(ctx context.Context, caller, name string) error {
	return func(ctx context.Context, caller, name string) error {
		if w, ok := all.Workflow(name); ok && w.Remote {
			return nil
		}
		return s.catalog.FindCalled(ctx, caller, name, flowsDir)
	}
}

// serveOpenChildren loads the workflows of the child runs that an earlier host has left open, once their callers are registered.
// After each addition it looks a few times, since Temporal's lists lag.
func (s *Server) serveOpenChildren(ctx context.Context, service *runs.Service) {
	var (
		pauses []time.Duration
		again  <-chan time.Time
	)
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.catalog.Added():
			pauses = []time.Duration{3 * time.Second, 20 * time.Second}
		case <-again:
		}
		if slices.ContainsFunc(s.registry.Workflows(), func(w registry.Workflow) bool { return !w.InProcess }) {
			if err := s.loadOpenChildren(ctx, service); err != nil && ctx.Err() == nil {
				s.log.Warn().Err(err).Msg("cannot look for child runs whose workflows are not registered")
			}
		}
		if again = nil; len(pauses) > 0 {
			again, pauses = time.After(pauses[0]), pauses[1:]
		}
	}
}

func (s *Server) loadOpenChildren(ctx context.Context, service *runs.Service) error {
	query := view.RunQuery{IDPrefix: machine.ChildMark, Status: []machine.RunStatus{machine.Queued, machine.Running, machine.Waiting, machine.Paused}}
	tried := map[[2]string]bool{}
	for {
		list, err := service.List(ctx, query)
		if err != nil {
			return err
		}
		for _, child := range list.Runs {
			if !child.Unregistered || child.Parent == nil || tried[[2]string{child.Parent.RunID, child.Workflow}] {
				continue
			}
			tried[[2]string{child.Parent.RunID, child.Workflow}] = true
			if err := s.loadChild(ctx, service, child); err != nil && ctx.Err() == nil {
				s.log.Warn().Str("run", child.ID).Err(err).Msg("a child run waits for its workflow")
			}
		}
		if query.Token = list.NextPageToken; query.Token == "" {
			return nil
		}
	}
}

// loadChild first loads the workflow of a parent that is a child too, and may have ended.
func (s *Server) loadChild(ctx context.Context, service *runs.Service, child view.Run) error {
	parent, err := service.Get(ctx, child.Parent.RunID)
	if err == nil && parent.Unregistered && parent.Parent != nil {
		err = s.loadChild(ctx, service, parent)
	}
	if err != nil {
		return err
	}
	return s.catalog.FindCalled(ctx, parent.Workflow, child.Workflow, flowsDir)
}
