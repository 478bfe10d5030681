package worktrees_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/graph/agent"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/testkit/faketest"
	"github.com/trellis-flow/trellis/internal/testkit/hosttest"
	"github.com/trellis-flow/trellis/internal/view"
)

func TestMain(m *testing.M) {
	faketest.Main()
	os.Exit(m.Run())
}

const script = `
[[reply]]
match = "^stall"
steps = [{write = "half", text = "x"}, {wait = "never"}]

[[reply]]
steps = [{write = "{{prompt}}", text = "x"}]
`

func sh(ctx context.Context, command string) (string, error) {
	cmd := exec.CommandContext(ctx, "sh", "-ec", command)
	cmd.Dir = graph.Task(ctx).Workspace
	out, err := cmd.CombinedOutput()
	return strings.TrimSpace(string(out)), err
}

// shell runs its input, asks if that has printed anything, and logs at the end what is committed.
var shell = graph.New("shell",
	graph.Node(func(ctx context.Context, command string) (bool, error) {
		out, err := graph.Once(ctx, "command", func(ctx context.Context) (string, error) { return sh(ctx, command) })
		if out == "" || err != nil {
			return true, err
		}
		return graph.Ask[bool](ctx, out)
	}, graph.Name("work"), graph.Start()),
	graph.Node(func(ctx context.Context) error {
		out, err := sh(ctx, "git ls-tree --name-only HEAD | xargs")
		graph.Log(ctx, "committed: "+out+".")
		return err
	}, graph.Name("report"), graph.Finally()),
)

type rig struct {
	*hosttest.Host
	t     *testing.T
	repo  string
	agent *faketest.Agent
}

func start(t *testing.T, settings string, workflows ...*graph.Workflow) rig {
	t.Parallel()
	r := rig{t: t, repo: faketest.Repository(t, map[string]string{".gitignore": ".env\ndeps\n"}), agent: faketest.New(t, script)}
	require.NoError(t, os.WriteFile(filepath.Join(r.repo, ".env"), []byte("secret"), 0o600))
	r.Host = hosttest.Start(t, r.agent.Settings()+settings, workflows...)
	return r
}

func (r rig) git(args ...string) string { return faketest.Git(r.t, r.repo, args...) }

func (r rig) refs() []string { return strings.Fields(r.git("for-each-ref", "--format=%(refname)")) }

func (r rig) submit(id, command string) view.Run {
	run, err := r.API.Submit(r.t.Context(), "shell", view.Submission{ID: id, Workspace: r.repo, Worktree: true, Input: fmt.Appendf(nil, "%q", command)})
	require.NoError(r.t, err)
	return run
}

func (r rig) list(id string) []view.Worktree {
	list, err := r.API.Worktrees(r.t.Context(), id)
	require.NoError(r.t, err)
	return list.Worktrees
}

func (r rig) remove(request view.WorktreeRemoval) view.WorktreesRemoved {
	done, err := r.API.RemoveWorktrees(r.t.Context(), request)
	require.NoError(r.t, err)
	return done
}

func (r rig) delete(id string) { require.NoError(r.t, r.API.Delete(r.t.Context(), id)) }

func (r rig) retry(id string) {
	_, err := r.API.Retry(r.t.Context(), id, view.RetryRun{})
	require.NoError(r.t, err)
}

