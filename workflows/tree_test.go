package workflows_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/graph/agent"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/testkit/hosttest"
	"github.com/trellis-flow/trellis/internal/view"
)

func TestARaceCancelsALoserThatIsAChildWithAnOpenQuestion(t *testing.T) {
	t.Parallel()
	h := hosttest.Start(t, "", asks("child"), graph.New("w", start(both),
		node("b", func(c ctx, _ toJoin[string]) (string, error) { return graph.Call[string](c, "child", nil) }),
		node("c", func(c ctx, _ toJoin[string]) (string, error) { return graph.Await[string](c, "go") }),
		node("join", gather, graph.Join(), graph.First(1))))
	id := h.Submit("w", nil)
	q := h.Questions(id, 1)[0]
	must[view.Signalled](t)(h.API.Signal(t.Context(), id, view.Signal{Key: "go", Value: []byte(`"won"`)}))
	if got := h.Output(id); got != `"(1:2=won)"` || h.Run(q.RunID).Status != machine.Cancelled {
		t.Errorf("output %s, and the child is %s", got, h.Run(q.RunID).Status)
	}
	if _, err := h.API.Answer(t.Context(), q.ID, []byte(`"late"`)); view.CodeOf(err) != view.CodeConflict {
		t.Errorf("answering the loser: %v", err)
	}

	must[view.Acted](t)(h.API.RetryTask(t.Context(), id, "t2"))
	again := h.Questions(id, 1)[0]
	h.Answer(again, "too")
	if got := h.Output(id); got != `"(0:1=too 1:2=won)"` || again.RunID != q.RunID {
		t.Errorf("redone in run %s, the output is %s", again.RunID, got)
	}
}

func TestPauseAndCancelFlowDownAndFinallyNodesRunFromTheBottomUp(t *testing.T) {
	t.Parallel()
	ends := make(chan string, 2)
	tidy := node("tidy", func(c ctx, end graph.Ending) error {
		ends <- graph.Task(c).Workflow + " " + end.Status
		return nil
	}, graph.Finally())
	h := hosttest.Start(t, "",
		graph.New("child", tidy, start(func(c ctx) (string, error) { return graph.Ask[string](c, "word?") })),
		graph.New("parent", tidy, start(func(c ctx) (any, error) { return graph.Call[any](c, "child", nil) })))
	id := h.Submit("parent", nil)
	child := h.Questions(id, 1)[0].RunID
	must[view.Acted](t)(h.API.Pause(t.Context(), id))
	h.Until("the child is held", func() bool { return h.Run(child).HeldBy == id })
	if _, err := h.API.Resume(t.Context(), child); err == nil || !strings.Contains(err.Error(), "held by run "+id) {
		t.Errorf("resuming a child that is held: %v", err)
	}
	must[view.Acted](t)(h.API.Pause(t.Context(), child))
	must[view.Acted](t)(h.API.Resume(t.Context(), id))
	h.Until("the hold is lifted", func() bool { return h.Run(child).HeldBy == "" })
	if status := h.Run(child).Status; status != machine.Paused {
		t.Errorf("the child, which had a pause of its own, is %s", status)
	}
	must[view.Acted](t)(h.API.Cancel(t.Context(), id))
	if first, second := <-ends, <-ends; first != "child cancelled" || second != "parent cancelled" || h.Ended(id).Status != machine.Cancelled {
		t.Errorf("the ends were %q and %q", first, second)
	}
}

func TestAForcedCancelCutsAChildsFinallyNodeShort(t *testing.T) {
	t.Parallel()
	h := hosttest.Start(t, "", calls("parent", "child"), graph.New("child",
		start(func(c ctx) (string, error) { return graph.Ask[string](c, "word?") }),
		node("tidy", func(c ctx) error { return graph.Sleep(c, time.Hour) }, graph.Finally())))
	id := h.Submit("parent", nil)
	child := h.Questions(id, 1)[0].RunID
	must[view.Acted](t)(h.API.Cancel(t.Context(), id))
	h.Until("the child is ending", func() bool { return h.Run(child).Ending == machine.Cancelled })
	must[view.Acted](t)(h.API.CancelByForce(t.Context(), id))
	if run := h.Ended(child); !strings.Contains(run.FinallyError, "cut short") || h.Ended(id).Status != machine.Cancelled {
		t.Errorf("the child is %+v", run)
	}
}

