package workspace_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/blob"
	"github.com/trellis-flow/trellis/internal/settings"
	"github.com/trellis-flow/trellis/internal/testkit/faketest"
	"github.com/trellis-flow/trellis/internal/view"
	"github.com/trellis-flow/trellis/internal/wire"
	"github.com/trellis-flow/trellis/internal/workspace"
	"github.com/trellis-flow/trellis/internal/workspace/git"
)

// host is a scene with a host's Worktrees.
type host struct {
	*scene
	*workspace.Worktrees
}

func newHost(t *testing.T, setup string, set settings.Worktrees) host {
	s := bareScene(t, setup)
	s.repo, _ = filepath.EvalSymlinks(s.repo)
	s.store = workspace.Store(filepath.Join(t.TempDir(), "worktrees"))
	return host{s, &workspace.Worktrees{Host: "one", Sessions: s.store, Settings: set, Values: blob.Values{Store: blob.Dir(t.TempDir())}}}
}

// create makes a run's worktree, which becomes the scene's.
func (h host) create(run, dir string) wire.TaskRef {
	h.t.Helper()
	var err error
	h.tree, err = h.Create(h.t.Context(), run, workspace.Start{Dir: dir})
	require.NoError(h.t, err)
	return wire.TaskRef{Run: run, Worktree: h.tree.Path, Branch: h.tree.Branch, Workspace: h.tree.Dir()}
}

func (h host) paths(w *workspace.Worktrees) (paths []string) {
	all, err := w.List(h.t.Context(), "")
	require.NoError(h.t, err)
	for _, t := range all {
		paths = append(paths, t.Path)
	}
	return paths
}

func (h host) log(run string) (text string) {
	entries, err := blob.ReadJSON[wire.LogEntry](h.t.Context(), h.Values, run, wire.LogStream)
	require.NoError(h.t, err)
	for _, e := range entries {
		text += e.Text + "\n"
	}
	return text
}

func TestARunsWorktree(t *testing.T) {
	t.Parallel()
	h := newHost(t, "echo mine >f", settings.Worktrees{})
	ref := h.create("run", filepath.Join(h.repo, "dir"))
	require.Equal(t, filepath.Join(h.repo, ".trellis-work", "run", "dir"), ref.Workspace)
	require.Equal(t, "trellis/run/work", h.tree.Branch)
	require.Equal(t, "M f", h.git("status", "--porcelain"))

	h.sh(h.repo, "git clean -qfdx; echo new >$T/dir/new")
	require.NoError(t, h.Prepare(t.Context(), ref))
	for range 2 {
		require.NoError(t, h.Commit(t.Context(), ref, "Do it"))
	}
	h.sh(h.repo, `has dir/new new; has f f; is "$(git rev-list --count main..$B)" 1; is "$(git status --porcelain)" " M f"`)

	first := h.tree
	inner := h.create("inner", ref.Workspace)
	require.Equal(t, filepath.Join(h.repo, ".trellis-work", "inner"), inner.Worktree, "it is not nested")
	require.FileExists(t, filepath.Join(inner.Workspace, "new"))

	session, err := h.Acquire(t.Context(), ref.Workspace, workspace.Owner{Run: "run", Task: "t1"}, nil)
	require.NoError(t, err)
	require.Equal(t, "trellis/run/t1-1", session.Branch)
	require.Zero(t, session.Inspect(t.Context()), "its commits are on the run's branch")
	require.Equal(t, "unmerged commits", first.Inspect(t.Context()).Holds)

	require.NoError(t, os.Remove(filepath.Join(inner.Worktree, ".git")))
	require.ErrorContains(t, h.Prepare(t.Context(), inner), "no longer a git worktree")
	require.NoError(t, os.RemoveAll(inner.Worktree))
	require.ErrorContains(t, h.Prepare(t.Context(), inner), "is gone")
}

