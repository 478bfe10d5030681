package session

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/testkit/faketest"
	"github.com/trellis-flow/trellis/internal/wire"
	"github.com/trellis-flow/trellis/internal/workspace"
)

const writer = "[[reply]]\nsteps = [{write = '{{prompt}}', text = 'x'}]\n"

func TestSixteenWorktreesAtOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t, "[[reply]]\nmatch = '^f3$'\ntimes = 1\nsteps = [{stop = 'cancelled'}]\n"+writer, func(o *Options) { o.MaxAgents = 16 })
	r.workspace = faketest.Repository(t, nil)
	job := func(i, attempt int) wire.SessionJob {
		j := r.job(wire.AgentRequest{Prompt: fmt.Sprint("f", i), Isolate: true})
		j.Task, j.Attempt = fmt.Sprint("t", i/2), attempt // two to a task, as with agent.All
		return j
	}
	var started []<-chan wire.SessionOutcome
	for i := range 16 {
		started = append(started, r.start(t.Context(), job(i, 1)))
	}
	for i, done := range started {
		res := r.result(<-done)
		require.Equal(t, i != 3, res.OK, res.Error)
		if i == 3 {
			res = r.finish(job(i, 2))
		}
		require.Equal(t, fmt.Sprint("f", i), faketest.Git(t, r.workspace, "diff", "--name-only", "main", res.Branch))
	}
	require.Len(t, strings.Split(faketest.Git(t, r.workspace, "worktree", "list"), "\n"), 1+16)
	require.Len(t, strings.Split(faketest.Git(t, r.workspace, "branch", "--list", "trellis/*"), "\n"), 16)
	require.Empty(t, faketest.Git(t, r.workspace, "status", "--porcelain"))
}

func TestWorktreesAreReusedForkedAndRemoved(t *testing.T) {
	t.Parallel()
	r := newRig(t, writer)
	repo := faketest.Repository(t, map[string]string{"sub/keep": ""})
	r.workspace = filepath.Join(repo, "sub")
	first := r.call(wire.AgentRequest{Prompt: "a", Isolate: true})
	again := r.call(wire.AgentRequest{Prompt: "b", Resume: first.SessionID})
	fork := r.call(wire.AgentRequest{Prompt: "c", Fork: first.SessionID, Isolate: true})
	dirty := r.call(wire.AgentRequest{Prompt: "d", Isolate: true})
	require.Equal(t, []string{first.Dir, first.Branch}, []string{again.Dir, again.Branch})
	require.Equal(t, "sub/a\nsub/b", faketest.Git(t, repo, "diff", "--name-only", "main", first.Branch))
	require.Equal(t, "sub/c", faketest.Git(t, repo, "diff", "--name-only", first.Branch, fork.Branch))

	faketest.Git(t, repo, "merge", first.Branch, dirty.Branch)
	require.NoError(t, os.WriteFile(filepath.Join(dirty.Dir, "uncommitted"), nil, 0o600))
	kept := r.removeWorktrees(t)
	require.ElementsMatch(t, []string{filepath.Dir(fork.Dir), filepath.Dir(dirty.Dir)}, kept)
	require.NoDirExists(t, first.Dir)
	require.Empty(t, faketest.Git(t, repo, "branch", "--list", first.Branch))
	require.NotContains(t, faketest.Git(t, repo, "worktree", "list"), filepath.Dir(first.Dir))

	late := r.call(wire.AgentRequest{Prompt: "e", Resume: first.SessionID})
	require.Equal(t, "sub/e", faketest.Git(t, repo, "diff", "--name-only", "main", late.Branch))
	require.NoFileExists(t, filepath.Join(r.workspace, "e"), "a session that was isolated stays so")
}

