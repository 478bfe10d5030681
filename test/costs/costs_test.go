package costs

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/cli/apiclient"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/testkit/faketest"
	"github.com/trellis-flow/trellis/internal/testkit/hosttest"
	"github.com/trellis-flow/trellis/internal/testkit/temporaltest"
	"github.com/trellis-flow/trellis/internal/view"
)

func TestTheReportAgreesWithTheManifests(t *testing.T) {
	p, ctx := newPair(t), t.Context()

	p.submit("retried", "Plain Flaky Crash Free Call Ask")
	require.Equal(t, machine.Failed, p.west.Ended("retried").Status)
	_, err := p.west.API.Retry(ctx, "retried", view.RetryRun{})
	require.NoError(t, err)
	p.east.Answer(p.east.Questions("retried", 1)[0], "This")
	p.read("retried")
	p.agree()

	_, err = p.west.API.Fork(ctx, "retried", "t2", view.Fork{ID: "fork", InPlace: true})
	require.NoError(t, err)
	p.read("fork")
	p.agree()
	require.Contains(t, report(t, p.east.Client, "run"), "fork $1.01 1 0")

	p.submit("cancelled", "Hang")
	awaitCost(t, p.west.Client, "cancelled")
	_, err = p.west.API.Cancel(ctx, "cancelled")
	require.NoError(t, err)
	awaitCost(t, p.west.Client, "cancelled") // now from the job's outcome
	p.read("cancelled")
	p.agree()

	for _, id := range []string{"retried", "fork", "cancelled"} {
		require.NoError(t, p.east.API.Delete(ctx, id))
	}
	p.west.Restart(work)
	p.agree()

	p.submit("fork", "")
	p.east.Ended("fork")
	require.Equal(t, 2, count(report(t, p.west.Client, "run"), "fork $1.01 1 0"), "two runs have had that id")
}

func count(rows []string, row string) int {
	return len(slices.DeleteFunc(rows, func(other string) bool { return other != row }))
}

func TestWhatAResetUndoesStaysPaidFor(t *testing.T) {
	p := newPair(t)
	p.submit("r", "Plain")
	p.read("r")

	// The first point is after the call for a session, which so keeps its key. The second is before it.
	var history struct {
		Events []struct {
			EventID   string
			Scheduled struct {
				ActivityType                 struct{ Name string }
				WorkflowTaskCompletedEventID string
			} `json:"activityTaskScheduledEventAttributes"`
		}
	}
	require.NoError(t, json.Unmarshal([]byte(p.east.Temporal.CLI(t, "workflow", "show", "-w", "r", "-o", "json")), &history))
	var points []string
	for _, e := range history.Events {
		if e.Scheduled.ActivityType.Name != "" {
			points = append(points, e.Scheduled.WorkflowTaskCompletedEventID)
		}
	}
	for i, point := range []string{points[1], points[0]} {
		p.east.Temporal.CLI(t, "workflow", "reset", "-w", "r", "--event-id", point, "--reapply-exclude", "All", "--reason", "test")
		p.read("r")
		require.Len(t, p.seen, 4+2*i)
		require.Len(t, p.agent.Seen(), len(p.seen))
		require.Equal(t, []string{spell("work", view.CostSum{CostUSD: 1.01 * float64(len(p.seen)), Sessions: len(p.seen)})}, report(t, p.west.Client, "workflow"))
	}
	require.NoError(t, p.west.API.Delete(t.Context(), "r"))
	require.Equal(t, []string{"work $6.06 6 0"}, report(t, p.east.Client, "workflow"))
}

func TestPeopleModelsAndProfiles(t *testing.T) {
	p, ctx := newPair(t), t.Context()
	token, err := p.east.API.AddToken(ctx, view.TokenSpec{Name: "ana", Role: view.RoleOperator})
	require.NoError(t, err)
	_, err = apiclient.New(p.east.Info.URL, token.Token).Submit(ctx, "work", view.Submission{ID: "ana", Input: []byte(`"Call Call"`), Workspace: t.TempDir()})
	require.NoError(t, err)
	p.read("ana")
	require.Equal(t, []string{"ana $3.03 3 0"}, report(t, p.west.Client, "person"))

	p.submit("fallback", "Limit")
	p.read("fallback")
	require.Subset(t, report(t, p.west.Client, "run", "agent", "profile", "model"),
		[]string{"fallback worker scripted large $0.23 0 0", "fallback worker spare scripted $1.01 1 0"})

	p.submit("handoff", "Fill")
	p.read("handoff")
	require.Contains(t, report(t, p.west.Client, "run", "agent"), "handoff worker $1.30 1 0")
	p.agree()
}

func TestAStoreThatIsAwayLosesNoFigure(t *testing.T) {
	p := newPair(t)
	p.submit("first", "")
	p.read("first")
	records := filepath.Join(p.blobs, ".costs")
	require.NoError(t, os.Rename(records, records+"-away"))
	require.NoError(t, os.WriteFile(records, nil, 0o600))

	p.submit("r", "Plain")
	p.read("r")
	_, err := p.east.API.Costs(t.Context(), view.CostQuery{})
	require.Equal(t, view.CodeUnavailable, view.CodeOf(err), err)
	require.ErrorContains(t, p.east.API.Delete(t.Context(), "r"), "recording what run r cost")

	require.NoError(t, os.Remove(records))
	require.NoError(t, os.Rename(records+"-away", records))
	require.NoError(t, p.east.API.Delete(t.Context(), "r"))
	p.agree()
}

// The hosts that ran these sessions recorded nothing, so only Temporal's heartbeats have their cost.
func TestSessionsOfAKilledHost(t *testing.T) {
	t.Parallel()
	dir, scripted := t.TempDir(), faketest.New(t, script)
	temporal := temporaltest.New(t)
	flow := `package flows

import (
	"context"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/graph/agent"
)

var Workflow = graph.New("hang", graph.Node(hang, graph.Start()))

func hang(ctx context.Context, _ struct{}, _ struct{}) (string, error) {
	_, err := agent.Run(ctx, agent.Spec{}, "Hang")
	return "done", err
}
`
	require.NoError(t, os.WriteFile(filepath.Join(dir, "flow.go"), []byte(flow), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "trellis.toml"), []byte("heartbeat = '10s'\n"+scripted.Settings()), 0o600))
	h := hosttest.Spawn(t, dir, "flow.go:Workflow", "--temporal", temporal.Address, "--namespace", temporal.Namespace)
	for _, id := range []string{"cancelled", "deleted", "resumed"} {
		_, err := h.API.Submit(t.Context(), "hang", view.Submission{ID: id})
		require.NoError(t, err)
	}
	for _, id := range []string{"cancelled", "deleted", "resumed"} {
		awaitCost(t, h.Client, id)
	}
	for _, id := range []string{"cancelled", "deleted"} { // so that no further job begins
		_, err := h.API.Pause(t.Context(), id)
		require.NoError(t, err)
	}
	h.Signal(syscall.SIGKILL)
	scripted.Release("release")
	h.Restart()

	require.NoError(t, h.API.Delete(t.Context(), "deleted"))
	_, err := h.API.Cancel(t.Context(), "cancelled")
	require.NoError(t, err)
	require.Equal(t, new(0.21), h.Ended("resumed").CostUSD)
	want := []string{"resumed $0.21 1 0", "cancelled $0.19 1 0", "deleted $0.19 1 0"}
	h.Until("Temporal lists the cancelled run as ended", func() bool { return len(report(t, h.Client, "run")) == len(want) })
	require.Equal(t, want, report(t, h.Client, "run"))
}
