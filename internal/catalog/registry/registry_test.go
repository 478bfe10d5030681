package registry

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/internal/blob"
	"github.com/trellis-flow/trellis/internal/flow"
	"github.com/trellis-flow/trellis/internal/wire"
)

// code is a real runtime whose process can be said to have died.
type code struct {
	*flow.Runtime
	alive  context.Context
	die    context.CancelFunc
	closed bool
	// gate holds the bodies that are told to run. cancelled takes the task of each body that is.
	gate      chan struct{}
	cancelled chan string
}

func (c *code) Alive(string) context.Context { return c.alive }

func (c *code) Close() {
	c.closed = true
	c.Runtime.Close()
}

// put registers a workflow w whose node asks or blocks, as it is told, and then returns version.
func put(t *testing.T, r *Registry, version string) *code {
	t.Helper()
	c := &code{gate: make(chan struct{}), cancelled: make(chan string, 10)}
	c.alive, c.die = context.WithCancel(context.Background())
	wf := graph.New("w", graph.Node(func(ctx context.Context, order string) (_ string, err error) {
		switch order {
		case "ask":
			_, err = graph.Ask[string](ctx, "?")
		case "run":
			select {
			case <-c.gate:
			case <-ctx.Done():
				err = ctx.Err()
			}
		}
		if err != nil {
			c.cancelled <- graph.Task(ctx).ID
		}
		return version, err
	}, graph.Name("n"), graph.Start()))
	var err error
	if c.Runtime, err = flow.NewRuntime((*flow.Definition)(wf), blob.Values{Store: blob.Dir(t.TempDir())}); err != nil {
		t.Fatal(err)
	}
	r.Put(Workflow{Code: c, Description: c.Describe()})
	return c
}

func ref(task string) wire.TaskRef {
	return wire.TaskRef{Workflow: "w", Run: "run-" + task, Task: task, Node: "n"}
}

func start(t *testing.T, r *Registry, task, order string) wire.Outcome {
	t.Helper()
	outcome, err := r.Step(t.Context(), wire.Step{TaskRef: ref(task), Replay: &wire.Replay{Payload: wire.Text(order)}})
	if err != nil {
		t.Error(err)
	}
	return outcome
}

func resume(t *testing.T, r *Registry, task string, parked wire.Outcome) wire.Outcome {
	t.Helper()
	outcome, err := r.Step(t.Context(), wire.Step{TaskRef: ref(task), Resume: &wire.Resume{Token: parked.Yield.Token, Values: []wire.Value{wire.Text("a")}}})
	if err != nil {
		t.Error(err)
	}
	return outcome
}

// expect compares an outcome with the version that the node should have returned, or with a kind.
func expect[T ~string](t *testing.T, outcome wire.Outcome, want T) {
	t.Helper()
	got := string(outcome.Kind)
	if outcome.Kind == wire.Returned {
		_ = json.Unmarshal(outcome.Route.Value.JSON, &got)
	}
	if got != string(want) {
		t.Errorf("got %s %s, want %s", got, outcome.Error, want)
	}
}

func (c *code) expect(t *testing.T, closed bool, cancelled ...string) {
	t.Helper()
	synctest.Wait()
	var got []string
	for len(c.cancelled) > 0 {
		got = append(got, <-c.cancelled)
	}
	if slices.Sort(got); c.closed != closed || !slices.Equal(got, cancelled) {
		t.Errorf("closed %v and cancelled %q, want %v and %q", c.closed, got, closed, cancelled)
	}
}

func inBubble(t *testing.T, maxParked int, f func(*testing.T, *Registry)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := New(maxParked)
		defer r.Close()
		f(t, r)
	})
}

func TestOldCodeEndsWithItsLastAttempt(t *testing.T) {
	inBubble(t, 0, func(t *testing.T, r *Registry) {
		old := put(t, r, "old")
		_, life, _ := r.Serving("w")
		parked := start(t, r, "t1", "ask")
		go func() { expect(t, start(t, r, "t2", "run"), "old") }()
		synctest.Wait()

		unused := put(t, r, "unused")
		current := put(t, r, "new")
		unused.expect(t, true)
		expect(t, start(t, r, "t3", ""), "new")
		close(old.gate)
		old.expect(t, false)
		expect(t, resume(t, r, "t1", parked), "old")
		old.expect(t, true)
		expect(t, resume(t, r, "t1", parked), wire.Missed)
		current.expect(t, false)
		if life.Err() != nil {
			t.Error("a replacement ended the name's life")
		}
	})
}

