package api_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/api"
	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/view"
)

func TestARunIsReadInEveryView(t *testing.T) {
	t.Parallel()
	f := &fragile{}
	h := newHost(t, "", f.flow())
	assert.Equal(t, h.temporal.Namespace, must(h.Ready(h.ctx))(t).Temporal.Namespace)
	assert.Equal(t, "split", must(h.Workflows(h.ctx))(t)[0].Start)

	run := must(h.Submit(h.ctx, "fragile", view.Submission{Input: json.RawMessage(`["a", "b", "c"]`), Title: "<b>é</b>"}))(t)
	assert.Regexp(t, `^[a-z0-9]{12}$`, run.ID)
	run = h.ends(run.ID, machine.Completed)
	assert.JSONEq(t, `["a","b","c"]`, string(run.Output))
	assert.Equal(t, "<b>é</b>", run.Title)
	assert.Equal(t, must(os.Getwd())(t), run.Workspace)
	assert.Nil(t, run.CostUSD)

	tasks := h.tasks(run.ID, view.TaskQuery{Page: view.Page{Limit: 2}})
	require.Len(t, tasks, 5)
	assert.Equal(t, []int{2}, tasks[3].Branch)
	assert.Len(t, h.tasks(run.ID, view.TaskQuery{Node: "work"}), 3)
	join := must(h.Task(h.ctx, run.ID, "t5"))(t)
	assert.Contains(t, string(join.Payload), `{"index":1,"key":"b","value":"b","from_task":"t3"}`)
	assert.JSONEq(t, `["a","b","c"]`, string(join.Result))
	refused(h.Task(h.ctx, run.ID, "t6"))(t, 404, "no task")
	refused(h.Task(h.ctx, run.ID, "first"))(t, 404, "no task")
	assert.Equal(t, 3, must(h.Graph(h.ctx, run.ID))(t).Nodes[1].Tasks[machine.TaskDone])
	assert.Empty(t, must(h.Manifest(h.ctx, run.ID))(t).Sessions)

	first := must(h.Log(h.ctx, run.ID, view.Page{Limit: 2}))(t)
	rest := must(h.Log(h.ctx, run.ID, view.Page{Token: first.NextPageToken}))(t)
	assert.Len(t, first.Entries, 2)
	assert.Len(t, rest.Entries, 2)
	assert.Empty(t, rest.NextPageToken)
	assert.Empty(t, must(h.Log(h.ctx, run.ID, view.Page{Token: rest.Cursor}))(t).Entries)
	refused(h.Log(h.ctx, run.ID, view.Page{Token: "x"}))(t, 400, "page token")

	transcript := must(h.Transcript(h.ctx, run.ID, "t1", "", true))(t)
	defer transcript.Close()
	_, err := transcript.Next()
	assert.Equal(t, io.EOF, err)

	seen := must(h.neighbour(api.Options{}).Run(h.ctx, run.ID))(t)
	assert.Equal(t, run.Output, seen.Output)
	assert.Contains(t, seen.TemporalURL, "/namespaces/"+h.temporal.Namespace+"/workflows/"+run.ID+"/")
}

func TestValuesComeBackExactly(t *testing.T) {
	t.Parallel()
	h := newHost(t, "max_payload = 400000", echoFlow())
	for _, input := range []string{`12345678901234567890.50`, `{"z":"<&>","a":null}`, `"` + strings.Repeat("large ", 50_000) + `"`} {
		run := h.ends(h.submit("echo", input), machine.Completed)
		for _, back := range []json.RawMessage{run.Input, run.Output} {
			assert.True(t, input == string(back), "%.40s came back as %.40s", input, back)
		}
	}
	refused(h.Submit(h.ctx, "echo", view.Submission{Input: mustJSON(strings.Repeat("x", 400_000))}))(t, 413, "max_payload")
}

func TestSubmittingAgainGivesTheSameRun(t *testing.T) {
	t.Parallel()
	f := &fragile{}
	h := newHost(t, "", f.flow(), formFlow())
	const body = `{"id": "nightly.2030-01-01", "input": ["a"]}`
	statuses := make([]int, 5)
	var racers sync.WaitGroup
	for i := range statuses {
		racers.Go(func() { statuses[i] = h.send("POST", "/api/workflows/fragile/runs", body).StatusCode })
	}
	racers.Wait()
	assert.ElementsMatch(t, []int{201, 200, 200, 200, 200}, statuses)
	h.ends("nightly.2030-01-01", machine.Completed)
	assert.Contains(t, h.send("POST", "/api/workflows/fragile/runs", body).text, `"status":"completed"`)
	assert.EqualValues(t, 1, f.calls.Load())
	refused(h.Submit(h.ctx, "form", view.Submission{ID: "nightly.2030-01-01"}))(t, 409, "belongs to workflow fragile")

	misfit := refused(h.Submit(h.ctx, "form", view.Submission{Input: json.RawMessage(`{"item": "tea", "count": "two"}`)}))(t, 422, "count")
	assert.Equal(t, "/count", misfit.Problems[0].Path)
	assert.Len(t, h.listed(view.RunQuery{}), 1)
}

