package workflows_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/graph/agent"
	"github.com/trellis-flow/trellis/graph/steps"
	"github.com/trellis-flow/trellis/internal/session/fakeagent"
	"github.com/trellis-flow/trellis/internal/testkit/faketest"
	"github.com/trellis-flow/trellis/internal/testkit/hosttest"
	"github.com/trellis-flow/trellis/internal/view"
)

// editor is a scripted agent that adds a line to notes.txt, and writes a file, for the word after "do".
type editor struct {
	settings, record string
}

func newEditor(t *testing.T, words ...string) editor {
	t.Helper()
	dir := t.TempDir()
	script := "record = 'seen.jsonl'\n"
	for _, w := range words {
		script += fmt.Sprintf("[[reply]]\nmatch = 'do %s\\b'\nsteps = [{ run = 'echo %[1]s >> notes.txt; echo %[1]s > %[1]s.txt' }, { cost = 1.0 }]\nsay = '%[1]s'\n", w)
	}
	return editor{hosttest.ScriptedAgent(t, dir, script), filepath.Join(dir, "seen.jsonl")}
}

func (e editor) seen(t *testing.T) []fakeagent.Seen {
	t.Helper()
	seen, err := fakeagent.ReadRecord(e.record)
	require.NoError(t, err)
	return seen
}

var allowed = agent.Spec{Name: "editor", Permissions: agent.Allow}

func editStep(word string) steps.Step {
	return steps.Step{Name: word, Agent: allowed, Prompt: func(*steps.Context) (string, error) { return "do " + word, nil }}
}

func submitIn(t *testing.T, c *hosttest.Client, workflow, dir string, input any) string {
	t.Helper()
	raw, err := json.Marshal(input)
	require.NoError(t, err)
	run, err := c.API.Submit(t.Context(), workflow, view.Submission{Workspace: dir, Input: raw, BudgetUSD: new(50.0)})
	require.NoError(t, err)
	return run.ID
}

func forkAt(t *testing.T, c *hosttest.Client, run, task string, f view.Fork) view.Run {
	t.Helper()
	fork, err := c.API.Fork(t.Context(), run, task, f)
	require.NoError(t, err)
	return fork
}

func readFile(t *testing.T, path ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(path...))
	require.NoError(t, err)
	return string(text)
}

func writeFile(t *testing.T, dir, name, text string) {
	t.Helper()
	require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
}

// untidyRepository has a stash, a second branch, and staged, unstaged and untracked changes.
func untidyRepository(t *testing.T) string {
	t.Helper()
	dir := faketest.Repository(t, map[string]string{"notes.txt": "start\n", "staged.txt": "old\n", ".gitignore": "*.log\n"})
	writeFile(t, dir, "notes.txt", "stashed\n")
	faketest.Git(t, dir, "stash")
	faketest.Git(t, dir, "branch", "mine")
	writeFile(t, dir, "staged.txt", "new\n")
	faketest.Git(t, dir, "add", "staged.txt")
	writeFile(t, dir, "notes.txt", "start\nunstaged\n")
	writeFile(t, dir, "un tracked.txt", "mine\n")
	writeFile(t, dir, "ignored.log", "noise\n")
	return dir
}

