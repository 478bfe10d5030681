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

	"github.com/trellis-flow/trellis/internal/sandbox/gitcopy"
	"github.com/trellis-flow/trellis/internal/workspace/git"
)

// Finish commits what the session left uncommitted, so that the branch holds all of its work but for ignored files and setup's.
// If it cannot, it says what is in the way, and every file stays as it is. It can be repeated.
func (t *Tree) Finish(ctx context.Context, message string) error {
	if err := t.checkLink(ctx); err != nil {
		return err
	}
	if err := cmp.Or(checkIdle(t.Path, t.gitDir()), gitcopy.CheckStale(ctx, t.Path)); err != nil {
		return err
	}
	if err := t.followHead(ctx); err != nil {
		return err
	}
	base := t.Base
	if base == "" {
		base, _ = git.RunBare(ctx, t.Repository, "merge-base", "HEAD", t.ref())
	}
	if err := t.commit(ctx, t.Path, base, strings.ReplaceAll(message, "\x00", "")); err != nil {
		return err
	}
	if err := checkNothingLeft(ctx, t.Path, t.Branch); err != nil {
		return err
	}
	t.Finished = true
	return t.writeMetadata()
}

// checkIdle refuses a checkout in the middle of a command that a commit would not conclude.
func checkIdle(dir, gitDir string) error {
	if command := git.UnderWay(gitDir); command != "" && command != "merge" {
		return fmt.Errorf("a git %s is under way in %s; finish it or abort it", command, dir)
	}
	return nil
}

// followHead brings the branch to where an agent has gone that left it, if that loses nothing.
func (t *Tree) followHead(ctx context.Context) error {
	on, _ := git.Run(ctx, t.Path, "symbolic-ref", "--quiet", "HEAD")
	head, tip := git.Resolve(ctx, t.Path, "HEAD"), git.Resolve(ctx, t.Path, t.ref())
	switch {
	case head == "":
		return fmt.Errorf("the agent left %s checked out, which has no commit; put the work on the branch %s", on, t.Branch)
	case on == t.ref():
		return nil
	case !git.IsAncestor(ctx, t.Path, cmp.Or(tip, t.Base, head), head):
		return fmt.Errorf("the agent checked out a commit that does not contain the branch %s; merge the two", t.Branch)
	}
	if err := t.checkBranchFree(ctx); err != nil {
		return err
	}
	if _, err := git.Run(ctx, t.Path, "update-ref", t.ref(), head, tip); err != nil {
		return err
	}
	_, err := git.Run(ctx, t.Path, "symbolic-ref", "HEAD", t.ref())
	return err
}

// commit commits all changes in the checkout dir, which began at the commit base, and in its submodules.
func (t *Tree) commit(ctx context.Context, dir, base, message string) error {
	gitDir, err := git.Run(ctx, dir, "rev-parse", "--absolute-git-dir")
	if err != nil {
		return err
	}
	git.AwaitIndex(gitDir)
	index, err := git.Index(ctx, dir)
	if err != nil {
		return err
	}
	if err := cmp.Or(checkIdle(dir, gitDir), checkResolved(ctx, dir, gitDir, index), checkUntracked(ctx, dir)); err != nil {
		return err
	}
	if paths := strings.Join(hidden(ctx, dir, index), "\x00"); paths != "" {
		for _, flag := range []string{"--no-assume-unchanged", "--no-skip-worktree"} {
			if _, err := git.Pipe(ctx, dir, paths, "-c", wholeTree, "update-index", flag, "-z", "--stdin"); err != nil {
				return err
			}
		}
	}
	leftOut, err := readBrought(gitDir).untouched(ctx, dir)
	if err != nil {
		return err
	}
	for _, e := range index {
		if info, err := os.Lstat(filepath.Join(dir, e.Path)); e.Mode == git.GitlinkMode && err == nil && info.IsDir() {
			if err := t.commitSubmodule(ctx, dir, e, gitlink(ctx, dir, base, e.Path), message); err != nil {
				return err
			}
			leftOut = append(leftOut, e.Path)
		}
	}
	paths := strings.Join(append([]string{"."}, leftOut...), "\x00:(exclude,literal)")
	if _, err := git.Pipe(ctx, dir, paths, "-c", wholeTree, "add", "--all", "--no-ignore-errors", "--pathspec-from-file=-", "--pathspec-file-nul"); err != nil {
		return err
	}
	// Trees are compared, since settings can hide a change from git diff and git commit.
	tree, err := git.Run(ctx, dir, "write-tree")
	if err != nil || tree == git.Resolve(ctx, dir, "HEAD^{tree}") && git.UnderWay(gitDir) == "" {
		return err
	}
	_, err = git.Run(ctx, dir, git.WithIdentity(ctx, dir, "commit", "--quiet", "--no-gpg-sign", "--allow-empty", "--cleanup=whitespace", "--message", message)...)
	return err
}

