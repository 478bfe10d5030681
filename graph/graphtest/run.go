// Package graphtest runs a workflow in memory, with scripted answers, agent
// replies, signals and child runs, under the same rules as a server.
//
// Bodies really run, one at a time. Time is simulated, and passes only while all tasks wait. So a Sleep, a time
// limit on a wait, a join's Deadline and the back-off between retries take none; a node's Timeout is real.
package graphtest

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/internal/flow"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/schema"
)

// Option configures a [Run].
type Option struct{ apply func(*driver) }

// Workspace sets the run's directory. The default is a new temporary one.
func Workspace(dir string) Option { return Option{func(d *driver) { d.submission.Workspace = dir }} }

// Fresh submits the run as one that starts over.
func Fresh() Option { return Option{func(d *driver) { d.submission.Fresh = true }} }

// Secret gives the run a secret, for graph.Secret and Spec.Secrets. Nothing is masked.
func Secret(name, value string) Option {
	return Option{func(d *driver) {
		if d.log.secrets == nil {
			d.log.secrets = map[string]string{}
		}
		d.log.secrets[name] = value
	}}
}

// Shuffle takes tasks, questions and child runs in an order drawn from seed, to show whether the workflow depends on it.
func Shuffle(seed uint64) Option {
	return Option{func(d *driver) { d.random = rand.New(rand.NewPCG(seed, 0)) }}
}

// Crashes loses the process at every Ask, Await, Call, Sleep, Once and agent call, so that
// the body starts again from the top each time, and before tasks of Quick nodes are recorded,
// so that each runs twice. It shows what a crash would repeat.
func Crashes() Option { return Option{func(d *driver) { d.crashes = true }} }

// CancelAfter cancels the run once d of simulated time has passed, and all its tasks wait.
func CancelAfter(d time.Duration) Option { return Option{func(dr *driver) { dr.script.cancel = &d }} }

// Run runs a workflow to its end. input, nil for none, travels as JSON.
//
// A run that fails is a [Result] like any other. The test itself fails if the workflow has a defect, the input or an
// answer does not fit, a question, a session or a call has no script, a wait can never end, or a script is left unused.
// But a retry that finds no script ends its task with the error of the attempt before.
func Run(tb testing.TB, wf *graph.Workflow, input any, options ...Option) *Result {
	tb.Helper()
	now := time.Now()
	d := &driver{tb: tb, began: now, now: now, workflows: []*graph.Workflow{wf}, runs: map[string]*run{}, submission: machine.Submission{
		ID: "test-" + strconv.FormatUint(rand.Uint64(), 36), Limits: machine.Limits{Fanout: 50_000, Nesting: 64, Tasks: 100_000, CallDepth: 8, Children: 10_000},
	}}
	d.script.ignored, d.script.tookOver = map[string]bool{}, map[string]string{}
	for _, o := range options {
		o.apply(d)
	}
	if d.repository != nil {
		files := d.submission.Workspace
		d.submission.Workspace = tb.TempDir()
		if err := d.repository.create(tb.Context(), d.submission.Workspace, tb.TempDir(), files); err != nil {
			tb.Fatalf("graphtest: making the repository: %v", err)
		}
	} else if d.submission.Workspace == "" {
		d.submission.Workspace = tb.TempDir()
	}
	if err := d.run(input); err != nil {
		tb.Fatalf("graphtest: %v", err)
	}
	for _, r := range d.runs {
		r.conclude(d.log.of(r.m.ID))
	}
	r := &d.root.result
	if err := d.script.leftover(d.now.Sub(d.began)); err != nil {
		tb.Fatalf("graphtest: %v\nthe run went through %v and ended with error %v", err, r.Path(), r.Err)
	}
	return r
}

func (d *driver) run(input any) error {
	defer func() {
		for _, runtime := range d.runtimes {
			runtime.Close()
		}
	}()
	if err := d.register(); err != nil {
		return err
	}
	if input != nil {
		var err error
		if d.submission.Input.JSON, err = schema.Encode(input); err != nil {
			return fmt.Errorf("the input cannot be encoded: %w", err)
		}
	}
	runtime := d.registered[d.workflows[0].Name()]
	if problem, _ := runtime.CheckInput(d.tb.Context(), d.submission.Input.JSON); problem != "" {
		return fmt.Errorf("the input does not fit: %s", problem)
	}
	d.root = d.start(runtime, d.submission)
	for d.dispatch(); len(d.open) > 0; d.dispatch() {
		if err := d.turn(); err != nil {
			return err
		}
	}
	return nil
}

func (d *driver) register() error {
	d.registered = map[string]*flow.Runtime{}
	for i, wf := range d.workflows {
		if slices.Contains(d.workflows[:i], wf) {
			continue
		}
		runtime, err := d.newRuntime(wf)
		if err != nil {
			return err
		}
		if d.registered[wf.Name()] != nil {
			return fmt.Errorf("two workflows are named %s", wf.Name())
		}
		d.registered[wf.Name()] = runtime
	}
	return nil
}

func (d *driver) newRuntime(wf *graph.Workflow) (*flow.Runtime, error) {
	runtime, err := flow.NewRuntime((*flow.Definition)(wf), &d.log)
	if err == nil {
		d.runtimes = append(d.runtimes, runtime)
	}
	return runtime, err
}