func TestAChainForksAtItsThirdStep(t *testing.T) {
	t.Parallel()
	words := []string{"one", "two", "three", "four", "five"}
	ed, dir := newEditor(t, words...), untidyRepository(t)
	var list []steps.Step
	for _, w := range words {
		list = append(list, editStep(w))
	}
	list[3].ResumeFrom = "two"
	list[4].Gate = func(c *steps.Context, _ agent.Result) (bool, error) {
		if c.Result("one").Dir != graph.Task(c).Workspace {
			return false, fmt.Errorf("step one seems to have worked in %s", c.Result("one").Dir)
		}
		return graph.Ask[bool](c, "Good?")
	}
	chain := steps.Chain("five", list)
	persons := func() []string {
		return []string{
			faketest.Git(t, dir, "rev-parse", "HEAD", "--symbolic-full-name", "HEAD"), faketest.Git(t, dir, "ls-files", "--stage"),
			faketest.Git(t, dir, "stash", "list"), faketest.Git(t, dir, "rev-parse", "main", "mine", "stash"),
		}
	}
	before, replica := persons(), t.TempDir()
	require.NoError(t, os.CopyFS(replica, os.DirFS(dir)))
	h := hosttest.Start(t, ed.settings, chain)
	id := submitIn(t, h.Client, "five", dir, nil)
	question := h.Questions(id, 1)[0]
	assert.Equal(t, &view.Changes{TaskID: "t5"}, question.Changes)
	h.Answer(question, true)
	output := h.Output(id)

	for i, w := range words {
		diff, err := h.API.Diff(t.Context(), id, view.DiffQuery{Task: fmt.Sprint("t", i+1)})
		require.NoError(t, err)
		require.Equal(t, view.DiffStat{Files: 2, Added: 2}, diff.Total)
		apply := exec.CommandContext(t.Context(), "git", "apply")
		apply.Dir, apply.Stdin = replica, strings.NewReader(diff.Files[0].Patch+diff.Files[1].Patch)
		out, err := apply.CombinedOutput()
		require.NoError(t, err, "%s", out)
		assert.Equal(t, w+"\n", readFile(t, replica, w+".txt"))
	}
	const notes = "start\nunstaged\none\ntwo\nthree\nfour\nfive\n"
	assert.Equal(t, notes, readFile(t, replica, "notes.txt"))
	assert.Equal(t, "main\nmine", faketest.Git(t, dir, "branch", "--format=%(refname:short)"))

	fork := forkAt(t, h.Client, id, "t3", view.Fork{ID: "again", Say: "And be brief."})
	assert.Equal(t, &view.Parent{RunID: id, TaskID: "t3"}, fork.ForkedFrom)
	assert.Equal(t, fork.Created, forkAt(t, h.Client, id, "t3", view.Fork{ID: "again"}).Created)
	forks, err := h.API.Runs(t.Context(), view.RunQuery{ForkedFrom: id})
	require.NoError(t, err)
	require.Len(t, forks.Runs, 1)
	question = h.Questions(fork.ID, 1)[0]
	require.NoError(t, h.API.Delete(t.Context(), id))
	faketest.Git(t, dir, "gc", "--quiet", "--prune=now")
	h.Restart(chain)
	h.Answer(question, true)
	assert.JSONEq(t, output, h.Output(fork.ID))

	fork = h.Run(fork.ID)
	assert.InDelta(t, 3, *fork.CostUSD, 1e-9)
	assert.InDelta(t, 50, *fork.BudgetUSD, 1e-9)
	assert.Equal(t, notes, readFile(t, fork.Workspace, "notes.txt"), "steps 3 to 5 ran on the files that step 2 left")
	assert.Equal(t, notes, readFile(t, dir, "notes.txt"))
	assert.Equal(t, "new\nmine\n", readFile(t, fork.Workspace, "staged.txt")+readFile(t, fork.Workspace, "un tracked.txt"))
	assert.NoFileExists(t, filepath.Join(fork.Workspace, "ignored.log"))
	assert.Equal(t, "five", faketest.Git(t, dir, "show", fork.Branch+":five.txt"))
	assert.Equal(t, before, persons())

	seen := ed.seen(t)
	require.Len(t, seen, 8)
	assert.Equal(t, "do three\n\nAnd be brief.", seen[5].Prompt)
	for _, s := range seen[5:] {
		assert.Equal(t, fork.Workspace, s.Dir)
	}
	// The original went on with the session of step two, and this agent cannot go back to a message.
	assert.Equal(t, "new", seen[6].Opened)
	assert.Contains(t, h.Log(fork.ID), "starts anew")
	carried, err := h.API.Diff(t.Context(), fork.ID, view.DiffQuery{Task: "t2"})
	require.NoError(t, err)
	assert.Equal(t, 2, carried.Total.Files)
}

