package sandbox

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/trellis-flow/trellis/internal/sandbox/gitcopy"
)

// workbenchDir is where package steps tells agents to keep their notes. It reads and writes there itself, outside the sandbox.
const workbenchDir = ".workbench"

// addWorkbench lets an agent that works elsewhere use its workspace's.
func (b *Box) addWorkbench(m *mounts) {
	if b.policy.Workspace == "" {
		return
	}
	bench := filepath.Join(realPath(b.policy.Workspace), workbenchDir)
	b.record.Workbench, b.record.Links = bench, linksOut(bench)
	for _, dir := range under(bench, "notes artifacts scripts") {
		if info, err := os.Stat(dir); err == nil && info.IsDir() && realPath(dir) == dir && !within(b.record.Root, dir) && !b.policy.ReadOnly {
			m.set(writable, dir)
		}
	}
}

// linksOut returns each symbolic link that leads out of dir, which may be one itself, with where it leads.
func linksOut(dir string) (found [][2]string) {
	_ = filepath.WalkDir(dir, func(path string, d fs.DirEntry, err error) error {
		if err == nil && d.Type() == fs.ModeSymlink && !within(dir, realPath(path)) && filepath.Ext(path) != gitcopy.AsideSuffix {
			found = append(found, [2]string{path, realPath(path)})
		} else if d != nil && d.IsDir() {
			makeListable(path)
		}
		return nil
	})
	return found
}

// checkWorkbench sets aside the links through which a step would read or write, for the agent, what the agent cannot.
func (r record) checkWorkbench() (notes []string, err error) {
	for _, link := range linksOut(r.Workbench) {
		if !slices.Contains(r.Links, link) {
			aside, failure := gitcopy.SetAside(link[0])
			notes, err = append(notes, "a symbolic link out of the workbench was made while a sandboxed agent worked, and is now "+aside), errors.Join(err, failure)
		}
	}
	return notes, err
}
