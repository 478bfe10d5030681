package workflows_test

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"

	"github.com/trellis-flow/trellis"
	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/internal/flow"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/protocol"
	"github.com/trellis-flow/trellis/internal/testkit/hosttest"
	"github.com/trellis-flow/trellis/internal/view"
)

// allQuick marks every node of a workflow Quick.
func allQuick(wf *graph.Workflow) *graph.Workflow {
	nodes := (*flow.Definition)(wf).Spec().Description.Graph.Nodes
	for i := range nodes {
		nodes[i].Quick = true
	}
	return wf
}

// counter is a Quick loop, which counts up from its input until last says so, and then returns its task's id.
func counter(name string, last func(c ctx, n int) bool) *graph.Workflow {
	return graph.New(name, start(func(c ctx, to struct{ A graph.Edge[int] }, n int) (graph.Route, error) {
		if last(c, n) {
			return graph.End(graph.Task(c).ID), nil
		}
		return to.A(n + 1), nil
	}, graph.Quick()))
}

// scheduled counts the activities of a run's last execution, by type.
func scheduled(t *testing.T, h *hosttest.Host, id string) map[string]int {
	t.Helper()
	counts := map[string]int{}
	c := h.Temporal.Dial(t, client.Options{})
	for events := c.GetWorkflowHistory(t.Context(), id, "", false, enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT); events.HasNext(); {
		event, err := events.Next()
		require.NoError(t, err)
		counts[event.GetActivityTaskScheduledEventAttributes().GetActivityType().GetName()]++
	}
	return counts
}

func TestAQuickLoopIsRecordedAsItGoesAndTakesVerbs(t *testing.T) {
	t.Parallel()
	var reached atomic.Int64
	wf := counter("w", func(_ ctx, n int) bool {
		reached.Store(int64(n))
		time.Sleep(time.Millisecond)
		return false
	})
	h := hosttest.Start(t, "history_events = 40\n", wf)
	id := h.Submit("w", 1)
	h.Until("tasks are recorded", func() bool { return h.Run(id).Tasks > 1000 })
	must[view.Acted](t)(h.API.Pause(t.Context(), id))
	h.Until("only the next task is left", func() bool {
		return len(h.Tasks(id, view.TaskQuery{Status: machine.TaskReady})) == 1
	})
	next := h.Run(id).Tasks
	h.Restart(wf)
	assert.EqualValues(t, next-1, reached.Load(), "a task has run that is not on record")

	tasks := h.Tasks(id, view.TaskQuery{})
	require.Len(t, tasks, next)
	for i, task := range tasks[1 : next-1] {
		require.False(t, task.Started.Before(tasks[i].Ended) || task.Ended.Before(task.Started), "%+v follows %+v", task, tasks[i])
	}
	must[view.Acted](t)(h.API.Resume(t.Context(), id))
	h.Until("it goes on", func() bool { return h.Run(id).Tasks > next })
	must[view.Acted](t)(h.API.Cancel(t.Context(), id))
	assert.Equal(t, machine.Cancelled, h.Ended(id).Status)
}

func TestASlowQuickTaskGoesOnAsAnOrdinaryOne(t *testing.T) {
	t.Parallel()
	var begun atomic.Int32
	release, cancelled := make(chan struct{}), make(chan struct{})
	h := hosttest.Start(t, "", counter("w", func(c ctx, n int) bool {
		if n == 3 {
			begun.Add(1)
			select {
			case <-release:
			case <-c.Done():
				close(cancelled)
			}
		}
		return n == 5
	}))
	held := func() string {
		id := h.Submit("w", 1)
		h.Until("an activity has the slow task", func() bool { return scheduled(t, h, id)[protocol.RunNode] > 0 && h.Run(id).Tasks == 3 })
		return id
	}
	must[view.Acted](t)(h.API.Cancel(t.Context(), held()))
	<-cancelled

	id := held()
	close(release)
	assert.Equal(t, `"t5"`, h.Output(id))
	assert.EqualValues(t, 2, begun.Load(), "once in each run")
}