// crew has a child and then an isolated agent for each word, and merges their branches. Its last node resumes the first agent.
func crew(calls *atomic.Int32) []*graph.Workflow {
	type ctx = context.Context
	plan := graph.New("plan", graph.Node(func(c ctx) (string, error) {
		calls.Add(1)
		_, err := agent.Run(c, allowed, "do plan")
		return strings.Repeat("a large output ", 1000), err
	}, graph.Name("plan"), graph.Start()))
	split := func(c ctx, to struct{ Work graph.Edge[[2]string] }, words []string) (graph.Fanout, error) {
		text, err := graph.Call[string](c, "plan", nil)
		var jobs [][2]string
		for _, w := range words {
			jobs = append(jobs, [2]string{w, text})
		}
		return graph.Each(jobs, to.Work), err
	}
	work := func(c ctx, _ struct{ Merge graph.Edge[agent.Result] }, job [2]string) (agent.Result, error) {
		spec := allowed
		spec.Isolate = true
		return agent.Run(c, spec, "do "+job[0])
	}
	merge := func(c ctx, all []graph.Arrival[agent.Result]) (said []string, _ error) {
		more, err := graph.Ask[bool](c, "More?")
		for range 2 {
			if err == nil && more {
				_, err = agent.Run(c, allowed, "do more", agent.Resume(all[0].Value.SessionID))
			}
		}
		if err != nil {
			return nil, err
		}
		for _, a := range all {
			said = append(said, a.Value.Text)
		}
		merged, err := agent.Merge(c, "", all[0].Value.Branch)
		return append(said, merged.Conflicts...), err
	}
	return []*graph.Workflow{plan, graph.New("crew",
		graph.Node(split, graph.Name("split"), graph.Start()), graph.Node(work, graph.Name("work")), graph.Node(merge, graph.Name("merge"), graph.Join()))}
}

func TestAForkInAFanOutOfARunWithChildrenWorksOnASecondHost(t *testing.T) {
	t.Parallel()
	var calls atomic.Int32
	ed, dir := newEditor(t, "plan", "left", "right", "other", "more"), faketest.Repository(t, map[string]string{".gitignore": "notes.txt\n"})
	settings := fmt.Sprintf("blobs = %q\n%s", t.TempDir(), ed.settings)
	first := hosttest.Start(t, settings, crew(&calls)...)
	id := submitIn(t, first.Client, "crew", dir, []string{"left", "right"})
	question := first.Questions(id, 1)[0]
	assert.Equal(t, &view.Changes{}, question.Changes)
	task, err := first.API.Task(t.Context(), id, "t2")
	require.NoError(t, err)
	var left agent.Result
	require.NoError(t, json.Unmarshal(task.Result, &left))
	require.NoError(t, first.Server.Close())

	second := first.Beside(settings, crew(&calls)...)
	_, err = second.API.Fork(t.Context(), id, "t3", view.Fork{Payload: json.RawMessage(`{"word": 1}`)})
	require.ErrorContains(t, err, "does not fit node work")
	fork := forkAt(t, second.Client, id, "t3", view.Fork{Payload: json.RawMessage(`["other", ""]`)})
	assert.Equal(t, "plan\n", readFile(t, fork.Workspace, "plan.txt"))
	forkQuestion := second.Questions(fork.ID, 1)[0]
	assert.Equal(t, question.ID, second.Questions(id, 1)[0].ID)
	require.NoError(t, second.API.Delete(t.Context(), id))

	second.Answer(forkQuestion, true)
	assert.JSONEq(t, `["left", "other"]`, second.Output(fork.ID))
	assert.EqualValues(t, 1, calls.Load())
	assert.InDelta(t, 3, *second.Run(fork.ID).CostUSD, 1e-9)
	assert.Equal(t, ".gitignore\nleft.txt\nmore.txt\nplan.txt", faketest.Git(t, dir, "ls-tree", "--name-only", fork.Branch))
	assert.Equal(t, left.Commit, faketest.Git(t, dir, "rev-parse", left.Branch), "the original's branch has not moved")
	assert.NoFileExists(t, filepath.Join(left.Dir, "more.txt"))
	assert.NoFileExists(t, filepath.Join(dir, "left.txt"))

	seen := ed.seen(t)
	require.Len(t, seen, 6)
	assert.Equal(t, []string{"fork", left.SessionID}, []string{seen[4].Opened, seen[4].Parent})
	assert.Equal(t, []string{"resume", seen[4].Session, seen[4].Dir}, []string{seen[5].Opened, seen[5].Session, seen[5].Dir})
	carried, err := second.API.Task(t.Context(), fork.ID, "t2")
	require.NoError(t, err)
	assert.JSONEq(t, string(task.Payload), string(carried.Payload), "a large value outlives the run that stored it")
}

