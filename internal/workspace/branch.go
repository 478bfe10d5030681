package workspace

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/trellis-flow/trellis/internal/workspace/git"
)

// Branches are made under branchRoot. Git cannot have a branch and a folder of one name, so
// where a person's branch is in the way they are made under otherRoot, with a number if need be.
const (
	branchRoot = "trellis"
	otherRoot  = "trellis-runs"
)

func (t *Tree) ref() string { return "refs/heads/" + t.Branch }

// branchNames are in lower case, since a disk may ignore it.
type branchNames []string

func (t *Tree) branches(ctx context.Context) (branchNames, error) {
	out, err := git.RunBare(ctx, t.Repository, "for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads")
	return strings.Fields(strings.ToLower(out)), err
}

// folder returns where the branches of a run go.
func (b branchNames) folder(run string) string {
	root := branchRoot
	for n := 1; slices.Contains(b, root) || slices.Contains(b, root+"/"+run); n++ {
		if root = otherRoot; n > 1 {
			root = fmt.Sprintf("%s-%d", otherRoot, n)
		}
	}
	return root + "/" + run
}

// holds reports whether name is a branch, or a folder of branches.
func (b branchNames) holds(name string) bool {
	return slices.ContainsFunc(b, func(other string) bool { return other == name || strings.HasPrefix(other, name+"/") })
}

// checkedOutElsewhere returns another worktree that has the branch checked out, or "".
func (t *Tree) checkedOutElsewhere(ctx context.Context) (string, error) {
	list, err := git.RunBare(ctx, t.Repository, "worktree", "list", "--porcelain")
	for entry := range strings.SplitSeq(list, "\n\n") {
		lines := strings.Split(entry, "\n")
		path := strings.TrimPrefix(lines[0], "worktree ")
		if slices.Contains(lines, "branch "+t.ref()) && !t.isAt(path) {
			return path, nil
		}
	}
	return "", err
}

// checkBranchFree refuses to move the branch under a person who has checked it out.
func (t *Tree) checkBranchFree(ctx context.Context) error {
	path, err := t.checkedOutElsewhere(ctx)
	if path != "" {
		return fmt.Errorf("the branch %s is checked out in %s; check out another there", t.Branch, path)
	}
	return err
}

// merged reports whether commits are on a branch other than those that Trellis makes, or in the history of one of also.
func (t *Tree) merged(ctx context.Context, commits []string, also ...string) (bool, error) {
	unmerged, err := git.RunBare(ctx, t.Repository, slices.Concat([]string{"rev-list", "--max-count=1"}, commits,
		[]string{"--not", "--exclude=" + branchRoot + "/*", "--exclude=" + otherRoot + "*/*", "--branches", "--ignore-missing"}, also, []string{"--"})...)
	return err == nil && unmerged == "", err
}