func TestListsShowEachRunOnceAndAtOnce(t *testing.T) {
	t.Parallel()
	h := newHost(t, "", echoFlow(), pollFlow())
	var waiting, done []string
	workspaces := map[string]string{"echo": t.TempDir(), "poll": t.TempDir()}
	for i := range 12 {
		workflow, group := "echo", &done
		if i%2 == 0 {
			workflow, group = "poll", &waiting
		}
		sub := view.Submission{ID: fmt.Sprintf("r%02d", i), Title: fmt.Sprintf("Zoë's #%d", i%3), Input: json.RawMessage(`["a"]`), Workspace: workspaces[workflow]}
		must(h.Submit(h.ctx, workflow, sub))(t)
		require.Contains(t, h.listed(view.RunQuery{}), sub.ID)
		if *group = slices.Insert(*group, 0, sub.ID); workflow == "echo" {
			h.ends(sub.ID, machine.Completed)
		} else {
			h.asks(sub.ID, 1)
		}
	}
	// An edit takes an execution of its own, so visibility has two rows for this run.
	must(h.Edit(h.ctx, done[0], view.Edit{Title: new("renamed")}))(t)
	h.ends(done[0], machine.Completed)

	far := h.neighbour(api.Options{})
	far.eventually("visibility", func() bool {
		return len(far.listed(inState(machine.Waiting))) == 6 && len(far.listed(view.RunQuery{Text: "renamed"})) == 1 &&
			len(far.listed(inState(machine.Completed))) == 6
	})
	for _, from := range []*host{h, far} {
		for _, limit := range []int{1, 5, 12} {
			assert.Equal(t, slices.Concat(waiting, done), from.listed(view.RunQuery{Page: view.Page{Limit: limit}}), "pages of %d", limit)
		}
		assert.Equal(t, done, from.listed(view.RunQuery{Workflow: "echo"}))
		assert.Equal(t, done, from.listed(view.RunQuery{Workspace: workspaces["echo"] + "/", Page: view.Page{Limit: 4}}))
		assert.Equal(t, waiting, from.listed(inState(machine.Waiting, machine.Failed, machine.Cancelled)))
		assert.Equal(t, []string{"r08", "r02", "r05"}, from.listed(view.RunQuery{Text: "ZOË'S #2", Page: view.Page{Limit: 1}}))
		assert.Equal(t, []string{"r05"}, from.listed(view.RunQuery{Text: " #2 r05  zoë "}))
		assert.Equal(t, []string{"r05"}, from.listed(view.RunQuery{Text: `r05 "zoë's #2"`}))
		assert.Empty(t, from.listed(view.RunQuery{Text: `"#2 zoë's"`}))
		assert.Equal(t, waiting, from.listed(view.RunQuery{Text: "pol"}))
		for _, text := range []string{`x' OR WorkflowId != '`, `x" OR "1"="1`, `%`, `r_1`, `\`} {
			assert.Empty(t, slices.Concat(from.listed(view.RunQuery{Text: text}),
				from.listed(view.RunQuery{Workflow: text}), from.listed(view.RunQuery{IDPrefix: text})), text)
		}
	}

	must(h.Submit(h.ctx, "echo", view.Submission{ID: "r0", Input: json.RawMessage("1")}))(t)
	only := h.submit("echo", "1")
	assert.Equal(t, only, must(h.Resolve(h.ctx, only[:8]))(t))
	assert.Equal(t, "r0", must(h.Resolve(h.ctx, "r0"))(t))
	refused(h.Resolve(h.ctx, "r1"))(t, 409, "r10")
	refused(h.Resolve(h.ctx, "r99"))(t, 404, "there is no run")
}

func TestALongRunIsReadAcrossItsExecutions(t *testing.T) {
	t.Parallel()
	h := newHost(t, "history_events = 300", spread("wide", func(ctx context.Context, item string) (string, error) {
		if item == "i7" {
			return graph.Ask[string](ctx, "Go on?")
		}
		return item, nil
	}))
	const width = 100
	id := h.submit("wide", items(width))
	h.eventually("all but one branch", func() bool {
		g, err := h.Graph(h.ctx, id) // on a loaded machine, a query can time out behind the fan-out's workflow tasks
		return view.CodeOf(err) != view.CodeUnavailable && must(g, err)(t).Nodes[2].Arrived == width-1
	})
	h.answer(h.asks(id, 1)[0], `"yes"`)
	h.ends(id, machine.Completed)
	require.Contains(t, h.temporal.CLI(t, "workflow", "show", "-w", id, "-o", "json"), "continuedExecutionRunId")

	// The state is too large for a history, and is stored on its way to the next execution.
	must(h.Edit(h.ctx, id, view.Edit{Title: new("wide")}))(t)
	assert.Equal(t, "wide", h.ends(id, machine.Completed).Title)
	tasks := h.tasks(id, view.TaskQuery{Page: view.Page{Limit: 40}})
	require.Len(t, tasks, width+2)
	for i, task := range tasks {
		require.Equal(t, machine.TaskID(i+1), task.ID)
	}
	assert.Equal(t, []string{`"i0"`, `"i7"`, ""}, []string{tasks[1].Preview, tasks[8].Preview, tasks[width+1].Preview}, "archived or not")
	assert.JSONEq(t, `"i0"`, string(must(h.Task(h.ctx, id, "t2"))(t).Payload))
	assert.Equal(t, []string{id}, h.listed(view.RunQuery{}))
}

func TestATaskShowsTheAttemptThatTemporalIsMaking(t *testing.T) {
	t.Parallel()
	second := make(chan string, 1)
	h := newHost(t, "", graph.New("stubborn", graph.Node(func(ctx context.Context) error {
		if graph.Task(ctx).Attempt == 1 {
			return errors.New("not yet")
		}
		second <- "began"
		<-ctx.Done()
		return ctx.Err()
	}, graph.Name("try"), graph.Start())))
	id := h.submit("stubborn", "")
	h.receive(second)
	task := h.tasks(id, view.TaskQuery{})[0]
	assert.Equal(t, 2, task.Attempt)
	assert.Contains(t, task.Error, "not yet")
	assert.Equal(t, machine.Running, must(h.Wait(h.ctx, id, time.Millisecond))(t).Status)
	assert.Equal(t, []string{"try"}, must(h.Runs(h.ctx, view.RunQuery{}))(t).Runs[0].Nodes)
}
