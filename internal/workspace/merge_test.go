package workspace_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/workspace/git"
)

// A mergeCase has an agent work, and then a person. Either the merge goes through, and the script
// merged passes; or it gives a conflict or an error that holds refused, and nothing has changed.
type mergeCase struct{ setup, agent, person, merged, refused string }

const (
	editF   = "echo new >f"
	mergedF = `is "$(cat f)" new; is "$(git show HEAD:f)" new; git merge-base --is-ancestor refs/heads/$B HEAD`
	failing = `printf '#!/bin/sh\nexit 1\n' >.git/hooks/pre-merge-commit; chmod +x .git/hooks/pre-merge-commit;`
)

var mergeCases = map[string]mergeCase{
	"edits elsewhere":             {agent: editF, person: "save a; echo mine >dir/g", merged: mergedF + `; is "$(cat dir/g)" mine`},
	"a detached HEAD":             {agent: editF, person: "git checkout -q --detach", merged: mergedF},
	"a tag of that name":          {agent: editF, person: "git tag $B", merged: mergedF},
	"a file that was touched":     {agent: editF, person: "save a; touch -t 200001010000 f", merged: mergedF},
	"merge.ff":                    {agent: editF, person: "save a; git config merge.ff only", merged: mergedF},
	"commit.gpgSign":              {agent: editF, person: "save a; git config commit.gpgSign true; git config gpg.program false", merged: mergedF},
	"pull.twohead":                {agent: editF, person: "save a; git config pull.twohead ours", merged: mergedF},
	"mergeOptions, strategy":      {agent: editF, person: "git checkout -qb a=b; save a; git config branch.a=b.mergeOptions '-s ours'", merged: mergedF},
	"a sparse checkout":           {agent: "echo x >dir/g", person: "save a; git sparse-checkout set", merged: `is "$(git show HEAD:dir/g)" x`},
	"a file for a directory":      {agent: "rm -r dir f; echo x >dir; mkdir f; echo y >f/y", person: "save a", merged: `is "$(cat dir f/y | xargs)" "x y"`},
	"a new submodule":             {setup: "repo ../lib", agent: `git submodule -q add "$W/../lib" lib`, person: "save a", merged: "git rev-parse HEAD:lib"},
	"a submodule follows":         {setup: "submodule lib", agent: "echo x >lib/x", person: "save a", merged: `is "$(cat lib/x)" x; is "$(git status --porcelain)" ""`},
	"a submodule with edits":      {setup: "submodule lib; git config submodule.recurse true", agent: "echo x >lib/inner", person: "echo mine >lib/inner", refused: "in the submodule lib"},
	"a submodule with a new file": {setup: "submodule lib", agent: "echo x >lib/x", person: "echo mine >lib/x", refused: "in the submodule lib"},

	"a conflict":                   {agent: editF, person: "save f mine; echo mine >dir/g", refused: "[f]"},
	"mergeOptions, one side":       {agent: editF, person: "save f mine; git config branch.main.mergeOptions -Xours", refused: "[f]"},
	"rerere":                       {agent: editF, person: "git config rerere.enabled true; git config rerere.autoUpdate true; save f mine; fails git merge $B; save f both; git reset -q --hard HEAD~", refused: "[f]"},
	"merge.autoStash":              {agent: editF, person: "git config merge.autoStash true; echo mine >f", refused: "overwrit"},
	"merge.autoStash, diverged":    {agent: editF, person: "git config merge.autoStash true; save a; echo mine >f", refused: "overwrit"},
	"a staged change":              {agent: editF, person: "save a; echo mine >dir/g; git add dir; echo more >dir/g", refused: "dir/g"},
	"assume-unchanged":             {agent: editF, person: "save a; git update-index --assume-unchanged f; echo mine >f; echo mine >dir/g", refused: "overwrit"},
	"skip-worktree":                {agent: editF, person: "save a; git update-index --skip-worktree f; echo mine >f; echo mine >dir/g", refused: "overwrit"},
	"an untracked file":            {agent: "echo x >x", person: "echo mine >x", refused: "overwrite x"},
	"an ignored file":              {agent: "save x.log", person: "echo mine >x.log", refused: "overwrite x.log"},
	"an ignored file, diverged":    {agent: "save x.log", person: "save a; echo mine >x.log", refused: "overwrite x.log"},
	"an ignored file as a parent":  {agent: "save x.log/y", person: "save a; echo mine >x.log", refused: "overwrite x.log"},
	"an ignored file in directory": {agent: "rm -r dir; echo x >dir", person: "save a; echo mine >dir/x.log", refused: "overwrite dir/x.log"},
	"a file for a submodule":       {setup: "submodule lib", agent: "git rm -q lib; echo x >lib", person: "echo mine >lib/x", refused: "submodule lib"},
	"a pointer with no files":      {agent: editF, person: `cd "$T"; repo web; git add web; git commit -qm Web`, refused: "web as a pointer"},
	"a merge":                      {setup: "rival", agent: "save a", person: "save f mine; fails git merge rival", refused: "under way"},
	"a rebase":                     {agent: editF, person: "save a; fails git rebase -x false HEAD~", refused: "git rebase is already under way"},
	"a bisect":                     {agent: editF, person: "save a; save b; save c; git bisect start HEAD HEAD~3", refused: "git bisect is already under way"},
	"a cherry-pick":                {setup: "rival", agent: "save a", person: "save f mine; fails git cherry-pick rival", refused: "git cherry-pick is already under way"},
	"an unborn branch":             {agent: editF, person: "git checkout -q --orphan fresh; echo mine >f", refused: "has no commit"},
	"a deleted branch":             {agent: editF, person: "git update-ref -d refs/heads/$B", refused: "no such branch"},
	"a stale index.lock":           {agent: editF, person: "save a; touch .git/index.lock", refused: "index.lock"},
	"a hook that refuses":          {agent: editF, person: failing + "save a; echo mine >dir/g", refused: "git merge"},
}