// A local activity would tell of a result that Temporal may never record.
func TestWhatFollowsFromQuickTasksLeavesARunOnlyByAnActivity(t *testing.T) {
	t.Parallel()
	chat := hosttest.NewChat(t)
	once := func(ctx, int) bool { return true }
	h := hosttest.Start(t, fmt.Sprintf("[notify.team]\nurl = %q\non = ['completed']\nworkflows = ['told', 'parent']\n", chat.URL),
		counter("told", once), counter("untold", once), calls("parent", "untold"))
	told, untold, parent := h.Submit("told", 1), h.Submit("untold", 1), h.Submit("parent", 1)
	for _, id := range []string{told, untold, parent} {
		assert.Equal(t, `"t1"`, h.Output(id))
	}
	h.Until("the chat is told", func() bool { return len(chat.Taken(told)) == 1 })
	child := listRuns(t, h, view.RunQuery{Parent: parent})[0]
	h.Ended(child)
	counts := scheduled(t, h, child)
	assert.Positive(t, counts[protocol.TellParent]+counts[protocol.RunNode], counts) // a busy machine may make the task slow
	assert.Equal(t, 1, scheduled(t, h, told)[protocol.Announce])
	assert.Equal(t, 1, scheduled(t, h, parent)[protocol.Announce], "Temporal may refuse the workflow task that ends any run")
	assert.Zero(t, scheduled(t, h, untold)[protocol.Announce])
}

func TestABatchHoldsOneSlot(t *testing.T) {
	t.Parallel()
	var g gauge
	work := func(_ ctx, _ toJoin[int], n int) (int, error) {
		defer g.enter("")()
		time.Sleep(2 * time.Millisecond) // long enough to overlap with another
		return n, nil
	}
	h := hosttest.Start(t, "")
	h.Add(graph.New("w", start(each, graph.Quick()), node("b", work, graph.Quick()),
		node("join", func(_ ctx, in []graph.Arrival[int]) (int, error) { return len(in), nil }, graph.Join())), trellis.InPool("p", 2))
	var ids []string
	for range 6 {
		ids = append(ids, h.Submit("w", make([]int, 200)))
	}
	for _, id := range ids {
		assert.Equal(t, "200", h.Output(id))
	}
	_, peak := g.read()
	assert.LessOrEqual(t, peak, 2)
	h.Until("the pool has its slots back", func() bool { return poolOf(t, h).InUse == 0 })
}

func TestANodeThatIsNoLongerQuickIsNoLongerBatched(t *testing.T) {
	t.Parallel()
	h := hosttest.Start(t, "", counter("w", func(ctx, int) bool { time.Sleep(time.Millisecond); return false }))
	id := h.Submit("w", 1)
	h.Until("tasks are recorded", func() bool { return h.Run(id).Tasks > 1 })
	var left atomic.Int32
	left.Store(20)
	require.NoError(t, h.Server.Replace(t.Context(), graph.New("w", start(func(_ ctx, to struct{ A graph.Edge[int] }, n int) (graph.Route, error) {
		if left.Add(-1) == 0 {
			return graph.End("new"), nil
		}
		return to.A(n), nil
	}))))
	assert.Equal(t, `"new"`, h.Output(id))
	assert.GreaterOrEqual(t, scheduled(t, h, id)[protocol.RunNode], 20)
}

// The result of a batch is stored with its workflow task, which cannot wait for the store as an activity does.
func TestQuickTasksThatCannotBeRecordedAreNotRepeatedForEver(t *testing.T) {
	t.Parallel()
	var ran atomic.Int32
	wf := graph.New("w", start(func(c ctx, _ toB[int]) (int, error) { return graph.Ask[int](c, "how many?") }),
		node("b", func(_ ctx, to toJoin[int], n int) (graph.Fanout, error) {
			ran.Add(1)
			return graph.Each(make([]int, n), to.Join), nil
		}, graph.Quick()),
		node("join", func(_ ctx, in []graph.Arrival[int]) (int, error) { return len(in), nil }, graph.Join()))
	h := hosttest.Start(t, "", wf)
	id := h.Submit("w", nil)
	q := h.Questions(id, 1)[0]
	mend := breakStore(t, h, id)
	h.Temporal.CLI(t, "workflow", "signal", "-w", id, "--name", protocol.SignalAnswer, "--input", fmt.Sprintf(`{"request": %q, "value": 600}`, q.ID))
	h.Until("the task waits for the store", func() bool {
		run, err := h.API.Run(t.Context(), id)
		return err == nil && strings.Contains(run.Blocked, "the blob store failed")
	})
	mend()
	assert.Equal(t, "600", h.Output(id))
	assert.LessOrEqual(t, ran.Load(), int32(4))
}
