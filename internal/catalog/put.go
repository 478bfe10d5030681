package catalog

import (
	"context"
	"errors"

	"github.com/trellis-flow/trellis/internal/catalog/loader"
	"github.com/trellis-flow/trellis/internal/link"
	"github.com/trellis-flow/trellis/internal/view"
)

// AddOrReplace registers a target's workflow, in place of any that has its name, and returns that name.
// The workflows that it goes on to call are loaded again too, each at its first call.
func (c *Catalog) AddOrReplace(ctx context.Context, r view.Registration) (name string, added bool, err error) {
	defer func() {
		if err == nil {
			c.called.renew(name)
		}
	}()
	change := Change{Registration: r}
	for _, old := range c.Registry.Workflows() {
		if old.Target == "" || loader.Absolute(old.Target) != loader.Absolute(r.Target) {
			continue
		}
		// The code may now declare another name, under which it is added below.
		_, err := c.Update(ctx, old.Name(), change)
		if e, ok := errors.AsType[*loader.Error](err); err == nil || ok && e.Stage != link.StageRegister {
			return old.Name(), false, forREST(err)
		}
	}
	w, err := c.Insert(ctx, change)
	if added = err == nil; view.CodeOf(err) == view.CodeConflict && w.Description != nil {
		w, err = c.Update(ctx, w.Name(), change)
	}
	if err != nil {
		return "", false, forREST(err)
	}
	return w.Name(), added, nil
}
