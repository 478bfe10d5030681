package catalog

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/trellis-flow/trellis/internal/catalog/loader"
)

// Watch reloads each target whose files change, and adds the workflows that
// appear in the directory given to Discover, until ctx ends. A failure is logged,
// and the last good code stays. It compares files at each interval, which also
// works on shared and mounted folders, where change notifications do not arrive.
func (c *Catalog) Watch(ctx context.Context, interval time.Duration) {
	var reloads sync.WaitGroup
	defer reloads.Wait()
	tick := time.NewTicker(interval)
	defer tick.Stop()

	flows, targets := new(watched), map[*loader.Program]*watched{}
	for {
		current := map[*loader.Program]*watched{}
		for _, w := range c.Registry.Workflows() {
			p, ok := w.Code.(*loader.Program)
			if !ok {
				continue
			}
			target := targets[p]
			if target == nil {
				target = &watched{paths: p.Inputs(ctx), built: p.Began}
			}
			current[p] = target
			target.look(&reloads, target.paths, func() {
				_, err := c.Update(ctx, w.Name(), Change{ifChanged: true})
				c.report(ctx, err, "reloading "+w.Name()+" failed; its last good code stays")
			})
		}
		targets = current

		c.mu.Lock()
		dir := c.discovered
		c.mu.Unlock()
		if dir != "" {
			flows.look(&reloads, directories(dir), func() { c.report(ctx, c.discover(ctx, dir), "a workflow was not added") })
		}

		select {
		case <-tick.C:
		case <-ctx.Done():
			return
		}
	}
}

func (c *Catalog) report(ctx context.Context, err error, message string) {
	if err != nil && ctx.Err() == nil {
		c.Log.Error().Err(err).Msg(message)
	}
}

// watched is a set of files and the state in which they were last seen.
type watched struct {
	paths []string
	// built is when the files were last read. If it is zero, the first look counts as a change.
	built time.Time

	looked      bool
	seen, acted string
	busy        atomic.Bool
}

// look starts act once a change has held still between two looks, since an editor may save in steps.
func (w *watched) look(group *sync.WaitGroup, paths []string, act func()) {
	state, newest := survey(paths)
	if !w.looked && newest.Before(w.built) {
		w.acted = state
	}
	settled := w.looked && state == w.seen
	w.looked, w.seen = true, state
	if settled && state != w.acted && w.busy.CompareAndSwap(false, true) {
		w.acted = state
		group.Go(func() {
			defer w.busy.Store(false)
			act()
		})
	}
}

// survey describes the given files, and the Go files in the given directories.
func survey(paths []string) (state string, newest time.Time) {
	var text strings.Builder
	note := func(path string) (isDir bool) {
		info, err := os.Stat(path)
		if err != nil || info.IsDir() {
			return err == nil
		}
		fmt.Fprintln(&text, path, info.Size(), info.ModTime().UnixNano())
		if info.ModTime().After(newest) {
			newest = info.ModTime()
		}
		return false
	}
	for _, path := range paths {
		if note(path) {
			entries, _ := os.ReadDir(path) // what cannot be read counts as gone
			for _, e := range entries {
				if name := e.Name(); strings.HasSuffix(name, ".go") && !strings.HasSuffix(name, "_test.go") && !loader.Ignored(name) {
					note(filepath.Join(path, name))
				}
			}
		}
	}
	return text.String(), newest
}

// directories lists root and those under it that discovery reads.
func directories(root string) (dirs []string) {
	root += string(filepath.Separator)
	_ = filepath.WalkDir(root, func(path string, d fs.DirEntry, err error) error { // discovery reports what cannot be read
		if err == nil && d.IsDir() {
			if path != root && loader.Ignored(d.Name()) {
				return fs.SkipDir
			}
			dirs = append(dirs, path)
		}
		return nil
	})
	return dirs
}