func TestWhereARunsWorktreeGoes(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ setup, dir, home, refusal string }{
		"a submodule":       {setup: "submodule lib", dir: "lib", home: "lib"},
		"a bare repository": {setup: "git clone -q --bare . ../bare; git -C ../bare worktree add -q ../linked", dir: "../linked", home: "../bare"},
		"a separate one":    {setup: "git init -q --separate-git-dir ../apart", dir: "dir", home: "."},
		"no repository":     {setup: "mkdir ../plain", dir: "../plain", refusal: "must be in a repository"},
		"an unborn branch":  {setup: "git checkout -q --orphan new", refusal: "needs at least one commit"},
		"an ignored one":    {setup: "mkdir a.log", dir: "a.log", refusal: "ignores it"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := newHost(t, c.setup, settings.Worktrees{})
			tree, err := h.Create(t.Context(), "run", workspace.Start{Dir: filepath.Join(h.repo, c.dir)})
			if c.refusal != "" {
				require.ErrorContains(t, err, c.refusal)
				require.Equal(t, view.CodeInvalid, view.CodeOf(err))
				return
			}
			require.NoError(t, err)
			require.Equal(t, filepath.Join(h.repo, c.home, ".trellis-work", "run"), tree.Path)
			require.NoError(t, h.Commit(t.Context(), wire.TaskRef{Run: "run", Worktree: tree.Path}, "Nothing"))
			require.NoError(t, h.Abandon(t.Context(), "run"))
			require.NoDirExists(t, tree.Path)
		})
	}
}

func TestRivalsShareAWorktreeAndALaterRunDoesNot(t *testing.T) {
	t.Parallel()
	h := newHost(t, "", settings.Worktrees{})
	var rivals sync.WaitGroup
	for range 3 {
		rivals.Go(func() {
			_, err := h.Create(t.Context(), "run", workspace.Start{Dir: h.repo})
			assert.NoError(t, err)
		})
	}
	rivals.Wait()
	first := h.create("run", h.repo)
	require.Equal(t, []string{first.Worktree}, h.paths(h.Worktrees))

	require.NotEqual(t, first.Worktree, h.create("run", filepath.Join(h.repo, "dir")).Worktree, "another request has another start")
	require.NoError(t, h.Settle(t.Context(), "run", first.Workspace))
	require.Equal(t, []string{first.Worktree}, h.paths(h.Worktrees))

	require.NoError(t, h.Values.Delete(t.Context(), "run")) // by a host that cannot see the repository
	require.Equal(t, first.Worktree+".2", h.create("run", h.repo).Worktree)
	require.Equal(t, "trellis/run/work-2", h.tree.Branch)
	require.NoError(t, h.Abandon(t.Context(), "run"))
	require.Equal(t, []string{first.Worktree}, h.paths(h.Worktrees))
}

func TestAForksWorktree(t *testing.T) {
	t.Parallel()
	h := newHost(t, "save later", settings.Worktrees{})
	start := workspace.Start{Dir: filepath.Join(h.repo, "gone"), Repository: filepath.Join(h.repo, ".git"), Prefix: "dir/", Commit: h.git("rev-parse", "HEAD~")}
	start.Fill = func(string) error { return errors.New("no room") }
	_, err := h.Create(t.Context(), "fork", start)
	require.ErrorContains(t, err, "no room")
	require.Equal(t, "refs/heads/main", h.git("for-each-ref", "--format=%(refname)"))

	start.Fill = func(top string) error { return os.WriteFile(filepath.Join(top, "filled"), nil, 0o600) }
	h.tree, err = h.Create(t.Context(), "fork", start)
	require.NoError(t, err)
	h.sh(h.tree.Dir(), `test -f g; test ! -e ../later; is "$(git status --porcelain)" "?? filled"; is $B trellis/fork/work`)

	start.Commit = ""
	h.tree, err = h.Create(t.Context(), "unborn", start)
	require.NoError(t, err)
	require.NoError(t, h.Commit(t.Context(), wire.TaskRef{Run: "unborn", Worktree: h.tree.Path}, "Fill"))
	require.Equal(t, "filled", h.git("ls-tree", "-r", "--name-only", h.tree.Branch))

	start.Commit = strings.Repeat("1", 40)
	_, err = h.Create(t.Context(), "lost", start)
	require.Equal(t, view.CodeConflict, view.CodeOf(err))
}

