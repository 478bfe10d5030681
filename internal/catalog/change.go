package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/internal/catalog/loader"
	"github.com/trellis-flow/trellis/internal/catalog/registry"
	"github.com/trellis-flow/trellis/internal/link"
	"github.com/trellis-flow/trellis/internal/view"
)

// Change is an addition or a replacement. One that fails to load gives a
// *loader.Error; one that is refused, a *view.Error.
type Change struct {
	view.Registration
	// Compiled is the code, if it is part of this process. Target then only says where it can be loaded from.
	Compiled *graph.Workflow
	// Capacity declares Pool, unless the settings do.
	Capacity *int

	// name is the name that the workflow must have, if any.
	name string
	// ifChanged skips a replacement by the same code.
	ifChanged bool
	// watched keeps a replacement's failure, as the workflow's ReloadError.
	watched bool
}

// Insert adds a workflow whose name is free.
func (c *Catalog) Insert(ctx context.Context, change Change) (registry.Workflow, error) {
	ctx, end, err := c.begin(ctx)
	if err != nil {
		return registry.Workflow{}, err
	}
	defer end()
	w, err := c.load(ctx, change)
	if err != nil {
		return w, err
	}
	return c.insert(ctx, w, change)
}

// insert registers w, or closes its code.
func (c *Catalog) insert(ctx context.Context, w registry.Workflow, change Change) (registry.Workflow, error) {
	unlock, err := c.Registry.Lock(ctx, w.Name())
	if err != nil {
		w.Code.Close()
		return w, err
	}
	defer unlock()
	if old, taken := c.Registry.Workflow(w.Name()); taken {
		w.Code.Close()
		return w, view.Errorf(view.CodeConflict, "a workflow called %s is already registered, from %s; reload it, remove it, or give this one another name",
			w.Name(), cmp.Or(old.Target, "the host's own code"))
	}
	row, _ := c.row(w.Name())
	w.Pool = row.Pool // however a workflow is added, its row caps it
	return c.commit(ctx, w, change, view.StatusAdded)
}

// Update replaces a workflow. It keeps the target and the pool that change leaves out.
func (c *Catalog) Update(ctx context.Context, name string, change Change) (_ registry.Workflow, err error) {
	ctx, end, err := c.begin(ctx)
	if err != nil {
		return registry.Workflow{}, err
	}
	defer end()
	// The build runs under the lock, or an earlier reload could finish last and bring older code back.
	unlock, err := c.Registry.Lock(ctx, name)
	if err != nil {
		return registry.Workflow{}, err
	}
	defer unlock()
	old, ok := c.Registry.Workflow(name)
	if !ok {
		return old, c.unknown(name)
	}
	defer func() {
		if err == nil || change.watched && ctx.Err() == nil {
			c.noteReload(name, err)
		}
	}()
	change.name = name
	if change.Compiled == nil || change.Persist {
		change.Target = cmp.Or(change.Target, old.Target)
	}
	if change.Compiled == nil && change.Target == "" {
		return old, &loader.Error{Target: name, Stage: link.StageTarget, Detail: name + " is compiled into the host, so it cannot be reloaded; give a target to replace it with"}
	}
	w, err := c.load(ctx, change)
	if err != nil {
		return w, err
	}
	if change.ifChanged && w.Description.Graph.Version == old.Description.Graph.Version {
		w.Code.Close()
		return old, nil
	}
	w.Pool = old.Pool
	return c.commit(ctx, w, change, view.StatusReplaced)
}

// commit makes w current, or closes its code. The caller holds the lock on w's name.
func (c *Catalog) commit(ctx context.Context, w registry.Workflow, change Change, status string) (registry.Workflow, error) {
	if change.Pool != nil {
		w.Pool = *change.Pool
	}
	unlock, err := c.lockPool(ctx, w.Pool)
	if err != nil {
		w.Code.Close()
		return w, err
	}
	defer unlock()
	undo, err := c.prepare(ctx, w, change)
	if err != nil {
		w.Code.Close()
		return w, err
	}
	c.Registry.Put(w)
	if e := c.attached(); e != nil && status == view.StatusAdded {
		if err := e.Workers.Serve(w.Name()); err != nil {
			c.Registry.Remove(w.Name())
			return w, errors.Join(fmt.Errorf("serving %s: %w", w.Name(), err), undo())
		}
	}
	c.announce(w, status)
	return w, nil
}

