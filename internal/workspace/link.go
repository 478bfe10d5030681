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

// The links between a worktree and its git directory are mended here, since git worktree repair also rewrites those of every other worktree, and takes a copy for the original.

// ErrCopy is for a worktree that is still another store's.
var ErrCopy = errors.New("this data directory is a copy, and leaves the original's worktrees alone")

func (t *Tree) worktree() git.Worktree {
	return git.Worktree{Path: t.Path, Branch: t.Branch, Repository: t.Repository}
}

func (t *Tree) gitDir() string { return t.worktree().GitDir() }

// Repair tells git where the worktrees are, if the store has been moved. Until then git may prune them.
func (s Store) Repair() error {
	_, err := s.list("")
	return err
}

// list returns the worktrees of a run, or with no run all, but for those that a copy of the store must leave alone.
func (s Store) list(run string) (all []*Tree, err error) {
	dirs := []string{s.runDir(run)}
	if run == "" {
		entries, _ := os.ReadDir(string(s))
		dirs = nil
		for _, e := range entries {
			if e.IsDir() {
				dirs = append(dirs, filepath.Join(string(s), e.Name()))
			}
		}
	}
	for _, dir := range dirs {
		found, failure := trees(dir, "")
		err = errors.Join(err, failure)
		for _, t := range found {
			if failure := t.claim(); !errors.Is(failure, ErrCopy) {
				all, err = append(all, t), errors.Join(err, failure)
			}
		}
	}
	return all, err
}

// Locate returns dir, or where it is now if it was in a worktree of this store before that was moved.
func (s Store) Locate(dir string) string {
	if git.Exists(dir) {
		return dir
	}
	for top := dir; top != filepath.Dir(top); top = filepath.Dir(top) {
		now := filepath.Join(string(s), git.Tail(top))
		if filepath.Base(filepath.Dir(filepath.Dir(top))) == filepath.Base(string(s)) && git.Exists(now+metadataSuffix) {
			return now + strings.TrimPrefix(dir, top)
		}
	}
	return dir
}

// claim follows a move of the store. It fails with ErrCopy if the worktree is still another store's.
func (t *Tree) claim() error {
	if t.recorded == t.Path || git.SameFile(t.recorded+metadataSuffix, t.Path+metadataSuffix) {
		return nil
	}
	if git.Exists(t.recorded + metadataSuffix) {
		return fmt.Errorf("the worktree is at %s: %w", t.recorded, ErrCopy)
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
		return fmt.Errorf("the worktree is at %s: %w", other, ErrCopy)
	}
	if gitDir, link := t.gitDir(), filepath.Join(t.Path, ".git"); gitDir != "" && git.ReadLink(link) != "" {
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
		if path := git.Registered(filepath.Join(all, e.Name())); git.Tail(path) == git.Tail(t.Path) && !t.worktree().IsAt(path) {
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
	if err == nil && git.SameFile(found, gitDir) && git.SameFile(git.Registered(gitDir), t.Path) && git.IsCheckout(ctx, t.Path) {
		return nil
	}
	return fmt.Errorf("%s is no longer a worktree of %s: its .git was changed, or git pruned it; move the directory away, and a retry starts from the branch %s",
		t.Path, t.Repository, t.Branch)
}
