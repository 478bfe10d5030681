package sandbox

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/trellis-flow/trellis/internal/workspace/git"
)

// judgePrefix begins the name of the copy of a directory in which package steps has a judge work.
const judgePrefix = "trellis-judge-"

// copiesOf returns the copies of paths that are to be hidden with them: those in the other checkouts of a repository, and in root if that is a judge's.
func copiesOf(paths []string, root string) (copies []string) {
	add := func(dir, name string) {
		if path := filepath.Join(dir, name); git.Exists(path) {
			copies = append(copies, path)
		}
	}
	for _, path := range paths {
		path = realPath(path)
		for top := checkoutOf(filepath.Dir(path)); top != ""; top = checkoutOf(filepath.Dir(top)) {
			for _, other := range checkoutsLike(top) {
				add(other, strings.TrimPrefix(path, top))
			}
		}
		// Nothing says which directory a judge's is a copy of.
		for rest, more := path, strings.HasPrefix(filepath.Base(root), judgePrefix); more; {
			if _, rest, more = strings.Cut(rest, "/"); more {
				add(root, rest)
			}
		}
	}
	return copies
}

// checkoutsLike returns all the checkouts of top's repository.
func checkoutsLike(top string) []string {
	common := filepath.Join(top, ".git")
	if gitDir := git.ReadLink(common); filepath.Base(filepath.Dir(gitDir)) == "worktrees" {
		common = filepath.Dir(filepath.Dir(gitDir))
	} else if gitDir != "" {
		common = gitDir
	}
	all := []string{top}
	if filepath.Base(common) == ".git" {
		all = append(all, filepath.Dir(common))
	}
	entries, _ := os.ReadDir(filepath.Join(common, "worktrees")) // there may be none
	for _, e := range entries {
		if dir := git.Registered(filepath.Join(common, "worktrees", e.Name())); dir != "" {
			all = append(all, dir)
		}
	}
	return all
}
