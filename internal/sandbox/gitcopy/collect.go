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
	if err := r.clean(dir); err != nil {
		return nil, err
	}
	if !git.IsCheckout(ctx, r.Top) {
		return nil, fmt.Errorf("%s is no longer a checkout", r.Top)
	}
	if err := cmp.Or(r.takeObjects(ctx, work), r.takeShallow(ctx, dir)); err != nil {
		return nil, err
	}
	start, err1 := readState(ctx, filepath.Join(dir, startDir))
	end, err2 := readState(ctx, work)
	others, err3 := r.others(ctx, work, start, end)
	if err := cmp.Or(err1, err2, err3); err != nil {
		return nil, err
	}
	// A ref must not lead to an object that is missing.
	wanted := strings.Fields(strings.Join(append(slices.Collect(maps.Values(others)), end.refs[r.Branch], end.commit), " "))
	if _, err := git.Pipe(ctx, r.Top, strings.Join(wanted, "\n")+"\n", "rev-list", "--objects", "--quiet", "--stdin", "--not", "--all"); err != nil {
		return nil, err
	}
	if notes, err = r.apply(ctx, dir, start, end, others); err == nil {
		notes, err = append(notes, r.dropped(dir, start, end)), os.Remove(filepath.Join(dir, recordFile))
	}
	return slices.DeleteFunc(notes, func(note string) bool { return note == "" }), err
}

// apply changes the repository, which has the objects. Its notes may be empty.
func (r record) apply(ctx context.Context, dir string, start, end state, others map[string]string) (notes []string, _ error) {
	unlock, err := git.LockBare(ctx, r.Common)
	if err != nil {
		return nil, err
	}
	defer unlock()
	now, err := readState(ctx, r.Top)
	if err != nil {
		return nil, err
	}
	tip, changed := cmp.Or(end.refs[r.Branch], start.refs[r.Branch]), r.changedPaths(ctx, start.index, end.index)
	steps := []func() (string, error){
		func() (string, error) { return r.keep(ctx, now.take(r.Refs), others) },
		func() (string, error) { return r.moveHead(ctx, now, end, start.refs[r.Branch], tip) },
		func() (string, error) { return "", r.takeIndex(ctx, changed, end.index) },
		func() (string, error) { return r.catchUp(ctx, dir, changed, end) },
		func() (string, error) { return r.takeUnderWay(dir, end.commit) },
	}
	if !slices.Contains([]string{r.Commit, end.commit, tip}, now.commit) || now.branch != "" && now.branch != r.Branch {
		steps = append(steps[:1], func() (string, error) { return r.keepCommits(ctx, start, len(changed) > 0, end.commit, tip) })
	}
	for _, step := range steps {
		note, err := step()
		if notes = append(notes, note); err != nil {
			return notes, err
		}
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
func (r record) keepCommits(ctx context.Context, start state, staged bool, commits ...string) (note string, _ error) {
	var refs []string
	for _, commit := range slices.Compact(commits) {
		if commit != "" && commit != r.Commit && commit != start.refs[r.Branch] {
			refs = append(refs, fmt.Sprintf("%s-%.12s", strings.TrimSuffix(r.Refs, "/"), commit))
			if _, err := git.Run(ctx, r.Top, "update-ref", refs[len(refs)-1], commit); err != nil {
				return "", err
			}
		}
	}
	note = "HEAD has moved in " + r.Top + " while the sandboxed agent worked, so its changes are left there unstaged"
	if refs != nil {
		return note + ", and its commits are kept as " + strings.Join(refs, " and "), nil
	} else if staged {
		return note, nil
	}
	return "", nil
}

// dropped names what the program has changed in its copy, and that is kept nowhere.
func (r record) dropped(dir string, start, end state) string {
	differ := func(a, b string) bool {
		first, _ := os.ReadFile(filepath.Join(dir, a)) // one that is absent is empty
		second, _ := os.ReadFile(filepath.Join(dir, b))
		return !bytes.Equal(first, second)
	}
	var names []string
	if differ(givenDir+"/config", leftConfig) {
		names = append(names, "its changes to git's settings")
	}
	if differ(givenDir+"/"+sparseFile, workDir+"/.git/"+sparseFile) {
		names = append(names, "its changes to the patterns of the sparse checkout")
	}
	for _, name := range slices.Sorted(maps.Keys(start.refs)) {
		if end.refs[name] == "" && !strings.HasPrefix(name, "refs/remotes/") {
			names = append(names, "its deletion of "+name)
		}
	}
	if names == nil {
		return ""
	}
	return fmt.Sprintf("of what the sandboxed agent did in %s, these are not kept: %s", r.Top, clip.Head(strings.Join(names, ", "), 1000))
}
