package workspace_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/testkit/faketest"
	"github.com/trellis-flow/trellis/internal/workspace"
	"github.com/trellis-flow/trellis/internal/workspace/git"
)

// rig is a repository, with a store inside it as a data directory usually is.
type rig struct {
	t     *testing.T
	repo  string
	store workspace.Store
}

func newRig(t *testing.T) rig {
	repo := faketest.Repository(t, nil)
	return rig{t, repo, workspace.Store(filepath.Join(repo, "worktrees"))}
}

func (r rig) git(args ...string) string { return faketest.Git(r.t, r.repo, args...) }

func (r rig) acquire(key string, attempt int, agent, work string) *workspace.Tree {
	tree, err := r.store.Acquire(r.t.Context(), r.repo, workspace.Owner{Run: "run", Task: "t1", Attempt: attempt, Key: key, Agent: agent, Work: work})
	require.NoError(r.t, err)
	return tree
}

func (r rig) write(tree *workspace.Tree, name string) {
	require.NoError(r.t, os.WriteFile(filepath.Join(tree.Dir(), name), []byte(name), 0o600))
}

// finished returns a worktree whose branch adds one file.
func (r rig) finished(name string) *workspace.Tree {
	tree := r.acquire(name, 1, "coder", name)
	r.write(tree, name)
	require.NoError(r.t, tree.Finish(r.t.Context(), name))
	return tree
}

func TestWhoGetsAnEarlierWorktree(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	done, failed := r.finished("done"), r.acquire("failed", 1, "coder", "failed")
	r.write(failed, "half")
	taken := []string{done.Path, failed.Path}

	require.Equal(t, failed.Path, r.acquire("failed", 1, "coder", "failed").Path, "the same session")
	require.NotContains(t, taken, r.acquire("sibling", 1, "tester", "done").Path, "another session of that attempt")
	require.NotContains(t, taken, r.acquire("other", 2, "reviewer", "done").Path, "another agent's retry")
	require.Equal(t, done.Path, r.acquire("repeat", 2, "coder", "done").Path, "a retry of the same work")
	require.Equal(t, failed.Path, r.acquire("reworded", 2, "coder", "new").Path, "a retry with another prompt")
	require.FileExists(t, filepath.Join(failed.Dir(), "half"))
	require.NotContains(t, taken, r.acquire("third", 2, "coder", "done").Path, "none is handed out twice")
	require.Empty(t, r.git("status", "--porcelain"))
}

func TestALostDirectoryIsMadeAgainFromItsBranch(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	tree := r.finished("a")
	require.NoError(t, os.RemoveAll(tree.Path))
	_, err := r.store.Open(t.Context(), tree.Path)
	require.ErrorIs(t, err, os.ErrNotExist)
	require.Equal(t, tree.Branch, r.acquire("a", 1, "coder", "a").Branch)
	require.FileExists(t, filepath.Join(tree.Dir(), "a"))
}

func TestAnyRunIDGetsABranchOfItsOwn(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	paths := map[string]bool{}
	for _, run := range []string{"a.b", "a_b", "A_b", "a..b.lock"} {
		tree, err := r.store.Acquire(t.Context(), r.repo, workspace.Owner{Run: run, Task: "t1"})
		require.NoError(t, err)
		require.Regexp(t, `^trellis/[a-z0-9_-]+/t1-1$`, tree.Branch)
		paths[tree.Path] = true
	}
	require.Len(t, paths, 4)
}

func TestFinishFollowsAnAgentThatChangedBranch(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	tree := r.acquire("a", 1, "coder", "a")
	faketest.Git(t, tree.Path, "checkout", "--quiet", "-b", "mine")
	r.write(tree, "a")
	require.NoError(t, tree.Finish(t.Context(), "Add a"))
	require.Equal(t, "a", r.git("diff", "--name-only", "main", tree.Branch))

	faketest.Git(t, tree.Path, "checkout", "--quiet", "--detach", "main")
	require.ErrorContains(t, tree.Finish(t.Context(), "Lose a"), "does not contain the branch "+tree.Branch)
	require.Equal(t, "a", r.git("diff", "--name-only", "main", tree.Branch))
}

func TestRemoveKeepsAllThatIsUnmerged(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	merged, unmerged, dirty, detached := r.finished("merged"), r.finished("unmerged"), r.finished("dirty"), r.finished("detached")
	r.git("merge", merged.Branch, dirty.Branch, detached.Branch)
	r.write(dirty, "uncommitted")
	faketest.Git(t, detached.Path, "checkout", "--quiet", "--detach")
	faketest.Git(t, detached.Path, "commit", "--allow-empty", "--message", "On no branch")

	kept, err := r.store.Remove(t.Context(), "run")
	require.NoError(t, err)
	require.ElementsMatch(t, []string{unmerged.Path, dirty.Path, detached.Path}, kept)
	require.NoDirExists(t, merged.Path)
	require.Empty(t, r.git("branch", "--list", merged.Branch))
	require.NotContains(t, r.git("worktree", "list"), merged.Path)
}

// Not parallel: a fork while a hook is being written would make it a busy text file.
func TestOnlyAMergeRunsHooks(t *testing.T) {
	r := newRig(t)
	hooks, log := t.TempDir(), filepath.Join(t.TempDir(), "ran")
	for _, hook := range []string{"post-checkout", "pre-commit", "prepare-commit-msg", "post-commit", "post-merge"} {
		require.NoError(t, os.WriteFile(filepath.Join(hooks, hook), fmt.Appendf(nil, "#!/bin/sh\necho %s >>'%s'\n", hook, log), 0o700))
	}
	r.git("config", "core.hooksPath", hooks)
	tree := r.finished("a")
	require.NoFileExists(t, log)

	commit, _, err := git.Merge(t.Context(), r.repo, tree.Branch)
	require.NoError(t, err)
	require.Equal(t, r.git("rev-parse", tree.Branch), commit)
	ran, err := os.ReadFile(log)
	require.NoError(t, err)
	require.Equal(t, "post-merge\n", string(ran))
}
