package cloud_test

import (
	"context"
	"crypto/rand"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"

	"github.com/trellis-flow/trellis"
	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/graph/agent"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/protocol"
	"github.com/trellis-flow/trellis/internal/testkit/faketest"
	"github.com/trellis-flow/trellis/internal/testkit/hosttest"
	"github.com/trellis-flow/trellis/internal/testkit/temporaltest"
	"github.com/trellis-flow/trellis/internal/view"
)

// awaitPolls lets the host look for terminated runs n more times, as it does every two seconds. That is these tests' clock.
func (s *standIn) awaitPolls(h *hosttest.Host, n int) {
	n += s.counts()["ListWorkflowExecutions"]
	h.Until("the host has polled", func() bool { return s.counts()["ListWorkflowExecutions"] >= n })
}

// holdFlow's body says when it begins, and when it has been stopped.
func holdFlow() (_ *graph.Workflow, began, stopped chan struct{}) {
	began, stopped = make(chan struct{}, 8), make(chan struct{}, 8)
	return graph.New("hold", graph.Node(func(ctx context.Context) error {
		began <- struct{}{}
		<-ctx.Done()
		stopped <- struct{}{}
		return ctx.Err()
	}, graph.Name("hold"), graph.Start())), began, stopped
}

func TestAnIdleHostMakesNoCallThatIsBilled(t *testing.T) {
	cloud := newStandIn(t, temporaltest.New(t))
	h := hosttest.StartOn(t, cloud.Env, "")
	stream, err := h.API.Events(t.Context(), "", "")
	require.NoError(t, err)
	defer stream.Close()
	before := cloud.counts()
	_, err = h.API.Ready(t.Context())
	require.NoError(t, err)
	cloud.awaitPolls(h, 6)
	for method, n := range cloud.counts() {
		free := slices.ContainsFunc([]string{"Poll", "List", "Describe", "RecordWorkerHeartbeat"}, func(p string) bool { return strings.HasPrefix(method, p) })
		assert.True(t, free || n == before[method], method)
	}
}

func TestALongHeartbeatIsSentSeldomAndStillStopsWork(t *testing.T) {
	server := temporaltest.New(t)
	cloud := newStandIn(t, server)
	flow, began, stopped := holdFlow()
	h := hosttest.StartOn(t, cloud.Env, `heartbeat = "24h"`, flow)
	cancelled, terminated := h.Submit("hold", nil), h.Submit("hold", nil)
	h.Until("both have begun", func() bool { return len(began) == 2 })
	cloud.awaitPolls(h, 4)
	assert.Zero(t, cloud.counts()["RecordActivityTaskHeartbeat"])

	_, err := h.API.Cancel(t.Context(), cancelled)
	require.NoError(t, err)
	h.Until("the cancelled body has stopped", func() bool { return len(stopped) == 1 })
	require.NoError(t, server.Dial(t, client.Options{}).TerminateWorkflow(t.Context(), terminated, "", "test"))
	h.Until("the terminated body has stopped", func() bool { return len(stopped) == 2 })
	assert.Equal(t, 2, cloud.counts()["RecordActivityTaskHeartbeat"])
}

func TestALongHeartbeatFollowsWorkIntoTheNextExecution(t *testing.T) {
	server := temporaltest.New(t)
	cloud := newStandIn(t, server)
	flow, began, stopped := holdFlow()
	h := hosttest.StartOn(t, cloud.Env, "heartbeat = '24h'\nhistory_events = 25", flow)
	id := h.Submit("hold", nil)
	h.Until("it has begun", func() bool { return len(began) == 1 })
	c := server.Dial(t, client.Options{})
	h.Until("the next execution has taken the work over", func() bool {
		found, err := c.DescribeWorkflow(t.Context(), id, "")
		require.NoError(t, err)
		for _, a := range found.RawResponse.GetPendingActivities() {
			if a.GetActivityType().GetName() == protocol.Reattach {
				return a.GetLastHeartbeatTime() != nil && cloud.counts()["RecordActivityTaskHeartbeatById"] > 0
			}
		}
		_, err = h.API.Edit(t.Context(), id, view.Edit{Title: new(rand.Text())})
		require.NoError(t, err)
		return false
	})
	before := cloud.counts()["RecordActivityTaskHeartbeatById"]
	cloud.awaitPolls(h, 3)
	assert.Equal(t, before, cloud.counts()["RecordActivityTaskHeartbeatById"])
	assert.Empty(t, stopped)

	_, err := h.API.Cancel(t.Context(), id)
	require.NoError(t, err)
	h.Until("the body has stopped", func() bool { return len(stopped) == 1 })
}

