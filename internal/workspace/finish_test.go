package workspace_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/workspace"
)

func TestFinishPutsAllWorkOnTheBranch(t *testing.T) {
	t.Parallel()
	const edit, edited = "echo new >f", "has f new"
	const inLib = `is "$(git -C "$W/lib" show "$(git rev-parse "$B:lib"):extra")" extra`
	for name, c := range map[string]struct{ setup, agent, want string }{
		"a detached HEAD":             {"", "git checkout -q --detach; save a;" + edit, "has a a;" + edited},
		"a renamed branch":            {"", "git branch -m mine;" + edit, edited},
		"a side branch, merged":       {"", "git checkout -qb side; save a; git checkout -q $B; save b; git merge -q side", "has a a"},
		"a side branch, picked":       {"", "git checkout -qb side; save a; git checkout -q $B; save b; git cherry-pick side", "has a a"},
		"a side branch, deleted":      {"", "git checkout -qb side; save a; git checkout -q $B; git branch -D side;" + edit, edited},
		"a look at a person's branch": {"rival", "git checkout -q rival; git checkout -q $B;" + edit, edited},
		"an amended commit":           {"", "save a; git checkout -q HEAD~; git checkout -q $B; echo b >a; git commit -qa --amend", "has a b"},
		"a finished rebase":           {"rival", "save a; git rebase -q rival", "has a a; has f rival"},
		"a person's stash":            {"echo mine >f; git stash -q", edit, edited + "; git stash list | grep main"},
		"a stash that was popped":     {"", edit + "; git stash -q; git stash pop -q", edited},
		"a conflict, resolved":        {"rival", "save f ours; fails git merge rival;" + edit, edited + "; git merge-base --is-ancestor rival $B"},
		"a merge that keeps ours":     {"rival", "git merge -s ours --no-commit rival", "git merge-base --is-ancestor rival $B"},
		"markers as content":          {"", "echo '<<<<<<< x' >f", "has f '<<<<<<< x'"},
		"assume-unchanged":            {"", "git update-index --assume-unchanged f;" + edit, edited},
		"skip-worktree":               {"", "git update-index --skip-worktree f dir/g; rm dir/g;" + edit, edited + "; fails git show $B:dir/g"},
		"a sparse checkout":           {"save other/h; git sparse-checkout set dir", "mkdir out; echo x >out/x;" + edit, edited + "; has out/x x; has other/h other/h"},
		"a sparse index":              {"save other/h", "git sparse-checkout set --sparse-index; mkdir dir; echo x >dir/g", "has dir/g x; has other/h other/h"},
		"an ignored file":             {"", "echo x >a.log;" + edit, edited + "; fails git show $B:a.log"},
		"an ignored repository":       {"", "repo web.log;" + edit, edited},
		"a repository among files":    {"", "repo dir", "has dir/inner inner"},
		"a locked worktree":           {"", "git worktree lock .;" + edit, edited},
		"a branch called trellis":     {"git branch trellis; git branch trellis-runs", edit, edited},
		"a branch called as the run":  {"git branch trellis/run", edit, edited},
		"a folder of that name":       {"git branch trellis/run/t1-1/x", edit, edited},
		"a tag of that name":          {"git tag trellis/run/t1-1; save a", edit, edited + "; has a a"},
		"core.ignoreStat":             {"git config core.ignoreStat true", edit, edited},
		"core.autocrlf":               {"git config core.autocrlf true", `printf 'new\r\n' >f`, edited},
		"commit.gpgSign":              {"git config commit.gpgSign true; git config gpg.program false", edit, edited},
		"commit.cleanup":              {"git config commit.cleanup strip; git config core.commentChar D", edit, edited},
		"status.showUntrackedFiles":   {"git config status.showUntrackedFiles no", "echo a >a", "has a a"},
		"user.useConfigOnly":          {"git config user.useConfigOnly true; git config committer.name C; git config committer.email c@localhost", edit, edited},
		"a textconv that hides all":   {"git config diff.x.textconv true; save .gitattributes 'f diff=x'", edit, edited},
		"a filter":                    {"git config filter.x.clean 'tr a-z A-Z'; save .gitattributes 'a filter=x'", "echo a >a", "has a A"},
		"core.fsmonitor that sees nothing": {
			`printf '#!/bin/sh\nprintf "t\\0"' >../monitor; chmod +x ../monitor; git config core.fsmonitor "$W/../monitor"`,
			"git status; git status;" + edit, edited,
		},
		"a submodule is checked out": {"submodule lib; rm -rf ../lib", "cp lib/inner copy", "has copy inner; git diff --quiet main $B -- lib"},
		"a file in a submodule":      {"submodule lib", "echo extra >lib/extra", inLib + `; is "$(git status --porcelain)" ""`},
		"a commit in a submodule":    {"submodule lib", "git submodule update --init; (cd lib; save extra); git commit -qam Bump", inLib},
		"diff.ignoreSubmodules":      {"submodule lib; git config diff.ignoreSubmodules all; git config submodule.lib.ignore all", "echo extra >lib/extra", inLib},
		"submodule.recurse":          {"submodule lib; git config submodule.recurse true", "echo extra >lib/extra", inLib},
		"a submodule's submodule": {
			"submodule lib; (cd lib; submodule deep); git commit -qam Deep", "echo x >lib/deep/x",
			`is "$(git -C lib/deep show "$(git -C lib rev-parse "$(git rev-parse $B:lib):deep"):x")" x`,
		},
		"a pointer that a merge moved": {
			"submodule lib; git checkout -qb bump; (cd lib; save extra); git commit -qam Bump; git checkout -q main; git submodule -q update",
			"git merge -q bump;" + edit, inLib,
		},
		"a submodule not checked out":  {"submodule lib; git submodule -q deinit lib", edit, edited + "; git diff --quiet main $B -- lib"},
		"a submodule that was added":   {"repo ../lib", `git submodule -q add "$W/../lib" lib`, "git rev-parse $B:lib"},
		"a submodule that was removed": {"submodule lib", "git rm -q lib", "fails git rev-parse --verify $B:lib"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t, c.setup)
			before := files(t, s.repo)
			s.sh(s.tree.Path, c.agent)
			require.NoError(t, s.tree.Finish(t.Context(), "Do it"))
			tip := s.git("rev-parse", "refs/heads/"+s.tree.Branch)
			require.NoError(t, s.tree.Finish(t.Context(), "Do it again"))
			require.Equal(t, tip, s.git("rev-parse", "refs/heads/"+s.tree.Branch))
			s.sh(s.repo, c.want)
			require.Equal(t, before, files(t, s.repo))
		})
	}
}

