package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/trellis-flow/trellis/internal/workspace/git"
)

// removedSuffix marks a directory that has been shown to hold nothing of its own, and may be partly deleted.
const removedSuffix = ".removed"

// Remove deletes a run's worktrees and their branches, except those that hold anything that it cannot show
// to exist elsewhere. It returns the paths of those that it kept. A call that was interrupted can be repeated.
func (s Store) Remove(ctx context.Context, run string) (kept []string, err error) {
	all, err := trees(s.runDir(run), "")
	for _, t := range all {
		removed, failure := t.remove(ctx)
		if !removed {
			kept = append(kept, t.Path)
		}
		if failure != nil {
			err = errors.Join(err, fmt.Errorf("removing %s: %w", t.Path, failure))
		}
	}
	_ = os.Remove(s.runDir(run)) // stays unless it is empty
	return kept, err
}

func (t *Tree) remove(ctx context.Context) (bool, error) {
	if err := t.claim(); errors.Is(err, errCopy) {
		return false, nil
	} else if err != nil || !git.Exists(t.Repository) {
		return false, err // the files may be all that is left
	}
	unlock, err := git.LockBare(ctx, t.Repository)
	if err != nil {
		return false, err
	}
	defer unlock()
	inUse := t.useLock()
	if free, err := inUse.TryLock(); !free && !errors.Is(err, fs.ErrNotExist) {
		return false, err
	}
	defer func() { _ = inUse.Unlock() }()

	tip, err := git.RunBare(ctx, t.Repository, "for-each-ref", "--format=%(objectname)", t.ref())
	if err != nil {
		return false, err
	}
	gitDir, trash := t.gitDir(), t.Path+removedSuffix
	if ok, err := t.removable(ctx, gitDir, tip); !ok || err != nil {
		return false, err
	}
	if err := os.RemoveAll(filepath.Join(trash, "files")); err != nil {
		return false, err
	}
	if err := os.MkdirAll(trash, 0o700); err != nil {
		return false, err
	}
	if err := os.Rename(t.Path, filepath.Join(trash, "files")); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return false, err
	}
	if err := os.RemoveAll(gitDir); err != nil {
		return false, err
	}
	if tip != "" {
		if _, err := git.RunBare(ctx, t.Repository, "update-ref", "--no-deref", "-d", t.ref(), tip); err != nil {
			return false, err
		}
		_, _ = git.RunBare(ctx, t.Repository, "config", "--remove-section", "branch."+t.Branch) // fails if there is none
	}
	if err := os.RemoveAll(trash); err != nil {
		return false, err
	}
	return true, os.RemoveAll(t.Path + metadataSuffix)
}

func (t *Tree) removable(ctx context.Context, gitDir, tip string) (bool, error) {
	if tip != "" {
		if merged, err := t.merged(ctx, []string{tip}); !merged {
			return false, err
		}
	}
	if other, err := t.checkedOutElsewhere(ctx); other != "" || err != nil {
		return false, err
	}
	_, err := os.Lstat(t.Path)
	gone := errors.Is(err, fs.ErrNotExist)
	if !t.Created || gone && (gitDir == "" || git.Exists(t.Path+removedSuffix)) {
		return true, nil
	}
	if !gone {
		if err := t.checkLink(ctx); err != nil {
			return false, err
		}
		if saved, err := t.filesSaved(ctx); !saved {
			return false, err
		}
	}
	only, err := t.onlyInGitDir(ctx, gitDir)
	return only == "", err
}

