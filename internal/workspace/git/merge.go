package git

import (
	"context"
	"errors"
	"strings"
)

// Merge merges a branch into the one that is checked out in dir, and returns the new HEAD. If files conflict,
// it undoes the merge and returns their names. The branch is a person's, so the repository's hooks run.
func Merge(ctx context.Context, dir, branch string) (commit string, conflicts []string, err error) {
	_, unlock, err := Lock(ctx, dir)
	if err != nil {
		return "", nil, err
	}
	defer unlock()
	if merging(ctx, dir) {
		return "", nil, errors.New("a merge is already under way there; finish it, or run git merge --abort")
	}
	args := WithIdentity(ctx, dir, "merge", "--quiet", "--ff", "--commit", "--no-squash", "--no-edit", "--no-gpg-sign", "--", branch)
	_, failure := runWithHooks(ctx, dir, args...)
	if failure == nil {
		commit, err = Run(ctx, dir, "rev-parse", "HEAD")
		return commit, nil, err
	}
	if !merging(ctx, dir) {
		return "", nil, failure
	}
	names, err := Run(ctx, dir, "diff", "--name-only", "--no-relative", "--diff-filter=U", "-z")
	if _, undo := runWithHooks(ctx, dir, "merge", "--abort"); err != nil || undo != nil || names == "" {
		return "", nil, errors.Join(failure, err, undo)
	}
	return "", strings.Split(strings.TrimSuffix(names, "\x00"), "\x00"), nil
}

func merging(ctx context.Context, dir string) bool {
	_, err := Run(ctx, dir, "rev-parse", "--quiet", "--verify", "MERGE_HEAD")
	return err == nil
}