func TestFinishSaysWhatIsInTheWay(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ setup, agent, want string }{
		"a nested repository":              {"", "repo web", "/web is a git repository"},
		"a nested one with no commit":      {"", "git init -q a/web; echo x >a/web/x", "/a/web is a git repository"},
		"a nested one in a file's place":   {"", "rm f; repo f", "/f is a git repository"},
		"a nested one that was added":      {"", "repo web; git add web; git commit -qm Web", "/web was added as a pointer"},
		"an empty submodule with files":    {"submodule lib; git submodule -q deinit lib", "echo x >lib/x", "/lib has files"},
		"a submodule of the agent's":       {"submodule lib; git submodule -q deinit lib", "git submodule -q update --init; cd lib; save x", "/lib has commits that exist only there"},
		"a submodule whose files are gone": {"submodule lib; git submodule -q deinit lib", "git submodule -q update --init; (cd lib; save x); git commit -qam Bump; git submodule -q deinit -f lib", "/lib has commits that exist only there"},
		"a stash in a submodule":           {"submodule lib", "cd lib; echo x >inner; git stash -q", "stash@{0}"},
		"a side branch in a submodule":     {"submodule lib", "cd lib; git checkout -qb side; save x; git checkout -q main", "on the branch side"},
		"commits on another branch":        {"", "git checkout -qb side; save a; git checkout -q $B", "on the branch side"},
		"commits on no branch":             {"git config core.logAllRefUpdates false", "git checkout -q --detach; save a; git checkout -q $B", "on no branch"},
		"a branch that lacks the work":     {"rival", "save a; git checkout -q rival; echo x >x", "does not contain the branch"},
		"an unborn branch":                 {"", "git checkout -q --orphan fresh", "has no commit"},
		"a branch deleted under HEAD":      {"", "git update-ref -d refs/heads/$B", "has no commit"},
		"a branch that a person is on":     {"", `git checkout -qb mine; save a; git -C "$W" checkout -q $B`, "is checked out in"},
		"a stash":                          {"", "echo x >f; git stash -q", "stash@{0}"},
		"a conflict":                       {"rival", "save f ours; fails git merge rival", "unresolved conflicts in f"},
		"a conflict that was staged":       {"rival", "save f ours; fails git merge rival; git add f", "unresolved conflicts in f"},
		"a conflict of a squash":           {"rival", "save f ours; fails git merge --squash rival; git add f", "unresolved conflicts in f"},
		"a conflict with a deletion":       {"rival", "git rm -q f; git commit -qm Gone; fails git merge rival", "unresolved conflicts in f"},
		"a conflict in a binary file":      {"save .gitattributes 'f binary'; rival", "save f ours; fails git merge rival", "unresolved conflicts in f"},
		"a conflict of a stash":            {"", "echo x >f; git stash -q; save f ours; fails git stash pop; git stash drop", "unresolved conflicts in f"},
		"a rebase":                         {"rival", "save f ours; fails git rebase rival", "git rebase is under way"},
		"a cherry-pick":                    {"rival", "save f ours; fails git cherry-pick rival", "git cherry-pick is under way"},
		"a revert":                         {"", "save f one; save f two; fails git revert HEAD~", "git revert is under way"},
		"a bisect":                         {"", "save a; save b; save c; git bisect start HEAD HEAD~3", "git bisect is under way"},
		"a stale index.lock":               {"", "echo x >f; touch $(git rev-parse --git-path index.lock)", "index.lock"},
		"a filter that fails":              {"git config filter.x.clean false; git config filter.x.required true; save .gitattributes 'a filter=x'", "echo a >a", "filter"},
		"core.safecrlf":                    {"git config core.autocrlf input; git config core.safecrlf true", `printf 'a\r\n' >a`, "CRLF"},
		"a .git that was deleted":          {"echo mine >mine", "rm .git; echo x >f", "no longer a worktree"},
		"a .git that was replaced":         {"", "rm .git; git init -q -b $B; save a", "no longer a worktree"},
		"a worktree that git has dropped":  {"", `rm -r "$W/.git/worktrees"; echo x >f`, "no longer a worktree"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t, c.setup)
			s.sh(s.tree.Path, c.agent)
			state := func() []any {
				return []any{files(t, s.tree.Path), files(t, s.repo), s.git("status", "--porcelain", "--branch"), s.git("for-each-ref", "refs/heads")}
			}
			before := state()
			require.ErrorContains(t, s.tree.Finish(t.Context(), "Do it"), c.want)
			require.Equal(t, before, state())
		})
	}
}