// onlyInGitDir names something that would be lost with the worktree's git directory, or returns "". Commits in the history of safe would not.
func (t *Tree) onlyInGitDir(ctx context.Context, gitDir string, safe ...string) (string, error) {
	if git.Exists(filepath.Join(gitDir, "locked")) {
		return "a lock", nil
	}
	if command := git.UnderWay(gitDir); command != "" {
		return "an unfinished " + command, nil
	}
	head, err := git.RunBare(ctx, gitDir, "rev-list", "--max-count=1", "--ignore-missing", "HEAD", "--")
	if err != nil {
		return "", err
	}
	if head != "" {
		if staged, err := git.RunBare(ctx, gitDir, "diff-index", "--cached", "--name-only", "--ignore-submodules=none", head, "--"); staged != "" || err != nil {
			return "staged changes", err
		}
	}
	refs, err := git.RunBare(ctx, gitDir, "for-each-ref", "--format=%(objectname)", "refs/worktree")
	log, failure := readHeadLog(ctx, gitDir)
	if err := cmp.Or(err, failure); err != nil {
		return "", err
	}
	if merged, err := t.merged(ctx, append(strings.Fields(head+" "+refs), log.detached()...), safe...); !merged {
		return "unmerged commits", err
	}
	// Git keeps here the submodules that the agent checked out itself, even once their files are gone.
	var only string
	err = filepath.WalkDir(filepath.Join(gitDir, "modules"), func(path string, d fs.DirEntry, err error) error {
		if err != nil || d.Name() != "objects" || !git.Exists(filepath.Join(path, "..", "HEAD")) {
			return err
		}
		if saved, err := t.commitsSaved(ctx, filepath.Dir(path)); !saved {
			only = "commits of a submodule"
			return cmp.Or(err, fs.SkipAll)
		}
		return fs.SkipDir
	})
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return only, err
}

// filesSaved reports whether every file in the worktree is committed, and every repository in it holds nothing of its own.
func (t *Tree) filesSaved(ctx context.Context) (bool, error) {
	saved, err := committed(ctx, t.Path)
	if !saved {
		return false, err
	}
	err = filepath.WalkDir(t.Path, func(path string, d fs.DirEntry, err error) error {
		dir := filepath.Dir(path)
		if err != nil || d.Name() != ".git" || dir == t.Path {
			return err
		}
		if saved, err = t.nestedSaved(ctx, dir); !saved {
			return cmp.Or(err, fs.SkipAll)
		}
		if d.IsDir() {
			return fs.SkipDir
		}
		return nil
	})
	return saved && err == nil, err
}

func (t *Tree) nestedSaved(ctx context.Context, dir string) (bool, error) {
	if !git.IsCheckout(ctx, dir) {
		return false, nil
	}
	gitDir, err := git.Run(ctx, dir, "rev-parse", "--absolute-git-dir")
	if err != nil || git.UnderWay(gitDir) != "" {
		return false, err
	}
	if saved, err := committed(ctx, dir); !saved {
		return false, err
	}
	return t.commitsSaved(ctx, gitDir)
}

// committed reports whether the checkout dir has no files but those of its HEAD, leaving aside the repositories in it.
func committed(ctx context.Context, dir string) (bool, error) {
	changes, err := git.Run(ctx, dir, "--no-optional-locks", "status", "--porcelain", "--untracked-files=normal", "--ignored", "--ignore-submodules=all")
	if err != nil || changes != "" {
		return false, err
	}
	index, err := git.Index(ctx, dir)
	if err != nil || len(hidden(ctx, dir, index)) > 0 {
		return false, err
	}
	return !slices.ContainsFunc(index, func(e git.Entry) bool {
		path := filepath.Join(dir, e.Path)
		if e.Mode != git.GitlinkMode || git.Exists(filepath.Join(path, ".git")) {
			return false
		}
		info, err := os.Lstat(path)
		return err == nil && (!info.IsDir() || hasFiles(path))
	}), nil
}

// commitsSaved reports whether all commits of a nested repository are on its remotes, or in the workspace's submodule.
func (t *Tree) commitsSaved(ctx context.Context, gitDir string) (bool, error) {
	log, err := readHeadLog(ctx, gitDir)
	if err != nil {
		return false, err
	}
	commits, err := git.RunBare(ctx, gitDir, slices.Concat([]string{"rev-list", "--all"}, log.detached(), []string{"--not", "--remotes", "--"})...)
	if err != nil || commits == "" {
		return err == nil, err
	}
	source := t.source(ctx, gitDir)
	if source == "" {
		return false, nil
	}
	// It fails on a commit that the source does not have.
	missing, absent := git.Pipe(ctx, source, commits+"\n", "--git-dir=.", "--work-tree=.", "rev-list", "--max-count=1", "--stdin", "--not", "--all", "--")
	return absent == nil && missing == "", nil
}
