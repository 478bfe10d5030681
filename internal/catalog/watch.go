package catalog

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/trellis-flow/trellis/internal/catalog/loader"
	"github.com/trellis-flow/trellis/internal/clock"
)

// Watch reloads each target whose files change, and adds the workflows that
// appear in the directory given to Discover, until ctx ends. A failure is logged and
// kept for the API, and the last good code stays. It compares files at each interval, which also
// works on shared and mounted folders, where change notifications do not arrive.
func (c *Catalog) Watch(ctx context.Context, interval time.Duration) {
	var reloads sync.WaitGroup
	defer reloads.Wait()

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
			target.check(&reloads, target.paths, func() {
				_, err := c.Update(ctx, w.Name(), Change{ifChanged: true, watched: true})
				c.report(ctx, err, "reloading "+w.Name()+" failed; the previous version keeps running")
			})
		}
		targets = current

		c.mu.Lock()
		dir := c.discovered
		c.mu.Unlock()
		if dir != "" {
			dirs, _ := loader.Directories(dir) // discovery reports what cannot be read
			flows.check(&reloads, dirs, func() { c.report(ctx, c.rediscover(ctx, dir), "a workflow was not added") })
		}

		if clock.Sleep(ctx, interval) != nil {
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
	// built is when the files were last read. If it is zero, the first check counts as a change.
	built time.Time

	checked     bool
	seen, acted string
	busy        atomic.Bool
}

// check starts act once a change is the same in two checks, since an editor may save in steps.
func (w *watched) check(group *sync.WaitGroup, paths []string, act func()) {
	state, newest := fingerprint(paths)
	if !w.checked && newest.Before(w.built) {
		w.acted = state
	}
	settled := w.checked && state == w.seen
	w.checked, w.seen = true, state
	if settled && state != w.acted && w.busy.CompareAndSwap(false, true) {
		w.acted = state
		group.Go(func() {
			defer w.busy.Store(false)
			act()
		})
	}
}

// fingerprint describes the given files, and the Go files in the given directories.
func fingerprint(paths []string) (state string, newest time.Time) {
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
