package git

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const (
	// MetadataSuffix makes, of a session's worktree, the name of the file that describes it.
	MetadataSuffix = ".json"
	// RemovedSuffix marks a directory that has been given up, and may be partly deleted.
	RemovedSuffix = ".removed"
)

// Worktree is one that Trellis has made. It and its git directory name each other, in the files .git and gitdir (see gitrepository-layout).
type Worktree struct {
	Path, Branch string
	// Repository is the git directory that it shares.
	Repository string
}

// Tail is the part of a worktree's path that a move of the data directory leaves as it is.
func Tail(path string) string {
	return filepath.Join(filepath.Base(filepath.Dir(path)), filepath.Base(path))
}

// ReadLink returns the path that a .git or gitdir file holds, or "".
func ReadLink(file string) string {
	raw, _ := os.ReadFile(file)
	path := strings.TrimPrefix(strings.TrimRight(string(raw), "\r\n"), "gitdir: ")
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	dir, _ := filepath.EvalSymlinks(filepath.Dir(file))
	return filepath.Join(dir, path)
}

// Registered returns where git takes the worktree with that git directory to be, or "".
func Registered(gitDir string) string {
	return strings.TrimSuffix(ReadLink(filepath.Join(gitDir, "gitdir")), "/.git")
}

// IsAt reports whether path is where the worktree is, or where it was before it was moved or lost.
func (w Worktree) IsAt(path string) bool {
	return SameFile(path, w.Path) || !Exists(path) && Tail(path) == Tail(w.Path)
}

// GitDir returns the worktree's own git directory, or "" if git does not know of it.
func (w Worktree) GitDir() string {
	all := filepath.Join(w.Repository, "worktrees")
	if dir := filepath.Join(all, filepath.Base(ReadLink(filepath.Join(w.Path, ".git")))); w.IsAt(Registered(dir)) {
		return dir
	}
	entries, _ := os.ReadDir(all)
	for _, e := range entries {
		if dir := filepath.Join(all, e.Name()); w.IsAt(Registered(dir)) {
			return dir
		}
	}
	return ""
}

// checkouts returns the worktrees of a repository that have a branch checked out.
func checkouts(ctx context.Context, repository, branch string) (paths []string, _ error) {
	list, err := RunBare(ctx, repository, "worktree", "list", "--porcelain")
	for entry := range strings.SplitSeq(list, "\n\n") {
		if lines := strings.Split(entry, "\n"); slices.Contains(lines, "branch refs/heads/"+branch) {
			paths = append(paths, strings.TrimPrefix(lines[0], "worktree "))
		}
	}
	return paths, err
}

// Elsewhere returns another worktree that has the branch checked out, or "".
func (w Worktree) Elsewhere(ctx context.Context) (string, error) {
	paths, err := checkouts(ctx, w.Repository, w.Branch)
	if paths = slices.DeleteFunc(paths, w.IsAt); len(paths) > 0 {
		return paths[0], nil
	}
	return "", err
}

// Tip returns the commit of the branch, or "" if there is no such branch.
func (w Worktree) Tip(ctx context.Context) (string, error) {
	return RunBare(ctx, w.Repository, "for-each-ref", "--format=%(objectname)", "refs/heads/"+w.Branch)
}

// Claimed says how a person has laid claim to the worktree or its branch, which then must stay; or returns "".
func (w Worktree) Claimed(ctx context.Context) (string, error) {
	if gitDir := w.GitDir(); gitDir != "" && Exists(filepath.Join(gitDir, "locked")) {
		return "it is locked with git worktree lock", nil
	}
	other, err := w.Elsewhere(ctx)
	if other != "" {
		return "its branch is checked out in " + other, nil
	}
	return "", err
}

// Erase deletes the worktree, whatever it holds, and its branch if that is still at tip. It needs the repository's lock.
// A call that was interrupted can be repeated.
func (w Worktree) Erase(ctx context.Context, tip string) error {
	gitDir, trash := w.GitDir(), w.Path+RemovedSuffix
	if err := RemoveAll(filepath.Join(trash, "files")); err != nil {
		return err
	}
	if err := os.Mkdir(trash, 0o700); err != nil && !errors.Is(err, fs.ErrExist) && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := os.Rename(w.Path, filepath.Join(trash, "files")); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := os.RemoveAll(gitDir); err != nil {
		return err
	}
	if tip != "" {
		if _, err := RunBare(ctx, w.Repository, "update-ref", "--no-deref", "-d", "refs/heads/"+w.Branch, tip); err != nil {
			return err
		}
		_, _ = RunBare(ctx, w.Repository, "config", "--remove-section", "branch."+w.Branch) // fails if there is none
	}
	return RemoveAll(trash)
}

// RemoveAll also removes read-only directories, such as those of a module cache.
func RemoveAll(dir string) error {
	if err := os.RemoveAll(dir); !errors.Is(err, fs.ErrPermission) {
		return err
	}
	_ = filepath.WalkDir(dir, func(path string, d fs.DirEntry, err error) error {
		if err == nil && d.IsDir() {
			_ = os.Chmod(path, 0o700)
		}
		return nil
	})
	return os.RemoveAll(dir)
}
