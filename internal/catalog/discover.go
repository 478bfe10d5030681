package catalog

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/trellis-flow/trellis/internal/catalog/loader"
	"github.com/trellis-flow/trellis/internal/catalog/registry"
)

// Discover adds each exported workflow under dir whose name was free when it
// began. It loads all that it can, and joins the errors of the rest. Watch goes on to add new ones.
func (c *Catalog) Discover(ctx context.Context, dir string) error {
	c.mu.Lock()
	c.discovered = dir
	c.mu.Unlock()
	return c.discover(ctx, dir)
}

func (c *Catalog) discover(ctx context.Context, dir string) error {
	ctx, end, err := c.begin(ctx)
	if err != nil {
		return err
	}
	defer end()
	before := c.Registry.Workflows()
	candidates, err := loader.Candidates(ctx, dir, func(target string) bool {
		return slices.ContainsFunc(before, func(w registry.Workflow) bool { return loader.Absolute(w.Target) == loader.Absolute(target) })
	})
	if err != nil {
		return fmt.Errorf("looking for workflows: %w", err)
	}
	return each(candidates, func(path string) error {
		programs, err := c.Loader.LoadAll(ctx, path)
		for _, p := range programs {
			w := loaded(p)
			c.mu.Lock()
			unwanted := c.removed[w.Name()]
			c.mu.Unlock()
			if unwanted || slices.ContainsFunc(before, func(b registry.Workflow) bool { return b.Name() == w.Name() }) {
				c.Log.Info().Str("workflow", w.Name()).Str("target", w.Target).Msg("not adding a workflow from the flows directory, since its name is already served or was removed")
				p.Close()
			} else if _, refused := c.insert(ctx, w, Change{}); refused != nil {
				err = errors.Join(err, fmt.Errorf("%s: %w", w.Target, refused))
			}
		}
		return err
	})
}