func TestANewStepSupersedesAParkedBody(t *testing.T) {
	inBubble(t, 0, func(t *testing.T, r *Registry) {
		old := put(t, r, "old")
		parked := start(t, r, "t1", "ask")
		put(t, r, "new")
		expect(t, start(t, r, "t1", ""), "new")
		old.expect(t, true, "t1")
		expect(t, resume(t, r, "t1", parked), wire.Missed)
	})
}

func TestParkedBodiesDieWithTheirProcess(t *testing.T) {
	inBubble(t, 0, func(t *testing.T, r *Registry) {
		old := put(t, r, "old")
		parked := start(t, r, "t1", "ask")
		put(t, r, "new")
		old.die()
		old.expect(t, true, "t1")
		expect(t, resume(t, r, "t1", parked), wire.Missed)
	})
}

func TestTheOldestParkedBodyMakesRoom(t *testing.T) {
	inBubble(t, 2, func(t *testing.T, r *Registry) {
		c := put(t, r, "v")
		first, second, third := start(t, r, "t1", "ask"), start(t, r, "t2", "ask"), start(t, r, "t3", "ask")
		c.expect(t, false, "t1")
		expect(t, resume(t, r, "t1", first), wire.Missed)
		expect(t, resume(t, r, "t2", second), "v")
		r.Release(third.Yield.Token)
		c.expect(t, false, "t3")
	})
}

func TestRemoveInterruptsEveryVersion(t *testing.T) {
	inBubble(t, 0, func(t *testing.T, r *Registry) {
		old := put(t, r, "old")
		_, life, _ := r.Serving("w")
		parked := start(t, r, "t1", "ask")
		current := put(t, r, "new")
		go func() { expect(t, start(t, r, "t2", "run"), wire.Interrupted) }()
		synctest.Wait()

		if got, want := r.Remove("w"), []Task{{"run-t1", "t1"}, {"run-t2", "t2"}}; !slices.Equal(got, want) || life.Err() == nil {
			t.Errorf("interrupted %v, want %v; life: %v", got, want, life.Err())
		}
		old.expect(t, true, "t1")
		current.expect(t, true, "t2")
		expect(t, start(t, r, "t3", ""), wire.Interrupted)
		if _, _, _, ok := r.Hold("w"); ok {
			t.Error("a removed name can be held")
		}
		put(t, r, "back")
		expect(t, resume(t, r, "t1", parked), wire.Missed)
		expect(t, start(t, r, "t1", ""), "back")
	})
}

func TestSweepReleasesTheBodiesOfClosedRuns(t *testing.T) {
	inBubble(t, 0, func(t *testing.T, r *Registry) {
		c := put(t, r, "v")
		start(t, r, "t1", "ask")
		open := start(t, r, "t2", "ask")
		go r.Sweep(t.Context(), time.Minute, func(_ context.Context, run string) bool { return run == "run-t1" })
		time.Sleep(59 * time.Second)
		c.expect(t, false)
		time.Sleep(2 * time.Minute)
		c.expect(t, false, "t1")
		expect(t, resume(t, r, "t2", open), "v")
	})
}

func TestALockHoldsUpOnlyItsName(t *testing.T) {
	inBubble(t, 0, func(t *testing.T, r *Registry) {
		put(t, r, "v")
		unlock, _ := r.Lock(t.Context(), "w")
		expect(t, start(t, r, "t1", ""), "v")
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		if _, err := r.Lock(ctx, "other"); err != nil {
			t.Error(err)
		}
		if _, err := r.Lock(ctx, "w"); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("a second lock gave %v", err)
		}
		time.AfterFunc(time.Second, unlock)
		if _, err := r.Lock(t.Context(), "w"); err != nil {
			t.Error(err)
		}
	})
}
