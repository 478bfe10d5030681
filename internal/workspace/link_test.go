package workspace_test

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/workspace"
)

func TestAMovedStoreKeepsItsWorktrees(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ move, repo, store string }{
		"alone":               {"mv repo/data moved", "repo", "moved/worktrees"},
		"with its repository": {"mv repo moved", "moved", "moved/data/worktrees"},
		"behind a link":       {"mv repo/data moved; ln -s ../moved repo/data", "repo", "repo/data/worktrees"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t, "submodule lib")
			s.sh(s.tree.Path, "echo a >a; echo x >lib/x")
			root, old := filepath.Dir(s.repo), s.tree.Path
			s.sh(root, c.move)
			s.repo, s.store = filepath.Join(root, c.repo), workspace.Store(filepath.Join(root, c.store))
			require.NoError(t, s.store.Repair())
			s.git("worktree", "prune")

			tree, err := s.store.Open(t.Context(), old)
			require.NoError(t, err)
			require.Equal(t, filepath.Join(tree.Path, "dir"), s.store.Locate(filepath.Join(old, "dir")))
			require.Equal(t, tree.Path, s.acquire("retry", 2, "coder", "work").Path)
			require.NoError(t, tree.Finish(t.Context(), "Do it"))
			s.sh(s.repo, "has a a; git merge -q $B; git submodule -q update --no-fetch; test -f lib/x")
			kept, err := s.store.Remove(t.Context(), "run")
			require.NoError(t, err)
			require.Empty(t, kept)
			require.NoDirExists(t, tree.Path)
		})
	}
}

func TestACopyLeavesTheOriginalAlone(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ script, original, repo, store string }{
		"alone":                  {"cp -R repo/data copy", "repo/data/worktrees", "repo", "copy/worktrees"},
		"with its repository":    {"cp -R repo copy", "repo/data/worktrees", "copy", "copy/data/worktrees"},
		"of one that then moved": {"cp -R repo/data copy; mv repo/data moved", "moved/worktrees", "repo", "copy/worktrees"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := mergedScene(t, "", "")
			root := filepath.Dir(s.repo)
			s.sh(root, c.script)
			original, duplicate := workspace.Store(filepath.Join(root, c.original)), workspace.Store(filepath.Join(root, c.store))
			require.NoError(t, original.Repair())
			state := func() []any {
				return []any{files(t, string(original)), files(t, filepath.Join(s.repo, ".git", "worktrees", "t1-1")), s.git("rev-parse", s.tree.Branch)}
			}
			before := state()

			require.NoError(t, duplicate.Repair())
			_, err := duplicate.Open(t.Context(), s.tree.Path)
			require.ErrorContains(t, err, "is a copy")
			own, err := duplicate.Acquire(t.Context(), filepath.Join(root, c.repo), s.tree.Owner)
			require.NoError(t, err)
			require.Equal(t, filepath.Join(string(duplicate), "run", "t1-2"), own.Path)
			kept, err := duplicate.Remove(t.Context(), "run")
			require.NoError(t, err)
			require.Empty(t, kept, "they are not the copy's to list")
			require.Equal(t, before, state())
		})
	}
}

func TestAnotherHostOpensAWorktreeWhereItIs(t *testing.T) {
	t.Parallel()
	s := newScene(t, "")
	tree, err := workspace.Store(t.TempDir()).Open(t.Context(), s.tree.Path)
	require.NoError(t, err)
	require.Equal(t, s.tree.Path, tree.Path)
}

func TestAWorktreeInUseIsKept(t *testing.T) {
	t.Parallel()
	s := mergedScene(t, "", "")
	release, err := s.tree.Use(t.Context())
	require.NoError(t, err)
	kept, err := s.store.Remove(t.Context(), "run")
	require.NoError(t, err)
	require.Equal(t, []string{s.tree.Path}, kept)
	release()
	kept, err = s.store.Remove(t.Context(), "run")
	require.NoError(t, err)
	require.Empty(t, kept)
}

func TestAWorktreeOfTheFirstRelease(t *testing.T) {
	t.Parallel()
	s := bareScene(t, "submodule lib")
	s.tree.Path, s.tree.Branch = filepath.Join(string(s.store), "run", "t1-1"), "trellis/run/t1-1"
	s.sh(s.repo, `git worktree add -q -b $B "$T"; echo '*' >data/worktrees/.gitignore; echo a >"$T/a"
cat >"$T.json" <<END
{"claim":{"run":"run","task":"t1","attempt":1,"key":"key","agent":"coder","work":"work"},
"path":"$T","branch":"$B","repository":"$W/.git","prefix":"","made":true,"finished":false}
END`)
	tree := s.acquire("retry", 2, "coder", "work")
	require.NoError(t, tree.Finish(t.Context(), "Do it"))
	s.sh(s.repo, "has a a; git merge -q $B")
	kept, err := s.store.Remove(t.Context(), "run")
	require.NoError(t, err)
	require.Empty(t, kept)
	require.NoDirExists(t, s.tree.Path)
}
