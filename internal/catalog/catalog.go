// Package catalog adds, replaces and removes a host's workflows. Go calls, REST,
// the settings file, discovery and watch mode all come through it, so all keep
// one rule: a change that fails leaves everything as it was.
package catalog

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/rs/zerolog"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/internal/catalog/loader"
	"github.com/trellis-flow/trellis/internal/catalog/plugins"
	"github.com/trellis-flow/trellis/internal/catalog/registry"
	"github.com/trellis-flow/trellis/internal/events"
	"github.com/trellis-flow/trellis/internal/settings"
	"github.com/trellis-flow/trellis/internal/view"
	"github.com/trellis-flow/trellis/internal/wire"
)

// Workflow is a workflow that some host serves.
type Workflow struct {
	Description *wire.Description
	Target      string
	// Pool is the capped pool that the workflow is in, if any.
	Pool string
	// Remote says that only other hosts serve it.
	Remote bool
	// ReloadError says why watch mode could not load its files as they are now.
	ReloadError string
}

// Options holds what a Catalog works with.
type Options struct {
	Registry *registry.Registry
	Loader   *loader.Loader
	Services wire.Services
	Settings *settings.Settings
	Events   *events.Hub
	Log      zerolog.Logger
	// CheckWebhook, if set, says why the host could never take a webhook's deliveries.
	CheckWebhook func(wire.Webhook) error
	// Starter makes the workflow that StarterTarget names.
	Starter func() *graph.Workflow
}

// Engine is the running host, which acts on registrations.
type Engine struct {
	Runs    plugins.Runs
	Workers interface {
		Serve(workflow string) error
		Unserve(workflow string)
	}
	Pools interface {
		Declare(ctx context.Context, name string, capacity int) error
		Exists(ctx context.Context, name string) (bool, error)
		Capacity(ctx context.Context, name string) (int, error)
		Delete(ctx context.Context, name string) (capacity int, err error)
	}
}

// Catalog implements api.Registry.
type Catalog struct {
	Options

	// open ends with Close, which waits for changes.
	open    context.Context
	close   context.CancelFunc
	changes sync.WaitGroup

	mu sync.Mutex
	// engine and listener are nil until Attach.
	engine   *Engine
	listener *plugins.Listener
	// pools holds the capacities given in Go.
	pools map[string]int
	// removed holds the names that discovery must not bring back.
	removed map[string]bool
	// discovered is the directory that Discover has read, if any.
	discovered string
	// compiled counts the compiled-in replacements of each name.
	compiled map[string]int
	failures failures

	called called

	// file guards the settings file, and rows and poolRows, which follow it.
	file     sync.Mutex
	rows     map[string]settings.Workflow
	poolRows map[string]settings.Pool
}

// New returns a Catalog whose registrations take effect once it is attached.
func New(o Options) *Catalog {
	c := &Catalog{
		Options: o, pools: map[string]int{}, removed: map[string]bool{}, compiled: map[string]int{},
		rows: map[string]settings.Workflow{}, poolRows: map[string]settings.Pool{}, called: newCalled(),
		failures: failures{reloads: map[string]string{}},
	}
	maps.Copy(c.rows, o.Settings.Workflows)
	maps.Copy(c.poolRows, o.Settings.Pools)
	c.open, c.close = context.WithCancel(context.Background())
	return c
}

// Attach creates or resizes the declared pools, and has e serve each workflow,
// now and from now on. No change may be under way.
func (c *Catalog) Attach(ctx context.Context, e Engine) error {
	c.mu.Lock()
	c.engine = &e
	c.listener = &plugins.Listener{Service: &plugins.Service{Registry: c.Registry, Runs: e.Runs, Secrets: c.Settings.Secrets, Log: c.Log}, Hub: c.Events}
	c.listener.Update(c.open)
	pools := maps.Clone(c.pools)
	c.mu.Unlock()
	for name, pool := range c.Settings.Pools {
		pools[name] = pool.Capacity
	}
	for _, name := range slices.Sorted(maps.Keys(pools)) {
		if err := e.Pools.Declare(ctx, name, pools[name]); err != nil {
			return fmt.Errorf("creating pool %s: %w", name, err)
		}
	}
	for _, w := range c.Registry.Workflows() {
		if err := c.checkPool(ctx, w.Pool); err != nil {
			return fmt.Errorf("workflow %s: %w", w.Name(), err)
		}
		if err := e.Workers.Serve(w.Name()); err != nil {
			return fmt.Errorf("serving %s: %w", w.Name(), err)
		}
	}
	return nil
}

