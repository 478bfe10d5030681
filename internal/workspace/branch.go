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

// branchNames are those that are taken. A pinned one is, so that it means one thing for as long as a run may use it.
type branchNames struct{ branches, pinned []string }

func (t *Tree) branches(ctx context.Context) (b branchNames, err error) {
	b.branches, b.pinned, err = git.Names(ctx, t.Repository)
	return b, err
}

// folder returns where the branches of a run go.
func (b branchNames) folder(run string) string {
	root := branchRoot
	for n := 1; slices.Contains(b.branches, root) || slices.Contains(b.branches, root+"/"+run); n++ {
		if root = otherRoot; n > 1 {
			root = fmt.Sprintf("%s-%d", otherRoot, n)
		}
	}
	return root + "/" + run
}

// holds reports whether name is a branch, or a folder of branches.
func (b branchNames) holds(name string) bool {
	return slices.Contains(b.pinned, name) ||
		slices.ContainsFunc(b.branches, func(other string) bool { return other == name || strings.HasPrefix(other, name+"/") })
}

// checkBranchFree refuses to move the branch under a person who has checked it out.
func (t *Tree) checkBranchFree(ctx context.Context) error {
	path, err := t.worktree().Elsewhere(ctx)
	if path != "" {
		return fmt.Errorf("the branch %s is checked out in %s; check out another there", t.Branch, path)
	}
	return err
}

// merged reports whether commits are on a branch other than those that Trellis makes, or in the history of one of also.
// For a session's, the branch of a run will do too, since that goes only once it is merged itself.
func (t *Tree) merged(ctx context.Context, commits []string, also ...string) (bool, error) {
	if !t.own {
		also = append(also, "--branches="+branchRoot+"*/*/"+runBranch+"*")
	}
	unmerged, err := git.RunBare(ctx, t.Repository, slices.Concat([]string{"rev-list", "--max-count=1"}, commits,
		[]string{"--not", "--exclude=" + branchRoot + "/*", "--exclude=" + otherRoot + "*/*", "--branches", "--ignore-missing"}, also, []string{"--"})...)
	return err == nil && unmerged == "", err
}
