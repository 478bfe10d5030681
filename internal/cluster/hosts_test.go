package cluster_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"

	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/view"
)

func TestHostsOnADirectory(t *testing.T) {
	t.Parallel()
	blobs := t.TempDir()
	c := newCluster(t, "TRELLIS_BLOBS="+blobs)
	front, worker := c.story(t.TempDir())
	c.fullDisk(front, worker)
	c.missingBlobs(front, blobs)
	c.lastWorkerLeaves(front, worker)
}

// story has a serve with no workflows answer for two workers, one after the other. It returns the serve and the second.
func (c *cluster) story(otherStore string) (front, second *host) {
	first := c.start("worker", "./errand")
	front = c.start("serve")
	events := front.listen(c.t)
	events.expect(view.Event{Type: view.EventResync})
	c.workerOnlyWorkflow(front, first)
	c.metrics(front, first, c.runElsewhere(front, first, events))
	c.endedByOthers(front, events)
	c.refusesOtherStore(otherStore)
	return front, c.handOver(front, first)
}

func (c *cluster) workerOnlyWorkflow(front, worker *host) {
	t, ctx := c.t, c.t.Context()
	listed, err := front.API.Workflows(ctx)
	require.NoError(t, err)
	require.Len(t, listed, 1)
	assert.Equal(t, "do", listed[0].Start)
	assert.Contains(t, string(listed[0].InputSchema), "Asks")
	_, err = front.API.Source(ctx, "errand")
	require.NoError(t, err)

	_, err = front.API.Submit(ctx, "errand", view.Submission{Input: json.RawMessage(`{"asks": "many"}`)})
	assert.Equal(t, view.CodeInvalidInput, view.CodeOf(err))
	require.ErrorContains(t, err, "asks must be an integer, not a string")
	_, err = front.API.RemoveWorkflow(ctx, "errand", false)
	require.ErrorContains(t, err, "is served by another host")
	_, err = worker.API.Workflows(ctx)
	require.ErrorContains(t, err, "this host is a worker")
	status, _ := get(t, worker.url+"/api/health", "")
	assert.Equal(t, http.StatusOK, status)
}

func (c *cluster) runElsewhere(front, worker *host, events *listener) (id string) {
	t := c.t
	id = front.Submit("errand", order{"asks": 1, "prompt": "work", "cargo": strings.Repeat("y", 100_000), "pad": 200_000})
	q := front.Questions(id, 1)[0]
	events.expect(view.Event{Type: view.EventRequest, RunID: id, RequestID: q.ID, Status: view.StatusOpen})
	assert.False(t, front.Run(id).Unregistered)
	front.Answer(q, true)
	assert.Contains(t, front.transcript(t, id), "Done.")
	events.expect(view.Event{Type: view.EventRun, RunID: id, Workflow: "errand", Status: "completed"})
	assert.Equal(t, report{Host: worker.cmd.Process.Pid, Cargo: 100_000, Said: "Done.", Pad: strings.Repeat("x", 200_000)}, front.report(t, id))

	inherited, err := os.ReadFile(c.path("agent.env"))
	require.NoError(t, err)
	assert.Contains(t, string(inherited), "HOME="+c.dir)
	assert.NotContains(t, string(inherited), "test-secret")
	assert.NotContains(t, worker.printed()+front.printed(), "test-secret")
	line := worker.logged("printed by the body")
	assert.Equal(t, []any{id, "t1"}, []any{line["run"], line["task"]})
	return id
}

