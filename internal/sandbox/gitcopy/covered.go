package gitcopy

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/trellis-flow/trellis/internal/clip"
	"github.com/trellis-flow/trellis/internal/workspace/git"
)

func below(name, dir string) bool {
	return dir == "" || name == dir || strings.HasPrefix(name, dir+"/")
}

// covers reports whether a path of the checkout is one that the program can neither change nor, perhaps, read.
func (r record) covers(name string) bool {
	return slices.ContainsFunc(r.Covered, func(dir string) bool { return below(name, dir) })
}

var escapePattern = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, " ", `\ `, "\n", "?").Replace

// passOver has the program's git leave covered paths alone, as it does those outside a sparse checkout. Otherwise it would commit
// the emptiness of a hidden file, and fail in the middle of a merge that changes one. It returns the settings for that.
func (r record) passOver(ctx context.Context, gitDir string, index []git.Entry, c config) (config, error) {
	exclude, _ := os.ReadFile(filepath.Join(gitDir, "info/exclude")) // there may be none
	sparse := []byte("/*")
	if c.value("core.sparsecheckout") == "true" {
		sparse, _ = os.ReadFile(filepath.Join(gitDir, sparseFile))
	}
	for _, name := range r.Covered {
		pattern := "/" + escapePattern(name)
		exclude, sparse = append(exclude, "\n"+pattern+"\n"...), append(sparse, "\n!"+pattern+"\n!"+pattern+"/**\n"...)
	}
	var tracked strings.Builder
	for _, e := range index {
		if e.Stage == "0" && r.covers(e.Path) {
			tracked.WriteString(e.Path + "\x00")
		}
	}
	if err := save(gitDir, "info/exclude", string(exclude)); err != nil || tracked.Len() == 0 {
		return nil, err
	}
	_, err := git.Pipe(ctx, filepath.Dir(gitDir), tracked.String(), "update-index", "--skip-worktree", "-z", "--stdin")
	return settings("core.sparsecheckout", "true", "core.sparsecheckoutcone", "false", "index.sparse", "false", "sparse.expectfilesoutsideofpatterns", "true"),
		errors.Join(err, save(gitDir, sparseFile, string(sparse)))
}

const sparseFile = "info/sparse-checkout"

// catchUp deals with the files that the program's git has changed in the index, and could not write.
// Trellis commits what it finds in a worktree of its own, so there it writes those that come from other people's commits, which it would otherwise undo.
func (r record) catchUp(ctx context.Context, dir string, changed []string, end state) (note string, _ error) {
	stale := slices.DeleteFunc(slices.Clone(changed), func(name string) bool { return below(name, r.Writable) && !r.covers(name) && !r.ReadOnly })
	if len(stale) > 0 && r.Own {
		theirs, err := r.othersFiles(ctx, dir, end)
		if err != nil {
			return "", err
		}
		staged := map[string]string{}
		for _, e := range end.index {
			staged[e.Path] = fmt.Sprintf("%s blob %s", e.Mode, e.Object)
		}
		stale = slices.DeleteFunc(stale, func(name string) bool {
			return slices.ContainsFunc(theirs, func(files map[string]string) bool { return files[name] == staged[name] }) && r.write(ctx, name, staged[name] != "") == nil
		})
	}
	if len(stale) == 0 {
		return "", nil
	}
	if r.Own {
		earlier, _ := os.ReadFile(filepath.Join(r.GitDir, staleFile)) // there is seldom one
		if err := save(r.GitDir, staleFile, string(earlier)+strings.Join(stale, "\x00")+"\x00"); err != nil {
			return "", err
		}
	}
	return fmt.Sprintf("in %s, git now has other contents for files that a sandboxed agent may not change, and which stay as they were: %s", r.Top, clip.Head(strings.Join(stale, ", "), 1000)), nil
}

// staleFile, in the git directory of a worktree that Trellis has made, lists the files that catchUp has left as they were.
const staleFile = "trellis-stale"

// CheckStale refuses while a file differs from what a confined program has staged for it, and could not write. A commit of all files would undo that.
func CheckStale(ctx context.Context, dir string) error {
	gitDir, _ := git.Run(ctx, dir, "rev-parse", "--absolute-git-dir") // it may be in no repository
	names, absent := os.ReadFile(filepath.Join(gitDir, staleFile))
	if gitDir == "" || absent != nil {
		return nil //nolint:nilerr // nothing is stale
	}
	top := git.Registered(gitDir)
	differ, err := git.List(ctx, top, "ls-files", "-z", "--modified", "--others")
	if err != nil {
		return err
	}
	stale := strings.Split(string(names), "\x00")
	if differ = slices.DeleteFunc(differ, func(name string) bool { return !slices.Contains(stale, name) }); len(differ) > 0 {
		return fmt.Errorf("the agent has given git its own version of files that a sandbox protects: %s; in %s, take that with git checkout -- FILE, or keep the old one with git add FILE",
			clip.Head(strings.Join(differ, ", "), 1000), top)
	}
	return os.Remove(filepath.Join(gitDir, staleFile))
}

// othersFiles returns the files of the newest commits that the program has built on and that were on no branch of an agent's, and those of their merge.
func (r record) othersFiles(ctx context.Context, dir string, end state) (all []map[string]string, _ error) {
	start := filepath.Join(dir, startDir)
	merging, _ := os.ReadFile(filepath.Join(dir, workDir, ".git/MERGE_HEAD")) // there is seldom one
	var bases []string
	for _, tip := range strings.Fields(r.Commit + " " + end.commit + " " + string(merging)) {
		if tip = git.Resolve(ctx, start, tip+"^{commit}"); tip == "" {
			continue
		}
		list, err := git.Run(ctx, start, "rev-list", "--boundary", tip, "--not", "--exclude=trellis*/*", "--branches", "--remotes", "--tags", "--")
		if err != nil {
			return nil, err
		} else if list == "" {
			bases = append(bases, tip)
		}
		for line := range strings.FieldsSeq(list) {
			if base, ok := strings.CutPrefix(line, "-"); ok {
				bases = append(bases, base)
			}
		}
	}
	if len(bases) == 0 {
		return nil, nil
	}
	newest, err := git.Run(ctx, start, append([]string{"merge-base", "--independent"}, bases...)...)
	versions := strings.Fields(newest)
	if len(versions) == 2 {
		// It fails for a conflict, and before git 2.38.
		if tree, failure := git.Run(ctx, start, "merge-tree", "--write-tree", versions[0], versions[1]); failure == nil {
			versions = []string{tree, versions[0], versions[1]}
		}
	}
	for _, commit := range versions {
		entries, failure := git.List(ctx, start, "ls-tree", "-r", "-z", commit)
		files := map[string]string{}
		for _, entry := range entries {
			about, name, _ := strings.Cut(entry, "\t")
			files[name] = about
		}
		all, err = append(all, files), errors.Join(err, failure)
	}
	return all, err
}

// write makes a file agree with the index.
func (r record) write(ctx context.Context, name string, present bool) error {
	if present {
		_, err := git.Run(ctx, r.Top, "checkout-index", "--force", "--", name)
		return err
	}
	top, err := os.OpenRoot(r.Top)
	if err != nil {
		return err
	}
	defer top.Close()
	return top.Remove(name)
}