func TestWhichHostsListAWorktree(t *testing.T) {
	t.Parallel()
	h := newHost(t, "", settings.Worktrees{})
	own := h.create("run", h.repo).Worktree
	session, err := h.Acquire(t.Context(), h.repo, workspace.Owner{Run: "run", Task: "t1"}, nil)
	require.NoError(t, err)
	other := func(id string, values blob.Values) *workspace.Worktrees {
		return &workspace.Worktrees{Host: id, Sessions: workspace.Store(filepath.Join(t.TempDir(), "worktrees")), Values: values}
	}
	require.Equal(t, []string{session.Path, own}, h.paths(other("two", h.Values)))
	require.Empty(t, h.paths(other("one", h.Values)), "a copy of the data directory")

	stranger := other("three", blob.Values{Store: blob.Dir(t.TempDir())})
	tree, err := stranger.Create(t.Context(), "run", workspace.Start{Dir: h.repo})
	require.NoError(t, err)
	require.Equal(t, []string{tree.Path}, h.paths(stranger))
	require.Equal(t, []string{session.Path, own}, h.paths(h.Worktrees))
}

func TestFrom(t *testing.T) {
	t.Parallel()
	h := newHost(t, "rival; git tag rival main", settings.Worktrees{})
	acquire := func(key string, attempt int, from string) (*workspace.Tree, error) {
		return h.Acquire(t.Context(), h.repo, workspace.Owner{Run: "run", Task: "t1", Key: key, Attempt: attempt, From: from}, nil)
	}
	first, err := acquire("a", 1, "rival")
	require.NoError(t, err)
	require.Equal(t, "rival", h.git("show", first.Branch+":f"))
	other, err := acquire("b", 2, "")
	require.NoError(t, err)
	require.NotEqual(t, first.Path, other.Path, "a retry from elsewhere")
	again, err := acquire("c", 2, "rival")
	require.NoError(t, err)
	require.Equal(t, first.Path, again.Path)
	_, err = acquire("d", 2, "--nothing")
	require.ErrorContains(t, err, `no branch or commit "--nothing"`)

	require.NoError(t, again.MarkDeleted(nil))
	later, err := acquire("e", 3, "rival")
	require.NoError(t, err)
	require.NotEqual(t, first.Path, later.Path, "that of a deleted run")
}

