// Package graphtest runs a workflow in memory, with scripted answers and agent
// replies, under the same rules as a server.
//
// Bodies really run, one at a time. Time is simulated, so a Sleep, a time limit
// on a question and the back-off between retries take none; a node's Timeout is real.
package graphtest

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/internal/flow"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/schema"
	"github.com/trellis-flow/trellis/internal/wire"
)

// Option configures a [Run].
type Option struct{ apply func(*driver) }

// Workspace sets the run's directory. The default is a new temporary one.
func Workspace(dir string) Option { return Option{func(d *driver) { d.submission.Workspace = dir }} }

// Fresh submits the run as one that starts over.
func Fresh() Option { return Option{func(d *driver) { d.submission.Fresh = true }} }

// Shuffle takes tasks and questions in an order drawn from seed, to show whether the workflow depends on it.
func Shuffle(seed uint64) Option {
	return Option{func(d *driver) { d.random = rand.New(rand.NewPCG(seed, 0)) }}
}

// Crashes loses the process at every Ask, Sleep, Once and agent call, so that
// the body starts again from the top each time. It shows what a crash would repeat.
func Crashes() Option { return Option{func(d *driver) { d.crashes = true }} }

// driver does for one machine what Temporal and a host would.
type driver struct {
	tb         testing.TB
	submission machine.Submission
	random     *rand.Rand
	crashes    bool
	script     script

	m       *machine.Machine
	runtime *flow.Runtime
	now     time.Time
	log     memoryLog
	result  Result
}

// Run runs a workflow to its end. input, nil for none, travels as JSON.
//
// A run that fails is a [Result] like any other. The test itself fails if the workflow has a defect,
// the input or an answer does not fit, a question or a session has no script, or a script is left unused.
// But a retry that finds no script ends its task with the error of the attempt before.
func Run(tb testing.TB, wf *graph.Workflow, input any, options ...Option) *Result {
	tb.Helper()
	d := &driver{tb: tb, now: time.Now(), submission: machine.Submission{
		ID: "test-" + strconv.FormatUint(rand.Uint64(), 36), Limits: machine.Limits{Fanout: 50_000, Nesting: 64, Tasks: 100_000, CallDepth: 8, Children: 10_000},
	}}
	for _, o := range options {
		o.apply(d)
	}
	if d.submission.Workspace == "" {
		d.submission.Workspace = tb.TempDir()
	}
	if err := d.run(wf, input); err != nil {
		tb.Fatalf("graphtest: %v", err)
	}
	r := d.conclude()
	if err := d.script.leftover(); err != nil {
		tb.Fatalf("graphtest: %v\nthe run went through %v and ended with error %v", err, r.Path(), r.Err)
	}
	return r
}

func (d *driver) run(wf *graph.Workflow, input any) (err error) {
	if d.runtime, err = flow.NewRuntime((*flow.Definition)(wf), &d.log); err != nil {
		return err
	}
	defer d.runtime.Close()
	if input != nil {
		if d.submission.Input.JSON, err = schema.Encode(input); err != nil {
			return fmt.Errorf("the input cannot be encoded: %w", err)
		}
	}
	if problem, _ := d.runtime.CheckInput(d.tb.Context(), d.submission.Input.JSON); problem != "" {
		return fmt.Errorf("the input does not fit: %s", problem)
	}
	d.submission.Graph = d.runtime.Describe().Graph
	d.m = machine.New(d.submission, d.now)

	var activities []*machine.Activity
	for !d.m.Finished() {
		plan := d.m.Dispatch(d.now, machine.Capacity{Activities: math.MaxInt, Slots: math.MaxInt})
		activities = append(activities, plan.Start...)
		for _, a := range plan.Cancel {
			d.m.CompleteJob(a, wire.SessionOutcome{}, d.now) // a sibling of the session that ended its task
			activities = slices.DeleteFunc(activities, func(other *machine.Activity) bool { return other == a })
		}
		switch {
		case len(activities) > 0:
			i := d.pick(len(activities))
			err = d.execute(d.tb.Context(), activities[i])
			activities = slices.Delete(activities, i, i+1)
		case len(d.unseen()) > 0:
			unseen := d.unseen()
			err = d.ask(unseen[d.pick(len(unseen))])
		default:
			d.now = plan.Wake
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (d *driver) pick(n int) int {
	if d.random == nil {
		return 0
	}
	return d.random.IntN(n)
}

func (d *driver) execute(ctx context.Context, a *machine.Activity) error {
	if a.Job != nil {
		outcome, err := d.runSession(a.Job)
		d.m.CompleteJob(a, outcome, d.now)
		return err
	}
	// Through JSON, as on a server, so that the body shares no memory with the machine.
	var step wire.Step
	raw, err := schema.Encode(a.Step)
	if err == nil {
		err = json.Unmarshal(raw, &step)
	}
	if err != nil {
		return err
	}
	if d.crashes {
		step.Resume = nil
	}
	outcome, err := d.runtime.Step(ctx, step)
	if err != nil {
		return err
	}
	d.m.CompleteStep(a, outcome, d.now)
	return nil
}
