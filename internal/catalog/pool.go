package catalog

import (
	"context"
	"fmt"

	"github.com/trellis-flow/trellis/internal/view"
)

// hasPool knows of pools made over REST or by other hosts only once the catalog is attached.
func (c *Catalog) hasPool(ctx context.Context, name string) (bool, error) {
	c.mu.Lock()
	_, declared := c.pools[name]
	e := c.engine
	c.mu.Unlock()
	if declared || c.hasPoolRow(name) {
		return true, nil
	}
	if e == nil {
		return false, nil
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
