package catalog

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/trellis-flow/trellis/internal/settings"
	"github.com/trellis-flow/trellis/internal/view"
)

// hasPool knows of pools made over REST or by other hosts only once the catalog is attached.
func (c *Catalog) hasPool(ctx context.Context, name string) (bool, error) {
	c.mu.Lock()
	_, declared := c.pools[name]
	e := c.engine
	c.mu.Unlock()
	if c.hasPoolRow(name) {
		return true, nil
	}
	if e == nil {
		return declared, nil
	}
	return e.Pools.Exists(ctx, name)
}

// lockPool has those who join a pool, write its row or delete it take turns. No workflow's name holds a colon.
func (c *Catalog) lockPool(ctx context.Context, name string) (unlock func(), _ error) {
	if name == "" {
		return func() {}, nil
	}
	return c.Registry.Lock(ctx, "pool:"+name)
}

// checkPool refuses a pool that does not exist, where runs would wait for ever. Until Attach it cannot tell.
func (c *Catalog) checkPool(ctx context.Context, name string) error {
	if name == "" || c.attached() == nil {
		return nil
	}
	if ok, err := c.hasPool(ctx, name); ok || err != nil {
		return err
	}
	return view.Errorf(view.CodeInvalid, "unknown pool %q; create it with `trellis pools`, or add [pools.%s] with a capacity to trellis.toml", name, name)
}

func (c *Catalog) checkDeclaration(name string, capacity int) error {
	c.mu.Lock()
	earlier, declared := c.pools[name]
	starting := c.engine == nil
	c.mu.Unlock()
	_, taken := c.Registry.Workflow(name)
	switch {
	case name == "":
		return view.Errorf(view.CodeInvalid, "a pool needs a name")
	case capacity < 0:
		return view.Errorf(view.CodeInvalid, "pool %s has capacity %d; it cannot be negative (0 pauses the pool)", name, capacity)
	case taken:
		return view.Errorf(view.CodeInvalid, "%s is the name of a workflow; give the pool another name", name)
	case starting && declared && earlier != capacity:
		return view.Errorf(view.CodeInvalid, "pool %s is declared with two capacities, %d and %d; use the same in each InPool", name, earlier, capacity)
	}
	return nil
}

func (c *Catalog) declarePool(ctx context.Context, name string, capacity int) error {
	if c.hasPoolRow(name) {
		return nil
	}
	if e := c.attached(); e != nil {
		if err := e.Pools.Declare(ctx, name, capacity); err != nil {
			return fmt.Errorf("creating pool %s: %w", name, err)
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pools[name] = capacity
	return nil
}

// ConfiguredPools lists, in order, the pools that this host's settings file creates at each start.
func (c *Catalog) ConfiguredPools() []string {
	c.file.Lock()
	defer c.file.Unlock()
	return slices.Sorted(maps.Keys(c.poolRows))
}

// DeletePool deletes a pool that no workflow of this host, no row and no open run is in. If the
// settings file would bring it back, it needs persist, and deletes that row too. The catalog must be attached.
func (c *Catalog) DeletePool(ctx context.Context, name string, persist bool) error {
	ctx, end, err := c.begin(ctx)
	if err != nil {
		return err
	}
	defer end()
	unlock, err := c.lockPool(ctx, name)
	if err != nil {
		return err
	}
	defer unlock()
	hasRow, err := c.checkDeletion(name, persist)
	if err != nil {
		return err
	}
	pools := c.attached().Pools
	capacity, err := pools.Delete(ctx, name)
	existed := err == nil
	// A row may be deleted though its pool is gone, or was never created.
	if !existed && (!hasRow || view.CodeOf(err) != view.CodeNotFound) {
		return err
	}
	if hasRow {
		if err := c.setPoolRow(name, nil); err != nil {
			if existed {
				err = errors.Join(err, pools.Declare(context.WithoutCancel(ctx), name, capacity))
			}
			return err
		}
	}
	c.file.Lock()
	delete(c.poolRows, name) // the row may have been deleted by hand
	c.file.Unlock()
	c.mu.Lock()
	delete(c.pools, name)
	c.mu.Unlock()
	c.Log.Info().Str("pool", name).Msg("pool deleted")
	return nil
}

// checkDeletion reads the settings file as it is now, since that is what the next start will find.
func (c *Catalog) checkDeletion(name string, persist bool) (hasRow bool, _ error) {
	var members []string
	for _, w := range c.Registry.Workflows() {
		if w.Pool == name {
			members = append(members, w.Name())
		}
	}
	if len(members) > 0 {
		return false, view.Errorf(view.CodeConflict, "pool %s has workflows (%s); reload each with another pool or none, or remove it", name, strings.Join(members, ", "))
	}
	file := filepath.Base(c.Settings.File)
	rows, pools, err := settings.ReadRows(c.Settings.File)
	if err != nil {
		return false, view.Errorf(view.CodeConflict, "cannot tell whether %s needs pool %s: %v; fix that first", file, name, err)
	}
	for _, workflow := range slices.Sorted(maps.Keys(rows)) {
		if rows[workflow].Pool == name {
			return false, view.Errorf(view.CodeConflict, "[workflows.%s] in %s names pool %s, so the host could not start without it; change or delete that row first", workflow, file, name)
		}
	}
	if _, hasRow = pools[name]; hasRow && !persist {
		return false, view.Errorf(view.CodeConflict, "pool %s is in %s, and would come back at the next start; delete it from that file too (persist)", name, file)
	}
	return hasRow, nil
}