func TestAFullPoolIsCheckedAsOftenAsTheHeartbeatSays(t *testing.T) {
	for heartbeat, want := range map[string]time.Duration{"20s": 3 * time.Second, "20h": 3 * time.Hour} {
		server := temporaltest.New(t)
		flow, began, _ := holdFlow()
		h := hosttest.StartOn(t, server, "heartbeat = '"+heartbeat+"'")
		h.Add(flow, trellis.InPool("local", 1))
		h.Submit("hold", nil)
		h.Submit("hold", nil)
		c := server.Dial(t, client.Options{})
		var timers []time.Duration
		h.Until("the pool has set a timer for a run that waits", func() bool {
			timers = nil
			for history := c.GetWorkflowHistory(t.Context(), protocol.PoolID("local"), "", false, 0); history.HasNext(); {
				event, err := history.Next()
				require.NoError(t, err)
				if timer := event.GetTimerStartedEventAttributes(); timer != nil {
					timers = append(timers, timer.GetStartToFireTimeout().AsDuration())
				}
			}
			return len(began) == 1 && slices.ContainsFunc(timers, func(d time.Duration) bool { return d <= want })
		})
		assert.GreaterOrEqual(t, slices.Min(timers), want-time.Hour, "a timer is less the time since the last check")
		require.NoError(t, h.Server.Close())
	}
}

func TestWatchingARunThatStandsStillCostsNoQuery(t *testing.T) {
	cloud := newStandIn(t, temporaltest.New(t))
	script := faketest.New(t, "[[reply]]\nsteps = [{cost = 0.25}, {wait = 'more'}, {cost = 0.5}, {wait = 'end'}, {say = 'Done.'}]\n")
	h := hosttest.StartOn(t, cloud.Env, script.Settings(), graph.New("work", graph.Node(func(ctx context.Context) error {
		_, err := agent.Run(ctx, agent.Spec{Name: "worker"}, "Work.")
		return err
	}, graph.Name("work"), graph.Start())))
	ctx := t.Context()
	run, err := h.API.Submit(ctx, "work", view.Submission{Workspace: t.TempDir()})
	require.NoError(t, err)

	// These are what the dashboard polls.
	watch := func() (cost float64) {
		_, err := h.API.Graph(ctx, run.ID)
		require.NoError(t, err)
		_, err = h.API.Manifest(ctx, run.ID)
		require.NoError(t, err)
		_, err = h.API.Runs(ctx, view.RunQuery{})
		require.NoError(t, err)
		h.Log(run.ID)
		h.Tasks(run.ID, view.TaskQuery{})
		if shown := h.Run(run.ID); shown.CostUSD != nil {
			cost = *shown.CostUSD
		}
		return cost
	}
	h.Until("the first cost shows", func() bool { return watch() > 0 })
	first := watch()
	before := cloud.counts()["QueryWorkflow"]
	script.Release("more")
	h.Until("the gauge has moved", func() bool { return watch() > first })
	assert.Equal(t, before, cloud.counts()["QueryWorkflow"])

	_, err = h.API.Pause(ctx, run.ID)
	require.NoError(t, err)
	assert.Equal(t, machine.Paused, h.Run(run.ID).Status, "a change shows at once")
}