func TestAForkHasWhatOtherSessionsDidInAnIsolatedOnesWorktree(t *testing.T) {
	t.Parallel()
	type ctx = context.Context
	ed, dir := newEditor(t, "one", "two", "three", "four"), faketest.Repository(t, map[string]string{"f": ""})
	in := func(c ctx, res agent.Result, word string) (agent.Result, error) {
		return agent.Run(c, allowed, "do "+word, agent.In(res.Dir))
	}
	h := hosttest.Start(t, ed.settings, graph.New("fix",
		graph.Node(func(c ctx, _ struct{ Two graph.Edge[agent.Result] }) (res agent.Result, err error) {
			spec := allowed
			spec.Isolate = true
			if res, err = agent.Run(c, spec, "do one"); err == nil {
				_, err = in(c, res, "two")
			}
			return res, err
		}, graph.Name("one"), graph.Start()),
		graph.Node(func(c ctx, _ struct{ Three graph.Edge[agent.Result] }, res agent.Result) (agent.Result, error) {
			_, err := in(c, res, "three")
			return res, err
		}, graph.Name("two")),
		graph.Node(func(c ctx, res agent.Result) (string, error) {
			last, err := in(c, res, "four")
			text, _ := os.ReadFile(filepath.Join(last.Dir, "notes.txt"))
			return strings.Join(strings.Fields(string(text)), " "), err
		}, graph.Name("three"))))
	const want = `"one two three four"`
	id := submitIn(t, h.Client, "fix", dir, nil)
	require.Equal(t, want, h.Output(id))
	fork := forkAt(t, h.Client, id, "t2", view.Fork{})
	require.Equal(t, want, h.Output(fork.ID))
	require.NoError(t, h.API.Delete(t.Context(), id))
	assert.Equal(t, want, h.Output(forkAt(t, h.Client, fork.ID, "t3", view.Fork{}).ID))
}

func TestAForkSaysWhatItsFilesLack(t *testing.T) {
	t.Parallel()
	ed, dir := newEditor(t, "one"), untidyRepository(t)
	writeFile(t, dir, "dump.bin", strings.Repeat("x", 11<<20))
	h := hosttest.Start(t, ed.settings, steps.Chain("one", []steps.Step{editStep("one")}))
	id := submitIn(t, h.Client, "one", dir, nil)
	h.Output(id)
	faketest.Git(t, dir, "branch", "-D", "mine")
	faketest.Git(t, dir, "stash", "clear")
	faketest.Git(t, dir, "commit", "--quiet", "--amend", "--message", "Another start")
	faketest.Git(t, dir, "reflog", "expire", "--expire=now", "--all")
	faketest.Git(t, dir, "update-ref", "-d", "ORIG_HEAD")
	faketest.Git(t, dir, "gc", "--quiet", "--prune=now")

	fork := forkAt(t, h.Client, id, "t1", view.Fork{})
	h.Output(fork.ID)
	assert.Contains(t, h.Log(fork.ID), "git has pruned the commit")
	assert.Contains(t, h.Log(fork.ID), `the checkpoint has left out "dump.bin"`)
	assert.Equal(t, "start\nunstaged\none\n", readFile(t, fork.Workspace, "notes.txt"))
}

