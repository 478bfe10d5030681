package trellis

import (
	"context"
	"errors"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/internal/catalog"
)

// flowsDir is where workflows are discovered.
const flowsDir = "flows"

// Option adjusts a registration.
type Option struct{ apply func(*catalog.Change) }

// InPool puts a workflow in a pool, which runs at most capacity attempts at once
// over all its workflows and hosts; 0 pauses the pool. It creates or resizes the pool,
// unless the settings file has a row for it, which then gives the capacity.
func InPool(name string, capacity int) Option {
	return Option{func(c *catalog.Change) { c.Pool, c.Capacity = &name, &capacity }}
}

// Persist records a change in the settings file, whose comments stay. target is
// where the next host can load the workflow from; it may be empty if the
// workflow has been loaded from one. With Remove, Persist("") deletes the row.
func Persist(target string) Option {
	return Option{func(c *catalog.Change) {
		c.Persist = true
		if c.Target == "" {
			c.Target = target
		}
	}}
}

func changeOf(wf *graph.Workflow, target string, options []Option) catalog.Change {
	c := catalog.Change{Compiled: wf}
	c.Target = target
	for _, o := range options {
		if o.apply != nil {
			o.apply(&c)
		}
	}
	return c
}

// Register adds a workflow of this program before Serve. If the graph has
// defects, the error is a *LoadError that wraps the *graph.Error.
func (s *Server) Register(wf *graph.Workflow, options ...Option) error {
	if wf == nil {
		return errNilWorkflow
	}
	return s.beforeServe(func() error {
		_, err := s.catalog.Insert(s.life, changeOf(wf, "", options))
		return err
	})
}

// RegisterTarget builds a target, such as flows/chat.go:Workflow, and adds its
// workflow before Serve. It returns the workflow's name. Like the other methods
// that load targets, it first takes the port and the data directory, which Close or the end of Serve frees.
func (s *Server) RegisterTarget(ctx context.Context, target string, options ...Option) (name string, err error) {
	err = s.loadBeforeServe(ctx, func() error {
		name, err = s.insert(ctx, changeOf(nil, target, options))
		return err
	})
	return name, err
}

// RegisterConfigured loads the [workflows.NAME] rows of the settings file before
// Serve, except for names that are registered already. It loads all that it can,
// and joins the errors of the rest.
func (s *Server) RegisterConfigured() error {
	return s.loadBeforeServe(s.life, func() error { return s.catalog.LoadRows(s.life) })
}

// RegisterDiscovered loads every exported workflow under ./flows before Serve,
// as RegisterConfigured does rows. With Config.Watch, those written later are added too.
func (s *Server) RegisterDiscovered(ctx context.Context) error {
	return s.loadBeforeServe(ctx, func() error { return s.catalog.Discover(ctx, flowsDir) })
}

func (s *Server) beforeServe(register func() error) error {
	s.setup.Lock()
	defer s.setup.Unlock()
	switch {
	case s.life.Err() != nil:
		return ErrStopped
	case s.begun:
		return errors.New("the server is already serving; use Add or AddTarget")
	}
	return public(register())
}

func (s *Server) loadBeforeServe(ctx context.Context, load func() error) error {
	return s.beforeServe(func() error {
		if err := s.claim(ctx); err != nil {
			return err
		}
		s.connectEarly()
		return load()
	})
}

func (s *Server) insert(ctx context.Context, change catalog.Change) (name string, _ error) {
	w, err := s.catalog.Insert(ctx, change)
	if err != nil {
		return "", err
	}
	return w.Name(), nil
}

// whileServing waits until the server is serving, and gives do a context that also ends when it stops.
func (s *Server) whileServing(ctx context.Context, do func(context.Context) error) error {
	if _, err := s.Ready(ctx); err != nil {
		return err
	}
	bounded, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.life, cancel)()
	switch err := do(bounded); {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case s.life.Err() != nil:
		return ErrStopped
	default:
		return public(err)
	}
}

// Add registers a workflow while serving, and its unregistered runs go on. If
// the name is taken, the error wraps ErrConflict. An error changes nothing.
func (s *Server) Add(ctx context.Context, wf *graph.Workflow, options ...Option) error {
	if wf == nil {
		return errNilWorkflow
	}
	return s.whileServing(ctx, func(ctx context.Context) error {
		_, err := s.insert(ctx, changeOf(wf, "", options))
		return err
	})
}

// AddTarget is Add for a target. It returns the workflow's name.
func (s *Server) AddTarget(ctx context.Context, target string, options ...Option) (name string, err error) {
	err = s.whileServing(ctx, func(ctx context.Context) error {
		name, err = s.insert(ctx, changeOf(nil, target, options))
		return err
	})
	return name, err
}

// Replace swaps wf for the registered workflow of its name, in the same pool
// unless an option says otherwise. Attempts under way, parked ones too, finish on
// the code they began with; every run's next task uses wf. An error changes nothing.
func (s *Server) Replace(ctx context.Context, wf *graph.Workflow, options ...Option) error {
	if wf == nil {
		return errNilWorkflow
	}
	return s.update(ctx, wf.Name(), changeOf(wf, "", options))
}

// ReplaceTarget is Replace for a target. An empty target loads the workflow's own again.
func (s *Server) ReplaceTarget(ctx context.Context, name, target string, options ...Option) error {
	return s.update(ctx, name, changeOf(nil, target, options))
}

func (s *Server) update(ctx context.Context, name string, change catalog.Change) error {
	return s.whileServing(ctx, func(ctx context.Context) error {
		_, err := s.catalog.Update(ctx, name, change)
		return err
	})
}

// Removed reports a workflow's removal.
type Removed struct {
	// TaskIDs are the tasks that were running or parked on this host. RunIDs holds the run of each, at the same index.
	TaskIDs, RunIDs []string
}

// Remove stops serving a workflow. Its attempts are interrupted without spending
// a retry. Its runs can still be read, answered and cancelled, and go on when the name is added back.
func (s *Server) Remove(ctx context.Context, name string, options ...Option) (removed Removed, err error) {
	err = s.whileServing(ctx, func(ctx context.Context) error {
		r, err := s.catalog.Remove(ctx, name, changeOf(nil, "", options).Persist)
		if len(r.TaskIDs) > 0 {
			removed = Removed{TaskIDs: r.TaskIDs, RunIDs: r.RunIDs}
		}
		return err
	})
	return removed, err
}
