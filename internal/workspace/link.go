package workspace

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"

	"github.com/trellis-flow/trellis/internal/workspace/git"
)

// A worktree and its git directory name each other, in the files .git and gitdir (see gitrepository-layout).
// They are mended here, since git worktree repair also rewrites those of every other worktree, and takes a copy for the original.

var errCopy = errors.New("this data directory is a copy, and leaves the original's worktrees alone")

// tail is the part of a worktree's path that a move of the store leaves as it is.
func tail(path string) string {
	return filepath.Join(filepath.Base(filepath.Dir(path)), filepath.Base(path))
}

// readLink returns the path that such a file holds, or "".
func readLink(file string) string {
	raw, _ := os.ReadFile(file)
	path := strings.TrimPrefix(strings.TrimRight(string(raw), "\r\n"), "gitdir: ")
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	dir, _ := filepath.EvalSymlinks(filepath.Dir(file))
	return filepath.Join(dir, path)
}

// registered returns where git takes the worktree with that git directory to be, or "".
func registered(gitDir string) string {
	return strings.TrimSuffix(readLink(filepath.Join(gitDir, "gitdir")), "/.git")
}

// isAt reports whether path is where the worktree is, or where it was before it was moved or lost.
func (t *Tree) isAt(path string) bool {
	return git.SameFile(path, t.Path) || !git.Exists(path) && tail(path) == tail(t.Path)
}

// gitDir returns the worktree's own git directory, or "" if git does not know of it.
func (t *Tree) gitDir() string {
	all := filepath.Join(t.Repository, "worktrees")
	if dir := filepath.Join(all, filepath.Base(readLink(filepath.Join(t.Path, ".git")))); t.isAt(registered(dir)) {
		return dir
	}
	entries, _ := os.ReadDir(all)
	for _, e := range entries {
		if dir := filepath.Join(all, e.Name()); t.isAt(registered(dir)) {
			return dir
		}
	}
	return ""
}

// Repair tells git where the worktrees are, if the store has been moved. Until then git may prune them.
func (s Store) Repair() (err error) {
	runs, _ := os.ReadDir(string(s))
	for _, run := range runs {
		if !run.IsDir() {
			continue
		}
		all, failure := trees(filepath.Join(string(s), run.Name()), "")
		err = errors.Join(err, failure)
		for _, t := range all {
			if failure := t.claim(); !errors.Is(failure, errCopy) {
				err = errors.Join(err, failure)
			}
		}
	}
	return err
}

// Locate returns dir, or where it is now if it was in a worktree of this store before that was moved.
func (s Store) Locate(dir string) string {
	if git.Exists(dir) {
		return dir
	}
	for top := dir; top != filepath.Dir(top); top = filepath.Dir(top) {
		now := filepath.Join(string(s), tail(top))
		if filepath.Base(filepath.Dir(filepath.Dir(top))) == filepath.Base(string(s)) && git.Exists(now+metadataSuffix) {
			return now + strings.TrimPrefix(dir, top)
		}
	}
	return dir
}

// claim follows a move of the store. It fails with errCopy if the worktree is still another store's.
func (t *Tree) claim() error {
	if t.recorded == t.Path || git.SameFile(t.recorded+metadataSuffix, t.Path+metadataSuffix) {
		return nil
	}
	if git.Exists(t.recorded + metadataSuffix) {
		return fmt.Errorf("the worktree is at %s: %w", t.recorded, errCopy)
	}
	if !git.Exists(t.Repository) { // it may have moved along, with the store inside it
		rel, err := filepath.Rel(t.recorded, t.Repository)
		moved := Tree{Path: t.Path, Repository: filepath.Join(t.Path, rel)}
		if err != nil || moved.gitDir() == "" {
			return nil
		}
		t.Repository = moved.Repository
	}
	// The original may have been moved too.
	other, err := t.original()
	if err != nil {
		return err
	} else if other != "" {
		return fmt.Errorf("the worktree is at %s: %w", other, errCopy)
	}
	if gitDir, link := t.gitDir(), filepath.Join(t.Path, ".git"); gitDir != "" && readLink(link) != "" {
		resolved, err := filepath.EvalSymlinks(link)
		if err == nil {
			err = errors.Join(renameio.WriteFile(link, []byte("gitdir: "+gitDir+"\n"), 0o644),
				renameio.WriteFile(filepath.Join(gitDir, "gitdir"), []byte(resolved+"\n"), 0o644))
		}
		if err != nil {
			return fmt.Errorf("following the move of %s to %s: %w", t.recorded, t.Path, err)
		}
	}
	t.recorded = t.Path
	return t.writeMetadata()
}

// original returns the directory in another store that git knows as this worktree, or "".
func (t *Tree) original() (string, error) {
	all := filepath.Join(t.Repository, "worktrees")
	entries, err := os.ReadDir(all)
	if errors.Is(err, os.ErrNotExist) {
		return "", nil
	}
	for _, e := range entries {
		if path := registered(filepath.Join(all, e.Name())); tail(path) == tail(t.Path) && !t.isAt(path) {
			return path, nil
		}
	}
	return "", err
}

// checkLink makes sure that git, run in the worktree, acts on it. The store is often
// inside the workspace, where git would otherwise find the person's own checkout.
func (t *Tree) checkLink(ctx context.Context) error {
	if !git.Exists(t.Repository) {
		return fmt.Errorf("the repository of the worktree %s is no longer at %s; move it back", t.Path, t.Repository)
	}
	gitDir := t.gitDir()
	found, err := git.Run(ctx, t.Path, "rev-parse", "--absolute-git-dir")
	if err == nil && git.SameFile(found, gitDir) && git.SameFile(registered(gitDir), t.Path) && git.IsCheckout(ctx, t.Path) {
		return nil
	}
	return fmt.Errorf("%s is no longer a worktree of %s: its .git was changed, or git pruned it; move the directory away, and a retry starts from the branch %s",
		t.Path, t.Repository, t.Branch)
}