func TestAChainsForkInPlaceLeavesTheLineageAlone(t *testing.T) {
	t.Parallel()
	ed, dir := newEditor(t, "one"), untidyRepository(t)
	h := hosttest.Start(t, ed.settings, steps.Chain("one", []steps.Step{editStep("one")}))
	first := submitIn(t, h.Client, "one", dir, nil)
	h.Output(first)
	h.Output(forkAt(t, h.Client, first, "t1", view.Fork{InPlace: true}).ID)
	h.Output(submitIn(t, h.Client, "one", dir, nil))

	seen := ed.seen(t)
	require.Len(t, seen, 3)
	assert.Equal(t, "new", seen[1].Opened)
	assert.Equal(t, seen[0].Session, seen[2].Session, "the next run goes on with the original's session")
}

func TestAForkWithNoCheckpointNeedsToBeInPlace(t *testing.T) {
	t.Parallel()
	var firsts atomic.Int32
	h := hosttest.Start(t, "", graph.New("two",
		graph.Node(func(_ context.Context, _ struct{ Second graph.Edge[int] }) (int, error) {
			return int(firsts.Add(1)), nil
		}, graph.Name("first"), graph.Start()),
		graph.Node(func(c context.Context, n int) (string, error) {
			return fmt.Sprint(n, " in ", graph.Task(c).Workspace), nil
		}, graph.Name("second"))))
	dir := t.TempDir()
	id := submitIn(t, h.Client, "two", dir, nil)
	output := h.Output(id)
	_, err := h.API.Fork(t.Context(), id, "t2", view.Fork{})
	assert.Equal(t, view.CodeConflict, view.CodeOf(err))
	require.ErrorContains(t, err, "--in-place")
	_, err = h.API.Fork(t.Context(), id, "t2", view.Fork{ID: id, InPlace: true})
	require.ErrorContains(t, err, "is no fork from task t2")

	fork := forkAt(t, h.Client, id, "t2", view.Fork{InPlace: true})
	assert.Equal(t, output, h.Output(fork.ID))
	assert.Empty(t, fork.Branch)
	again := forkAt(t, h.Client, fork.ID, "t2", view.Fork{InPlace: true, Payload: json.RawMessage("7")})
	assert.Equal(t, fmt.Sprintf("%q", "7 in "+dir), h.Output(again.ID))
}

func TestAForkThatIsAskedOfTwoHostsAtOnceStartsOnce(t *testing.T) {
	t.Parallel()
	ed, dir := newEditor(t, "one"), untidyRepository(t)
	chain := steps.Chain("one", []steps.Step{{Name: "one", Agent: allowed, Prompt: func(*steps.Context) (string, error) { return "do one", nil }}})
	settings := fmt.Sprintf("blobs = %q\n%s", t.TempDir(), ed.settings)
	first := hosttest.Start(t, settings, chain)
	second := first.Beside(settings, chain)
	id := submitIn(t, first.Client, "one", dir, nil)
	first.Output(id)

	var requests errgroup.Group
	for _, h := range []*hosttest.Client{first.Client, second.Client, first.Client, second.Client} {
		requests.Go(func() error {
			_, err := h.API.Fork(t.Context(), id, "t1", view.Fork{ID: "again"})
			return err
		})
	}
	require.NoError(t, requests.Wait())
	second.Output("again")
	assert.Len(t, ed.seen(t), 2)
	trees, err := first.API.Worktrees(t.Context(), "")
	require.NoError(t, err)
	require.Len(t, trees.Worktrees, 1)
	assert.Equal(t, "start\nunstaged\none\n", readFile(t, trees.Worktrees[0].Path, "notes.txt"))
}
