package workspace_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/workspace/git"
)

// mergedScene has a worktree whose work is on main.
func mergedScene(t *testing.T, setup, agent string) *scene {
	s := newScene(t, setup)
	s.sh(s.tree.Path, "echo a >a;"+agent)
	require.NoError(t, s.tree.Finish(t.Context(), "Do it"))
	_, _, err := git.Merge(t.Context(), s.repo, s.tree.Branch)
	require.NoError(t, err)
	return s
}

func TestRemoveKeepsWhatExistsOnlyThere(t *testing.T) {
	t.Parallel()
	const noLib = "submodule lib; git submodule -q deinit lib"
	for name, c := range map[string]struct{ setup, then string }{
		"an untracked file":                 {"git config status.showUntrackedFiles no", "echo x >x"},
		"an ignored file":                   {"", "echo x >x.log"},
		"assume-unchanged":                  {"", "git update-index --assume-unchanged f; echo x >f"},
		"skip-worktree":                     {"", "git update-index --skip-worktree f; echo x >f"},
		"a file outside a sparse checkout":  {"", "git sparse-checkout set; mkdir dir; echo x >dir/g"},
		"a staged change":                   {"", "echo x >f; git add f; echo f >f"},
		"a commit under another root":       {"git branch trellis", "save x"},
		"a commit left on no branch":        {"", "git checkout -q --detach; save x; git checkout -q $B"},
		"a ref of the worktree's own":       {"", "save x; git update-ref refs/worktree/x HEAD; git reset -q --hard HEAD~"},
		"an unmerged branch behind a tag":   {"", "git tag $B; save x; git checkout -q --detach main"},
		"a rebase":                          {"", "fails git rebase -x false HEAD~"},
		"a lock":                            {"", "git worktree lock ."},
		"a .git that was deleted":           {"", "rm .git; echo x >f"},
		"a lost directory with commits":     {"", `git checkout -q --detach; save x; rm -r "$T"`},
		"a lost directory with an index":    {"", `echo x >f; git add f; rm -r "$T"`},
		"a worktree that was moved":         {"", `cd "$W"; git worktree move "$T" ../moved`},
		"a nested repository, as a pointer": {"", `repo web; git add web; git commit -qm Web; git -C "$W" merge -q $B`},
		"a nested history":                  {"", `git init -q dir; (cd dir; git add .; git commit -qm History)`},
		"a file in an empty submodule":      {noLib, "echo x >lib/x"},
		"a file in a submodule":             {"submodule lib; git config diff.ignoreSubmodules all", "echo x >lib/x"},
		"a branch in a submodule":           {"submodule lib", "cd lib; git checkout -qb side; save x; git checkout -q main"},
		"a stash in a submodule":            {"submodule lib", "cd lib; echo x >inner; git stash -q"},
		"a commit in the agent's submodule": {noLib, `git submodule -q update --init; (cd lib; save x); git commit -qam Bump; git -C "$W" merge -q $B`},
		"a submodule whose files are gone":  {noLib, "git submodule -q update --init; (cd lib; save x); git submodule -q deinit -f lib"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := mergedScene(t, c.setup, "")
			s.sh(s.tree.Path, c.then)
			state := func() []any {
				return []any{files(t, string(s.store)), s.git("for-each-ref"), s.git("worktree", "list", "--porcelain")}
			}
			before := state()
			kept, _ := s.store.Remove(t.Context(), "run")
			require.Equal(t, []string{s.tree.Path}, kept)
			require.Equal(t, before, state())
		})
	}
}

func TestRemoveDeletesWhatExistsElsewhere(t *testing.T) {
	t.Parallel()
	const begun = `mkdir "$T.removed"; mv "$T" "$T.removed/files"; cd "$W";`
	for name, c := range map[string]struct{ setup, agent, then, want string }{
		"a branch under another root": {setup: "git branch trellis"},
		"safe.bareRepository":         {setup: "git config safe.bareRepository explicit"},
		"a sparse checkout":           {then: "git sparse-checkout set"},
		"a stash, which is shared":    {then: "echo x >f; git stash -q", want: "git stash pop"},
		"a deleted branch":            {then: "git checkout -q --detach; git branch -D $B"},
		"a lost directory":            {then: `rm -r "$T"`},
		"a worktree that git removed": {then: `cd "$W"; git worktree remove "$T"`},
		"a submodule's work":          {setup: "submodule lib", agent: "echo x >lib/x", want: `cd lib; git gc -q --prune=now; git fsck; is "$(git show HEAD:x)" x`},
		"the agent's submodule":       {setup: "submodule lib; git submodule -q deinit lib", agent: "git submodule -q update --init"},
		"interrupted at once":         {then: `mkdir "$T.removed"`},
		"interrupted in git's files":  {then: begun + "rm .git/worktrees/*/index .git/worktrees/*/HEAD"},
		"interrupted in the files":    {then: begun + `rm -r .git/worktrees "$T.removed/files/f"; git branch -D $B`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := mergedScene(t, c.setup, c.agent)
			s.sh(s.tree.Path, c.then)
			for range 2 {
				kept, err := s.store.Remove(t.Context(), "run")
				require.NoError(t, err)
				require.Empty(t, kept)
			}
			require.NoDirExists(t, filepath.Dir(s.tree.Path))
			left, _ := os.ReadDir(filepath.Join(s.repo, ".git", "worktrees"))
			require.Empty(t, left)
			s.sh(s.repo, `fails git show-ref $B; is "$(cat a)" a;`+c.want)
		})
	}
}
