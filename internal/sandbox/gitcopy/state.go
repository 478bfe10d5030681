package gitcopy

import (
	"context"
	"strings"

	"github.com/trellis-flow/trellis/internal/workspace/git"
)

// Folder holds every Options.Refs.
const Folder = "refs/trellis/sandbox/"

const stashRef = "refs/stash"

// state is what a git directory says of its checkout.
type state struct {
	// branch is "" if HEAD is detached, and commit if the branch has none.
	branch, commit string
	// refs has the object of each, and symbolic the target of those that have one.
	refs, symbolic map[string]string
	index          []git.Entry
	// stash has its oldest entry first.
	stash []string
}

func readState(ctx context.Context, top string) (s state, err error) {
	s.branch, _ = git.Run(ctx, top, "symbolic-ref", "--quiet", "HEAD") // it fails for one that is detached
	s.commit, s.refs, s.symbolic = git.Resolve(ctx, top, "HEAD^{commit}"), map[string]string{}, map[string]string{}
	list, err := git.Run(ctx, top, "for-each-ref", "--format=%(objectname) %(refname) %(symref)")
	if err != nil {
		return s, err
	}
	for line := range strings.Lines(list) {
		f := strings.Split(strings.TrimSuffix(line, "\n"), " ")
		s.refs[f[1]], s.symbolic[f[1]] = f[0], f[2]
	}
	s.index, err = git.Index(ctx, top)
	return s, err
}

// take returns the refs in a folder, by the rest of their names.
func (s state) take(folder string) map[string]string {
	found := map[string]string{}
	for name, object := range s.refs {
		if rest, ok := strings.CutPrefix(name, folder); ok {
			found[rest] = object
		}
	}
	return found
}
