package git

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// Merge merges a branch into the one that is checked out in dir, and returns the new HEAD. If files conflict, it returns
// their names. Then, as after an error, nothing has changed. The branch is a person's, so the repository's hooks run.
func Merge(ctx context.Context, dir, branch string) (commit string, conflicts []string, err error) {
	_, unlock, err := Lock(ctx, dir)
	if err != nil {
		return "", nil, err
	}
	defer unlock()
	m := merge{branch: branch}
	if err := m.begin(ctx, dir); err != nil {
		return "", nil, err
	}
	if IsAncestor(ctx, m.top, m.theirs, m.ours) {
		return m.ours, nil, nil
	}
	if conflicts, err = m.rehearse(ctx); err != nil || conflicts != nil {
		return "", conflicts, err
	}
	if conflicts, err = m.perform(ctx); err != nil || conflicts != nil {
		return "", conflicts, err
	}
	updateSubmodules(ctx, m.top, m.ours)
	commit, err = Run(ctx, m.top, "rev-parse", "HEAD")
	return commit, nil, err
}

type merge struct {
	top, gitDir  string
	branch       string
	ours, theirs string
	strategy     string
}

func (m *merge) begin(ctx context.Context, dir string) (err error) {
	if m.top, err = Run(ctx, dir, "rev-parse", "--show-toplevel"); err != nil {
		return err
	}
	if m.gitDir, err = Run(ctx, dir, "rev-parse", "--absolute-git-dir"); err != nil {
		return err
	}
	if command := UnderWay(m.gitDir); command != "" {
		return fmt.Errorf("a git %s is already under way there; finish it or abort it", command)
	}
	if m.ours = Resolve(ctx, m.top, "HEAD"); m.ours == "" {
		return errors.New("the branch that is checked out there has no commit; check out the one to merge into")
	}
	if m.theirs = Resolve(ctx, m.top, m.branch+"^{commit}"); m.theirs == "" {
		return errors.New("the repository has no such branch")
	}
	if tip := Resolve(ctx, m.top, "refs/heads/"+m.branch); tip != "" && tip != m.theirs { // git prefers a tag
		m.branch, m.theirs = "refs/heads/"+m.branch, tip
	}
	AwaitIndex(m.gitDir)
	return nil
}

// rehearse finds what would stop the merge, and touches no file. A git merge that stops puts the files back with a stash
// and a hard reset, which loses the changes that are hidden from git; and one that goes through overwrites ignored files.
func (m *merge) rehearse(ctx context.Context) (conflicts []string, err error) {
	out, err := Run(ctx, m.top, "merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", m.ours, m.theirs)
	exit, _ := errors.AsType[*exec.ExitError](err)
	switch result := items(out); {
	case err == nil:
		m.strategy = "ort"
		if err := m.checkChanges(ctx, m.ours, result[0]); err != nil {
			return nil, err
		}
		if _, err := Run(ctx, m.top, "update-index", "-q", "--ignore-submodules", "--refresh"); err != nil {
			return nil, fmt.Errorf("the index has conflicts, or %s is in the way: %w", filepath.Join(m.gitDir, "index.lock"), err)
		}
		if _, err := Run(ctx, m.top, "read-tree", "--dry-run", "-m", "-u", m.ours, result[0]); err != nil {
			return nil, fmt.Errorf("it would overwrite uncommitted changes; commit or stash them: %w", err)
		}
		return nil, nil
	case exit != nil && exit.ExitCode() == 1 && len(result) > 1:
		return result[1:], nil
	case exit != nil && exit.ExitCode() == 129: // git before 2.38, whose merge neither stashes nor resets
		m.strategy = "recursive"
		base, err := Run(ctx, m.top, "merge-base", m.ours, m.theirs)
		if err != nil {
			return nil, err
		}
		return nil, m.checkChanges(ctx, base, m.theirs)
	}
	return nil, err
}

