package graphtest

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/internal/flow"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/schema"
	"github.com/trellis-flow/trellis/internal/wire"
)

// driver does for a tree of runs what Temporal and a host would.
type driver struct {
	tb         testing.TB
	submission machine.Submission
	workflows  []*graph.Workflow // the one under test first
	random     *rand.Rand
	crashes    bool
	script     script
	repository *repository // nil without the option

	runtimes   []*flow.Runtime
	registered map[string]*flow.Runtime
	root       *run
	runs       map[string]*run // by id
	open       []*run          // those that have not finished, or have yet to say so
	queue      []work
	began, now time.Time
	log        memoryLog
}

// run is the run under test, or one of its descendants.
type run struct {
	m        *machine.Machine
	runtime  *flow.Runtime
	workflow string
	parent   *run
	result   Result
	// scriptedError is the Error of a scripted child.
	scriptedError string

	open      bool
	changed   bool // since its last Dispatch
	reporting bool // to its parent, which gets one report at a time
	wake      time.Time
}

// work is something that takes no simulated time, and changes run.
type work struct {
	run      *run
	activity *machine.Activity // if it is one
	do       func() error
}

// describe names one of the run's nodes in a message.
func (r *run) describe(node string) string {
	if r.parent == nil {
		return "node " + node
	}
	return fmt.Sprintf("node %s of the child workflow %s", node, r.workflow)
}

func (d *driver) start(runtime *flow.Runtime, s machine.Submission) *run {
	s.Graph = runtime.Describe().Graph
	r := &run{m: machine.New(s, d.now), runtime: runtime, workflow: s.Graph.Name}
	d.runs[s.ID] = r
	d.touch(r)
	return r
}

// touch has a run dispatched again, even if it had finished.
func (d *driver) touch(r *run) {
	if r.changed = true; !r.open {
		r.open, d.open = true, append(d.open, r)
	}
}

// dispatch queues all that the runs can do now, and closes those that have finished.
func (d *driver) dispatch() {
	for _, r := range d.open {
		for r.changed || (!r.wake.IsZero() && !r.wake.After(d.now)) {
			d.follow(r, r.m.Dispatch(d.now, machine.Capacity{Activities: math.MaxInt, Slots: math.MaxInt, Syncs: math.MaxInt, Batch: batchSteps}))
			d.report(r)
		}
		r.open = !r.m.Finished() || r.reporting
	}
	d.open = slices.DeleteFunc(d.open, func(r *run) bool { return !r.open })
}

func (d *driver) follow(r *run, plan machine.Plan) {
	r.wake, r.changed = plan.Wake, len(plan.Cancel) > 0
	for _, a := range plan.Start {
		d.queue = append(d.queue, work{r, a, func() error { return d.execute(r, a) }})
	}
	if b := plan.Batch; b != nil {
		d.queue = append(d.queue, work{run: r, do: func() error { return d.runBatch(r, b) }})
	}
	for _, s := range plan.Syncs {
		d.queue = append(d.queue, work{run: r, do: func() error {
			synced, err := d.sync(r, s)
			r.m.CompleteSync(s, synced, d.now)
			return err
		}})
	}
	for _, a := range plan.Cancel { // which has not begun
		d.queue = slices.DeleteFunc(d.queue, func(w work) bool { return w.activity == a })
		if a.Job != nil {
			r.m.CompleteJob(a, wire.SessionOutcome{}, d.now)
		} else {
			r.m.CompleteStep(a, wire.Outcome{Kind: wire.Interrupted}, d.now)
		}
	}
	for _, parked := range plan.Release {
		r.runtime.ReleaseAndWait(parked.Token)
	}
}

