package flow_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/internal/flow"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/wire"
)

// crash says what happens to the process at one step.
type crash int

const (
	none   crash = iota
	before       // it has been lost since the last step
	during       // it is lost with the step's outcome
)

// world is the machine, the people, the agents and the children around one run. Its dice decide the same things in
// the same order however the body crashes, as long as the body asks for the same things.
type world struct {
	t        *testing.T
	dice     *rand.Rand
	m        *machine.Machine
	runtime  *flow.Runtime
	crash    func(step int) crash
	finished map[string]int

	steps int
	// events holds each question asked, session paid for, signal sent and child called, and last the run's end.
	events []string
	// A body that is lost may log as it stops, beside the one that replaces it.
	logging sync.Mutex
	log     []string
	// children holds how each child ends, by id, and named the names that each attempt has given to its calls.
	children map[string]machine.Report
	named    map[string]bool
}

func (w *world) Log(_ context.Context, _ string, e wire.LogEntry) error {
	w.logging.Lock()
	defer w.logging.Unlock()
	w.log = append(w.log, e.Text)
	return nil
}

func (*world) Secret(context.Context, string) (string, error) { return "", errors.ErrUnsupported }

func (*world) Load(_ context.Context, _ string, v wire.Value) (json.RawMessage, error) {
	return v.JSON, nil
}

// play runs a body to its end on a simulated clock, which its contexts follow too.
func play(t *testing.T, seed uint64, body func(context.Context, *world) (string, error), crash func(step int) crash) *world {
	w := &world{dice: rand.New(rand.NewPCG(seed, 2)), crash: crash, finished: map[string]int{}, children: map[string]machine.Report{}, named: map[string]bool{}}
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
		w.events = append(w.events, fmt.Sprintf("end: %s %v, after %d attempts and with %d signals unread",
			w.m.Tasks[0].Result.JSON, w.m.Summary().Error, w.m.Tasks[0].Attempt, len(w.m.Signals)))
	})
	return w
}

func (w *world) turn() {
	plan := w.m.Dispatch(time.Now(), machine.Capacity{Activities: math.MaxInt, Slots: math.MaxInt, Syncs: math.MaxInt})
	for _, a := range plan.Start {
		if a.Step != nil {
			w.step(a)
		} else {
			w.session(a)
		}
	}
	for _, s := range plan.Syncs {
		w.m.CompleteSync(s, w.child(s), time.Now())
	}
	if len(plan.Start)+len(plan.Syncs) > 0 {
		return
	}
	if wait := w.m.Tasks[0].Wait; wait != nil && wait.Key != "" && (wait.Until.IsZero() || w.dice.IntN(2) == 0) {
		w.signal(wait.Key)
		return
	}
	if len(w.m.Requests) > 0 {
		r := w.m.Requests[0]
		w.events = append(w.events, fmt.Sprintf("asked %s", r.Prompt.JSON))
		if r.Deadline.IsZero() || w.dice.IntN(2) == 0 {
			w.m.Answer(machine.Answer{Request: r.ID, Value: wire.Text(fmt.Sprint("answer ", len(w.events)))}, time.Now())
			return
		}
	}
	sleepUntil(plan.Wake)
}

// signal sends up to three, so that some come early for a later Await. One in three does not fit.
func (w *world) signal(key string) {
	for range 1 + w.dice.IntN(3) {
		value := wire.Text(fmt.Sprint("signal ", len(w.events)))
		if w.dice.IntN(3) == 0 {
			value = wire.Inline([]byte("7"))
		}
		w.events = append(w.events, fmt.Sprintf("sent %q with %s", key, value.JSON))
		if r := w.m.Signal(machine.Signal{Key: key, Value: value}, "", "", "ana", time.Now()); r.Refusal != "" {
			w.t.Fatal(r.Message)
		}
	}
}

// checkSignals holds the log to what was sent: each signal was received or dropped once, or is still unread.
func (w *world) checkSignals(t *testing.T) {
	left := map[string]int{}
	for _, e := range w.events {
		if sent, ok := strings.CutPrefix(e, "sent "); ok {
			left[sent]++
		}
	}
	for _, s := range w.m.Signals {
		left[fmt.Sprintf("%q with %s", s.Key, s.Value.JSON)]--
	}
	for signal, n := range left {
		if taken := strings.Count(strings.Join(w.log, "\n"), " the signal "+signal); taken != n {
			t.Errorf("the signal %s was taken %d times, not %d", signal, taken, n)
		}
	}
}

// child ends a child at once, or lets it outlast its caller's deadline. One that is called again ends as it did before.
func (w *world) child(s *machine.Sync) machine.Synced {
	r, exists := w.children[s.Child]
	if s.Call != nil {
		w.events = append(w.events, fmt.Sprintf("called %s as %s in %s with %s", s.Child, s.Call.Name, s.Call.Place, s.Call.Input.JSON))
		name := fmt.Sprint(s.Call.Name, " in attempt ", w.m.Tasks[0].Attempt)
		if w.named[name] {
			w.t.Errorf("two calls are named %s", name)
		}
		w.named[name] = true
	}
	switch roll := w.dice.IntN(8); {
	case exists:
	case s.Parent.Cancel:
		w.events = append(w.events, "cancelled "+s.Child)
		r = machine.Report{Status: machine.Cancelled, Code: "cancelled", Message: "it was cancelled"}
	case s.Call.Within > 0 && roll < 4:
		return machine.Synced{}
	case roll == 7:
		return machine.Synced{Refused: &wire.ChildResult{Code: "not_found", Message: "no such workflow"}}
	case roll > 4:
		r = machine.Report{Status: machine.Failed, Code: "dead_letter", Message: fmt.Sprint("child ", len(w.events), " broke")}
	default:
		r = machine.Report{Status: machine.Completed, Output: []wire.Value{wire.Text(fmt.Sprint("output ", len(w.events)))}}
	}
	r.Run, r.Place, r.Orders = s.Child, s.Parent.Place, s.Parent.Orders
	w.children[s.Child] = r
	return machine.Synced{Report: &r}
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
