package catalog

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/trellis-flow/trellis/internal/catalog/loader"
	"github.com/trellis-flow/trellis/internal/catalog/registry"
	"github.com/trellis-flow/trellis/internal/settings"
	"github.com/trellis-flow/trellis/internal/view"
)

// LoadRows adds the workflow of each row of the settings file, unless its name
// is registered. It loads all that it can, and joins the errors of the rest.
func (c *Catalog) LoadRows(ctx context.Context) error {
	rows := c.Settings.Workflows
	return each(slices.Sorted(maps.Keys(rows)), func(name string) error {
		if _, ok := c.Registry.Workflow(name); ok {
			return nil
		}
		if _, err := c.Insert(ctx, Change{Registration: view.Registration{Target: c.targetOf(rows[name])}, name: name}); err != nil {
			return fmt.Errorf("%s: [workflows.%s]: %w", filepath.Base(c.Settings.File), name, err)
		}
		return nil
	})
}

// targetOf spells a row's target for the working directory.
func (c *Catalog) targetOf(row settings.Workflow) string {
	if c.fileIsHere() {
		return row.Target
	}
	return loader.Resolve(filepath.Dir(c.Settings.File), row.Target)
}

// each calls f on several items at once, and joins the errors in the items' order.
func each(items []string, f func(string) error) error {
	errs := make([]error, len(items))
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, item := range items {
		group.Go(func() error {
			errs[i] = f(item)
			return nil
		})
	}
	return errors.Join(group.Wait(), errors.Join(errs...))
}

// fileIsHere reports whether a relative path means the same in the settings file as in the working directory.
func (c *Catalog) fileIsHere() bool {
	cwd, _ := os.Getwd() // without one, the file is elsewhere
	return cwd == filepath.Dir(c.Settings.File)
}

// rowTarget spells a target for the settings file: relative to it if the code is below it, so that the project can move.
func (c *Catalog) rowTarget(target string) string {
	where, attr := loader.Split(loader.Absolute(target))
	relative, err := filepath.Rel(filepath.Dir(c.Settings.File), where)
	switch {
	case c.fileIsHere() && !filepath.IsAbs(target):
		return target
	case err != nil || !filepath.IsLocal(relative):
		return loader.Join(where, attr)
	case relative != "." && (!strings.HasSuffix(relative, ".go") || strings.HasPrefix(relative, "-")):
		relative = "./" + relative
	}
	return loader.Join(relative, attr)
}

// saveRows writes a workflow's row, and first that of its pool, without which a fresh checkout could not start.
func (c *Catalog) saveRows(ctx context.Context, w registry.Workflow, change Change) (undo func() error, _ error) {
	c.mu.Lock()
	_, inCode := c.pools[w.Pool]
	c.mu.Unlock()
	// A pool from InPool gets no row, which would override the program's capacity from then on.
	if w.Pool == "" || inCode || change.Capacity != nil {
		return c.saveRow(w)
	}
	undoPool, err := c.savePoolRow(ctx, w.Pool)
	if err != nil {
		return nil, err
	}
	undoRow, err := c.saveRow(w)
	if err != nil {
		return nil, errors.Join(err, undoPool())
	}
	return func() error { return errors.Join(undoRow(), undoPool()) }, nil
}

// savePoolRow writes a pool's present capacity, unless the file gives it one.
func (c *Catalog) savePoolRow(ctx context.Context, name string) (undo func() error, _ error) {
	_, pools, err := settings.ReadRows(c.Settings.File)
	if err != nil {
		return nil, unwritable("pools", name, err)
	}
	e := c.attached()
	if _, present := pools[name]; present || e == nil {
		return func() error { return nil }, nil
	}
	capacity, err := e.Pools.Capacity(ctx, name)
	if err != nil {
		return nil, err
	}
	return func() error { return c.setPoolRow(name, nil) }, c.setPoolRow(name, &settings.Pool{Capacity: capacity})
}

func (c *Catalog) saveRow(w registry.Workflow) (undo func() error, _ error) {
	before, existed := c.row(w.Name())
	return func() error {
		if existed {
			return c.setRow(w.Name(), &before)
		}
		return c.setRow(w.Name(), nil)
	}, c.setRow(w.Name(), &settings.Workflow{Target: c.rowTarget(w.Target), Pool: w.Pool})
}

// setRow writes a row, or deletes it if row is nil.
func (c *Catalog) setRow(name string, row *settings.Workflow) (err error) {
	c.file.Lock()
	defer c.file.Unlock()
	if row == nil {
		if err = settings.DeleteWorkflow(c.Settings.File, name); err == nil {
			delete(c.rows, name)
		}
	} else if err = settings.SaveWorkflow(c.Settings.File, name, *row); err == nil {
		c.rows[name] = *row
	}
	if err != nil {
		return unwritable("workflows", name, err)
	}
	return nil
}

// setPoolRow adds a row, or deletes it if row is nil.
func (c *Catalog) setPoolRow(name string, row *settings.Pool) (err error) {
	c.file.Lock()
	defer c.file.Unlock()
	if row == nil {
		if err = settings.DeletePool(c.Settings.File, name); err == nil {
			delete(c.poolRows, name)
		}
	} else if err = settings.AddPool(c.Settings.File, name, *row); err == nil {
		c.poolRows[name] = *row
	}
	if err != nil {
		return unwritable("pools", name, err)
	}
	return nil
}

func unwritable(section, name string, err error) error {
	return view.Errorf(view.CodeInvalid, "nothing has changed, since [%s.%s] cannot be written to the settings file: %v; fix that, or try again without persist", section, name, err)
}

func (c *Catalog) hasPoolRow(name string) bool {
	c.file.Lock()
	defer c.file.Unlock()
	_, ok := c.poolRows[name]
	return ok
}

func (c *Catalog) row(name string) (settings.Workflow, bool) {
	c.file.Lock()
	defer c.file.Unlock()
	row, ok := c.rows[name]
	return row, ok
}
