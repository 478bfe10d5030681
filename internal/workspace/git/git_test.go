package git_test

import (
	"context"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/testkit/faketest"
	"github.com/trellis-flow/trellis/internal/workspace/git"
)

func TestRunIgnoresTheRepositoryOfACallingHook(t *testing.T) {
	mine, other := faketest.Repository(t, map[string]string{"mine": ""}), faketest.Repository(t, map[string]string{"other": ""})
	t.Setenv("GIT_DIR", filepath.Join(other, ".git"))
	t.Setenv("GIT_WORK_TREE", other)
	t.Setenv("GIT_INDEX_FILE", filepath.Join(other, ".git", "index"))
	files, err := git.Run(t.Context(), mine, "ls-files")
	require.NoError(t, err)
	require.Equal(t, "mine", files)
}

func TestAnErrorNamesTheCommandAndQuotesGit(t *testing.T) {
	t.Parallel()
	_, err := git.Run(t.Context(), faketest.Repository(t, nil), "-c", "user.name=A", "checkout", "nowhere")
	require.Regexp(t, `^git checkout: exit status 1: .*nowhere`, err)
}

func TestWorktreesShareOneLock(t *testing.T) {
	t.Parallel()
	repo, worktree := faketest.Repository(t, nil), filepath.Join(t.TempDir(), "w")
	faketest.Git(t, repo, "worktree", "add", worktree)
	_, unlock, err := git.Lock(t.Context(), repo)
	require.NoError(t, err)

	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	_, _, err = git.Lock(cancelled, worktree)
	require.ErrorIs(t, err, context.Canceled)

	unlock()
	_, unlock, err = git.Lock(t.Context(), worktree)
	require.NoError(t, err)
	unlock()
}
