package workspace

import (
	"context"
	"path/filepath"
	"slices"

	"github.com/trellis-flow/trellis/internal/blob"
	"github.com/trellis-flow/trellis/internal/workspace/git"
)

// The blob store has the sites in this stream, which outlives every run.
const sitesDir, sitesStream = ".worktrees", "sites"

// maker is a data directory. Several, which may know nothing of each other's runs, can work in one repository.
type maker struct {
	Host     string `json:"host"`
	Sessions Store  `json:"sessions"`
}

// site says that a host has made worktrees or pins in a repository.
type site struct {
	maker
	Repository string `json:"repository"`
}

func (w *Worktrees) maker() maker { return maker{w.Host, w.Sessions} }

// note lets every host find what this one is about to make in a repository.
func (w *Worktrees) note(ctx context.Context, repository string) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	s := site{w.maker(), repository}
	if slices.Contains(w.noted, s) {
		return nil
	}
	all, err := blob.ReadJSON[site](ctx, w.Values, sitesDir, sitesStream)
	if err == nil && !slices.Contains(all, s) {
		err = blob.AppendJSON(ctx, w.Values, sitesDir, sitesStream, s)
	}
	if err == nil {
		w.noted = append(w.noted, s)
	}
	return err
}

// sites is where this host can see worktrees of its namespace.
type sites struct {
	stores       []Store
	repositories []string
	makers       []maker
}

// sites returns this host's own store even with an error.
func (w *Worktrees) sites(ctx context.Context) (sites, error) {
	all, err := blob.ReadJSON[site](ctx, w.Values, sitesDir, sitesStream)
	found := sites{stores: []Store{w.Sessions}}
	for _, s := range all {
		if s.Host == w.Host && git.Exists(string(s.Sessions)) && !git.SameFile(string(s.Sessions), string(w.Sessions)) {
			continue // this data directory is a copy of that one
		}
		found.makers = append(found.makers, s.maker)
		found.stores, found.repositories = addPath(found.stores, s.Sessions), addPath(found.repositories, s.Repository)
	}
	return found, err
}

// Dirs returns the directories in which this host can see worktrees of its namespace: data directories, and those of runs.
func (w *Worktrees) Dirs(ctx context.Context) (dirs []string, _ error) {
	found, err := w.sites(ctx)
	for _, store := range found.stores {
		dirs = append(dirs, filepath.Dir(string(store)))
	}
	for _, repository := range found.repositories {
		dirs = append(dirs, filepath.Join(mainCheckout(ctx, repository, ""), RunsDir))
	}
	return dirs, err
}

// addPath adds a path that exists, unless it is there by some name.
func addPath[P ~string](paths []P, path P) []P {
	if !git.Exists(string(path)) || slices.ContainsFunc(paths, func(p P) bool { return git.SameFile(string(p), string(path)) }) {
		return paths
	}
	return append(paths, path)
}
