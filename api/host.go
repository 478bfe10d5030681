package api

import (
	"context"
	"net/http"
	"time"

	"github.com/trellis-flow/trellis/internal/catalog"
	"github.com/trellis-flow/trellis/internal/view"
)

func (s *server) health(call, nothing) (view.Health, error) {
	return view.Health{OK: true, Version: s.Version, Temporal: s.Runs.Temporal()}, nil
}

func (s *server) ready(c call, _ nothing) (view.Health, error) {
	select {
	case <-s.Stopping:
		return view.Health{}, view.Errorf(view.CodeUnavailable, "the host is stopping")
	default:
	}
	ctx, cancel := context.WithTimeout(c.ctx(), 5*time.Second)
	defer cancel()
	warning, err := s.Runs.Ready(ctx)
	return view.Health{OK: true, Version: s.Version, Temporal: s.Runs.Temporal(), Warning: warning}, err
}

func (s *server) freeReserve(call, nothing) (nothing, error) {
	s.Runs.FreeReserve()
	return nothing{}, nil
}

func presentWorkflow(w catalog.Workflow, err error) (shown view.Workflow, _ error) {
	if err == nil {
		shown = newWorkflow(w)
	}
	return shown, err
}

func newWorkflow(w catalog.Workflow) view.Workflow {
	shown := view.NewWorkflow(w.Description, w.Target, w.Pool, w.Remote)
	shown.ReloadError = w.ReloadError
	return shown
}

func (s *server) listWorkflows(call, nothing) (view.WorkflowList, error) {
	list := view.WorkflowList{Workflows: []view.Workflow{}, LoadErrors: s.Registry.LoadErrors()}
	for _, w := range s.Registry.Workflows() {
		list.Workflows = append(list.Workflows, newWorkflow(w))
	}
	return list, nil
}

func (s *server) getWorkflow(c call, _ nothing) (view.Workflow, error) {
	return presentWorkflow(s.Runs.Workflow(c.path("name")))
}

func (s *server) getSource(c call, _ nothing) (view.Source, error) {
	source, err := s.Registry.Source(c.path("name"))
	source.Files = append([]view.SourceFile{}, source.Files...)
	return source, err
}

func (s *server) addWorkflow(c call, r view.Registration) (view.Workflow, error) {
	replace, err := c.flag("replace", false)
	if err != nil {
		return view.Workflow{}, err
	} else if !replace {
		return presentWorkflow(s.Registry.Add(c.ctx(), r))
	}
	name, added, err := s.Registry.AddOrReplace(c.ctx(), r)
	if err != nil {
		return view.Workflow{}, err
	} else if !added {
		c.Response().Status = http.StatusOK
	}
	return presentWorkflow(s.Runs.Workflow(name))
}

func (s *server) replaceWorkflow(c call, r view.Registration) (view.Workflow, error) {
	return presentWorkflow(s.Registry.Replace(c.ctx(), c.path("name"), r))
}

func (s *server) removeWorkflow(c call, _ nothing) (view.Removed, error) {
	persist, err := c.flag("persist", false)
	if err != nil {
		return view.Removed{}, err
	}
	return s.Registry.Remove(c.ctx(), c.path("name"), persist)
}

func (s *server) listPools(c call, _ nothing) (view.PoolList, error) {
	return s.Runs.Pools.List(c.ctx())
}

func (s *server) setPool(c call, in view.Capacity) (view.Pool, error) {
	if in.Capacity == nil {
		return view.Pool{}, errMissing("capacity", `{"capacity": 2}`)
	}
	return s.Runs.Pools.Set(c.ctx(), c.path("name"), *in.Capacity)
}

func (s *server) deletePool(c call, _ nothing) (nothing, error) {
	persist, err := c.flag("persist", false)
	if err != nil {
		return nothing{}, err
	}
	return nothing{}, s.Registry.DeletePool(c.ctx(), c.path("name"), persist)
}
