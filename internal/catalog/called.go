package catalog

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/trellis-flow/trellis/internal/catalog/loader"
	"github.com/trellis-flow/trellis/internal/catalog/registry"
	"github.com/trellis-flow/trellis/internal/link"
	"github.com/trellis-flow/trellis/internal/settings"
	"github.com/trellis-flow/trellis/internal/view"
)

// buildWait is how long one call of FindCalled waits for a build. It is less than the time limit of the activity that starts a child.
const buildWait = 12 * time.Second

// called is what a catalog knows of the workflows that others call.
type called struct {
	builds *singleflight.Group
	added  chan struct{}

	mu sync.Mutex
	// loads counts the calls of AddOrReplace. asOf holds, by name, the last of them since which the workflow has been loaded.
	loads int
	asOf  map[string]int
	// found holds the target of each workflow that only a call has asked for.
	found map[string]string
}

func newCalled() called {
	return called{builds: new(singleflight.Group), added: make(chan struct{}, 1), asOf: map[string]int{}, found: map[string]string{}}
}

func (d *called) renew(name string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.loads++
	d.asOf[name] = d.loads
	delete(d.found, name)
}

func (d *called) note(status string) {
	if status == view.StatusAdded {
		select {
		case d.added <- struct{}{}:
		default:
		}
	}
}

// Added has a value ready if a workflow has been added since it was last read. It is for one reader.
func (c *Catalog) Added() <-chan struct{} { return c.called.added }

// FindCalled registers the workflow that caller, a target of this host, calls by name. It looks beside that target, in the
// settings file and under dir, and builds only what may have the name. One that is registered is loaded again if AddOrReplace has
// since loaded the caller. A *view.Error says why the call cannot be made; after any other error, the build goes on.
func (c *Catalog) FindCalled(ctx context.Context, caller, name, dir string) error {
	from, ok := c.Registry.Workflow(caller)
	if !ok || c.current(caller, name) {
		return nil
	}
	program, ok := from.Code.(*loader.Program)
	if _, registered := c.Registry.Workflow(name); !ok && registered {
		return nil
	} else if !ok {
		return c.notFound(name, "; give it to Server.Register in the host's program (trellis.Run serves one workflow only)")
	}
	built := c.called.builds.DoChan(fmt.Sprintf("%p %s", program, name), func() (any, error) {
		ctx, end, err := c.begin(context.WithoutCancel(ctx))
		if err != nil {
			return nil, err
		}
		defer end()
		return nil, c.loadCalled(ctx, program, caller, name, dir)
	})
	select {
	case result := <-built:
		if _, failed := errors.AsType[*loader.Error](result.Err); failed {
			return view.Errorf(view.CodeInvalid, "workflow %s: %v", name, result.Err)
		}
		return result.Err
	case <-time.After(buildWait):
		return fmt.Errorf("workflow %s is still being built", name)
	case <-ctx.Done():
		return ctx.Err()
	}
}

// current reports whether name is registered, with code that is as new as its caller needs.
func (c *Catalog) current(caller, name string) bool {
	w, ok := c.Registry.Workflow(name)
	c.called.mu.Lock()
	defer c.called.mu.Unlock()
	return ok && (w.InProcess || c.called.asOf[name] >= c.called.asOf[caller])
}

func (c *Catalog) loadCalled(ctx context.Context, from *loader.Program, caller, name, dir string) (err error) {
	d := &c.called
	d.mu.Lock()
	asOf, found := d.asOf[caller], d.found[name]
	d.mu.Unlock()
	w, registered := c.Registry.Workflow(name)
	switch {
	case c.current(caller, name):
		return nil
	case registered && w.Target != found:
		_, err = c.Update(ctx, name, Change{ifChanged: true})
	default: // what was found for another caller may not be what this one means
		found, err = c.search(ctx, from, name, dir)
		if registered && view.CodeOf(err) == view.CodeNotFound {
			found = w.Target
			_, err = c.Update(ctx, name, Change{ifChanged: true})
		}
	}
	if err == nil {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.asOf[name], d.found[name] = max(d.asOf[name], asOf), found
	}
	return err
}

// search registers the first match that has the name, and returns its target.
func (c *Catalog) search(ctx context.Context, from *loader.Program, name, dir string) (string, error) {
	c.mu.Lock()
	removed := c.removed[name]
	c.mu.Unlock()
	if removed {
		return "", c.notFound(name, ", since it was removed; bring it back with `trellis workflows add TARGET`")
	}
	row, hasRow := c.rowNow(name)
	var broken []string
	tried := map[string]bool{}
	for _, w := range c.Registry.Workflows() {
		tried[loader.Absolute(w.Target)] = w.Name() != name
	}
	for _, place := range []func() []loader.Match{
		func() []loader.Match { return from.Beside(ctx, name) },
		func() []loader.Match {
			if !hasRow {
				return nil
			}
			return []loader.Match{{Target: c.targetOf(row), Certain: true}}
		},
		func() []loader.Match { return loader.Under(ctx, dir, name) },
	} {
		for _, m := range place() {
			if tried[loader.Absolute(m.Target)] && !m.Certain {
				continue
			}
			tried[loader.Absolute(m.Target)] = true
			change := Change{Registration: view.Registration{Target: m.Target}, name: name}
			w, err := c.load(ctx, change)
			failure, _ := errors.AsType[*loader.Error](err)
			switch {
			case err == nil && (m.Certain || w.Name() == name):
				return w.Target, c.putCalled(ctx, w, change, row.Pool)
			case err == nil:
				w.Code.Close()
			case m.Certain || failure == nil:
				return "", err
			case failure.Stage == link.StageImport || failure.Stage == link.StageFinalize:
				broken = append(broken, m.Target)
			}
		}
	}
	where, _ := loader.Split(from.Target)
	remedy := fmt.Sprintf(", exported beside %s, named in %s or exported under ./%s; export it from one of those, or add it with `trellis workflows add TARGET`",
		where, filepath.Base(c.Settings.File), dir)
	if len(from.Files) == 0 {
		remedy += ". A program from `trellis build` holds one workflow only"
	}
	if len(broken) > 0 {
		remedy += ". It may be in " + strings.Join(broken, " or ") + ", which `trellis check` says does not load"
	}
	return "", c.notFound(name, remedy)
}

// putCalled adds w, or puts it in place of the workflow that has its name. Otherwise it closes its code.
func (c *Catalog) putCalled(ctx context.Context, w registry.Workflow, change Change, pool string) error {
	unlock, err := c.Registry.Lock(ctx, change.name)
	if err != nil {
		w.Code.Close()
		return err
	}
	defer unlock()
	old, taken := c.Registry.Workflow(change.name)
	switch {
	case !taken:
		w.Pool = pool
		_, err = c.commit(ctx, w, change, view.StatusAdded)
	case old.Target == w.Target && old.Description.Graph.Version == w.Description.Graph.Version:
		w.Code.Close()
	default:
		w.Pool = old.Pool
		_, err = c.commit(ctx, w, change, view.StatusReplaced)
	}
	return err
}

// rowNow is row for the settings file as it is now, which may have gained one since the host began.
func (c *Catalog) rowNow(name string) (settings.Workflow, bool) {
	if now, err := settings.Load(settings.Sources{File: c.Settings.File}); err == nil {
		row, ok := now.Workflows[name]
		return row, ok
	}
	return c.row(name)
}

func (c *Catalog) notFound(name, remedy string) error {
	return view.Errorf(view.CodeNotFound, "no workflow %q is registered%s. This host has %s", name, remedy, strings.Join(c.Names(), ", "))
}