func TestFinishNamesADirectoryThatItCannotRead(t *testing.T) {
	t.Parallel()
	if os.Geteuid() == 0 {
		t.Skip("root reads every directory")
	}
	for _, dir := range []string{"new", "new/below", "dir"} {
		s := newScene(t, "")
		s.sh(s.tree.Path, "mkdir -p "+dir+"; echo x >"+dir+"/x; chmod 0 "+dir)
		err := s.tree.Finish(t.Context(), "Do it")
		s.sh(s.tree.Path, "chmod 700 "+dir)
		require.ErrorContains(t, err, dir+" cannot be read")
	}
}

func TestAWorkspaceBelowTheTop(t *testing.T) {
	t.Parallel()
	s := bareScene(t, "submodule lib; mkdir -p untracked out.log/in")
	for _, dir := range []string{"dir", "untracked"} {
		var err error
		s.tree, err = s.store.Acquire(t.Context(), filepath.Join(s.repo, dir), workspace.Owner{Run: "run", Task: dir})
		require.NoError(t, err)
		s.sh(s.tree.Dir(), "echo a >a; cp ../lib/inner ../above")
		require.NoError(t, s.tree.Finish(t.Context(), "Do it"))
		s.sh(s.repo, "has "+dir+"/a a; has above inner")
	}
	for _, dir := range []string{"out.log", "out.log/in"} {
		_, err := s.store.Acquire(t.Context(), filepath.Join(s.repo, dir), workspace.Owner{Run: "run", Task: "t1"})
		require.ErrorContains(t, err, "ignores it")
	}
}

func TestAcquireRefusesBeforeAnythingIsPaid(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ person, want string }{
		"an unborn branch":             {`cd "$W"; git checkout -q --orphan fresh`, "at least one commit"},
		"a .git that was deleted":      {"rm .git", "no longer a worktree"},
		"a lost worktree with commits": {`git checkout -q --detach; save a; rm -r "$T"`, "unmerged commits"},
		"a worktree that was moved":    {`cd "$W"; git worktree move "$T" ../moved`, "is checked out in"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t, "")
			s.sh(s.tree.Path, c.person)
			_, err := s.store.Acquire(t.Context(), s.repo, s.tree.Owner)
			require.ErrorContains(t, err, c.want)
		})
	}
}

func TestAForkSavesItsSubmoduleInTheWorkspace(t *testing.T) {
	t.Parallel()
	s := newScene(t, "submodule lib")
	s.sh(s.tree.Path, "echo a >lib/a")
	require.NoError(t, s.tree.Finish(t.Context(), "First"))
	var err error
	s.tree, err = s.store.Acquire(t.Context(), s.tree.Dir(), workspace.Owner{Run: "run", Task: "t2"})
	require.NoError(t, err)
	s.sh(s.tree.Path, "cp lib/a lib/b")
	require.NoError(t, s.tree.Finish(t.Context(), "Second"))
	s.sh(s.repo, `is "$(git -C lib show "$(git rev-parse $B:lib):b")" a`)
}
