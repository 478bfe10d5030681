package race_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/examples/race"
	"github.com/trellis-flow/trellis/graph/graphtest"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/testkit/faketest"
	"github.com/trellis-flow/trellis/internal/testkit/hosttest"
	"github.com/trellis-flow/trellis/internal/view"
)

func TestMain(m *testing.M) {
	faketest.Main()
	os.Exit(m.Run())
}

// play runs the race in memory. Each agent leaves its answer on a branch, in a worktree.
func play(t *testing.T, answers map[string]string) *graphtest.Result {
	options := []graphtest.Option{graphtest.Repository(), graphtest.Crashes()}
	for word, answer := range answers {
		options = append(options, graphtest.Agent(word, graphtest.Reply{}.Writing(map[string]string{"answer.txt": answer})))
	}
	return graphtest.Run(t, race.Workflow, race.Task{Goal: "Find the answer.", Check: "grep -x 42 answer.txt"}, options...)
}

func TestWorkThatFailsItsCheckDoesNotWin(t *testing.T) {
	r := play(t, map[string]string{"smallest": "41", "failing": "43", "Rewrite": "42"})
	require.Equal(t, "Rewrite the part at fault", graphtest.Output[race.Winner](t, r).Approach)
	require.Equal(t, "42", faketest.Git(t, r.Workspace, "show", "main:answer.txt"))
	require.NoDirExists(t, r.Sessions[2].Dir)
}

func TestARaceThatNobodyWinsFails(t *testing.T) {
	r := play(t, map[string]string{"smallest": "1", "failing": "2", "Rewrite": "3"})
	require.ErrorContains(t, r.Err, "the check fails")
	require.NoFileExists(t, filepath.Join(r.Workspace, "answer.txt"))
}

// When the winner is released, one loser's check and the other's agent each wait for a process of their own.
const script = `
[[reply]]
match = "smallest change"
steps = [{write = "answer.txt", text = "41"}]

[[reply]]
match = "failing test first"
steps = [{wait = "go"}, {write = "answer.txt", text = "42"}]

[[reply]]
match = "Rewrite"
steps = [{run = 'sleep 3600 & echo $$ $! >> "$SCRIPT_DIR/pids"; wait'}]
`

func TestTheWinnerIsMergedAndTheLosersProcessesGo(t *testing.T) {
	repo, agent := faketest.Repository(t, map[string]string{"answer.txt": "unknown"}), faketest.New(t, script)
	host := hosttest.Start(t, agent.Settings(), race.Workflow)
	input, err := json.Marshal(race.Task{
		Goal: "Find the answer.", Check: fmt.Sprintf(`grep -x 42 answer.txt || { sleep 3600 & echo $$ $! >> %q; wait; }`, agent.Path("pids")),
	})
	require.NoError(t, err)
	run, err := host.API.Submit(t.Context(), "race", view.Submission{Workspace: repo, Input: input})
	require.NoError(t, err)

	var written []string
	host.Until("both losers are at work", func() bool {
		text, _ := os.ReadFile(agent.Path("pids")) // which may not be there yet
		written = strings.Fields(string(text))
		return len(written) == 4
	})
	var pids []int
	for _, word := range written {
		pid, err := strconv.Atoi(word)
		require.NoError(t, err)
		require.True(t, faketest.Running(pid))
		pids = append(pids, pid)
	}
	dirs := map[string]bool{repo: true}
	for _, seen := range agent.Await(3) {
		pids, dirs[seen.Dir] = append(pids, seen.PID), true
	}
	require.Len(t, dirs, 4, "each agent has a worktree of its own")

	agent.Release("go")
	host.Until("all the processes are gone", func() bool { return !slices.ContainsFunc(pids, faketest.Running) })
	require.Contains(t, host.Output(run.ID), "Write a failing test first")
	require.Equal(t, "42", faketest.Git(t, repo, "show", "main:answer.txt"))
	lost := host.Tasks(run.ID, view.TaskQuery{Status: machine.TaskCancelled})
	require.Len(t, lost, 2)
	for _, task := range lost {
		require.Contains(t, task.Error, "lost the race")
	}

	require.NoError(t, host.API.Delete(t.Context(), run.ID))
	require.Equal(t, "refs/heads/main", faketest.Git(t, repo, "for-each-ref", "--format=%(refname)"), "the losers' branches go with the run, merged or not")
}