// checkChanges refuses if the change between two trees would replace a file that git does not track, ignored or not,
// or would bring a pointer to a repository that nobody can check out.
func (m *merge) checkChanges(ctx context.Context, from, to string) error {
	changes, err := diff(ctx, m.top, from, to)
	if err != nil {
		return err
	}
	suspects := map[string]bool{}
	for _, c := range changes {
		if dir := c.follows(ctx, m.top); dir != "" && Resolve(ctx, dir, c.newObject+"^{commit}") != "" {
			_, _ = Run(ctx, dir, "update-index", "-q", "--ignore-submodules", "--refresh") // the next command says what is wrong
			if _, err := Run(ctx, dir, "read-tree", "--dry-run", "-m", "-u", c.oldObject, c.newObject); err != nil {
				return fmt.Errorf("it would overwrite uncommitted changes in the submodule %s; commit or stash them: %w", c.path, err)
			}
		}
		if c.newMode == absentMode || c.newMode == GitlinkMode && c.oldMode == GitlinkMode {
			continue
		}
		if c.newMode == GitlinkMode && SubmoduleName(ctx, m.top, "--blob="+to+":.gitmodules", c.path) == "" {
			return fmt.Errorf("the branch has %s as a pointer to another repository, without its files; commit those, or make it a submodule", c.path)
		}
		if c.oldMode == GitlinkMode {
			if files, _ := os.ReadDir(filepath.Join(m.top, c.path)); len(files) > 0 {
				return fmt.Errorf("it would replace the submodule %s with a file; run git submodule deinit on it", c.path)
			}
		}
		for name := c.path; name != "." && c.oldMode == absentMode; name = path.Dir(name) {
			if info, err := os.Lstat(filepath.Join(m.top, name)); err == nil && (!info.IsDir() || name == c.path && c.newMode != GitlinkMode) {
				suspects[name] = true
			}
		}
	}
	for name := range suspects {
		untracked, err := List(ctx, m.top, "--literal-pathspecs", "ls-files", "--others", "-z", "--", name)
		if err != nil {
			return err
		}
		if len(untracked) > 0 {
			return fmt.Errorf("it would overwrite %s, which git does not track; move that away", untracked[0])
		}
	}
	return nil
}

// perform states every option that a setting could turn into dropping a side, stashing, or stopping short of a commit.
func (m *merge) perform(ctx context.Context) (conflicts []string, err error) {
	args := []string{
		"merge", "--quiet", "--ff", "--commit", "--no-squash", "--no-edit", "--no-gpg-sign", "--no-autostash", "--no-overwrite-ignore",
		"--strategy=" + m.strategy, "--", m.branch,
	}
	if on, err := Run(ctx, m.top, "symbolic-ref", "--quiet", "HEAD"); err == nil {
		args = slices.Insert(args, 0, "--config-env=branch."+strings.TrimPrefix(on, "refs/heads/")+".mergeOptions="+emptyVariable)
	}
	_, failure := runWithHooks(ctx, m.top, "", WithIdentity(ctx, m.top, args...)...)
	if failure == nil || Resolve(ctx, m.top, "MERGE_HEAD") != m.theirs {
		return nil, failure
	}
	names, err := List(ctx, m.top, "diff-files", "--name-only", "--diff-filter=U", "-z")
	if _, undo := runWithHooks(ctx, m.top, "", "merge", "--abort"); err != nil || undo != nil || len(names) == 0 {
		return nil, errors.Join(failure, err, undo)
	}
	return names, nil
}

// updateSubmodules has those that were checked out as the commit from records them follow HEAD, so that the next
// commit does not set them back. One that a person has moved stays as git merge leaves it.
func updateSubmodules(ctx context.Context, top, from string) {
	changes, _ := diff(ctx, top, from, "HEAD")
	for _, c := range changes {
		dir := c.follows(ctx, top)
		if dir == "" {
			continue
		}
		if _, err := Run(ctx, dir, "checkout", "--quiet", "--detach", "--no-overwrite-ignore", c.newObject); err == nil {
			updateSubmodules(ctx, dir, c.oldObject)
		}
	}
}

const absentMode = "000000"

type change struct{ path, oldMode, newMode, oldObject, newObject string }

// follows returns the directory of a submodule whose pointer moves and that is checked out at the old one, or else "".
func (c change) follows(ctx context.Context, top string) string {
	dir := filepath.Join(top, c.path)
	if c.oldMode != GitlinkMode || c.newMode != GitlinkMode || !IsCheckout(ctx, dir) || Resolve(ctx, dir, "HEAD") != c.oldObject {
		return ""
	}
	return dir
}

func diff(ctx context.Context, top, from, to string) (changes []change, err error) {
	fields, err := List(ctx, top, "diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules=none", from, to, "--")
	for pair := range slices.Chunk(fields, 2) {
		f := strings.Fields(strings.TrimPrefix(pair[0], ":"))
		changes = append(changes, change{pair[1], f[0], f[1], f[2], f[3]})
	}
	return changes, err
}