func TestARunInAWorktreeThroughARestart(t *testing.T) {
	r := start(t, "[worktrees]\ncopy = ['.env']\nsetup = ['sh', '-c', 'cat .env >>deps; echo installed']\n", shell)
	require.NoError(t, os.WriteFile(filepath.Join(r.repo, "draft"), nil, 0o600))
	run := r.submit("a", "cp deps made; echo go on")
	require.Equal(t, run.Workspace, r.submit("a", "").Workspace)
	r.Questions("a", 1)
	require.Equal(t, "run a is open", r.remove(view.WorktreeRemoval{Run: "a", Force: true}).Kept[0].InUse)
	r.Restart(shell)
	r.Answer(r.Questions("a", 1)[0], true)
	r.Output("a")
	require.Regexp(t, `(?s)uncommitted changes in .* are not in it.*setup: installed.*committed: .gitignore made\.`, r.Log("a"))
	require.Equal(t, "secret", r.git("show", run.Branch+":made"))
	require.Equal(t, 1, strings.Count(r.Log("a"), "setup: installed"))
	require.Equal(t, "?? draft", r.git("status", "--porcelain"))

	r.delete("a")
	kept := r.list("a")
	require.Len(t, kept, 1)
	require.Equal(t, view.Worktree{Path: run.Workspace, Branch: run.Branch, RunID: "a", Holds: "unmerged commits", RunDeleted: true, Created: kept[0].Created}, kept[0])
	require.NotEqual(t, run.Workspace, r.submit("a", "true").Workspace)
	r.Output("a")
	r.delete("a")
	require.Equal(t, kept, r.list(""), "the second held nothing")

	require.Equal(t, kept, r.remove(view.WorktreeRemoval{Path: run.Workspace}).Kept)
	r.git("merge", run.Branch)
	require.Len(t, r.remove(view.WorktreeRemoval{Run: "a"}).Removed, 1)
	require.Equal(t, []string{"refs/heads/main"}, r.refs())

	_, err := r.API.RemoveWorktrees(t.Context(), view.WorktreeRemoval{Path: r.repo, Force: true})
	require.Equal(t, view.CodeNotFound, view.CodeOf(err))
	_, err = r.API.Submit(t.Context(), "shell", view.Submission{Workspace: t.TempDir(), Worktree: true, Input: json.RawMessage(`""`)})
	require.Equal(t, view.CodeInvalid, view.CodeOf(err))
}

func TestFailuresAreRetried(t *testing.T) {
	r := start(t, "[worktrees]\nsetup = ['sh', '-c', 'test -e ../ready || { echo no network; exit 1; }']\n", shell)
	run := r.submit("a", "git init -q inner; echo x >inner/x")
	failed := r.Ended("a")
	require.Regexp(t, `(?s)worktrees.setup.*no network`, failed.Error.Message)
	require.Contains(t, r.Log("a"), "committed: .gitignore.", "the Finally node needs no setup")
	require.NoError(t, os.WriteFile(filepath.Join(run.Workspace, "..", "ready"), nil, 0o600))

	require.NoError(t, os.Rename(run.Workspace, run.Workspace+".away"))
	_, err := r.API.Retry(t.Context(), "a", view.RetryRun{})
	require.ErrorContains(t, err, "is gone")
	require.NoError(t, os.Rename(run.Workspace+".away", run.Workspace))

	r.retry("a")
	failed = r.Ended("a")
	require.Equal(t, machine.CodeNotCommitted, failed.Error.Code)
	require.Contains(t, failed.Error.Message, "a git repository of its own")
	require.NoError(t, os.RemoveAll(filepath.Join(run.Workspace, "inner", ".git")))
	r.retry("a")
	r.Output("a")
	require.Equal(t, "x", r.git("show", run.Branch+":inner/x"))
}

func TestAWorktreeStaysForARunThatWorksInIt(t *testing.T) {
	r := start(t, "", shell)
	for _, id := range []string{"forked", "shared"} {
		r.submit(id, "true")
		r.Output(id)
	}
	fork, err := r.API.Fork(t.Context(), "forked", "t1", view.Fork{InPlace: true})
	require.NoError(t, err)
	r.Output(fork.ID)
	r.delete("forked")
	require.DirExists(t, fork.Workspace)

	guest, err := r.API.Submit(t.Context(), "shell", view.Submission{ID: "guest", Workspace: r.Run("shared").Workspace, Input: json.RawMessage(`"echo go on"`)})
	require.NoError(t, err)
	r.Questions("guest", 1)
	r.Until("the guest is listed", func() bool { return r.list("shared")[0].InUse == "run guest is open" })
	r.delete("shared")
	require.Len(t, r.remove(view.WorktreeRemoval{Run: "shared", Force: true}).Kept, 1)
	r.delete("guest")
	require.Len(t, r.remove(view.WorktreeRemoval{Run: "shared"}).Removed, 1)
	require.NoDirExists(t, guest.Workspace)
}

var isolated = agent.Spec{Isolate: true}