func (c *cluster) metrics(front, worker *host, run string) {
	t := c.t
	for _, h := range []*host{front, worker} {
		for bearer, want := range map[string]int{"": 401, "wrong": 401, token: 200, metricsToken: 200} {
			status, _ := get(t, h.url+"/api/metrics", bearer)
			assert.Equal(t, want, status, "with the token %q", bearer)
		}
	}
	status, _ := get(t, front.url+"/api/runs", metricsToken)
	assert.Equal(t, http.StatusUnauthorized, status)

	_, err := front.API.SetPool(t.Context(), "local", 3)
	require.NoError(t, err)
	_, ofFront := get(t, front.url+"/api/metrics", token)
	_, ofWorker := get(t, worker.url+"/api/metrics", token)
	for _, want := range []string{
		`trellis_steps_total{node="do",outcome="returned",workflow="errand"} 1`,
		`trellis_steps_total{node="do",outcome="yielded",workflow="errand"} 2`,
		`trellis_steps_running{workflow="errand"} 0`,
		`trellis_agent_jobs_total{node="do",outcome="ended",workflow="errand"} 1`,
		`trellis_agent_cost_usd_total{workflow="errand"} 0.25`,
		`trellis_blob_failures_total{operation="put"} 0`,
		`temporal_request_total{`, `temporal_activity_execution_latency_seconds_bucket{`, `task_queue="trellis-host"`, `go_goroutines`,
	} {
		assert.Contains(t, ofWorker, want)
	}
	assert.Contains(t, ofFront+ofWorker, `trellis_runs_ended_total{status="completed",workflow="errand"}`)
	assert.Contains(t, ofFront+ofWorker, `promhttp_metric_handler_errors_total{cause="gathering"} 0`)
	assert.NotContains(t, ofFront+ofWorker, run)
	assert.NotContains(t, ofFront+ofWorker, "trellis-host-")
	waiting := front.Submit("errand", order{"asks": 1})
	front.Until("the namespace is measured", func() bool {
		_, text := get(t, front.url+"/api/metrics", token)
		return strings.Contains(text, `trellis_runs_open{status="waiting"} 1`) && strings.Contains(text, `trellis_pool_capacity{pool="local"} 3`)
	})
	front.Answer(front.Questions(waiting, 1)[0], true)
	front.Output(waiting)
}

func (c *cluster) endedByOthers(front *host, events *listener) {
	t := c.t
	other := c.start("serve")
	defer other.stop()
	id := other.Submit("errand", order{"asks": 1})
	events.expect(view.Event{Type: view.EventRun, RunID: id, Workflow: "errand", Status: "waiting"})
	_, err := other.API.SetPool(t.Context(), "remote", 1)
	require.NoError(t, err)
	events.expect(view.Event{Type: view.EventPool, Pool: "remote"})
	events.mu.Lock()
	delete(events.events, view.Event{Type: view.EventPool, Pool: "remote"})
	events.mu.Unlock()
	require.NoError(t, other.API.DeletePool(t.Context(), "remote", false))
	events.expect(view.Event{Type: view.EventPool, Pool: "remote"})
	require.NoError(t, c.client.TerminateWorkflow(t.Context(), id, "", "test"))
	events.expect(view.Event{Type: view.EventRun, RunID: id, Workflow: "errand", Status: "cancelled"})
	require.NoError(t, other.API.Delete(t.Context(), id))
	events.expect(view.Event{Type: view.EventRun, RunID: id, Status: view.StatusDeleted})
	_, err = front.API.Run(t.Context(), id)
	assert.Equal(t, view.CodeNotFound, view.CodeOf(err))
}

func (c *cluster) refusesOtherStore(otherStore string) {
	h := c.launch("worker", "./errand", "--blobs", otherStore)
	<-h.exited
	assert.Equal(c.t, 1, h.cmd.ProcessState.ExitCode())
	assert.Contains(c.t, h.printed(), otherStore+" is not the blob store of Temporal's namespace")
}

// handOver stops a worker in the middle of a body and of a session, once a second has joined.
func (c *cluster) handOver(front, first *host) (second *host) {
	t := c.t
	body, session := front.Submit("errand", order{"until": c.path("go-on")}), front.Submit("errand", order{"prompt": "wait"})
	front.Until("both are under way", func() bool {
		return strings.Contains(front.Log(body), "began") && strings.Contains(front.Log(session), "the agent waits")
	})
	second = c.start("worker", "./errand")

	const questions = 6
	loyal := front.Submit("errand", order{"asks": questions})
	for range questions {
		front.Answer(front.Questions(loyal, 1)[0], true)
	}
	front.Output(loyal)
	assert.Equal(t, 1, strings.Count(front.Log(loyal), "began on"), "a task stays on its host")

	held := map[string]string{body: c.pending(body), session: c.pending(session)}
	assert.Zero(t, first.stop())
	for id, activity := range held {
		require.NotEmpty(t, activity)
		assert.NotEqual(t, activity, c.pending(id), "the host has left its work to time out")
	}
	require.NoError(t, os.WriteFile(c.path("go-on"), nil, 0o600))
	for id := range held {
		assert.Equal(t, second.cmd.Process.Pid, front.report(t, id).Host)
		assert.Equal(t, 1, front.Tasks(id, view.TaskQuery{})[0].Attempt)
		assert.Zero(t, c.unclaimed(id), "work has waited for the host that left")
	}
	assert.Equal(t, fmt.Sprintf("started the run\nbegan on %d\nbegan on %d\n", first.cmd.Process.Pid, second.cmd.Process.Pid), front.Log(body))
	assert.Regexp(t, `(?s)Before\..*Interrupted.*After\.`, front.transcript(t, session))
	return second
}

