package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/trellis-flow/trellis/internal/sandbox/gitcopy"
	"github.com/trellis-flow/trellis/internal/settings"
	"github.com/trellis-flow/trellis/internal/workspace"
	"github.com/trellis-flow/trellis/internal/workspace/git"
)

const (
	flowsDir       = "flows"
	defaultDataDir = ".trellis"
)

// chooseRoot returns the top of the checkout around the program's directory, if it is in one, and the directory in which it may write:
// its own, or all of a worktree that Trellis has made.
func (p *Policy) chooseRoot(secret []string) (top, root string, _ error) {
	root, links := resolve(p.Dir)
	for link := range links {
		for _, area := range append([]string{p.Workspace, filepath.Dir(p.SettingsFile)}, p.Workspaces...) {
			if area = realPath(area); area != "/" && within(area, link) && !within(area, root) {
				return "", "", fmt.Errorf("%s is a symbolic link out of %s, which an agent could have made; give the directory by its real path", link, area)
			}
		}
	}
	if top = checkoutOf(root); isOwnWorktree(top) {
		return top, top, nil
	}
	for _, home := range []string{os.Getenv("HOME"), p.Env["HOME"], "/usr"} {
		if home != "" && within(root, realPath(home)) {
			return "", "", fmt.Errorf("its directory %s holds %s, where it could change what runs outside; give it a directory of its own", root, home)
		}
	}
	for _, path := range slices.Concat(secret, p.project(), []string{filepath.Join(top, ".git")}) {
		if filepath.IsAbs(path) && within(realPath(path), root) {
			return "", "", fmt.Errorf("its directory %s is in %s, which a sandbox keeps from it", root, path)
		}
	}
	return top, root, nil
}

// checkoutOf returns the nearest directory around dir that has a .git, or "".
func checkoutOf(dir string) string {
	for ; dir != "/"; dir = filepath.Dir(dir) {
		if git.Exists(filepath.Join(dir, ".git")) {
			return dir
		}
	}
	return ""
}

// isOwnWorktree reports whether top is where Trellis makes the worktree of a run or a session.
func isOwnWorktree(top string) bool {
	parent := filepath.Dir(top)
	return filepath.Base(parent) == workspace.RunsDir || filepath.Base(filepath.Dir(parent)) == "worktrees" && git.Exists(top+git.MetadataSuffix)
}

// project returns what a host reads as its own settings and code.
func (p *Policy) project() []string {
	if p.SettingsFile == "" {
		return nil
	}
	return []string{p.SettingsFile, filepath.Join(filepath.Dir(p.SettingsFile), flowsDir)}
}

// survey is what a directory holds that git or Trellis would trust.
type survey struct {
	// repositories has each .git. projects has each settings file with its flows, and stores each directory of Trellis's own.
	repositories, projects, stores []string
}

// surveyDir does not go into the directories of skip.
func surveyDir(root string, skip []string) (s survey) {
	var visit func(dir string)
	visit = func(dir string) {
		entries, err := os.ReadDir(dir)
		if errors.Is(err, fs.ErrPermission) {
			makeListable(dir)
			entries, _ = os.ReadDir(dir)
		}
		for _, e := range entries {
			switch path := filepath.Join(dir, e.Name()); {
			case e.Name() == ".git":
				s.repositories = append(s.repositories, path)
			case e.Name() == settings.FileName:
				s.projects = append(s.projects, path, filepath.Join(dir, flowsDir))
			case !e.IsDir() || slices.Contains(skip, path):
			case skip == nil && (e.Name() == defaultDataDir || e.Name() == workspace.RunsDir):
				s.stores = append(s.stores, path)
			default:
				visit(path)
			}
		}
	}
	visit(root)
	return s
}

// makeListable keeps a program from hiding something in a directory that can be passed through, but not listed.
func makeListable(dir string) {
	if info, err := os.Lstat(dir); err == nil && info.Mode()&0o500 == 0o100 {
		_ = os.Chmod(dir, info.Mode()|0o400) // if it is another user's, the program could not have written there
	}
}

// addDirectory gives the program its directory, without what is trusted there.
func (b *Box) addDirectory(ctx context.Context, m *mounts, top string) error {
	root, p := b.record.Root, b.policy
	if _, ruled := m.rules[top]; !ruled {
		m.set(readable, top)
	}
	m.follow(p.Dir)
	if m.set(writable, root); p.ReadOnly {
		m.set(readable, root)
	}
	found := surveyDir(root, nil)
	b.record.Repositories = found.repositories
	m.set(protected, slices.Concat(found.repositories, p.project())...)
	for _, path := range found.projects {
		if git.Exists(path) {
			m.set(protected, path)
		}
	}
	m.set(hidden, found.stores...)
	for path, r := range m.rules {
		if r.access == hidden && within(root, path) && git.Exists(path) {
			b.record.Hidden = append(b.record.Hidden, path)
		}
		if (r.access == hidden || r.access == protected) && within(root, path) && !slices.ContainsFunc(p.Write, func(open string) bool { return realPath(open) == path }) {
			b.covered = append(b.covered, path)
		}
	}
	if top == "" {
		return nil
	}
	return b.addRepository(ctx, m, top)
}

// addRepository puts a copy in place of the git directory of the checkout at top, and of each of its submodules.
func (b *Box) addRepository(ctx context.Context, m *mounts, top string) error {
	n := strconv.Itoa(b.copies)
	b.copies++
	objects := filepath.Join("/run/trellis", n, "objects")
	root := b.record.Root
	o := gitcopy.Options{Top: top, Dir: filepath.Join(b.dir, copiesDir, n), Objects: objects, Refs: b.policy.Refs, Root: root, Covered: b.covered, Own: isOwnWorktree(root)}
	if b.policy.ReadOnly || !within(root, top) && !within(top, root) {
		o.Root = ""
	}
	c, err := gitcopy.Make(ctx, o)
	if errors.Is(err, gitcopy.ErrNoCheckout) {
		m.set(hidden, filepath.Join(top, ".git"))
		return nil
	} else if err != nil {
		return fmt.Errorf("copying the git directory of %s: %w", top, err)
	}
	b.record.Repositories = append(b.record.Repositories, c.Common)
	// Worktrees that are made while the program runs must land under a cover.
	if runs := filepath.Join(top, workspace.RunsDir); c.GitDir == c.Common && within(root, top) && !o.Own && o.Root != "" {
		_ = os.Mkdir(runs, 0o777) // where that fails, no worktree can be made either
		b.record.Hidden = append(b.record.Hidden, runs)
	}
	m.set(hidden, c.Common, filepath.Join(top, workspace.RunsDir), filepath.Join(filepath.Dir(c.Common), workspace.RunsDir))
	m.set(protected, c.Trusted...)
	m.follow(git.ReadLink(filepath.Join(top, ".git")))
	m.put(replaced, c.GitDir, c.Copy)
	m.put(frozen, filepath.Join(c.Common, "hooks"), c.Hooks)
	m.put(frozen, objects, filepath.Join(c.Common, "objects"))
	if git.Exists(c.LFS) {
		m.put(frozen, filepath.Join(filepath.Dir(objects), "lfs/objects"), c.LFS)
	}
	for _, dir := range c.Submodules {
		if realPath(dir) == dir && git.Exists(filepath.Join(dir, ".git")) {
			err = errors.Join(err, b.addRepository(ctx, m, dir))
		} else { // a repository made there would be one that the host's git looks into
			m.set(protected, dir)
		}
	}
	return err
}
