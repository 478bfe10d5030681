package api_test

import (
	"context"
	"encoding/json"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis"
	"github.com/trellis-flow/trellis/api"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/view"
)

func TestPauseResumeAndCancel(t *testing.T) {
	t.Parallel()
	b := newBlocker()
	h := newHost(t, "", pollFlow(), b.flow())
	id := h.submit("poll", `["a"]`)
	r := h.asks(id, 1)[0]
	refused(h.Resume(h.ctx, id))(t, 409, "its status is waiting, and must be paused")
	refused(h.Position(h.ctx, id, 0))(t, 409, "not in a pool")
	assert.Equal(t, machine.Paused, must(h.Pause(h.ctx, id))(t).Status)
	assert.Equal(t, []string{id}, h.listed(inState(machine.Paused)))
	h.answer(r, `"ok"`)
	assert.Equal(t, 2.5, *must(h.Edit(h.ctx, id, view.Edit{BudgetUSD: new(2.5)}))(t).BudgetUSD)
	must(h.Resume(h.ctx, id))(t)
	h.ends(id, machine.Completed)
	refused(h.Pause(h.ctx, id))(t, 409, "queued, running or waiting")
	refused(h.Cancel(h.ctx, id))(t, 409, "is completed")
	refused(h.Position(h.ctx, id, 0))(t, 409, "is completed")

	id = h.submit("block", "")
	h.receive(b.began)
	assert.Equal(t, machine.Cancelled, must(h.Cancel(h.ctx, id))(t).Status)
	assert.Equal(t, []string{id}, h.listed(inState(machine.Cancelled)))
	assert.Equal(t, id, h.receive(b.cancelled))
}

func TestAnEndedRunReopensUnderItsID(t *testing.T) {
	t.Parallel()
	f := &fragile{}
	h := newHost(t, "", f.flow())
	id := h.submit("fragile", `["a","bad","c"]`)
	failure := h.ends(id, machine.Failed).Error
	assert.Equal(t, &view.Failure{Code: "dead_letter", Message: "node work: cannot digest bad", TaskID: "t3"}, failure)
	assert.Equal(t, "t3", h.tasks(id, view.TaskQuery{Status: machine.TaskDeadLetter})[0].ID)
	refused(h.RetryTask(h.ctx, id, "t2"))(t, 409, "done")
	refused(h.RetryTask(h.ctx, id, "t9"))(t, 404, "t9")
	refused(h.MoveTask(h.ctx, id, "t3", "gather"))(t, 409, "join")

	must(h.Edit(h.ctx, id, view.Edit{Title: new("to be mended")}))(t)
	assert.Equal(t, failure, h.ends(id, machine.Failed).Error)

	f.mended.Store(true)
	must(h.RetryTask(h.ctx, id, "t3"))(t)
	run := h.ends(id, machine.Completed)
	assert.JSONEq(t, `["a","bad","c"]`, string(run.Output))
	assert.Equal(t, "to be mended", run.Title)
	assert.EqualValues(t, 4, f.calls.Load(), "the finished branches did not run again")
	assert.Empty(t, h.listed(inState(machine.Failed)))
	assert.Equal(t, []string{id}, h.listed(view.RunQuery{}))

	again := must(h.Rerun(h.ctx, id, "gather"))(t)
	h.ends(id, machine.Completed)
	assert.Equal(t, "gather", must(h.Task(h.ctx, id, again.TaskID))(t).Node)
}

func TestTasksAreCancelledAndMoved(t *testing.T) {
	t.Parallel()
	h := newHost(t, "", pollFlow())
	id := h.submit("poll", `["a"]`)
	h.asks(id, 1)
	must(h.CancelTask(h.ctx, id, "t2"))(t)
	assert.Equal(t, "task_cancelled", h.ends(id, machine.Failed).Error.Code)
	moved := must(h.MoveTask(h.ctx, id, "t2", "work"))(t)
	r := h.asks(id, 1)[0]
	assert.Equal(t, moved.TaskID, r.TaskID)
	h.answer(r, `"ok"`)
	assert.JSONEq(t, `["a:ok"]`, string(h.ends(id, machine.Completed).Output))
}