var writer = graph.New("writer", graph.Node(func(ctx context.Context, prompt string) (agent.Result, error) {
	return agent.Run(ctx, isolated, prompt)
}, graph.Name("write"), graph.Start()))

func TestAParentBuildsOnAndDiscardsItsChildsWork(t *testing.T) {
	parent := graph.New("parent", graph.Node(func(ctx context.Context) (res agent.Result, err error) {
		if res, err = graph.Call[agent.Result](ctx, "writer", "a"); err != nil {
			return res, err
		}
		if _, err := agent.Merge(ctx, "", res.Branch); err != nil {
			return res, err
		}
		if err := agent.Discard(ctx, res); err != nil {
			return res, err
		}
		if _, err := graph.Ask[bool](ctx, "Go on?"); err != nil {
			return res, err
		}
		if _, err := graph.Call[agent.Result](ctx, "writer", "unmerged"); err != nil {
			return res, err
		}
		return agent.Run(ctx, agent.Spec{}, "b", agent.From(res.Branch))
	}, graph.Name("build"), graph.Start()))
	r := start(t, "[worktrees]\ncopy = ['.env']\nsetup = ['cp', '.env', 'deps']\n", parent, writer)
	_, err := r.API.Submit(t.Context(), "parent", view.Submission{ID: "p", Workspace: r.repo})
	require.NoError(t, err)
	r.Questions("p", 1)
	require.Empty(t, r.list(""))
	r.git("reset", "--hard", "HEAD~")
	r.Restart(parent, writer)
	r.Answer(r.Questions("p", 1)[0], true)
	var res agent.Result
	require.NoError(t, json.Unmarshal([]byte(r.Output("p")), &res))
	require.Equal(t, r.git("rev-parse", res.Branch), res.Commit)
	require.Equal(t, ".gitignore\na\nb", r.git("ls-tree", "--name-only", res.Commit))
	require.FileExists(t, filepath.Join(res.Dir, "deps"))
	require.Len(t, r.agent.Seen(), 3)

	require.Len(t, r.list("p"), 2)
	r.git("merge", res.Branch)
	r.delete("p")
	kept := r.list("p")
	require.Len(t, kept, 1, "the deleted child's")
	require.Equal(t, []string{"refs/heads/main", "refs/heads/" + kept[0].Branch}, r.refs())
	require.Len(t, r.remove(view.WorktreeRemoval{Run: "p", Force: true}).Removed, 1)
	require.Equal(t, []string{"refs/heads/main"}, r.refs())
}

func TestLosersGoWithTheRun(t *testing.T) {
	race := graph.New("race",
		graph.Node(func(_ context.Context, to struct{ Try graph.Edge[string] }) (graph.Fanout, error) {
			return graph.Fanout{to.Try("win"), to.Try("stall"), to.Try("call")}, nil
		}, graph.Name("begin"), graph.Start()),
		graph.Node(func(ctx context.Context, _ struct{ End graph.Edge[agent.Result] }, how string) (agent.Result, error) {
			if how == "call" {
				return graph.Call[agent.Result](ctx, "writer", "stall")
			}
			res, err := agent.Run(ctx, isolated, how)
			if err == nil {
				_, err = graph.Ask[bool](ctx, "Win?")
			}
			return res, err
		}, graph.Name("try")),
		graph.Node(func(_ context.Context, first []graph.Arrival[agent.Result]) (string, error) {
			return first[0].Value.Branch, nil
		}, graph.Name("end"), graph.Join(), graph.First(1)),
	)
	r := start(t, "", race, writer)
	_, err := r.API.Submit(t.Context(), "race", view.Submission{ID: "r", Workspace: r.repo})
	require.NoError(t, err)
	for _, seen := range r.agent.Await(3) {
		r.Until("the agent has written", func() bool {
			written, _ := filepath.Glob(filepath.Join(seen.Dir, "[hw]*"))
			return len(written) > 0
		})
	}
	r.Answer(r.Questions("r", 1)[0], true)
	winner := strings.Trim(r.Output("r"), `"`)
	r.delete("r")
	require.Equal(t, []string{"refs/heads/main", "refs/heads/" + winner}, r.refs())
	require.Len(t, r.list(""), 1)
}