func (c mergeCase) run(t *testing.T) {
	s := newScene(t, c.setup)
	s.sh(s.tree.Path, c.agent)
	require.NoError(t, s.tree.Finish(t.Context(), "Do it"))
	s.sh(s.repo, c.person)
	state := func() []any {
		return []any{files(t, s.repo), s.git("status", "--porcelain=2", "--branch"), s.git("for-each-ref")}
	}
	before := state()
	commit, conflicts, err := git.Merge(t.Context(), s.repo, s.tree.Branch)
	if c.refused != "" {
		require.Equal(t, before, state())
		require.Contains(t, fmt.Sprint(conflicts, err), c.refused)
		return
	}
	require.NoError(t, err)
	require.Equal(t, s.git("rev-parse", "HEAD"), commit)
	s.sh(s.repo, c.merged)
}

func TestAMergeIsWholeOrChangesNothing(t *testing.T) {
	t.Parallel()
	for name, c := range mergeCases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c.run(t)
		})
	}
}

// Before 2.38, git merge-tree takes no options.
func TestAMergeWithAnOlderGit(t *testing.T) {
	program, err := exec.LookPath("git")
	require.NoError(t, err)
	bin := t.TempDir()
	script := "#!/bin/sh\ncase \"$*\" in *merge-tree*) exit 129;; esac\nexec '" + program + "' \"$@\"\n"
	require.NoError(t, os.WriteFile(filepath.Join(bin, "git"), []byte(script), 0o700))
	t.Setenv("PATH", bin+":"+os.Getenv("PATH"))
	for name := range strings.SplitSeq("edits elsewhere;a conflict;mergeOptions, one side;rerere;merge.autoStash;an ignored file, diverged", ";") {
		t.Run(name, mergeCases[name].run)
	}
}

func TestTheEnvironmentDoesNotRedirectGit(t *testing.T) {
	s := newScene(t, "submodule lib; repo ../other")
	s.sh(s.tree.Path, editF+"; echo x >lib/x")
	other := filepath.Join(s.repo, "..", "other", ".git")
	t.Run("from a hook", func(t *testing.T) {
		for name, value := range map[string]string{
			"GIT_DIR": other, "GIT_COMMON_DIR": other, "GIT_WORK_TREE": filepath.Dir(other), "GIT_INDEX_FILE": filepath.Join(other, "index"),
			"GIT_OBJECT_DIRECTORY": filepath.Join(other, "objects"), "GIT_NAMESPACE": "n", "GIT_LITERAL_PATHSPECS": "1", "LC_ALL": "C.UTF-8", "LANGUAGE": "de",
		} {
			t.Setenv(name, value)
		}
		require.NoError(t, s.tree.Finish(t.Context(), "Do it"))
		_, _, err := git.Merge(t.Context(), s.repo, s.tree.Branch)
		require.NoError(t, err)
	})
	s.sh(s.repo, mergedF+`; is "$(cat lib/x)" x; git fsck`)
}