func (c *Catalog) attached() *Engine {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.engine
}

// Plugins serves the plugins of the registered workflows. The catalog must be attached.
func (c *Catalog) Plugins() *plugins.Service {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.listener.Service
}

// Close abandons the changes that are under way, refuses further ones, and ends the calls of event handlers.
// What is registered stays so.
func (c *Catalog) Close() {
	c.mu.Lock()
	c.close()
	listener := c.listener
	c.mu.Unlock()
	c.changes.Wait()
	if listener != nil {
		listener.Wait()
	}
}

// begin admits a change. Its context ends with Close too.
func (c *Catalog) begin(ctx context.Context) (_ context.Context, end func(), _ error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.open.Err() != nil {
		return nil, nil, view.Errorf(view.CodeUnavailable, "the host is stopping; try again when it is back")
	}
	c.changes.Add(1)
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(c.open, cancel)
	return ctx, func() {
		stop()
		cancel()
		c.changes.Done()
	}, nil
}

// Workflows implements runs.Catalog.
func (c *Catalog) Workflows() []Workflow {
	var all []Workflow
	for _, w := range c.Registry.Workflows() {
		all = append(all, c.present(w))
	}
	return all
}

// Workflow implements runs.Catalog.
func (c *Catalog) Workflow(name string) (Workflow, bool) {
	w, ok := c.Registry.Workflow(name)
	return c.present(w), ok
}

func (c *Catalog) present(w registry.Workflow) Workflow {
	if w.Description == nil {
		return Workflow{}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return Workflow{Description: w.Description, Target: w.Target, Pool: w.Pool, ReloadError: c.failures.reloads[w.Name()]}
}

// CheckInput implements runs.Catalog.
func (c *Catalog) CheckInput(ctx context.Context, name string, input json.RawMessage) (string, error) {
	w, _, release, ok := c.Registry.Hold(name)
	defer release()
	if !ok {
		return "", c.unknown(name)
	}
	return w.Code.CheckInput(ctx, input)
}

// CheckPayload implements runs.Catalog.
func (c *Catalog) CheckPayload(ctx context.Context, name string, d wire.Delivery) (string, error) {
	w, _, release, ok := c.Registry.Hold(name)
	defer release()
	if !ok {
		return "", c.unknown(name)
	}
	return w.Code.CheckPayload(ctx, d)
}

// Source returns a workflow's files as they were when it was registered.
func (c *Catalog) Source(name string) (view.Source, error) {
	w, ok := c.Registry.Workflow(name)
	if !ok {
		return view.Source{}, c.unknown(name)
	}
	source := view.Source{Files: []view.SourceFile{}}
	for _, path := range slices.Sorted(maps.Keys(w.Source)) {
		source.Files = append(source.Files, view.SourceFile{Path: path, Text: w.Source[path]})
	}
	return source, nil
}

// Names lists the registered workflows in order.
func (c *Catalog) Names() []string {
	var names []string
	for _, w := range c.Registry.Workflows() {
		names = append(names, w.Name())
	}
	return names
}

func (c *Catalog) unknown(name string) error {
	if names := c.Names(); len(names) > 0 {
		return view.Errorf(view.CodeNotFound, "unknown workflow %q; this host has %s", name, strings.Join(names, ", "))
	}
	return view.Errorf(view.CodeNotFound, "unknown workflow %q; this host has none yet, so add one with `trellis workflows add TARGET`", name)
}

// Add loads a target under the name that its workflow has.
func (c *Catalog) Add(ctx context.Context, r view.Registration) (Workflow, error) {
	w, err := c.Insert(ctx, Change{Registration: r})
	return c.present(w), forREST(err)
}

// Replace loads a target, by default the same one, in place of a workflow.
func (c *Catalog) Replace(ctx context.Context, name string, r view.Registration) (Workflow, error) {
	w, err := c.Update(ctx, name, Change{Registration: r})
	return c.present(w), forREST(err)
}

func forREST(err error) error {
	if e, ok := errors.AsType[*loader.Error](err); ok {
		return view.LoadFailed(e.Target, string(e.Stage), e.Detail)
	}
	return err
}