func TestDiscard(t *testing.T) {
	t.Parallel()
	h := newHost(t, "", settings.Worktrees{})
	work := func(o workspace.Owner) (commit string) {
		var err error
		h.tree, err = h.Acquire(t.Context(), filepath.Join(h.repo, "dir"), o, nil)
		require.NoError(t, err)
		h.sh(h.tree.Path, "save "+o.Key+"; echo x >uncommitted")
		return h.git("rev-parse", h.tree.Branch)
	}
	discard := func(task wire.TaskRef, commit string) string {
		task.Workspace = h.repo
		left, err := git.Discard(t.Context(), task, h.tree.Dir(), h.tree.Branch, commit)
		require.NoError(t, err)
		return left
	}
	run, fork := wire.TaskRef{Run: "run"}, wire.TaskRef{Run: "fork", Fork: &wire.Fork{Run: "fork"}}
	means := func(task wire.TaskRef, branch string) string {
		return git.Commit(t.Context(), h.repo, git.Meaning(t.Context(), h.repo, task, branch))
	}
	early := work(workspace.Owner{Run: "run", Task: "t1", Key: "a"})
	first := h.tree
	require.NoError(t, h.Pin(t.Context(), "fork", first.Repository, first.Branch, early))
	h.sh(first.Path, "save more")
	late := h.git("rev-parse", first.Branch)
	require.Equal(t, early, means(wire.TaskRef{Run: "child", Fork: fork.Fork}, first.Branch))
	require.Equal(t, late, means(run, first.Branch))
	require.Contains(t, discard(fork, early), "a fork leaves alone")

	h.sh(h.repo, "git worktree lock $T")
	_, err := git.Discard(t.Context(), run, first.Dir(), first.Branch, early)
	require.ErrorContains(t, err, "locked")
	h.sh(h.repo, "git worktree unlock $T")
	release, err := first.Use(t.Context())
	require.NoError(t, err)
	brief, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, err = git.Discard(brief, run, first.Dir(), first.Branch, early)
	require.ErrorIs(t, err, context.DeadlineExceeded)
	release()

	for range 2 {
		require.Empty(t, discard(run, early))
	}
	h.sh(h.repo, `test ! -e $T; fails git show-ref -q --verify refs/heads/$B; git gc -q --prune=now`)
	require.Equal(t, late, means(run, first.Branch))
	require.Empty(t, means(wire.TaskRef{Run: "other"}, first.Branch))
	work(workspace.Owner{Run: "run", Task: "t1", Key: "b"})
	require.Equal(t, "trellis/run/t1-2", h.tree.Branch, "a discarded name stays taken")
	require.Empty(t, discard(fork, work(workspace.Owner{Run: "child", Task: "t1", Key: "c", Fork: "fork"})))
	require.NoDirExists(t, h.tree.Path)

	require.NoError(t, errors.Join(h.Unpin(t.Context(), "run"), h.Unpin(t.Context(), "fork")))
	require.Empty(t, h.git("for-each-ref", "refs/trellis"))
	work(workspace.Owner{Run: "run", Task: "t1", Key: "d"})
	require.Equal(t, first.Path, h.tree.Path)
	require.Contains(t, discard(run, late), "a later branch")
}

func TestCopyAndSetup(t *testing.T) {
	t.Parallel()
	h := newHost(t, `save .gitignore "$(printf '.env\n*.log\ndeps\nkeys')"; echo secret >.env; echo s >dir/.env; echo x >loose; echo x >other.log
		mkdir keys; echo k >keys/k; ln -s k keys/link`, settings.Worktrees{
		Copy:  []string{"**/.env", "keys", "loose", "absent"},
		Setup: []string{"sh", "-ec", `cat .env; mkdir -p deps; echo d >deps/d; echo lock >lock; test -e ../ready || { echo not ready >&2; exit 3; }; echo >>../count`},
	})
	ref := h.create("run", h.repo)
	h.sh(ref.Worktree, `is "$(cat .env dir/.env keys/k | xargs)" "secret s k"; is "$(readlink keys/link)" k; test ! -e loose; test ! -e other.log; test ! -e deps`)
	require.Contains(t, h.log("run"), "leaves out loose")
	require.Regexp(t, `(?s)worktrees.setup.*exit status 3.*not ready`, h.Prepare(t.Context(), ref))
	h.sh(ref.Worktree, "touch ../ready")
	var steps sync.WaitGroup
	for range 3 {
		steps.Go(func() { assert.NoError(t, h.Prepare(t.Context(), ref)) })
	}
	steps.Wait()
	h.sh(ref.Worktree, `is "$(wc -l <../count | xargs)" 1`)
	require.Contains(t, h.log("run"), "setup: secret\n")

	for _, c := range [][2]string{
		{"mkdir -p .workbench/.chains; echo '*' >.workbench/.gitignore; echo 1 >.workbench/.chains/lock", ""},
		{"echo changed >deps/d", "ignored files, such as deps/d"},
		{"rm deps/d; echo mine >deps/new", "ignored files, such as deps/new"},
		{"rm deps/new; echo changed >.env", "ignored files, such as .env"},
		{"rm .env; echo changed >lock", "uncommitted changes, such as lock"},
		{"echo lock >lock", ""},
	} {
		h.sh(ref.Worktree, c[0])
		require.Equal(t, c[1], h.tree.Inspect(t.Context()).Holds, c[0])
	}
	require.NoError(t, h.Abandon(t.Context(), "run"))
	require.DirExists(t, ref.Worktree, "a step has run in it")
	kept, err := h.tree.Remove(t.Context(), false)
	require.NoError(t, err)
	require.Zero(t, kept)
	require.NoDirExists(t, ref.Worktree)
}