func TestWorkThatCannotBeCommittedIsNotPaidForAgain(t *testing.T) {
	t.Parallel()
	r := newRig(t, "[[reply]]\nsteps = [{run = 'git init -q web'}, {write = 'web/index.html', text = 'x'}]\n")
	r.workspace = faketest.Repository(t, nil)
	res := r.call(wire.AgentRequest{Isolate: true})
	require.True(t, res.StopReason.Final(), res.StopReason)
	require.Contains(t, res.Error, filepath.Join(res.Dir, "web")+" is a git repository")
	kept := r.removeWorktrees(t)
	require.Equal(t, []string{res.Dir}, kept)
	require.FileExists(t, filepath.Join(res.Dir, "web", "index.html"))
}

func TestAnIsolatedAgentIsNotLedToAnotherRepository(t *testing.T) {
	r := newRig(t, "[[reply]]\nsteps = [{run = 'git symbolic-ref --short HEAD >on'}]\n")
	r.workspace = faketest.Repository(t, nil)
	t.Setenv("GIT_DIR", filepath.Join(r.workspace, ".git"))
	res := r.call(wire.AgentRequest{Isolate: true})
	require.Equal(t, res.Branch, faketest.Git(t, r.workspace, "show", res.Branch+":on"))
}

func TestASessionGoesOnInAMovedDataDirectory(t *testing.T) {
	t.Parallel()
	r := newRig(t, "[[reply]]\nsteps = [{write = 'before', text = 'x'}, {fail = 'overloaded'}, {write = 'after', text = 'x'}]\n")
	r.workspace = faketest.Repository(t, nil)
	job := r.job(wire.AgentRequest{Isolate: true})
	o := r.step(job)
	require.Equal(t, wire.SessionInterrupted, o.Kind, o.Error)

	moved := r.opts
	moved.DataDir = filepath.Join(t.TempDir(), "moved")
	require.NoError(t, os.Rename(r.opts.DataDir, moved.DataDir))
	var err error
	r.Runner, err = New(moved)
	require.NoError(t, err)
	faketest.Git(t, r.workspace, "worktree", "prune")

	job.Progress = o.Progress
	res := r.finish(job)
	require.True(t, res.OK, res.Error)
	require.Equal(t, "after\nbefore", faketest.Git(t, r.workspace, "diff", "--name-only", "main", res.Branch))
}

func TestARetryInACopiedDataDirectoryGetsANewWorktree(t *testing.T) {
	t.Parallel()
	r := newRig(t, "[[reply]]\nsteps = [{tool = 'look'}, {fail = 'overloaded'}, {write = 'after', text = 'x'}]\n")
	r.workspace = faketest.Repository(t, nil)
	job := r.job(wire.AgentRequest{Isolate: true})
	job.Progress = r.step(job).Progress

	copied := r.opts
	copied.DataDir = filepath.Join(t.TempDir(), "copy")
	require.NoError(t, exec.CommandContext(t.Context(), "cp", "-R", r.opts.DataDir, copied.DataDir).Run())
	copied.Worktrees = &workspace.Worktrees{Values: r.opts.Values, Sessions: workspace.Store(filepath.Join(copied.DataDir, "worktrees"))}
	var err error
	r.Runner, err = New(copied)
	require.NoError(t, err)
	require.Contains(t, r.finish(job).Error, "a retry goes on in a new worktree")

	again := r.job(wire.AgentRequest{Isolate: true})
	again.Continues = &wire.EarlierCall{Key: job.Key, Profile: job.Progress.Profile, SessionID: job.Progress.SessionID}
	res := r.finish(again)
	require.True(t, res.OK, res.Error)
	require.Equal(t, job.Progress.SessionID, res.SessionID)
	require.FileExists(t, filepath.Join(copied.DataDir, "worktrees", "run", filepath.Base(res.Dir), "after"))
}

// removeWorktrees returns the paths of those that stay.
func (r *rig) removeWorktrees(t *testing.T) (kept []string) {
	all, err := r.opts.Worktrees.List(t.Context(), "run")
	require.NoError(t, err)
	for _, tree := range all {
		o, err := tree.Remove(t.Context(), false)
		require.NoError(t, err)
		if o != (workspace.Obstacle{}) {
			kept = append(kept, tree.Path)
		}
	}
	return kept
}
