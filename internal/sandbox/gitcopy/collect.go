package gitcopy

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/trellis-flow/trellis/internal/clip"
	"github.com/trellis-flow/trellis/internal/workspace/git"
)

// reason is for reflogs, in which Trellis takes "commit" for work that was done in a checkout.
const reason = "commit: made in a sandbox"

// maxRefs is how many of a program's other refs are kept.
const maxRefs = 100

// Collect brings what the program has done in the copy at dir into the repository: its own branch, HEAD and the index.
// It keeps any other ref under Options.Refs, and says so. The program must have ended. A call that was interrupted can be repeated.
func Collect(ctx context.Context, dir string) (notes []string, _ error) {
	var r record
	raw, err := os.ReadFile(filepath.Join(dir, recordFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err = cmp.Or(err, json.Unmarshal(raw, &r)); err != nil {
		return nil, err
	}
	work := filepath.Join(dir, workDir)
	if !git.IsCheckout(ctx, r.Top) {
		return nil, fmt.Errorf("%s is no longer a checkout", r.Top)
	}
	if err := r.takeObjects(ctx, work); err != nil {
		return nil, err
	}
	start, err1 := readState(ctx, filepath.Join(dir, startDir))
	end, err2 := readState(ctx, work)
	stash, err3 := readStash(ctx, work)
	if err := cmp.Or(err1, err2, err3); err != nil {
		return nil, err
	}
	tip, others := cmp.Or(end.refs[r.Branch], start.refs[r.Branch]), r.others(start, end, stash)
	// A ref must not lead to an object that is missing.
	wanted := strings.Join(strings.Fields(strings.Join(append(slices.Collect(maps.Values(others)), tip, end.commit), " ")), "\n")
	if _, err := git.Pipe(ctx, r.Top, wanted+"\n", "rev-list", "--objects", "--quiet", "--stdin", "--not", "--all"); err != nil {
		return nil, err
	}

	unlock, err := git.LockBare(ctx, r.Common)
	if err != nil {
		return nil, err
	}
	defer unlock()
	now, err := readState(ctx, r.Top)
	if err != nil {
		return nil, err
	}
	if notes, err = r.keep(ctx, now.take(r.Refs), others); err != nil {
		return notes, err
	}
	var note string
	if slices.Contains([]string{r.Commit, end.commit, tip}, now.commit) && (now.branch == "" || now.branch == r.Branch) {
		if note, err = r.moveHead(ctx, now, end, start.refs[r.Branch], tip); err == nil {
			err = errors.Join(r.takeIndex(ctx, start.index, end.index), r.takeStateFiles(dir))
		}
	} else {
		note, err = r.keepCommits(ctx, start, end.commit, tip)
	}
	if err == nil {
		err = os.Remove(filepath.Join(dir, recordFile))
	}
	if note != "" {
		notes = append(notes, note)
	}
	return notes, err
}

// others returns the refs that the program has made or moved, but for its own, by their names under Options.Refs.
func (r record) others(start, end state, stash []string) map[string]string {
	found := map[string]string{}
	for i, commit := range stash[max(0, len(stash)-maxRefs):] {
		found[fmt.Sprintf("%s%02d", stashFolder, i)] = commit
	}
	for _, name := range slices.Sorted(maps.Keys(end.refs)) {
		personal := strings.HasPrefix(name, "refs/heads/") || strings.HasPrefix(name, "refs/tags/")
		if personal && name != r.Branch && end.refs[name] != start.refs[name] && len(found) < 2*maxRefs {
			found[strings.TrimPrefix(name, "refs/")] = end.refs[name]
		}
	}
	return found
}

// keep changes the refs under Options.Refs from had to wanted.
func (r record) keep(ctx context.Context, had, wanted map[string]string) (notes []string, _ error) {
	var gone, made, names []string
	for name := range had {
		if wanted[name] == "" && name != ownRef {
			gone = append(gone, "delete "+r.Refs+name+"\n")
		}
	}
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		if had[name] != wanted[name] {
			made, names = append(made, "update "+r.Refs+name+" "+wanted[name]+"\n"), append(names, name)
		}
	}
	// One may be the folder of another.
	for _, commands := range [][]string{gone, made} {
		if len(commands) > 0 {
			if _, err := git.Pipe(ctx, r.Top, strings.Join(commands, ""), "update-ref", "--no-deref", "--stdin"); err != nil {
				return nil, err
			}
		}
	}
	if len(names) > 0 {
		notes = []string{fmt.Sprintf("a sandboxed agent moves only its own branch, so in %s these are kept under %s instead: %s", r.Top, r.Refs, clip.Head(strings.Join(names, ", "), 1000))}
	}
	return notes, nil
}

// moveHead moves the program's branch from old to tip. If it has left the branch, HEAD follows it there detached, since the files have.
func (r record) moveHead(ctx context.Context, now, end state, old, tip string) (note string, err error) {
	run := func(args ...string) {
		if err == nil {
			_, err = git.Run(ctx, r.Top, git.WithIdentity(ctx, r.Top, args...)...)
		}
	}
	if tip != old && tip != now.refs[r.Branch] {
		run("update-ref", "-m", reason, r.Branch, tip, old)
	}
	stays := r.Branch != "" && (end.branch == r.Branch || end.commit == tip)
	switch {
	case stays && now.branch == "":
		run("symbolic-ref", "-m", reason, "HEAD", r.Branch)
		run("update-ref", "--no-deref", "-d", r.Refs+ownRef)
	case stays || end.commit == "" || now.branch == "" && now.commit == end.commit:
	default:
		if now.branch != "" {
			run("symbolic-ref", r.Refs+ownRef, r.Branch)
			note = fmt.Sprintf("the sandboxed agent left the branch %s, so HEAD is detached in %s, at its commit %.12s", strings.TrimPrefix(r.Branch, "refs/heads/"), r.Top, end.commit)
		}
		run("update-ref", "-m", reason, "--no-deref", "HEAD", end.commit)
	}
	return note, err
}

// keepCommits is for a checkout in which someone else has moved HEAD meanwhile.
func (r record) keepCommits(ctx context.Context, start state, commits ...string) (note string, _ error) {
	var refs []string
	for _, commit := range slices.Compact(commits) {
		if commit != "" && commit != r.Commit && commit != start.refs[r.Branch] {
			refs = append(refs, fmt.Sprintf("%s-%.12s", strings.TrimSuffix(r.Refs, "/"), commit))
			if _, err := git.Run(ctx, r.Top, "update-ref", refs[len(refs)-1], commit); err != nil {
				return "", err
			}
		}
	}
	if refs == nil {
		return "", nil
	}
	return fmt.Sprintf("HEAD has moved in %s while the sandboxed agent worked, so its changes are left uncommitted there, and its commits are kept as %s", r.Top, strings.Join(refs, " and ")), nil
}

// takeIndex stages what the program has staged. It goes through git, which refuses a path outside the checkout, and leaves the other entries alone.
func (r record) takeIndex(ctx context.Context, start, end []git.Entry) error {
	lines := func(index []git.Entry) map[string]string {
		byPath := map[string]string{}
		for _, e := range index {
			byPath[e.Path] += fmt.Sprintf("%s %s %s\t%s\x00", e.Mode, e.Object, e.Stage, e.Path)
		}
		return byPath
	}
	was := lines(start)
	// The host's git looks into a repository that is staged, which an agent in another sandbox may have made.
	end = slices.DeleteFunc(slices.Clone(end), func(e git.Entry) bool {
		dotGit := filepath.Join(r.Top, e.Path, ".git")
		if e.Mode != git.GitlinkMode || strings.HasPrefix(was[e.Path], git.GitlinkMode) || !filepath.IsLocal(e.Path) || !git.Exists(dotGit) {
			return false
		}
		unsafe, _, err := inspect(ctx, dotGit)
		return err != nil || len(unsafe) > 0
	})
	is := lines(end)
	var removed, added, sparse strings.Builder
	for _, e := range slices.Concat(start, end) {
		if was[e.Path] != is[e.Path] {
			fmt.Fprintf(&removed, "0 %s\t%s\x00", e.Object, e.Path)
		}
	}
	for _, e := range end {
		if was[e.Path] != is[e.Path] {
			fmt.Fprintf(&added, "%s %s %s\t%s\x00", e.Mode, e.Object, e.Stage, e.Path)
			if e.SkipWorktree && !git.Exists(filepath.Join(r.Top, e.Path)) {
				sparse.WriteString(e.Path + "\x00")
			}
		}
	}
	if removed.Len() == 0 {
		return nil
	}
	git.AwaitIndex(r.GitDir)
	_, err := git.Pipe(ctx, r.Top, removed.String()+added.String(), "update-index", "-z", "--index-info")
	if err == nil && sparse.Len() > 0 {
		_, err = git.Pipe(ctx, r.Top, sparse.String(), "update-index", "--skip-worktree", "-z", "--stdin")
	}
	return err
}

// takeStateFiles carries over the beginning or the end of a merge.
func (r record) takeStateFiles(dir string) (err error) {
	for _, name := range stateFiles {
		was, _ := os.ReadFile(filepath.Join(dir, startDir, ".git", name)) // most are absent
		if is, absent := os.ReadFile(filepath.Join(dir, workDir, ".git", name)); absent != nil && was != nil {
			err = errors.Join(err, os.RemoveAll(filepath.Join(r.GitDir, name)))
		} else if !bytes.Equal(was, is) {
			err = errors.Join(err, save(r.GitDir, name, string(is)))
		}
	}
	return err
}
