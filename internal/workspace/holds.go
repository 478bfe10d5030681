package workspace

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/trellis-flow/trellis/internal/workspace/git"
)

func unchecked(err error) string {
	if err == nil {
		return ""
	}
	return "files that cannot be checked: " + err.Error()
}

// holds names something that exists only in the worktree or on its branch, which is at tip; or returns "".
func (t *Tree) holds(ctx context.Context, tip string) string {
	var unmerged string
	if tip != "" {
		if merged, err := t.merged(ctx, []string{tip}); err != nil {
			return unchecked(err)
		} else if !merged {
			unmerged = unmergedCommits
		}
	}
	gitDir := t.gitDir()
	_, err := os.Lstat(t.Path)
	gone := errors.Is(err, fs.ErrNotExist)
	if !t.Created || gone && (gitDir == "" || git.Exists(t.Path+removedSuffix)) {
		return unmerged
	}
	var only string
	if err = nil; !gone {
		if err = t.checkLink(ctx); err == nil {
			only, err = t.onlyInFiles(ctx, gitDir)
		}
	}
	if only == "" && err == nil {
		only, err = t.onlyInGitDir(ctx, gitDir)
	}
	if only = cmp.Or(unchecked(err), only); unmerged != "" && only != "" && only != unmerged {
		return unmerged + ", and " + only
	}
	return cmp.Or(unmerged, only)
}

const unmergedCommits = "unmerged commits"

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
		return unmergedCommits, err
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

// onlyInFiles names a file in the worktree that is not committed, or a repository in it that holds something of its own; or returns "".
func (t *Tree) onlyInFiles(ctx context.Context, gitDir string) (string, error) {
	only, err := uncommitted(ctx, t.Path, readBrought(gitDir))
	if only != "" || err != nil {
		return only, err
	}
	err = filepath.WalkDir(t.Path, func(path string, d fs.DirEntry, err error) error {
		dir := filepath.Dir(path)
		if err != nil || d.Name() != ".git" || dir == t.Path {
			return err
		}
		if saved, err := t.nestedSaved(ctx, dir); !saved {
			only = "work in the repository " + strings.TrimPrefix(dir, t.Path+"/")
			return cmp.Or(err, fs.SkipAll)
		}
		if d.IsDir() {
			return fs.SkipDir
		}
		return nil
	})
	return only, err
}

func (t *Tree) nestedSaved(ctx context.Context, dir string) (bool, error) {
	if !git.IsCheckout(ctx, dir) {
		return false, nil
	}
	gitDir, err := git.Run(ctx, dir, "rev-parse", "--absolute-git-dir")
	if err != nil || git.UnderWay(gitDir) != "" {
		return false, err
	}
	if only, err := uncommitted(ctx, dir, nil); only != "" || err != nil {
		return false, err
	}
	return t.commitsSaved(ctx, gitDir)
}

// uncommitted names a file in the checkout dir that is neither as in its HEAD nor as it was brought, leaving aside the repositories in it; or returns "".
func uncommitted(ctx context.Context, dir string, b brought) (string, error) {
	codes, err := status(ctx, dir)
	if err != nil {
		return "", err
	}
	var ignored string
	for _, name := range slices.Sorted(maps.Keys(codes)) {
		staged := codes[name][0] != ' ' && codes[name] != ignoredCode && codes[name] != untrackedCode
		switch {
		case !staged && b.covers(dir, name), codes[name] == ignoredCode && bookkeeping(name):
		case codes[name] != ignoredCode:
			return "uncommitted changes, such as " + name, nil
		default:
			ignored = cmp.Or(ignored, "ignored files, such as "+name)
		}
	}
	index, err := git.Index(ctx, dir)
	if err != nil || ignored != "" {
		return ignored, err
	}
	if names := hidden(ctx, dir, index); len(names) > 0 {
		return "files whose changes git is told not to see, such as " + names[0], nil
	}
	for _, e := range index {
		path := filepath.Join(dir, e.Path)
		if e.Mode != git.GitlinkMode || git.Exists(filepath.Join(path, ".git")) {
			continue
		}
		if info, err := os.Lstat(path); err == nil && (!info.IsDir() || hasFiles(path)) {
			return "files in the submodule " + e.Path + ", which is not checked out", nil
		}
	}
	return "", nil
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
