package workflows_test

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/testkit/hosttest"
	"github.com/trellis-flow/trellis/internal/view"
)

func TestBodyRunsOnceWhileItsProcessLives(t *testing.T) {
	t.Parallel()
	var lines atomic.Int32
	h := hosttest.Start(t, "", graph.New("w", start(func(c ctx) (int32, error) {
		for range 3 {
			lines.Add(1)
			if _, err := graph.Ask[bool](c, "more?"); err != nil {
				return 0, err
			}
		}
		return lines.Load(), nil
	})))
	id := h.Submit("w", nil)
	for range 3 {
		h.Answer(h.Questions(id, 1)[0], true)
	}
	if got := h.Output(id); got != "3" {
		t.Errorf("%s lines for three questions", got)
	}
	history := h.Temporal.CLI(t, "workflow", "show", "-w", id, "--detailed")
	if !strings.Contains(history, "a (continued)") {
		t.Errorf("the history does not name the node:\n%s", history)
	}
}

func TestTimeoutStopsWhileAPersonIsAwaited(t *testing.T) {
	t.Parallel()
	const limit = time.Second
	h := hosttest.Start(t, "", graph.New("w", start(func(c ctx) (string, error) {
		return graph.Ask[string](c, "well?")
	}, graph.Timeout(limit), graph.Retries(0))))
	id := h.Submit("w", nil)
	q := h.Questions(id, 1)[0]
	time.Sleep(4 * limit) // the passing of time is what is tested
	if status := h.Run(id).Status; status != machine.Waiting {
		t.Errorf("the run is %s", status)
	}
	h.Answer(q, "late")
	if got := h.Output(id); got != `"late"` {
		t.Errorf("output %s", got)
	}
}

func TestCancelReachesRunningAndParkedBodies(t *testing.T) {
	t.Parallel()
	running, ended := make(chan struct{}), make(chan error, 2)
	h := hosttest.Start(t, "", graph.New("w", start(both),
		node("b", func(c ctx) error {
			close(running)
			<-c.Done()
			ended <- c.Err()
			return nil
		}),
		node("c", func(c ctx) error {
			_, err := graph.Ask[bool](c, "?")
			ended <- err
			return nil
		}),
	))
	id := h.Submit("w", nil)
	h.Questions(id, 1)
	<-running
	must[view.Acted](t)(h.API.Cancel(t.Context(), id))
	if first, second := <-ended, <-ended; first == nil || second == nil {
		t.Errorf("the bodies saw %v and %v", first, second)
	}
	if tasks := h.Tasks(id, view.TaskQuery{Status: machine.TaskCancelled}); h.Ended(id).Status != machine.Cancelled || len(tasks) != 2 {
		t.Errorf("cancelled tasks: %+v", tasks)
	}
}

func TestQuestionAndHalfFullJoinOutliveAHistory(t *testing.T) {
	t.Parallel()
	const passes = 40
	h := hosttest.Start(t, "history_events = 60\n", graph.New("w", start(both),
		node("b", func(c ctx, _ toJoin[string]) (string, error) { return graph.Ask[string](c, "word?") }),
		node("c", func(_ ctx, to struct{ C, Join graph.Edge[int] }, n int) (graph.Route, error) {
			if n == passes {
				return to.Join(n), nil
			}
			return to.C(n + 1), nil
		}),
		node("join", gather, graph.Join()),
	))
	id := h.Submit("w", nil)
	q := h.Questions(id, 1)[0]
	h.Until("only the question is left", func() bool { return h.Run(id).Status == machine.Waiting })
	h.Answer(q, "kept")
	if got, want := h.Output(id), fmt.Sprintf(`"(0:1=kept 1:2=%d)"`, passes); got != want {
		t.Errorf("output %s, want %s", got, want)
	}
	tasks := h.Tasks(id, view.TaskQuery{Page: view.Page{Limit: 7}})
	for i, task := range tasks {
		if task.ID != machine.TaskID(i+1) || task.Status != machine.TaskDone {
			t.Fatalf("task %d is %+v", i+1, task)
		}
	}
	if len(tasks) != passes+2 {
		t.Errorf("%d tasks are listed, want %d", len(tasks), passes+2)
	}
	h.Until("the run has several executions", func() bool {
		return strings.Count(h.Temporal.CLI(t, "workflow", "list"), "ContinuedAsNew") > 1
	})
}

func TestLimitsNameTheNodeAndTheSetting(t *testing.T) {
	t.Parallel()
	type toA = struct{ A graph.Edge[int] }
	h := hosttest.Start(t, "max_payload = 20000\nmax_fanout = 3\nmax_nesting = 2\nmax_tasks = 6\n")
	for setting, body := range map[string]func(ctx, toA) (any, error){
		"max_payload": func(ctx, toA) (any, error) { return graph.End(strings.Repeat("x", 20_000)), nil },
		"max_fanout":  func(_ ctx, to toA) (any, error) { return graph.Each(make([]int, 4), to.A), nil },
		"max_nesting": func(_ ctx, to toA) (any, error) { return graph.Fanout{to.A}, nil },
		"max_tasks":   func(_ ctx, to toA) (any, error) { return to.A, nil },
	} {
		h.Add(graph.New(setting, start(body)))
		if e := h.Ended(h.Submit(setting, nil)).Error; e == nil || !strings.Contains(e.Message, setting) || !strings.Contains(e.Message, "node a") {
			t.Errorf("%s: %+v", setting, e)
		}
	}
}