// prepare does what may fail before a registration: checks, the rows and the pool. undo takes the rows back.
func (c *Catalog) prepare(ctx context.Context, w registry.Workflow, change Change) (undo func() error, err error) {
	if err := c.checkName(ctx, w, change); err != nil {
		return nil, err
	}
	if p := w.Description.Plugin; p != nil && c.CheckWebhook != nil {
		for _, h := range p.Webhooks {
			if err := c.CheckWebhook(h); err != nil {
				return nil, &loader.Error{Target: cmp.Or(w.Target, w.Name()), Stage: link.StagePlugins, Detail: fmt.Sprintf("webhook %s: %v", h.Name, err)}
			}
		}
	}
	if change.Capacity != nil {
		err = c.checkDeclaration(w.Pool, *change.Capacity)
	} else if old, _ := c.Registry.Workflow(w.Name()); w.Pool != old.Pool {
		err = c.checkPool(ctx, w.Pool)
	}
	if err != nil {
		return nil, err
	}
	undo = func() error { return nil }
	if change.Persist {
		if undo, err = c.saveRows(ctx, w, change); err != nil {
			return nil, err
		}
	}
	if change.Capacity != nil {
		if err := c.declarePool(ctx, w.Pool, *change.Capacity); err != nil {
			return nil, errors.Join(err, undo())
		}
	}
	return undo, nil
}

// Reserved reports whether name is a command of the CLI, which no workflow may be called.
func Reserved(name string) bool {
	return slices.Contains([]string{
		"answer", "attach", "build", "cancel", "check", "completion", "edit", "go", "help", "init", "logs", "ls", "move", "once", "open", "pause",
		"pools", "requests", "rerun", "resume", "retry", "rm", "run", "serve", "show", "submit", "version", "worker", "workflows",
	}, name)
}

func (c *Catalog) checkName(ctx context.Context, w registry.Workflow, change Change) error {
	name := w.Name()
	refuse := func(format string, args ...any) error {
		return &loader.Error{Target: cmp.Or(change.Target, name), Stage: link.StageRegister, Detail: fmt.Sprintf(format, args...)}
	}
	if change.name != "" && name != change.name {
		return refuse("its workflow is called %s, not %s; register it under that name, or change the name in graph.New", name, change.name)
	}
	if Reserved(name) {
		return refuse("the name %s is reserved for the command `trellis %[1]s`; give the workflow another name", name)
	}
	pool, err := c.hasPool(ctx, name)
	if pool || name == w.Pool {
		return refuse("%s is the name of a pool; give the workflow another name", name)
	}
	return err
}

// Remove interrupts a workflow's attempts and stops serving it. With persist, it deletes the workflow's row too.
// It never touches source, so discovery may add the workflow again at the next start; the result says so.
func (c *Catalog) Remove(ctx context.Context, name string, persist bool) (view.Removed, error) {
	removed := view.Removed{TaskIDs: []string{}, RunIDs: []string{}}
	ctx, end, err := c.begin(ctx)
	if err != nil {
		return removed, err
	}
	defer end()
	unlock, err := c.Registry.Lock(ctx, name)
	if err != nil {
		return removed, err
	}
	defer unlock()
	w, registered := c.Registry.Workflow(name)
	// A row may be deleted though its workflow is gone, or never loaded.
	row, hasRow := c.row(name)
	if !registered && (!persist || !hasRow) {
		return removed, c.unknown(name)
	}
	if !registered {
		w.Target = c.targetOf(row)
	}
	removed.ReturnsFrom = c.discoverable(ctx, name, w.Target)
	if now, _ := c.rowNow(name); persist && removed.ReturnsFrom != "" && now.Pool != "" {
		return removed, view.Errorf(view.CodeConflict,
			"nothing has changed: without its row, %s would come back from %s at the next start, and outside pool %s; first move that file, or begin its name with _",
			name, removed.ReturnsFrom, now.Pool)
	}
	if persist {
		if err := c.setRow(name, nil); err != nil {
			return removed, err
		}
		if removed.ReturnsFrom != "" {
			c.Log.Warn().Str("workflow", name).Str("file", removed.ReturnsFrom).Msg("the workflow will come back at the next start, unless its file is moved")
		}
	}
	if !registered {
		return removed, nil
	}
	for _, t := range c.Registry.Remove(name) {
		removed.TaskIDs, removed.RunIDs = append(removed.TaskIDs, t.ID), append(removed.RunIDs, t.Run)
	}
	if e := c.attached(); e != nil {
		e.Workers.Unserve(name)
	}
	c.announce(w, view.StatusRemoved)
	return removed, nil
}

func (c *Catalog) announce(w registry.Workflow, status string) {
	c.mu.Lock()
	c.removed[w.Name()] = status == view.StatusRemoved
	delete(c.failures.reloads, w.Name())
	if c.listener != nil {
		c.listener.Update(c.open)
	}
	c.mu.Unlock()
	c.called.note(status)
	c.Events.Publish(view.Event{Type: view.EventWorkflow, Workflow: w.Name(), Status: status})
	entry := c.Log.Info().Str("workflow", w.Name()).Str("version", w.Description.Graph.Version)
	if w.Target != "" {
		entry = entry.Str("target", w.Target)
	}
	entry.Msg("workflow " + status)
}
