package session_test

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/graph/agent"
	"github.com/trellis-flow/trellis/internal/testkit/faketest"
	"github.com/trellis-flow/trellis/internal/testkit/hosttest"
	"github.com/trellis-flow/trellis/internal/testkit/temporaltest"
	"github.com/trellis-flow/trellis/internal/view"
	"github.com/trellis-flow/trellis/internal/wire"
)

// spawn starts a host that can be killed, with the workflow in testdata.
func spawn(t *testing.T, settings string) *hosttest.Process {
	dir, temporal := t.TempDir(), temporaltest.New(t)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "trellis.toml"), []byte("heartbeat = '4s'\n"+settings), 0o600))
	flows, err := filepath.Abs("testdata/flows.go")
	require.NoError(t, err)
	return hosttest.Spawn(t, dir, flows+":Workflow", "--temporal", temporal.Address, "--namespace", temporal.Namespace)
}

func crash(host *hosttest.Process) {
	host.Signal(syscall.SIGKILL)
	host.Restart()
}

func TestNoDescendantOutlivesAKilledHostOrACancelledRun(t *testing.T) {
	t.Parallel()
	a := faketest.New(t, "[[reply]]\nsteps = [{wait = 'never'}]")
	a.Command = a.Stubborn()
	host := spawn(t, a.Settings())
	run := host.Submit("sessions", []string{"work"})

	first := a.Family(1)
	crash(host)
	require.False(t, slices.ContainsFunc(first, faketest.Running), "none is left once the host is back")

	second := a.Family(2)
	require.Equal(t, a.Seen()[0].Session, a.Seen()[1].Session)
	_, err := host.API.Cancel(t.Context(), run)
	require.NoError(t, err)
	host.Until("the agent's processes are gone", func() bool { return !slices.ContainsFunc(second, faketest.Running) })
}

func TestPeopleAreAskedAcrossRestarts(t *testing.T) {
	t.Parallel()
	a := faketest.New(t, `[[reply]]
turn = 1
steps = [{ask = "Which file?"}]
[[reply]]
match = "answered: (.*)"
steps = [{tool = "Delete {{1}}", text = "deleted", permission = true}]
say = "{{1}} {{result}}"`)
	host := spawn(t, a.Settings())
	run := host.Submit("sessions", []string{"work"})

	question := host.Questions(run, 1)[0]
	require.False(t, faketest.Running(a.Seen()[0].PID))
	crash(host)
	host.Answer(question, "a.txt")

	lost := host.Questions(run, 1)[0]
	require.Equal(t, wire.ModePermission, lost.Mode)
	require.Contains(t, string(lost.Detail), "Delete a.txt")
	crash(host)
	// A permission goes with the process that asked for it.
	host.Until("the agent asks again", func() bool { return host.Questions(run, 1)[0].ID != lost.ID })
	host.Answer(host.Questions(run, 1)[0], "allow")

	require.Contains(t, host.Output(run), "a.txt deleted")
	require.Equal(t, 1, strings.Count(host.Log(run), "Which file?\n"))
	require.Contains(t, host.Log(run), "permission allowed: Delete a.txt")
}

func TestBudgetHoldsAcrossARestart(t *testing.T) {
	t.Parallel()
	a := faketest.New(t, `[[reply]]
steps = [{cost = 0.4}, {say = "paid"}, {wait = "go"}]`)
	host := spawn(t, "max_agents = 1\n"+a.Settings())
	run, err := host.API.Submit(t.Context(), "sessions", view.Submission{Input: json.RawMessage(`["a","b","c","d","e"]`), BudgetUSD: new(1.0)})
	require.NoError(t, err)
	a.Await(1)
	host.Until("the first session has paid", func() bool { return host.Run(run.ID).CostUSD != nil })
	crash(host)
	a.Release("go")

	sessions := func() int {
		ids := map[string]bool{}
		for _, seen := range a.Seen() {
			ids[seen.Session] = true
		}
		return len(ids)
	}
	host.Until("the run is over its budget", func() bool { return host.Run(run.ID).OverBudget })
	crash(host)
	require.Equal(t, 1.2, *host.Run(run.ID).CostUSD)
	require.Equal(t, 3, sessions())

	_, err = host.API.Edit(t.Context(), run.ID, view.Edit{BudgetUSD: new(5.0)})
	require.NoError(t, err)
	host.Output(run.ID)
	manifest, err := host.API.Manifest(t.Context(), run.ID)
	require.NoError(t, err)
	require.Equal(t, 5, sessions())
	require.Len(t, manifest.Sessions, 5)
	require.Equal(t, 2.0, *manifest.CostUSD)
}

func TestTranscriptAcrossCrashRetryAndReconnection(t *testing.T) {
	t.Parallel()
	a := faketest.New(t, `[[reply]]
steps = [{say = "a", repeat = 2000}, {crash = "lost"}, {say = "b", repeat = 2000}]`)
	flaky := func(ctx context.Context) (string, error) {
		if _, err := agent.Run(ctx, agent.Spec{}, "work"); err != nil || graph.Task(ctx).Attempt > 1 {
			return "done", err
		}
		return "", errors.New("once more")
	}
	host := hosttest.Start(t, a.Settings(), graph.New("flaky", graph.Node(flaky, graph.Name("flaky"), graph.Start())))
	run := host.Submit("flaky", nil)
	a.Await(1)

	// The reader hangs up after every few chunks.
	text, cursor := map[int]string{}, ""
	for ended := false; !ended; {
		stream, err := host.API.Transcript(t.Context(), run, "t1", cursor, true)
		require.NoError(t, err)
		for range 25 {
			chunk, err := stream.Next()
			if ended = errors.Is(err, io.EOF); ended {
				break
			}
			require.NoError(t, err)
			if cursor = stream.LastID; chunk.Kind == wire.ChunkText {
				text[chunk.Attempt] += chunk.Text
			}
		}
		require.NoError(t, stream.Close())
	}
	whole := strings.Repeat("a", 2000) + strings.Repeat("b", 2000)
	require.Equal(t, map[int]string{1: whole, 2: whole}, text)

	host.Output(run)
	history := host.Temporal.CLI(t, "workflow", "show", "--workflow-id", run, "--output", "json")
	require.Less(t, strings.Count(history, `"eventId"`), 200)
}