func TestARootsBudgetHoldsAGrandchild(t *testing.T) {
	t.Parallel()
	script := hosttest.ScriptedAgent(t, t.TempDir(), "[[reply]]\nsteps = [{ cost = 1.0 }]\nsay = \"done\"\n")
	h := hosttest.Start(t, script, calls("root", "mid"), calls("mid", "leaf"), graph.New("leaf", start(func(c ctx) error {
		for range 4 {
			if _, err := agent.Run(c, agent.Spec{}, "work"); err != nil {
				return err
			}
		}
		return nil
	})))
	id := must[view.Run](t)(h.API.Submit(t.Context(), "root", view.Submission{BudgetUSD: new(2.0)})).ID
	awaitStatus(h, id, machine.Paused)
	leaf := h.Tasks(h.Tasks(id, view.TaskQuery{})[0].Calls, view.TaskQuery{})[0].Calls
	h.Until("the leaf is held", func() bool { return h.Run(leaf).HeldBy == id })
	if root := h.Run(id); !root.OverBudget || *root.CostUSD != 2 || *h.Run(leaf).CostUSD != 2 {
		t.Errorf("the root has spent %g, and the leaf %g", *root.CostUSD, *h.Run(leaf).CostUSD)
	}
	must[view.Acted](t)(h.API.Edit(t.Context(), id, view.Edit{BudgetUSD: new(10.0)}))
	h.Output(id)
	m := must[view.Manifest](t)(h.API.Manifest(t.Context(), id))
	if *m.CostUSD != 4 || *m.Children.CostUSD != 4 || *m.Nodes["a"].CostUSD != 4 || *h.Tasks(id, view.TaskQuery{})[0].CostUSD != 4 {
		t.Errorf("the manifest is %+v", m)
	}

	must[view.Acted](t)(h.API.Rerun(t.Context(), leaf, "a"))
	h.Output(leaf)
	h.Until("the root, which has ended, counts the rerun", func() bool { return *h.Run(id).CostUSD == 8 })
	if status := h.Run(id).Status; status != machine.Completed {
		t.Errorf("the root is %s", status)
	}
}

func TestADeadlineOnACallCancelsItsChild(t *testing.T) {
	t.Parallel()
	h := hosttest.Start(t, "", asks("child"), graph.New("parent", start(func(c ctx) (bool, error) {
		limited, cancel := context.WithTimeout(c, 2*time.Second)
		defer cancel()
		_, err := graph.Call[string](limited, "child", nil)
		return errors.Is(err, context.DeadlineExceeded), nil
	})))
	id := h.Submit("parent", nil)
	if got := h.Output(id); got != "true" {
		t.Errorf("output %s", got)
	}
	for _, child := range h.Tasks(id, view.TaskQuery{})[0].Children { // none, if it had yet to be started
		if status := h.Run(child).Status; status != machine.Cancelled {
			t.Errorf("the child is %s", status)
		}
	}
}

func TestTerminationReachesParentAndChild(t *testing.T) {
	t.Parallel()
	all := []*graph.Workflow{asks("leaf"), calls("mid", "leaf"), calls("root", "mid")}
	h := hosttest.Start(t, "", all...)
	id := h.Submit("root", nil)
	leaf := h.Questions(id, 1)[0].RunID
	mid := h.Run(leaf).Parent.RunID
	h.Temporal.CLI(t, "workflow", "terminate", "-w", mid)
	if run := h.Ended(id); run.Error == nil || run.Error.Message != "node a: child run "+mid+": it was cancelled" || h.Run(leaf).Status != machine.Cancelled {
		t.Fatalf("the root has %+v, and the leaf is %s", run.Error, h.Run(leaf).Status)
	}

	must[view.Acted](t)(h.API.Retry(t.Context(), id, view.RetryRun{}))
	q := h.Questions(id, 1)[0]
	if h.Answer(q, "again"); q.RunID != leaf || h.Output(id) != `"again"` {
		t.Errorf("run %s asked, and the output is %s", q.RunID, h.Output(id))
	}
}

func TestAResetParentFindsItsChildrenAndAResetChildItsParent(t *testing.T) {
	t.Parallel()
	var started atomic.Int32
	var variant atomic.Int32
	h := hosttest.Start(t, "",
		graph.New("quick", start(func(ctx) (int32, error) { return started.Add(1), nil })), asks("slow"),
		graph.New("parent", start(func(c ctx) (string, error) {
			if _, err := graph.Call[int](c, "quick", nil); err != nil {
				return "", err
			}
			return graph.Call[string](c, "slow", variant.Load())
		})))
	id := h.Submit("parent", nil)
	reset := func(run string) {
		h.Temporal.CLI(t, "workflow", "reset", "-w", run, "--type", "FirstWorkflowTask", "--reason", "test")
	}
	awaitCall := func(n int) (child string) {
		h.Until("the parent waits for its slow child", func() bool {
			task := h.Tasks(id, view.TaskQuery{})[0]
			child = task.Calls
			return len(task.Children) == n && child == task.Children[n-1] && h.Run(id).Status == machine.Waiting
		})
		return child
	}
	first := awaitCall(2)
	reset(id)
	if again := awaitCall(2); again != first {
		t.Errorf("after a reset the parent called %s, and before it %s", again, first)
	}

	variant.Store(1)
	reset(id)
	second := awaitCall(2)
	if status := h.Ended(first).Status; second == first || status != machine.Cancelled {
		t.Errorf("a child in whose place another was called is %s", status)
	}

	reset(second)
	h.Answer(h.Questions(second, 1)[0], "kept")
	if got := h.Output(id); got != `"kept"` || started.Load() != 1 {
		t.Errorf("output %s, after %d starts of the child that had completed", got, started.Load())
	}
}
