package catalog

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"

	"github.com/trellis-flow/trellis/internal/catalog/loader"
	"github.com/trellis-flow/trellis/internal/catalog/registry"
)

// Discover adds each exported workflow under dir whose name was free when it
// began. It loads all that it can, and joins the errors of the rest. Watch goes on to add new ones.
func (c *Catalog) Discover(ctx context.Context, dir string) error {
	c.mu.Lock()
	c.discovered = dir
	c.mu.Unlock()
	return c.discover(ctx, dir, func(string, error) {})
}

// discover also hands each file's error to failed, from several goroutines.
func (c *Catalog) discover(ctx context.Context, dir string, failed func(path string, err error)) error {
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
		if err != nil {
			failed(path, err)
		}
		return err
	})
}

// rediscover is discovery in watch mode, whose failures are kept until its next round.
func (c *Catalog) rediscover(ctx context.Context, dir string) error {
	var mu sync.Mutex
	files := map[string]string{}
	err := c.discover(ctx, dir, func(path string, err error) {
		mu.Lock()
		defer mu.Unlock()
		files[path] = c.describe(err)
	})
	if ctx.Err() == nil {
		c.noteFiles(files)
	}
	return err
}

// discoverable returns the file from which discovery would add a name at the next start, or "". target is where the name has come from.
func (c *Catalog) discoverable(ctx context.Context, name, target string) string {
	c.mu.Lock()
	dir := c.discovered
	c.mu.Unlock()
	if dir == "" {
		return ""
	}
	_, attr := loader.Split(target)
	for _, m := range loader.Under(ctx, dir, name) {
		if file, found := loader.Split(m.Target); m.Certain || holds(target, file) && (attr == "" || attr == found) {
			return file
		}
	}
	return ""
}

// holds reports whether target is a file, or that file's package.
func holds(target, file string) bool {
	where, _ := loader.Split(loader.Absolute(target))
	file, err := filepath.Abs(file)
	return err == nil && (where == file || where == filepath.Dir(file))
}
