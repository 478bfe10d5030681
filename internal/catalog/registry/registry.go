// Package registry knows which code serves each workflow's name on this host,
// and which code each running or parked attempt began with.
package registry

import (
	"cmp"
	"container/list"
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/trellis-flow/trellis/internal/wire"
)

// Code is a program whose life the registry ends.
type Code interface {
	wire.Program
	// Alive returns a context that ends when the body that is parked under token is lost.
	Alive(token string) context.Context
	// Close cancels every body and frees the program.
	Close()
}

// Workflow is one registration.
type Workflow struct {
	Code Code
	// Plugin serves Description.Plugin, if there is one. It ends with Code.
	Plugin wire.PluginCode
	// Description is the code's, with a version that covers the code as well as the shape.
	Description *wire.Description
	// Target is empty for a compiled-in workflow.
	Target string
	Pool   string
	// InProcess says that Code runs in the host's own process.
	InProcess bool
	// Source holds the text of the workflow's files, by path.
	Source map[string]string
}

// Name is the name under which the workflow is served.
func (w Workflow) Name() string { return w.Description.Graph.Name }

// Task names one task of one run.
type Task struct{ Run, ID string }

// Registry is safe for concurrent use. It never calls into a program while it holds its lock.
type Registry struct {
	maxParked int
	closing   sync.WaitGroup

	mu      sync.Mutex
	served  map[string]*entry
	locks   map[string]chan struct{} // closed when the change that is under way has ended
	byToken map[string]*body
	byTask  map[Task]*body
	byAge   list.List // of *body, oldest first
}

// entry is a name, from its addition to its removal.
type entry struct {
	current *version
	// versions holds current and those that it replaced, while they have attempts.
	versions map[*version]struct{}
	running  map[*Task]struct{}
	life     context.Context
	end      context.CancelFunc
}

// version is one registration of a name.
type version struct {
	Workflow
	entry *entry
	// refs counts calls under way and parked bodies, and one more while the version is current.
	refs int
}

// New returns an empty registry that keeps at most maxParked bodies parked; 0 is no limit.
func New(maxParked int) *Registry {
	return &Registry{
		maxParked: maxParked, served: map[string]*entry{}, locks: map[string]chan struct{}{},
		byToken: map[string]*body{}, byTask: map[Task]*body{},
	}
}

// Lock waits for the right to change a name, which lasts until unlock is called.
// It holds up nothing but other changes to that name, so a build may run under it.
func (r *Registry) Lock(ctx context.Context, name string) (unlock func(), err error) {
	for {
		r.mu.Lock()
		held, taken := r.locks[name]
		if !taken {
			held = make(chan struct{})
			r.locks[name] = held
		}
		r.mu.Unlock()
		if !taken {
			return func() {
				r.mu.Lock()
				defer r.mu.Unlock()
				delete(r.locks, name)
				close(held)
			}, nil
		}
		select {
		case <-held:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// Put makes w the code of every attempt that starts from now on, and takes over
// w.Code. The code that it replaces is closed when its last attempt has ended.
func (r *Registry) Put(w Workflow) {
	r.mu.Lock()
	defer r.mu.Unlock()
	s := r.served[w.Name()]
	if s == nil {
		s = &entry{versions: map[*version]struct{}{}, running: map[*Task]struct{}{}}
		s.life, s.end = context.WithCancel(context.Background())
		r.served[w.Name()] = s
	}
	old := s.current
	s.current = &version{Workflow: w, entry: s, refs: 1}
	s.versions[s.current] = struct{}{}
	if old != nil {
		r.unref(old)
	}
}

// unref ends one use of a version.
func (r *Registry) unref(e *version) {
	if e.refs--; e.refs == 0 {
		r.retire(e)
	}
}

func (r *Registry) retire(e *version) {
	if _, open := e.entry.versions[e]; open {
		delete(e.entry.versions, e)
		r.closing.Go(e.Code.Close)
	}
}

// Remove ends a name's life and closes all of its code. It returns the tasks that were running or parked.
func (r *Registry) Remove(name string) []Task {
	r.mu.Lock()
	defer r.mu.Unlock()
	s := r.served[name]
	if s == nil {
		return nil
	}
	delete(r.served, name)
	s.end()
	var tasks []Task
	for t := range s.running {
		tasks = append(tasks, *t)
	}
	for _, b := range r.byToken {
		if b.version.entry == s {
			tasks = append(tasks, b.task)
			r.unpark(b)
		}
	}
	for e := range s.versions {
		r.retire(e)
	}
	slices.SortFunc(tasks, func(a, b Task) int {
		return cmp.Or(cmp.Compare(a.Run, b.Run), len(a.ID)-len(b.ID), cmp.Compare(a.ID, b.ID))
	})
	return slices.Compact(tasks)
}

// Close removes every name and waits until all code has been closed.
func (r *Registry) Close() {
	for _, w := range r.Workflows() {
		r.Remove(w.Name())
	}
	r.closing.Wait()
}

// Workflow returns the current registration of a name.
func (r *Registry) Workflow(name string) (Workflow, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if s := r.served[name]; s != nil {
		return s.current.Workflow, true
	}
	return Workflow{}, false
}

// Workflows returns the current registrations, by name.
func (r *Registry) Workflows() []Workflow {
	r.mu.Lock()
	defer r.mu.Unlock()
	var all []Workflow
	for _, name := range slices.Sorted(maps.Keys(r.served)) {
		all = append(all, r.served[name].current.Workflow)
	}
	return all
}

// Serving returns a name's current graph, and a context that ends when the name is removed, not when it is replaced.
func (r *Registry) Serving(workflow string) (g *wire.Graph, life context.Context, ok bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	s := r.served[workflow]
	if s == nil {
		return nil, nil, false
	}
	return &s.current.Description.Graph, s.life, true
}

// InProcess reports whether a name's current code runs in the host's own process.
func (r *Registry) InProcess(workflow string) bool {
	w, _ := r.Workflow(workflow)
	return w.InProcess
}

// Hold returns the current registration of a name, and keeps a replacement from closing its code until
// release is called. life ends when the name is removed. release may be called even if ok is false.
func (r *Registry) Hold(name string) (w Workflow, life context.Context, release func(), ok bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	s := r.served[name]
	if s == nil {
		return w, nil, func() {}, false
	}
	e := s.current
	e.refs++
	return e.Workflow, s.life, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.unref(e)
	}, true
}
