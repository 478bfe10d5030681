package workspace

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/trellis-flow/trellis/internal/workspace/git"
)

// A worktree's submodule is a local clone of the workspace's. Were it a worktree of that, an agent's
// git submodule update would point the person's checkout at it. The clone's configuration has these keys.
const (
	// sourceKey is the git directory of the workspace's submodule, relative to the repository's.
	sourceKey = "trellis.source"
	// commitKey is the commit on which Trellis last left the clone.
	commitKey = "trellis.commit"
)

// cloneSubmodules checks out in the checkout to those submodules that are checked out in from. It needs no network.
func (t *Tree) cloneSubmodules(ctx context.Context, from, to string) error {
	index, err := git.Index(ctx, to)
	if err != nil {
		return err
	}
	for _, e := range index {
		if e.Mode != git.GitlinkMode || e.SkipWorktree {
			continue
		}
		from, to := filepath.Join(from, e.Path), filepath.Join(to, e.Path)
		if !git.IsCheckout(ctx, from) || git.Resolve(ctx, from, e.Object+"^{commit}") == "" {
			continue
		}
		if err := t.clone(ctx, from, to, e.Object); err != nil {
			return fmt.Errorf("checking out the submodule %s: %w", e.Path, err)
		}
		if err := t.cloneSubmodules(ctx, from, to); err != nil {
			return err
		}
	}
	return nil
}

func (t *Tree) clone(ctx context.Context, from, to, commit string) error {
	gitDir, err := git.CommonDir(ctx, from)
	if err != nil {
		return err
	}
	source := t.source(ctx, gitDir) // a fork is cloned from a clone
	if source == "" {
		source = gitDir
	}
	rel, err := filepath.Rel(t.Repository, source)
	if err != nil {
		return err
	}
	if _, err := git.Run(ctx, to, "-c", "protocol.file.allow=always", "clone", "--quiet", "--no-checkout", "--origin=origin",
		"--config="+sourceKey+"="+rel, "--config="+commitKey+"="+commit, "--config=lfs.storage="+filepath.Join(source, "lfs"),
		"--config=core.logAllRefUpdates=true", "--", from, "."); err != nil {
		return err
	}
	if url, err := git.Run(ctx, from, "config", "remote.origin.url"); err == nil {
		if _, err := git.Run(ctx, to, "config", "remote.origin.url", url); err != nil {
			return err
		}
	}
	_, err = git.Run(ctx, to, "checkout", "--quiet", "--detach", commit)
	return err
}

// source returns the git directory that Trellis cloned gitDir from, or "".
func (t *Tree) source(ctx context.Context, gitDir string) string {
	rel, err := git.RunBare(ctx, gitDir, "config", "--local", sourceKey)
	if err != nil {
		return ""
	}
	return filepath.Join(t.Repository, rel)
}

// commitSubmodule commits the work in the submodule e of the checkout top, and stages a pointer to a commit that
// outlives the worktree. The pointer that the session began with is base, which is "" for a new one.
func (t *Tree) commitSubmodule(ctx context.Context, top string, e git.Entry, base, message string) error {
	dir := filepath.Join(top, e.Path)
	name := git.SubmoduleName(ctx, top, "--file=.gitmodules", e.Path)
	if base == "" && name == "" {
		return fmt.Errorf("%s was added as a pointer to another repository, without its files; run git rm --cached on it, and remove its .git", dir)
	}
	if !git.IsCheckout(ctx, dir) {
		if hasFiles(dir) {
			return fmt.Errorf("%s has files, but is a submodule that is not checked out; move them, or run git submodule update --init in the workspace", dir)
		}
		left, err := git.Run(ctx, top, "rev-parse", "--path-format=absolute", "--git-path", "modules/"+name)
		if err != nil || e.Object == base || name == "" || !git.Exists(left) {
			return err
		}
		return checkPushed(ctx, dir, left, e.Object)
	}
	gitDir, err := git.CommonDir(ctx, dir)
	if err != nil {
		return err
	}
	source := t.source(ctx, gitDir)
	last, _ := git.Run(ctx, dir, "config", "--local", "--default="+base, commitKey)
	if err := t.commit(ctx, dir, last, message); err != nil {
		return err
	}
	if err := checkNothingLeft(ctx, dir, ""); err != nil {
		return err
	}
	head := git.Resolve(ctx, dir, "HEAD")
	switch {
	case head == last && (e.Object == last || !madeHere(ctx, dir, e.Object)):
		return nil // a merge may have moved the pointer, which must not be set back
	case e.Object != last && !git.IsAncestor(ctx, dir, e.Object, head):
		return fmt.Errorf("the submodule %s is on a commit that lacks %s, which the branch points to; merge that there, or run git add on the submodule", dir, e.Object)
	case source != "":
		// A ref for each commit, so that no later session can make an earlier pointer dangle.
		_, err = git.RunBare(ctx, source, "-c", "protocol.file.allow=always", "fetch", "--quiet", "--no-tags", "--no-prune",
			"--no-recurse-submodules", "--no-write-fetch-head", "--", gitDir, "HEAD:refs/trellis/"+head)
	default:
		err = checkPushed(ctx, dir, gitDir, head)
	}
	if err != nil {
		return err
	}
	if _, err := git.Run(ctx, top, "update-index", "--cacheinfo", git.GitlinkMode, head, e.Path); err != nil {
		return err
	}
	_, err = git.Run(ctx, dir, "config", "--local", commitKey, head)
	return err
}

// checkPushed refuses a pointer to a commit that only the submodule dir has, whose git directory goes with the worktree.
func checkPushed(ctx context.Context, dir, gitDir, commit string) error {
	unpushed, err := git.RunBare(ctx, gitDir, "rev-list", "--max-count=1", "--ignore-missing", commit, "--not", "--remotes", "--")
	if unpushed != "" {
		return fmt.Errorf("the submodule %s has commits that exist only there, and the workspace has not checked it out; push them", dir)
	}
	return err
}

// hasFiles reports whether dir is a directory that is not known to be empty.
func hasFiles(dir string) bool {
	entries, err := os.ReadDir(dir)
	return len(entries) > 0 || errors.Is(err, os.ErrPermission)
}
