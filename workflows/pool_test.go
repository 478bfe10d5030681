package workflows_test

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/trellis-flow/trellis"
	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/testkit/hosttest"
	"github.com/trellis-flow/trellis/internal/view"
)

// gauge watches the attempts of a pool.
type gauge struct {
	mu            sync.Mutex
	running, peak int
	begun         []string
}

func (g *gauge) enter(name string) (leave func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.running++
	g.peak, g.begun = max(g.peak, g.running), append(g.begun, name)
	return func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.running--
	}
}

func (g *gauge) read() (order string, peak int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return strings.Join(g.begun, " "), g.peak
}

// visit notes an attempt under its run's input and its node.
func (g *gauge) visit(c ctx) error {
	name, err := graph.Input[string](c)
	defer g.enter(name + graph.Task(c).Node)()
	return err
}

func poolOf(t *testing.T, h *hosttest.Host) view.Pool {
	t.Helper()
	pools := must[[]view.Pool](t)(h.API.Pools(t.Context()))
	return pools[slices.IndexFunc(pools, func(p view.Pool) bool { return p.Name == "p" })]
}

func TestPoolOrdersByPositionPriorityAndDepth(t *testing.T) {
	t.Parallel()
	var g gauge
	h := hosttest.Start(t, "")
	h.Add(graph.New("w",
		start(func(c ctx, to struct{ B, D, E graph.Edge[any] }) (graph.Fanout, error) {
			return graph.Fanout{to.B, to.D, to.E}, g.visit(c)
		}),
		node("b", func(c ctx, _ toC[any]) error { return g.visit(c) }),
		node("c", g.visit), node("d", g.visit), node("e", g.visit, graph.Priority(5)),
	), trellis.InPool("p", 0))
	ids := []string{h.Submit("w", "1"), h.Submit("w", "2"), h.Submit("w", "3")}
	h.Until("all are queued", func() bool { return len(poolOf(t, h).Queue) == 3 })
	if order, _ := g.read(); order != "" || h.Run(ids[0]).Status != machine.Queued {
		t.Fatalf("a parked pool ran %q, and the first run is %s", order, h.Run(ids[0]).Status)
	}
	must[view.Acted](t)(h.API.Position(t.Context(), ids[2], 0))
	h.Until("the last is first", func() bool { return poolOf(t, h).Queue[0].RunID == ids[2] })

	must[view.Pool](t)(h.API.SetPool(t.Context(), "p", 1))
	for _, id := range ids {
		h.Output(id)
	}
	if order, peak := g.read(); order != "3a 3e 3b 3c 3d 1a 1e 1b 1c 1d 2a 2e 2b 2c 2d" || peak != 1 {
		t.Errorf("order %s, with %d at once", order, peak)
	}
}

func TestWaitGivesUpItsSlotAndComesBackFirst(t *testing.T) {
	t.Parallel()
	var g gauge
	release := make(chan struct{})
	h := hosttest.Start(t, "")
	h.Add(graph.New("asker", start(func(c ctx) error {
		if _, err := graph.Ask[bool](c, "?"); err != nil {
			return err
		}
		return g.visit(c)
	})), trellis.InPool("p", 1))
	h.Add(graph.New("holder", start(func(c ctx) error {
		err := g.visit(c)
		<-release
		return err
	})), trellis.InPool("p", 1))

	asker := h.Submit("asker", "woken-")
	q := h.Questions(asker, 1)[0]
	first := h.Submit("holder", "first-")
	h.Until("the slot has passed on", func() bool { order, _ := g.read(); return order != "" })
	second := h.Submit("holder", "second-")
	h.Until("the second is queued", func() bool { return len(poolOf(t, h).Queue) == 2 })
	must[view.Acted](t)(h.API.Position(t.Context(), second, 0))
	h.Answer(q, true)
	h.Until("all three want the slot", func() bool { return len(poolOf(t, h).Queue) == 3 })
	for _, entry := range poolOf(t, h).Queue {
		if (entry.Woken == 1) != (entry.RunID == asker) {
			t.Errorf("%s is back from a wait, and the queue has %+v", asker, entry)
		}
	}
	close(release)
	for _, id := range []string{asker, first, second} {
		h.Output(id)
	}
	if order, _ := g.read(); order != "first-a woken-a second-a" {
		t.Errorf("order %s", order)
	}
}

