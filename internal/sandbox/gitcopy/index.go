package gitcopy

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/trellis-flow/trellis/internal/workspace/git"
)

// emptyBlobs has the id of an empty file in each object format.
var emptyBlobs = []string{"e69de29bb2d1d6434b8b29ae775ad8c2e48c5391", "473a0f4c3be8a93681a267e3b1e9a7dcda1185436fe141f7749120a303721813"}

// indexLines returns the entries of each path, as update-index reads them.
func indexLines(index []git.Entry) map[string]string {
	byPath := map[string]string{}
	for _, e := range index {
		byPath[e.Path] += fmt.Sprintf("%s %s %s\t%s\x00", e.Mode, e.Object, e.Stage, e.Path)
	}
	return byPath
}

// changedPaths returns those that the program has staged, but for new ones that are better left untracked.
func (r record) changedPaths(ctx context.Context, start, end []git.Entry) []string {
	was, is, changed := indexLines(start), indexLines(end), map[string]bool{}
	for _, e := range slices.Concat(start, end) {
		if was[e.Path] != is[e.Path] && filepath.IsLocal(e.Path) {
			changed[e.Path] = true
		}
	}
	for _, e := range end {
		switch path := filepath.Join(r.Top, e.Path); {
		case !changed[e.Path]:
		case was[e.Path] == "" && slices.Contains(emptyBlobs, e.Object): // git add --intent-to-add
			if info, err := os.Lstat(path); err == nil && info.Size() > 0 {
				delete(changed, e.Path)
			}
		// The host's git looks into a repository that is staged, which an agent in another sandbox may have made.
		case e.Mode == git.GitlinkMode && !strings.HasPrefix(was[e.Path], git.GitlinkMode) && git.Exists(filepath.Join(path, ".git")):
			if unsafe, _, err := inspect(ctx, filepath.Join(path, ".git")); err != nil || len(unsafe) > 0 {
				delete(changed, e.Path)
			}
		}
	}
	return slices.Sorted(maps.Keys(changed))
}

// takeIndex stages what the program has. It goes through git, which refuses a path into a git directory, and leaves the other entries alone.
func (r record) takeIndex(ctx context.Context, changed []string, end []git.Entry) error {
	if len(changed) == 0 {
		return nil
	}
	is, none := indexLines(end), strings.Repeat("0", len(emptyBlobs[0]))
	if r.Format != "sha1" {
		none = strings.Repeat("0", len(emptyBlobs[1]))
	}
	var removed, added, sparse strings.Builder
	for _, name := range changed {
		fmt.Fprintf(&removed, "0 %s\t%s\x00", none, name)
		added.WriteString(is[name])
	}
	for _, e := range end {
		if _, found := slices.BinarySearch(changed, e.Path); found && e.SkipWorktree && !r.covers(e.Path) && !git.Exists(filepath.Join(r.Top, e.Path)) {
			sparse.WriteString(e.Path + "\x00")
		}
	}
	git.AwaitIndex(r.GitDir)
	_, err := git.Pipe(ctx, r.Top, removed.String()+added.String(), "update-index", "-z", "--index-info")
	if err == nil && sparse.Len() > 0 {
		_, err = git.Pipe(ctx, r.Top, sparse.String(), "update-index", "--skip-worktree", "-z", "--stdin")
	}
	return err
}