// wholeTree has git take files from outside a sparse checkout too. Those that the checkout leaves out keep their skip-worktree flags.
const wholeTree = "core.sparseCheckout=false"

// gitlink returns the commit that base points to at path, or "".
func gitlink(ctx context.Context, dir, base, path string) string {
	line, _ := git.Run(ctx, dir, "--literal-pathspecs", "ls-tree", base, "--", path)
	if f := strings.Fields(line); len(f) > 2 && f[0] == git.GitlinkMode {
		return f[2]
	}
	return ""
}

// hidden returns the paths whose changes git would not see, except those that a sparse checkout has left out.
func hidden(ctx context.Context, dir string, index []git.Entry) (paths []string) {
	var sparse string
	for _, e := range index {
		if e.SkipWorktree && sparse == "" {
			sparse, _ = git.Run(ctx, dir, "config", "--type=bool", "--default=false", "core.sparseCheckout")
		}
		if leftOut := e.SkipWorktree && sparse == "true" && !git.Exists(filepath.Join(dir, e.Path)); !leftOut && (e.SkipWorktree || e.AssumeUnchanged) {
			paths = append(paths, e.Path)
		}
	}
	return paths
}

// checkUntracked refuses what git add would pass over or get wrong: a directory that
// it cannot read, and a repository, of which it would commit a pointer and no files.
func checkUntracked(ctx context.Context, dir string) error {
	untracked, err := git.List(ctx, dir, "ls-files", "--others", "--exclude-standard", "-z")
	if err != nil {
		return err
	}
	// A repository may also have taken the place of a file.
	modified, err := git.List(ctx, dir, "diff-files", "--name-only", "--diff-filter=T", "--ignore-submodules=none", "-z")
	if err != nil {
		return err
	}
	for _, name := range slices.Concat(untracked, modified) {
		path := filepath.Join(dir, name)
		if info, err := os.Lstat(path); err == nil && info.IsDir() {
			return fmt.Errorf("%s is a git repository of its own; remove its .git to have its files committed, or ignore it", path)
		}
	}
	ignored, err := git.List(ctx, dir, "ls-files", "--others", "--ignored", "--exclude-standard", "--directory", "-z")
	if err != nil {
		return err
	}
	slices.Sort(ignored)
	return fs.WalkDir(os.DirFS(dir), ".", func(name string, d fs.DirEntry, err error) error {
		if errors.Is(err, fs.ErrPermission) {
			return fmt.Errorf("%s cannot be read; change its mode, or ignore it", filepath.Join(dir, name))
		}
		if _, skip := slices.BinarySearch(ignored, name+"/"); err == nil && d.IsDir() && (skip || d.Name() == ".git") {
			return fs.SkipDir
		}
		return nil
	})
}

// checkResolved refuses conflicts that the agent has not resolved. It need not have staged those that it has.
func checkResolved(ctx context.Context, dir, gitDir string, index []git.Entry) error {
	stages := map[string]map[string]git.Entry{}
	for _, e := range index {
		if e.Stage != "0" {
			if stages[e.Path] == nil {
				stages[e.Path] = map[string]git.Entry{}
			}
			stages[e.Path][e.Stage] = e
		}
	}
	merging := git.UnderWay(gitDir) == "merge"
	if len(stages) == 0 && !merging && !git.Exists(filepath.Join(gitDir, "SQUASH_MSG")) {
		return nil
	}
	// Markers that either side had already are content.
	marked := func(side string) ([]string, error) {
		return git.List(ctx, dir, "diff-index", "--name-only", "--text", "-z", "-G^(<{7,}|>{7,}) ", side, "--")
	}
	unresolved, err := marked("HEAD")
	if err == nil && merging {
		var theirs []string
		theirs, err = marked("MERGE_HEAD")
		unresolved = slices.DeleteFunc(unresolved, func(path string) bool { return !slices.Contains(theirs, path) })
	}
	for path, s := range stages {
		// Where git cannot write markers, it leaves one side's file.
		now, failure := git.Run(ctx, dir, "hash-object", "--", path)
		if failure != nil || !strings.HasPrefix(s["2"].Mode, "100") || !strings.HasPrefix(s["3"].Mode, "100") || now == s["2"].Object {
			unresolved = append(unresolved, path)
		}
	}
	if slices.Sort(unresolved); len(unresolved) > 0 {
		return fmt.Errorf("%s has unresolved conflicts in %s; resolve them and run git add", dir, strings.Join(slices.Compact(unresolved), ", "))
	}
	return err
}