func TestCapHoldsThroughCancelTerminateAndReset(t *testing.T) {
	t.Parallel()
	var (
		g     gauge
		stuck sync.Map // the runs that have held a slot until they were stopped
	)
	holding := make(chan string)
	work := func(c ctx) error {
		defer g.enter("")()
		if fate, _ := graph.Input[string](c); fate != "" && graph.Task(c).Node == "b" {
			if _, again := stuck.LoadOrStore(graph.Task(c).RunID, true); !again {
				holding <- graph.Task(c).RunID
				<-c.Done()
			}
		}
		time.Sleep(10 * time.Millisecond) // long enough to overlap with another
		return c.Err()
	}
	// Short histories make the pool and the runs continue as new along the way.
	h := hosttest.Start(t, "heartbeat = \"5s\"\nhistory_events = 150\n")
	for _, name := range []string{"w0", "w1"} {
		h.Add(graph.New(name,
			start(func(c ctx, to toBC[any]) (graph.Fanout, error) { return graph.Fanout{to.B, to.C}, work(c) }),
			node("b", work), node("c", work),
		), trellis.InPool("p", 2))
	}
	fates := map[string]string{}
	var queued string
	for i := range 50 {
		fate := map[int]string{3: "cancel", 14: "terminate", 25: "reset"}[i]
		queued = h.Submit(fmt.Sprint("w", i%2), fate)
		fates[queued] = fate
	}
	for range 3 {
		switch id := <-holding; fates[id] {
		case "cancel":
			h.Temporal.CLI(t, "workflow", "terminate", "-w", queued) // one that never got a slot
			fates[queued] = "terminate"
			h.Temporal.CLI(t, "workflow", "cancel", "-w", id)
		case "terminate":
			h.Temporal.CLI(t, "workflow", "terminate", "-w", id)
		default:
			h.Temporal.CLI(t, "workflow", "reset", "-w", id, "--type", "LastWorkflowTask", "--reason", "test")
		}
	}
	for id, fate := range fates {
		want := machine.Completed
		if fate == "cancel" || fate == "terminate" {
			want = machine.Cancelled
		}
		if run := h.Ended(id); run.Status != want {
			t.Errorf("a run meant for %q is %s: %+v", fate, run.Status, run.Error)
		}
	}
	if _, peak := g.read(); peak != 2 {
		t.Errorf("%d attempts ran at once", peak)
	}

	// No lease has leaked if two attempts can still meet.
	var meeting sync.WaitGroup
	meeting.Add(2)
	h.Add(graph.New("pair", start(func(ctx) error {
		meeting.Done()
		meeting.Wait()
		return nil
	})), trellis.InPool("p", 2))
	one, other := h.Submit("pair", nil), h.Submit("pair", nil)
	h.Output(one)
	h.Output(other)
}

func TestRunKeepsItsSlotWhenItContinuesAsNew(t *testing.T) {
	t.Parallel()
	const passes = 15
	var g gauge
	h := hosttest.Start(t, "heartbeat = \"2m\"\nhistory_events = 40\n")
	h.Add(graph.New("w", start(func(c ctx, to struct{ A graph.Edge[string] }, name string) (graph.Route, error) {
		defer g.enter(name)()
		if _, err := graph.Once(c, "x", func(ctx) (int, error) { return 1, nil }); err != nil || graph.Task(c).ID == machine.TaskID(passes) {
			return graph.End(nil), err
		}
		return to.A(name), nil
	})), trellis.InPool("p", 1))
	first := h.Submit("w", "a")
	h.Until("the first has begun", func() bool { _, peak := g.read(); return peak > 0 })
	h.Output(h.Submit("w", "b"))
	h.Output(first)
	if order, peak := g.read(); order+" " != strings.Repeat("a ", passes)+strings.Repeat("b ", passes) || peak != 1 {
		t.Errorf("order %s, with %d at once", order, peak)
	}
}

func TestTerminatedPoolComesBackWithItsLeasesAndQueue(t *testing.T) {
	t.Parallel()
	var g gauge
	release := make(chan struct{})
	h := hosttest.Start(t, "")
	h.Add(graph.New("w", start(func(_ ctx, name string) error {
		defer g.enter(name)()
		<-release
		return nil
	})), trellis.InPool("p", 1))
	ids := []string{h.Submit("w", "a")}
	h.Until("the first holds the slot", func() bool { _, peak := g.read(); return peak > 0 })
	ids = append(ids, h.Submit("w", "b"))
	h.Until("the second is queued", func() bool { return len(poolOf(t, h).Queue) == 2 })
	h.Temporal.CLI(t, "workflow", "terminate", "-w", "trellis-pool:p")
	ids = append(ids, h.Submit("w", "c"))
	h.Until("all three are known", func() bool { return len(poolOf(t, h).Queue) == 3 })
	close(release)
	for _, id := range ids {
		h.Output(id)
	}
	if order, peak := g.read(); order != "a b c" || peak != 1 {
		t.Errorf("order %s, with %d at once", order, peak)
	}
}

func TestQueueKeepsItsOrderWhileItsWorkflowIsRemoved(t *testing.T) {
	t.Parallel()
	var g gauge
	wf := graph.New("w", start(func(c ctx, _ toB[any]) error { return g.visit(c) }), node("b", g.visit))
	h := hosttest.Start(t, "")
	h.Add(wf, trellis.InPool("p", 0))
	ids := []string{h.Submit("w", "1"), h.Submit("w", "2"), h.Submit("w", "3"), h.Submit("w", "4")}
	h.Until("all are queued", func() bool { return len(poolOf(t, h).Queue) == len(ids) })
	must[view.Removed](t)(h.API.RemoveWorkflow(t.Context(), "w", false))
	must[view.Pool](t)(h.API.SetPool(t.Context(), "p", len(ids)))
	for _, id := range ids {
		h.Until("it has been turned down", func() bool { return h.Run(id).Status != machine.Queued && poolOf(t, h).InUse == 0 })
	}
	must[view.Pool](t)(h.API.SetPool(t.Context(), "p", 1))
	if queue := poolOf(t, h).Queue; len(queue) != len(ids) {
		t.Errorf("the queue is %+v", queue)
	}
	h.Add(wf, trellis.InPool("p", 1))
	for _, id := range ids {
		h.Output(id)
	}
	if order, _ := g.read(); order != "1a 1b 2a 2b 3a 3b 4a 4b" {
		t.Errorf("order %s", order)
	}
}