func TestThoseWhoReopenAtOnceAllCount(t *testing.T) {
	t.Parallel()
	f := &fragile{}
	h := newHost(t, "", f.flow())
	far := h.neighbour(api.Options{})
	id := h.submit("fragile", `["bad1","bad2","bad3","bad4"]`)
	h.ends(id, machine.Failed)
	f.mended.Store(true)

	var racers sync.WaitGroup
	for i, from := range []*host{h, far, h, far} {
		racers.Go(func() {
			_, err := from.RetryTask(h.ctx, id, machine.TaskID(i+2))
			assert.NoError(t, err)
		})
	}
	for from, edit := range map[*host]view.Edit{h: {Title: new("raced")}, far: {BudgetUSD: new(3.0)}} {
		racers.Go(func() {
			_, err := from.Edit(h.ctx, id, edit)
			assert.NoError(t, err)
		})
	}
	racers.Wait()
	run := h.ends(id, machine.Completed)
	assert.Equal(t, "raced", run.Title)
	assert.Equal(t, new(3.0), run.BudgetUSD)
	assert.EqualValues(t, 8, f.calls.Load())
}

func TestADeletedRunIsGoneAtOnce(t *testing.T) {
	t.Parallel()
	h := newHost(t, "", pollFlow(), echoFlow())
	large := view.Submission{ID: "doomed", Input: mustJSON([]string{strings.Repeat("x", 20_000)})}
	must(h.Submit(h.ctx, "poll", large))(t)
	r := h.asks("doomed", 1)[0]
	require.DirExists(t, filepath.Join(h.blobs(), "doomed"))

	require.NoError(t, h.Delete(h.ctx, "doomed"))
	assert.NoDirExists(t, filepath.Join(h.blobs(), "doomed"))
	for _, from := range []*host{h, h.neighbour(api.Options{})} {
		refused(from.Run(h.ctx, "doomed"))(t, 404, "there is no run")
		refused(0, from.Delete(h.ctx, "doomed"))(t, 404, "there is no run")
		refused(from.Answer(h.ctx, r.ID, json.RawMessage(`"late"`)))(t, 409, "not open")
		assert.Empty(t, from.listed(view.RunQuery{}))
		assert.Empty(t, must(from.Requests(h.ctx, view.RequestQuery{}))(t).Requests)
	}

	must(h.Submit(h.ctx, "echo", large))(t)
	assert.Equal(t, "echo", h.ends("doomed", machine.Completed).Workflow, "the id is free again")
	assert.Equal(t, []string{"doomed"}, h.listed(view.RunQuery{}))
}

func TestAPoolsQueueIsReordered(t *testing.T) {
	t.Parallel()
	b := newBlocker()
	h := newHost(t, "")
	require.NoError(t, h.server.Add(h.ctx, b.flow(), trellis.InPool("local", 1)))
	assert.Equal(t, []string{"block"}, must(h.SetPool(h.ctx, "local", 0))(t).Workflows)
	first, second, third := h.submit("block", ""), h.submit("block", ""), h.submit("block", "")
	queued := func(want ...string) {
		h.eventually("the queue", func() bool {
			var got []string
			for _, entry := range must(h.Pools(h.ctx))(t)[0].Queue {
				got = append(got, entry.RunID)
			}
			return assert.ObjectsAreEqual(want, got)
		})
	}
	queued(first, second, third)
	assert.Len(t, h.listed(inState(machine.Queued)), 3)
	must(h.Position(h.ctx, third, 0))(t)
	queued(third, first, second)
	must(h.Position(h.ctx, second, 1))(t)
	queued(third, second, first)

	must(h.SetPool(h.ctx, "local", 1))(t)
	for _, id := range []string{third, second, first} {
		assert.Equal(t, id, h.receive(b.began))
		assert.Equal(t, 1, must(h.Pools(h.ctx))(t)[0].InUse)
		b.proceed <- struct{}{}
		h.ends(id, machine.Completed)
	}
}

// Temporal's client copies the names of task queues and workflow ids into a header, which must be ASCII.
func TestPoolsAndWorkflowsHaveNamesInAnyScript(t *testing.T) {
	t.Parallel()
	h := newHost(t, "")
	wf := spread("名字", func(_ context.Context, item string) (string, error) { return item, nil })
	require.NoError(t, h.server.Add(h.ctx, wf, trellis.InPool("größe", 0)))
	id := h.submit("名字", `["a"]`)
	h.eventually("the queue", func() bool {
		pools := must(h.Pools(h.ctx))(t)
		require.Len(t, pools, 1)
		return pools[0].Name == "größe" && len(pools[0].Queue) == 1
	})

	// The run's next task waits on the workflow's own queue.
	must(h.RemoveWorkflow(h.ctx, "名字", false))(t)
	must(h.SetPool(h.ctx, "größe", 1))(t)
	h.eventually("the run to wait for its workflow", func() bool {
		return strings.Contains(h.workflowCLI("show", id, "--output", "json"), "trellis-flow-")
	})
	require.NoError(t, h.server.Add(h.ctx, wf))
	assert.JSONEq(t, `["a"]`, string(h.ends(id, machine.Completed).Output))
}
