package flow_test

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/internal/flow"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/wire"
)

var (
	cases = flag.Uint64("cases", 100, "how many bodies to generate")
	seed  = flag.Uint64("seed", 0, "the seed of the first")
)

// crash says what happens to the process at one step.
type crash int

const (
	none   crash = iota
	before       // it has been lost since the last step
	during       // it is lost with the step's outcome
)

// world is the machine, the people and the agents around one run. Its dice decide the same things in
// the same order however the body crashes, as long as the body asks for the same things.
type world struct {
	t        *testing.T
	dice     *rand.Rand
	m        *machine.Machine
	runtime  *flow.Runtime
	crash    func(step int) crash
	finished map[string]int

	steps int
	// events holds each question asked and each session paid for, and last the run's end.
	events []string
	log    []string
}

func (w *world) Log(_ context.Context, _ string, e wire.LogEntry) error {
	w.log = append(w.log, e.Text)
	return nil
}

func (*world) Load(_ context.Context, _ string, v wire.Value) (json.RawMessage, error) {
	return v.JSON, nil
}

// play runs a body to its end on a simulated clock, which its contexts follow too.
func play(t *testing.T, seed uint64, body func(context.Context, *world) (string, error), crash func(step int) crash) *world {
	w := &world{dice: rand.New(rand.NewPCG(seed, 2)), crash: crash, finished: map[string]int{}}
	wf := graph.New("w", graph.Node(func(ctx context.Context) (string, error) { return body(ctx, w) }, graph.Name("body"), graph.Start()))
	synctest.Test(t, func(t *testing.T) {
		var err error
		if w.runtime, err = flow.NewRuntime((*flow.Definition)(wf), w); err != nil {
			t.Fatal(err)
		}
		defer w.runtime.Close()
		w.t, w.m = t, machine.New(machine.Submission{ID: "r", Graph: w.runtime.Describe().Graph}, time.Now())
		for !w.m.Finished() {
			w.turn()
		}
		w.events = append(w.events, fmt.Sprintf("end: %s %v", w.m.Tasks[0].Result.JSON, w.m.Summary().Error))
	})
	return w
}

func (w *world) turn() {
	plan := w.m.Dispatch(time.Now(), machine.Capacity{Activities: math.MaxInt, Slots: math.MaxInt})
	for _, a := range plan.Start {
		if a.Step != nil {
			w.step(a)
		} else {
			w.session(a)
		}
	}
	if len(plan.Start) > 0 {
		return
	}
	if len(w.m.Requests) > 0 {
		r := w.m.Requests[0]
		w.events = append(w.events, fmt.Sprintf("asked %s", r.Prompt.JSON))
		if r.Deadline.IsZero() || w.dice.IntN(2) == 0 {
			w.m.Answer(machine.Answer{Request: r.ID, Value: wire.Text(fmt.Sprint("answer ", len(w.events)))})
			return
		}
	}
	sleepUntil(plan.Wake)
}

func sleepUntil(at time.Time) { time.Sleep(time.Until(at.Add(time.Second - 1).Truncate(time.Second))) }

func (w *world) step(a *machine.Activity) {
	if w.dice.IntN(3) == 0 { // an outage, or a long wait for a slot
		time.Sleep(time.Duration(w.dice.IntN(120)) * time.Minute)
	}
	if w.steps++; w.steps > 2000 {
		w.t.Fatalf("the body does not end: %q", w.events)
	}
	began, how := time.Now(), w.crash(w.steps)
	if how == during {
		// What a Once's function did before its record was made, it does again.
		finished := maps.Clone(w.finished)
		w.run(*a.Step, false)
		clear(w.finished)
		maps.Copy(w.finished, finished)
	}
	outcome := w.run(*a.Step, how != none)
	sleepUntil(began.Add(time.Second))
	w.m.CompleteStep(a, outcome, time.Now())
}

// run takes a step through JSON. A crashed body is one that is never woken.
func (w *world) run(step wire.Step, crashed bool) wire.Outcome {
	if crashed {
		step.Resume, step.Task = nil, fmt.Sprint("process ", w.steps)
	}
	var sent wire.Step
	raw, err := json.Marshal(step)
	if err == nil {
		err = json.Unmarshal(raw, &sent)
	}
	outcome, problem := w.runtime.Step(w.t.Context(), sent)
	if err = errors.Join(err, problem); err != nil {
		w.t.Fatal(err)
	}
	return outcome
}

func (w *world) session(a *machine.Activity) {
	w.events = append(w.events, fmt.Sprintf("paid %s", a.Job.Request.JSON))
	result := wire.AgentResult{OK: true, Text: fmt.Sprint("work ", len(w.events))}
	if roll := w.dice.IntN(8); roll < 2 {
		result = wire.AgentResult{Error: result.Text + " failed", StopReason: []wire.StopReason{wire.StopError, wire.StopNoSession}[roll]}
	}
	raw, _ := json.Marshal(result)
	w.m.CompleteJob(a, wire.SessionOutcome{Kind: wire.SessionEnded, Result: wire.Inline(raw), Error: result.Error}, time.Now())
}

func never(int) crash  { return none }
func always(int) crash { return before }

func at(n int) func(int) crash {
	return func(step int) crash { return map[bool]crash{true: before}[step == n] }
}

func TestACrashChangesNothingThatABodySees(t *testing.T) {
	t.Parallel()
	seen := map[string]int{}
	for n := range *cases {
		seed := *seed + n
		g := &generator{Rand: rand.New(rand.NewPCG(seed, 1))}
		statements, retried := g.statements(3, 3), g.IntN(5) == 0
		body := func(ctx context.Context, w *world) (string, error) {
			in := &interpreter{body: ctx, finished: w.finished}
			if in.run(ctx, "", statements); retried && graph.Task(ctx).Attempt == 1 {
				return "", fmt.Errorf("once more: %w", in.lastErr)
			}
			return strings.Join(in.results, "\n"), nil
		}
		want := play(t, seed, body, never)
		compare := func(what string, crash func(int) crash) {
			if got := play(t, seed, body, crash); !slices.Equal(got.events, want.events) {
				t.Fatalf("-seed %d, with a crash %s:\n%v\ngot:\n%s\nwant:\n%s\nlog:\n%s", seed, what, statements,
					strings.Join(got.events, "\n"), strings.Join(want.events, "\n"), strings.Join(got.log, "\n"))
			}
		}
		compare("before every step", always)
		compare("during every step", func(int) crash { return during })
		for step := 2; step <= want.steps; step++ {
			compare(fmt.Sprint("before step ", step), at(step))
		}
		for _, sign := range []string{"deadline exceeded", "context canceled", "nobody answered", "exit 1", "try 2", "slept", "failed"} {
			if strings.Contains(want.events[len(want.events)-1], sign) {
				seen[sign]++
			}
		}
	}
	if *cases >= 100 && len(seen) < 7 {
		t.Errorf("the bodies met too few kinds of result: %v", seen)
	}
}
