package workspace

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/trellis-flow/trellis/internal/workspace/git"
)

// Remove deletes a run's worktrees and their branches, except those that hold
// anything unmerged. It returns the paths of those that it kept.
func (s Store) Remove(ctx context.Context, run string) (kept []string, err error) {
	all, err := s.trees(run, "")
	for _, t := range all {
		removed, failure := t.remove(ctx)
		if !removed {
			kept = append(kept, t.Path)
		}
		err = errors.Join(err, failure)
	}
	_ = os.Remove(filepath.Join(string(s), slug(run))) // stays unless it is empty
	return kept, err
}

func (t *Tree) remove(ctx context.Context) (bool, error) {
	if _, err := os.Stat(t.Repository); errors.Is(err, fs.ErrNotExist) {
		return false, nil // the files may be all that is left
	}
	_, unlock, err := git.Lock(ctx, t.Repository)
	if err != nil {
		return false, err
	}
	defer unlock()
	branched := t.hasBranch(ctx)
	if branched && !t.merged(ctx, t.Branch) {
		return false, nil
	}
	if _, err := os.Stat(t.Path); t.Created && err == nil {
		changes, err := git.Run(ctx, t.Path, "status", "--porcelain", "--untracked-files=normal")
		if err != nil || changes != "" {
			return false, err
		}
		head, err := git.Run(ctx, t.Path, "rev-parse", "HEAD")
		if err != nil || !t.merged(ctx, head) {
			return false, err
		}
	}
	if err := os.RemoveAll(t.Path); err != nil {
		return false, err
	}
	_, _ = git.Run(ctx, t.Repository, "worktree", "remove", "--force", "--force", t.Path) // fails if git never knew of it
	if branched {
		_, err = git.Run(ctx, t.Repository, "branch", "--quiet", "-D", t.Branch)
	}
	return true, errors.Join(err, os.Remove(t.Path+metadataSuffix))
}

// merged reports whether a commit is on a branch other than those that Trellis makes.
func (t *Tree) merged(ctx context.Context, commit string) bool {
	unmerged, err := git.Run(ctx, t.Repository, "rev-list", "--max-count=1", commit, "--not",
		"--exclude="+branchPrefix+"*", "--branches", "--")
	return err == nil && strings.TrimSpace(unmerged) == ""
}
