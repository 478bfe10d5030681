package catalog

import (
	"maps"
	"slices"

	"github.com/trellis-flow/trellis/internal/catalog/registry"
	"github.com/trellis-flow/trellis/internal/clip"
	"github.com/trellis-flow/trellis/internal/view"
)

// maxFailure bounds, in bytes, a failure that is shown. Other hosts read it again with every note.
const maxFailure = 4 << 10

// failures holds what watch mode could not load, since nobody waits for its reply. Catalog.mu guards it.
type failures struct {
	// reloads is by workflow; files is by the path of a file that discovery could not add.
	reloads, files map[string]string
}

func (c *Catalog) describe(err error) string {
	return clip.Head(c.Settings.Secrets.Mask(err.Error()), maxFailure)
}

// noteReload records why a workflow's files did not load, or with nil that they are its code again. The caller holds the lock on name.
func (c *Catalog) noteReload(name string, err error) {
	c.mu.Lock()
	before := c.failures.reloads[name]
	if delete(c.failures.reloads, name); err != nil {
		c.failures.reloads[name] = c.describe(err)
	}
	changed := c.failures.reloads[name] != before
	c.mu.Unlock()
	if changed {
		c.Events.Publish(view.Event{Type: view.EventWorkflow, Workflow: name, Status: view.StatusErrorChanged})
	}
}

// noteFiles records all that a round of discovery could not add.
func (c *Catalog) noteFiles(files map[string]string) {
	c.mu.Lock()
	changed := !maps.Equal(c.failures.files, files)
	c.failures.files = files
	c.mu.Unlock()
	if changed {
		c.Events.Publish(view.Event{Type: view.EventWorkflow, Status: view.StatusErrorChanged})
	}
}

// LoadErrors lists the files that watch mode could not add, except those of which a workflow's ReloadError tells.
func (c *Catalog) LoadErrors() (all []view.LoadError) {
	served := c.Registry.Workflows()
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, path := range slices.Sorted(maps.Keys(c.failures.files)) {
		if !slices.ContainsFunc(served, func(w registry.Workflow) bool { return c.failures.reloads[w.Name()] != "" && holds(w.Target, path) }) {
			all = append(all, view.LoadError{Path: path, Error: c.failures.files[path]})
		}
	}
	return all
}