func TestOnceThatSucceedsAsItsAttemptEndsIsKept(t *testing.T) {
	t.Parallel()
	var charges sync.Map // by run
	began := make(chan struct{}, 8)
	charge := func(c ctx) (int, error) {
		return graph.Once(c, "charge", func(c ctx) (int, error) {
			if _, again := charges.LoadOrStore(graph.Task(c).RunID, true); again {
				return 2, nil
			}
			began <- struct{}{}
			<-c.Done()
			return 1, nil
		})
	}
	timed, plain := graph.New("timed", start(charge, graph.Timeout(2*time.Second))), graph.New("plain", start(charge))
	h := hosttest.Start(t, "", timed, plain)
	late := h.Submit("timed", nil)
	<-began
	h.Output(late)

	cancelled, stopped := h.Submit("plain", nil), h.Submit("plain", nil)
	<-began
	<-began
	must[view.Acted](t)(h.API.Cancel(t.Context(), cancelled))
	must[view.Acted](t)(h.API.RetryTask(t.Context(), cancelled, "t1"))
	h.Output(cancelled)
	h.Restart(timed, plain)
	for after, id := range map[string]string{"a timeout": late, "a cancel": cancelled, "a restart": stopped} {
		if got := h.Output(id); got != "1" {
			t.Errorf("after %s, the result is that of call %s", after, got)
		}
	}
}

func TestErrorThatIsNoUTF8IsAFailureLikeAnyOther(t *testing.T) {
	t.Parallel()
	h := hosttest.Start(t, "", graph.New("w", start(func(ctx) error { return graph.NonRetryable(errors.New("bad \xff byte")) })))
	if e := h.Ended(h.Submit("w", nil)).Error; e == nil || !strings.Contains(e.Message, "bad \uFFFD byte") {
		t.Errorf("got %+v", e)
	}
}

func TestPauseHoldsBackRetries(t *testing.T) {
	t.Parallel()
	var attempts atomic.Int32
	paused := make(chan struct{})
	h := hosttest.Start(t, "", graph.New("w", start(func(c ctx) (int, error) {
		if attempts.Add(1) == 1 {
			<-paused
			return 0, errors.New("not yet")
		}
		return graph.Task(c).Attempt, nil
	})))
	id := h.Submit("w", nil)
	h.Until("the first attempt runs", func() bool { return attempts.Load() == 1 })
	must[view.Acted](t)(h.API.Pause(t.Context(), id))
	close(paused)
	h.Until("the retry is due", func() bool { return h.Tasks(id, view.TaskQuery{})[0].Status != machine.TaskRunning })
	if n := attempts.Load(); n != 1 {
		t.Fatalf("a paused run made %d attempts", n)
	}
	must[view.Acted](t)(h.API.Resume(t.Context(), id))
	if got := h.Output(id); got != "2" {
		t.Errorf("it ended in attempt %s", got)
	}
}

func TestResetDoesNotRepeatAnOperatorsCancel(t *testing.T) {
	t.Parallel()
	h := hosttest.Start(t, "", graph.New("w", start(func(c ctx) (bool, error) { return graph.Ask[bool](c, "?") })))
	id := h.Submit("w", nil)
	h.Questions(id, 1)
	must[view.Acted](t)(h.API.Cancel(t.Context(), id))
	h.Ended(id)
	h.Temporal.CLI(t, "workflow", "reset", "-w", id, "--type", "FirstWorkflowTask", "--reason", "test")
	h.Answer(h.Questions(id, 1)[0], true)
	if got := h.Output(id); got != "true" {
		t.Errorf("output %s", got)
	}
}

func TestRetryAfterTerminateWaitsForTheOldAttempt(t *testing.T) {
	t.Parallel()
	var g gauge
	began, again := make(chan struct{}), make(chan time.Time, 1)
	h := hosttest.Start(t, "heartbeat = \"10s\"\n", graph.New("w", start(func(c ctx) error {
		defer g.enter("")()
		if graph.Task(c).Attempt == 1 {
			close(began)
			<-c.Done()
		} else {
			again <- time.Now()
		}
		return nil
	})))
	id := h.Submit("w", nil)
	<-began
	terminated := time.Now()
	h.Temporal.CLI(t, "workflow", "terminate", "-w", id)
	if run := must[view.Acted](t)(h.API.RetryTask(t.Context(), id, "t1")); !run.Status.Ended() && !strings.Contains(run.Blocked, "terminated") {
		t.Errorf("the run does not say why it waits: %+v", run)
	}
	h.Output(id)
	if _, peak := g.read(); peak != 1 {
		t.Errorf("%d attempts ran at once", peak)
	}
	if waited := (<-again).Sub(terminated); waited < 10*time.Second {
		t.Errorf("the retry began after %s, before another host would have heard of the termination", waited)
	}
}

func TestAnAnswerBySignalIsCheckedHoweverItIsSent(t *testing.T) {
	t.Parallel()
	h := hosttest.Start(t, "", graph.New("w", start(func(c ctx) (string, error) { return graph.Ask[string](c, "?", graph.Options("a", "b")) })))
	id := h.Submit("w", nil)
	q := h.Questions(id, 1)[0]
	for _, fields := range []string{`"stored": {"json": "zzz"}`, `"stored": {"blob": "none", "size": 9000}`, `"value": "a", "stored": {"json": "zzz"}`} {
		h.Temporal.CLI(t, "workflow", "signal", "-w", id, "--name", "answer", "--input", fmt.Sprintf(`{"request": %q, %s}`, q.ID, fields))
	}
	h.Answer(q, "b")
	if got := h.Output(id); got != `"b"` {
		t.Errorf("output %s", got)
	}
}