func TestWhatSetupChangedIsCommittedOnlyIfItIsChangedAgain(t *testing.T) {
	t.Parallel()
	h := newHost(t, "", settings.Worktrees{Setup: []string{"sh", "-ec", `echo setup >>f; rm dir/g; echo 1 >lock; echo 1 >made; echo 1 >x.log`}})
	ref := h.create("run", h.repo)
	require.NoError(t, h.Prepare(t.Context(), ref))
	require.Contains(t, h.log("run"), "does not ignore, such as dir/g")
	h.sh(ref.Worktree, "echo 2 >lock; echo 1 >work")
	require.NoError(t, h.Commit(t.Context(), ref, "Work"))
	h.sh(h.repo, `is "$(git diff --name-only main "$B" | xargs)" "lock work"; git merge -q "$B"`)
	require.Zero(t, h.tree.Inspect(t.Context()))
}

func TestAWorktreeThatWasPutBackByHandIsCommitted(t *testing.T) {
	t.Parallel()
	h := newHost(t, "", settings.Worktrees{})
	ref := h.create("run", h.repo)
	_, err := h.tree.Remove(t.Context(), true)
	require.NoError(t, err)
	require.Equal(t, ref.Worktree, workspace.Removed(ref.Workspace+"/dir"))
	h.sh(h.repo, `git worktree add -q -b "$B" "$T"; echo work >"$T/work"`)
	require.NoError(t, h.Commit(t.Context(), ref, "Work"))
	h.sh(h.repo, "has work work")
}

func TestTouchedSince(t *testing.T) {
	t.Parallel()
	s, then := newScene(t, ""), time.Now().Add(time.Hour)
	require.False(t, s.tree.TouchedSince(then))
	require.NoError(t, os.Chtimes(filepath.Join(s.tree.Path, "dir", "g"), then, then.Add(time.Minute)))
	require.True(t, s.tree.TouchedSince(then))
}

func TestACancelledSetupLeavesNoProcess(t *testing.T) {
	t.Parallel()
	h := newHost(t, "", settings.Worktrees{Setup: []string{"sh", "-c", "sleep 3600 & echo $! >pid.tmp; mv pid.tmp pid; wait"}})
	ref := h.create("run", h.repo)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	done := make(chan error)
	go func() { done <- h.Prepare(ctx, ref) }()
	var raw []byte
	require.Eventually(t, func() bool {
		raw, _ = os.ReadFile(filepath.Join(ref.Worktree, "pid"))
		return len(raw) > 0
	}, time.Minute, 10*time.Millisecond)
	pid, err := strconv.Atoi(strings.TrimSpace(string(raw)))
	require.NoError(t, err)
	h.create("meanwhile", h.repo) // which needs the repository's lock
	require.True(t, faketest.Running(pid))
	cancel()
	require.ErrorIs(t, <-done, context.Canceled)
	require.False(t, faketest.Running(pid))
}

func TestCopyWorkbench(t *testing.T) {
	t.Parallel()
	s := bareScene(t, "mkdir -p .workbench/empty ../to/.workbench; cd .workbench; echo a >a; chmod +x a; echo b >b; ln -s /nowhere link; mkfifo pipe; echo own >../../to/.workbench/b")
	to := filepath.Join(s.repo, "..", "to")
	require.NoError(t, workspace.CopyWorkbench(s.repo, to))
	s.sh(filepath.Join(to, ".workbench"), `test -x a; test -d empty; is "$(readlink link)" /nowhere; is "$(cat b)" own; test ! -e pipe`)
	require.NoError(t, workspace.CopyWorkbench(filepath.Join(s.repo, "gone"), to))
}