// pending returns the id of a run's one pending activity, or "".
func (c *cluster) pending(run string) string {
	found, err := c.client.DescribeWorkflow(c.t.Context(), run, "")
	require.NoError(c.t, err)
	for _, activity := range found.RawResponse.GetPendingActivities() {
		return activity.GetActivityId()
	}
	return ""
}

// unclaimed counts the activities of a run that nobody took from their queue.
func (c *cluster) unclaimed(run string) (n int) {
	for history := c.client.GetWorkflowHistory(c.t.Context(), run, "", false, 0); history.HasNext(); {
		e, err := history.Next()
		require.NoError(c.t, err)
		if e.GetActivityTaskTimedOutEventAttributes().GetFailure().GetTimeoutFailureInfo().GetTimeoutType() == enums.TIMEOUT_TYPE_SCHEDULE_TO_START {
			n++
		}
	}
	return n
}

// missingBlobs takes away a run's blobs, and then the whole store.
func (c *cluster) missingBlobs(front *host, store string) {
	t, ctx := c.t, c.t.Context()
	hide := func(name string) (restore func()) {
		path := filepath.Join(store, name)
		require.NoError(t, os.Rename(path, path+".away"))
		return func() { require.NoError(t, os.Rename(path+".away", path)) }
	}
	id := front.Submit("errand", order{"pad": 100_000})
	front.Output(id)
	restore := hide(id)
	status, text := get(t, front.url+"/api/runs/"+id, token)
	assert.Equal(t, http.StatusServiceUnavailable, status)
	assert.Regexp(t, "blob is missing: "+store+".*restore it from a backup", text)
	health, err := front.API.Ready(ctx)
	require.NoError(t, err)
	assert.Contains(t, health.Warning, "a run has a missing or damaged blob")
	restore()
	assert.Equal(t, machine.Completed, front.Run(id).Status)

	restore = hide("")
	_, err = front.API.Ready(ctx)
	require.ErrorContains(t, err, "its directory is gone")
	assert.NotContains(t, err.Error(), store)
	_, err = front.API.Submit(ctx, "errand", view.Submission{Input: json.RawMessage(`{"cargo": "` + strings.Repeat("y", 100_000) + `"}`)})
	require.ErrorContains(t, err, store+": its directory is gone")
	require.NoDirExists(t, store)
	_, err = front.API.Health(ctx)
	require.NoError(t, err, "a host that is not ready is still alive")
	restore()
	_, err = front.API.Ready(ctx)
	require.NoError(t, err)
}

func (c *cluster) lastWorkerLeaves(front, worker *host) {
	t := c.t
	id := front.Submit("errand", order{"asks": 1})
	front.Questions(id, 1)
	events := front.listen(t)
	worker.stop()
	front.Until("the run is unregistered", func() bool { return front.Run(id).Unregistered })
	events.expect(view.Event{Type: view.EventWorkflow, Workflow: "errand", Status: view.StatusRemoved})
	_, err := front.API.Submit(t.Context(), "errand", view.Submission{})
	assert.Equal(t, view.CodeNotFound, view.CodeOf(err))

	c.start("worker", "./errand")
	events.expect(view.Event{Type: view.EventWorkflow, Workflow: "errand", Status: view.StatusAdded})
	assert.False(t, front.Run(id).Unregistered)
}