// turn does one thing, and lets time pass only if there is nothing else.
func (d *driver) turn() error {
	if d.deliverSignal() {
		return nil
	}
	if len(d.queue) > 0 {
		return d.doOneOf(&d.queue)
	}
	if unseen := d.unseen(); len(unseen) > 0 {
		return d.doOneOf(&unseen)
	}
	if after := d.script.cancel; after != nil && *after <= d.now.Sub(d.began) {
		d.script.cancel = nil
		d.root.m.Apply(machine.Command{Verb: machine.Cancel, By: admin}, d.now)
		d.touch(d.root)
		return nil
	}
	if moments := d.moments(); len(moments) > 0 {
		d.now = slices.MinFunc(moments, time.Time.Compare)
		return nil
	}
	return d.stuck()
}

func (d *driver) doOneOf(list *[]work) error {
	i := 0
	if d.random != nil {
		i = d.random.IntN(len(*list))
	}
	w := (*list)[i]
	*list = slices.Delete(*list, i, i+1)
	d.touch(w.run)
	return w.do()
}

// moments lists the times to come at which something happens.
func (d *driver) moments() (all []time.Time) {
	for _, r := range d.open {
		all = append(all, r.wake)
	}
	for _, s := range d.script.signals {
		all = append(all, d.began.Add(s.after))
	}
	if d.script.cancel != nil {
		all = append(all, d.began.Add(*d.script.cancel))
	}
	return slices.DeleteFunc(all, func(at time.Time) bool { return !at.After(d.now) })
}

// stuck names the waits that nothing will end, unless it can give up one that belongs to a retry.
func (d *driver) stuck() error {
	var waits []error
	for r, t := range d.awaiting {
		if r.m.GiveUp(machine.TaskID(t.N), d.now) {
			d.touch(r)
			return nil
		}
		waits = append(waits, fmt.Errorf("%s awaits the signal %q, and no graphtest.Signal option sends it", r.describe(t.Node), t.Wait.Key))
	}
	for _, r := range d.open {
		for _, request := range r.m.Requests {
			waits = append(waits, unanswered(r, request))
		}
	}
	if len(waits) == 0 {
		return fmt.Errorf("the run is %s, and nothing can make it go on", d.root.m.Status())
	}
	return errors.Join(waits...)
}

func (d *driver) execute(r *run, a *machine.Activity) error {
	if a.Job != nil {
		outcome, err := d.runSession(r, a.Job)
		r.m.CompleteJob(a, outcome, d.now)
		return err
	}
	outcome, err := d.step(r, a.Step)
	if err == nil {
		r.m.CompleteStep(a, outcome, d.now)
	}
	return err
}

func (d *driver) step(r *run, s *wire.Step) (wire.Outcome, error) {
	// Through JSON, as on a server, so that the body shares no memory with the machine.
	var step wire.Step
	raw, err := schema.Encode(s)
	if err == nil {
		err = json.Unmarshal(raw, &step)
	}
	if err != nil {
		return wire.Outcome{}, err
	}
	if d.crashes {
		step.Resume = nil
	}
	return r.runtime.Step(d.tb.Context(), step)
}

// batchSteps ends a batch in place of a time limit, so that other work gets its turn.
const batchSteps = 100

// runBatch runs tasks of Quick nodes. With Crashes, the process is lost once just before they would have been recorded.
func (d *driver) runBatch(r *run, b *machine.Batch) (err error) {
	if d.random != nil {
		d.random.Shuffle(len(b.Tasks), func(i, j int) { b.Tasks[i], b.Tasks[j] = b.Tasks[j], b.Tasks[i] })
	}
	b.LastTask = r.m.LastTask
	run := func() []machine.BatchStep {
		left := batchSteps
		return b.Run(func(step wire.Step) (s machine.BatchStep, goOn bool) {
			s.Outcome, err = d.step(r, &step)
			left--
			return s, err == nil && left > 0
		})
	}
	steps := run()
	if d.crashes && err == nil {
		if y := steps[len(steps)-1].Yield; y != nil {
			r.runtime.ReleaseAndWait(y.Token)
		}
		steps = run()
	}
	if err == nil {
		r.m.CompleteBatch(b, machine.BatchResult{Steps: steps}, d.now)
	}
	return err
}
