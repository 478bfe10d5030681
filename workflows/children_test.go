package workflows_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/trellis-flow/trellis"
	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/testkit/hosttest"
	"github.com/trellis-flow/trellis/internal/view"
)

// calls is a workflow that passes its input to another, and returns that one's output.
func calls(name, child string, options ...graph.Option) *graph.Workflow {
	return graph.New(name, start(func(c ctx, in any) (any, error) { return graph.Call[any](c, child, in) }, options...))
}

// asks is a workflow that returns the answer to one question.
func asks(name string) *graph.Workflow {
	return graph.New(name, start(func(c ctx) (string, error) { return graph.Ask[string](c, "word?") }))
}

func listRuns(t *testing.T, h *hosttest.Host, q view.RunQuery) (ids []string) {
	t.Helper()
	for _, run := range must[view.RunList](t)(h.API.Runs(t.Context(), q)).Runs {
		ids = append(ids, run.ID)
	}
	slices.Sort(ids)
	return ids
}

func awaitStatus(h *hosttest.Host, id string, status machine.RunStatus) {
	h.Until("run "+id+" is "+string(status), func() bool { return h.Run(id).Status == status })
}

func TestAGrandchildsQuestionReachesTheRootThroughOnePoolSlotAndARestart(t *testing.T) {
	t.Parallel()
	h := hosttest.Start(t, "")
	add := func() {
		for _, wf := range []*graph.Workflow{asks("leaf"), calls("mid", "leaf"), calls("root", "mid")} {
			h.Add(wf, trellis.InPool("p", 1))
		}
	}
	add()
	id := h.Submit("root", nil)
	q := h.Questions(id, 1)[0]
	awaitStatus(h, id, machine.Waiting)
	leaf := h.Run(q.RunID)
	mid := h.Run(leaf.Parent.RunID)
	if root := h.Run(id); *mid.Parent != (view.Parent{RunID: id, TaskID: "t1"}) || root.Requests != 1 || root.Children != 1 || leaf.Workspace != root.Workspace {
		t.Errorf("root %+v\nmid %+v\nleaf %+v", root, mid, leaf)
	}
	if task := h.Tasks(id, view.TaskQuery{})[0]; task.Calls != mid.ID || task.Status != machine.TaskWaiting {
		t.Errorf("the root's task: %+v", task)
	}

	h.Restart()
	add()
	h.Until("the lists have the children", func() bool {
		return slices.Equal(listRuns(t, h, view.RunQuery{Parent: id}), []string{mid.ID}) && len(listRuns(t, h, view.RunQuery{Workflow: "leaf"})) == 1
	})
	if got := listRuns(t, h, view.RunQuery{}); !slices.Equal(got, []string{id}) {
		t.Errorf("with no filter, the list has %v", got)
	}
	long := strings.Repeat("x", 20_000) // which stays in the leaf's blobs
	h.Answer(q, long)
	if got := h.Output(id); got != `"`+long+`"` {
		t.Errorf("output %.100s", got)
	}

	if err := h.API.Delete(t.Context(), leaf.ID); view.CodeOf(err) != view.CodeConflict || !strings.Contains(err.Error(), id) {
		t.Errorf("deleting a child: %v", err)
	}
	check(t, h.API.Delete(t.Context(), id))
	for _, gone := range []string{id, mid.ID, leaf.ID} {
		if _, err := h.API.Run(t.Context(), gone); view.CodeOf(err) != view.CodeNotFound {
			t.Errorf("run %s after the deletion: %v", gone, err)
		}
	}
}

func TestRetryOfAParentReopensOnlyTheChildThatFailed(t *testing.T) {
	t.Parallel()
	var mended atomic.Bool
	var firsts, seconds atomic.Int32
	h := hosttest.Start(t, "",
		graph.New("child",
			start(func(_ ctx, _ toB[int], n int) (int, error) {
				firsts.Add(1)
				return n, nil
			}),
			node("b", func(_ ctx, n int) (int, error) {
				if seconds.Add(1); n == 2 && !mended.Load() {
					return 0, graph.NonRetryable(errors.New("broken"))
				}
				return n * 10, nil
			})),
		graph.New("parent", start(func(c ctx) (sum int, _ error) {
			for _, n := range []int{1, 1, 2} {
				got, err := graph.Call[int](c, "child", n)
				if err != nil {
					return 0, fmt.Errorf("job %d: %w", n, err)
				}
				sum += got
			}
			return sum, nil
		})))
	id := h.Submit("parent", nil)
	run := h.Ended(id)
	task := h.Tasks(id, view.TaskQuery{})[0]
	if len(task.Children) != 3 || task.Attempt != 1 || run.Error.Message != "node a: job 2: child run "+task.Children[2]+": node b: broken" {
		t.Fatalf("%+v\n%+v", run.Error, task)
	}
	mended.Store(true)
	must[view.Acted](t)(h.API.Retry(t.Context(), id, view.RetryRun{}))
	if got := h.Output(id); got != "40" || firsts.Load() != 3 || seconds.Load() != 4 {
		t.Errorf("output %s, after %d and %d bodies", got, firsts.Load(), seconds.Load())
	}
	must[view.Acted](t)(h.API.Rerun(t.Context(), id, "a"))
	if got := h.Output(id); got != "40" || firsts.Load() != 6 || h.Run(id).Children != 6 {
		t.Errorf("a rerun gave %s, after %d bodies in all", got, firsts.Load())
	}
}

func TestACallThatCannotStartSaysWhy(t *testing.T) {
	t.Parallel()
	type job struct {
		Workflow, Dir string
		Input         any
	}
	h := hosttest.Start(t, "max_call_depth = 3\nmax_children = 5\n",
		graph.New("number", start(echo[int])), calls("endless", "endless"),
		graph.New("wide", start(func(c ctx) error {
			for n := 0; ; n++ {
				if _, err := graph.Call[int](c, "number", n); err != nil {
					return fmt.Errorf("call %d: %w", n, err)
				}
			}
		})),
		graph.New("parent", start(func(c ctx, j job) (string, error) {
			_, err := graph.Call[bool](c, j.Workflow, j.Input, graph.In(j.Dir))
			if failed, ok := errors.AsType[*graph.CallError](err); ok {
				return failed.Code + " " + failed.Message, nil
			}
			return "", err
		})))
	for want, j := range map[string]job{
		`not_found no workflow \"numbr\" is registered`:                  {Workflow: "numbr"},
		"invalid_input the input does not fit workflow number":           {Workflow: "number", Input: "one"},
		"nowhere: no such file or directory":                             {Workflow: "number", Input: 1, Dir: "nowhere"},
		"max_call_depth allows 3; does endless call itself without end?": {Workflow: "endless"},
		"call 4: the child run cannot be started: run ":                  {Workflow: "wide"},
	} {
		if got := h.Output(h.Submit("parent", j)); !strings.Contains(got, want) {
			t.Errorf("%+v gave %s, want %s", j, got, want)
		}
	}
	run := h.Ended(h.Submit("parent", job{Workflow: "number", Input: 1}))
	if run.Error == nil || !strings.Contains(run.Error.Message, "does not fit bool") {
		t.Errorf("an output that does not fit gave %+v", run)
	}
}
