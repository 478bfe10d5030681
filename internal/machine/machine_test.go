package machine_test

import (
	"encoding/json"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/wire"
)

// rig drives a machine by hand through split → work → join → end, where work has two branches: t2 and t3.
type rig struct {
	*machine.Machine
	t          *testing.T
	now        time.Time
	activities map[string]*machine.Activity // by task
}

func newRig(t *testing.T, tolerate bool) *rig { return newWideRig(t, 2, wire.Node{Tolerate: tolerate}) }

// newWideRig has any number of branches, from t2 on. join has the options of the join, and more holds further nodes.
func newWideRig(t *testing.T, width int, join wire.Node, more ...wire.Node) *rig {
	r := &rig{t: t, now: time.Unix(1e9, 0), activities: map[string]*machine.Activity{}}
	join.Name, join.Join = "join", true
	r.Machine = machine.New(machine.Submission{ID: "r", Graph: wire.Graph{Name: "w", Start: "split", Nodes: append(more, []wire.Node{
		{Name: "split", Edges: []string{"work"}, FansOut: true},
		{Name: "work", Edges: []string{"join"}},
		{Name: "other", Edges: []string{"join"}},
		join,
	}...)}}, r.now)
	r.fanOut("t1", "work", width)
	return r
}

func (r *rig) fanOut(task, to string, width int) {
	r.t.Helper()
	r.complete(task, wire.Outcome{Kind: wire.Returned, Route: &wire.Route{Fanout: true, Hops: slices.Repeat([]wire.Hop{{To: to}}, width)}})
}

func (r *rig) dispatch() machine.Plan {
	plan := r.Dispatch(r.now, machine.Capacity{Activities: math.MaxInt, Slots: math.MaxInt})
	for _, f := range plan.Start {
		r.activities[f.Ref().Task] = f
	}
	return plan
}

func (r *rig) complete(task string, o wire.Outcome) *wire.Step {
	r.t.Helper()
	r.dispatch()
	f := r.activities[task]
	if f == nil {
		r.t.Fatalf("%s is not pending", task)
	}
	delete(r.activities, task)
	r.CompleteStep(f, o, r.now)
	return f.Step
}

func (r *rig) arrive(task, value string) {
	r.t.Helper()
	r.complete(task, wire.Outcome{Kind: wire.Returned, Route: &wire.Route{Hops: []wire.Hop{{To: "join", Payload: wire.Text(value)}}}})
}

func (r *rig) fail(task string) {
	r.t.Helper()
	r.complete(task, wire.Outcome{Kind: wire.Failed, Error: "broke"})
}

// join finishes the join's task, and checks what it was given.
func (r *rig) join(task, want string) {
	r.t.Helper()
	r.joinTo(task, want, &wire.Route{Value: wire.Text(want)})
	r.is(machine.Completed)
}

func (r *rig) joinTo(task, want string, route *wire.Route) {
	r.t.Helper()
	var got []string
	for _, a := range r.complete(task, wire.Outcome{Kind: wire.Returned, Route: route}).Replay.Arrivals {
		if cause, _, _ := strings.Cut(a.Error, " "); !a.Absent {
			got = append(got, strings.Trim(string(a.Value.JSON), `"`)+cause)
		}
	}
	if strings.Join(got, ",") != want {
		r.t.Errorf("the join got %q, want %s", got, want)
	}
}

func (r *rig) is(want machine.RunStatus) {
	r.t.Helper()
	if s := r.Summary(); s.Status != want {
		r.t.Fatalf("the run is %s (%+v), want %s", s.Status, s.Error, want)
	}
}

// restore takes the state through JSON.
func (r *rig) restore() {
	r.t.Helper()
	var state machine.State
	raw, err := json.Marshal(r.State)
	if err == nil {
		err = json.Unmarshal(raw, &state)
	}
	if err == nil {
		r.Machine, err = machine.Restore(&state)
	}
	if err != nil {
		r.t.Fatal(err)
	}
}

// do applies a command, to a state that has been through JSON if the run has finished.
func (r *rig) do(c machine.Command) string {
	r.t.Helper()
	if r.Finished() {
		r.restore()
	}
	receipt := r.Apply(c, r.now)
	if receipt.Refusal != "" {
		r.t.Fatalf("%s was refused: %s", c.Verb, receipt.Message)
	}
	return receipt.Task
}

func TestRetryReopensARunWithItsJoinAsItWas(t *testing.T) {
	r := newRig(t, false)
	r.arrive("t2", "kept")
	r.fail("t3")
	r.is(machine.Failed)
	r.arrive(r.do(machine.Command{Verb: machine.RetryTask, Task: "t3"}), "mended")
	r.join("t4", "kept,mended")
}

func TestSecondArrivalReplacesTheFirst(t *testing.T) {
	r := newRig(t, false)
	r.arrive("t2", "old")
	r.arrive(r.do(machine.Command{Verb: machine.Rerun, Node: "work"}), "new")
	r.arrive("t3", "b")
	r.join("t5", "new,b")

	r.arrive(r.do(machine.Command{Verb: machine.Rerun, Node: "work"}), "newer")
	r.join("t7", "newer,b")
	if out := r.Output(); len(out) != 1 || string(out[0].JSON) != `"newer,b"` {
		t.Errorf("the output is %v", out)
	}
}

func TestRerunOfTheStartReplacesTheOutcome(t *testing.T) {
	r := newRig(t, false)
	r.arrive("t2", "a")
	r.fail("t3")
	r.complete(r.do(machine.Command{Verb: machine.Rerun, Node: "split"}), wire.Outcome{Kind: wire.Returned, Route: &wire.Route{Value: wire.Text("anew")}})
	r.is(machine.Completed)
}

func TestMovedTaskKeepsItsBranch(t *testing.T) {
	r := newRig(t, true)
	r.arrive("t2", "a")
	moved := r.do(machine.Command{Verb: machine.MoveTask, Task: "t3", Node: "other"})
	if cancelled := r.dispatch().Cancel; len(cancelled) != 1 || cancelled[0] != r.activities["t3"] {
		t.Fatalf("cancelled %v", cancelled)
	}
	r.arrive("t3", "from the cancelled activity")
	r.arrive(moved, "b")
	r.join("t5", "a,b")
}

func TestCancelledTaskArrivesAtATolerantJoin(t *testing.T) {
	r := newRig(t, true)
	r.do(machine.Command{Verb: machine.CancelTask, Task: "t2"})
	r.arrive("t3", "b")
	r.join("t4", "cancelled,b")
}

func TestRetryWaitsForTheCancelledActivityToComplete(t *testing.T) {
	r := newRig(t, false)
	r.dispatch()
	r.do(machine.Command{Verb: machine.CancelTask, Task: "t2"})
	r.do(machine.Command{Verb: machine.RetryTask, Task: "t2"})
	if started := r.dispatch().Start; len(started) > 0 {
		t.Fatalf("a second activity of %s has started", started[0].Step.Task)
	}
	r.complete("t2", wire.Outcome{Kind: wire.Interrupted})
	if step := r.complete("t2", wire.Outcome{Kind: wire.Interrupted}); step.Attempt != 2 {
		t.Errorf("attempt %d", step.Attempt)
	}
}

func TestPauseStartsNothingNew(t *testing.T) {
	r := newRig(t, false)
	r.dispatch()
	r.do(machine.Command{Verb: machine.Pause})
	r.arrive("t2", "a")
	r.arrive("t3", "b")
	if started := r.dispatch().Start; len(started) > 0 {
		t.Fatal("the join has started")
	}
	r.is(machine.Paused)
	r.do(machine.Command{Verb: machine.Resume})
	r.join("t4", "a,b")
}

func TestTenLossesWithNoProgressDeadLetter(t *testing.T) {
	r := newRig(t, false)
	lose := func(times int) {
		for range times {
			r.now = r.now.Add(time.Minute)
			r.complete("t2", wire.Outcome{Kind: wire.Lost, Crashed: true, Error: "killed"})
		}
	}
	r.arrive("t3", "b")
	lose(9)
	r.now = r.now.Add(time.Minute)
	r.complete("t2", wire.Outcome{Kind: wire.Yielded, Yield: &wire.Yield{Token: "x", Once: &wire.Once{Name: "progress", Value: wire.Text("made")}}})
	lose(9)
	r.is(machine.Running)
	lose(1)
	r.is(machine.Failed)
	if message := r.Summary().Error.Message; !strings.Contains(message, "lost 10 times") || r.Tasks[1].Attempt != 1 {
		t.Errorf("%s, at attempt %d", message, r.Tasks[1].Attempt)
	}
}

func TestVerbInTheWrongStateSaysWhichAllowIt(t *testing.T) {
	r := newRig(t, false)
	for want, c := range map[string]machine.Command{
		"must be paused":                    {Verb: machine.Resume},
		"must be dead_letter or cancelled":  {Verb: machine.RetryTask, Task: "t2"},
		"must be ready, running or waiting": {Verb: machine.CancelTask, Task: "t1"},
		"join is a join":                    {Verb: machine.MoveTask, Task: "t2", Node: "join"},
		"still under way":                   {Verb: machine.Rerun, Node: "split"},
		"nothing to rerun":                  {Verb: machine.Rerun, Node: "join"},
	} {
		if got := r.Apply(c, r.now); got.Refusal != machine.Conflict || !strings.Contains(got.Message, want) {
			t.Errorf("%s: got %+v, want a conflict with %q", c.Verb, got, want)
		}
	}
}

func TestNewerFormatIsRefused(t *testing.T) {
	if _, err := machine.Restore(&machine.State{Format: machine.Format + 1}); err == nil || !strings.Contains(err.Error(), "upgrade") {
		t.Errorf("got %v", err)
	}
}

func TestWaitsOfFormat1GetTheirKinds(t *testing.T) {
	var state machine.State
	if err := json.Unmarshal([]byte(`{"format":1,"last_task":3,"tasks":[
		{"n":1,"status":"waiting","wait":{"call":"ask:1"}},
		{"n":2,"status":"waiting","wait":{"call":"sleep:1h0m0s","until":"2031-01-01T00:00:00Z"}},
		{"n":3,"status":"running","wait":{"call":"sessions:1","sessions":1},"sessions":[{"status":"pending"}]}]}`), &state); err != nil {
		t.Fatal(err)
	}
	m, err := machine.Restore(&state)
	if err != nil {
		t.Fatal(err)
	}
	for i, want := range []wire.Effect{wire.EffectQuestion, wire.EffectSleep, wire.EffectSessions} {
		if got := m.Tasks[i].Wait.Kind; got != want {
			t.Errorf("wait %d is a %q, want %q", i+1, got, want)
		}
	}
}

// Each start of the body makes another call than the one recorded, as with the time in a prompt, and then crashes.
func TestRemakingADroppedRecordIsNoProgress(t *testing.T) {
	r := newRig(t, false)
	r.arrive("t3", "b")
	for starts := 1; !r.Finished(); starts++ {
		if starts > 10 {
			t.Fatal("the task goes on after ten losses")
		}
		r.now = r.now.Add(time.Minute)
		r.complete("t2", wire.Outcome{Kind: wire.Yielded, Yield: &wire.Yield{Token: "x", Call: "ask", DropTo: 1, Question: &wire.Question{Prompt: wire.Text("?")}}})
		r.Answer(machine.Answer{Request: r.Requests[0].ID, Value: wire.Text("yes")}, r.now)
		r.complete("t2", wire.Outcome{Kind: wire.Lost, Crashed: true})
	}
	if e := r.Summary().Error; e == nil || !strings.Contains(e.Message, "lost 10 times") {
		t.Errorf("got %+v", e)
	}
}

func TestRunWantsNoSlotThatItHasNoRoomToUse(t *testing.T) {
	for activities := range 3 {
		if o := newRig(t, false).Dispatch(time.Unix(2e9, 0), machine.Capacity{Activities: activities}); o.Demand.Wants != activities {
			t.Errorf("with room for %d activities, the run wants %d slots", activities, o.Demand.Wants)
		}
	}
}

func TestABlockedTaskSaysWhyUntilATryLasts(t *testing.T) {
	r := newRig(t, false)
	r.complete("t2", wire.Outcome{Kind: wire.Blocked, Error: "full"})
	for _, want := range []string{"full", ""} {
		r.now = r.now.Add(time.Minute)
		if r.dispatch(); r.Summary().Blocked != want || r.Tasks[1].Status != machine.TaskRunning {
			t.Errorf("the run is blocked by %q, want %q", r.Summary().Blocked, want)
		}
	}
}

func TestAStepThatNoHostBeganGainsNoPlaceInLine(t *testing.T) {
	r := newRig(t, false)
	r.dispatch()
	r.Decline(r.activities["t2"])
	r.CompleteStep(r.activities["t2"], wire.Outcome{Kind: wire.Interrupted}, r.now)
	r.CompleteStep(r.activities["t3"], wire.Outcome{Kind: wire.Interrupted}, r.now)
	if declined, interrupted := r.Tasks[1], r.Tasks[2]; declined.Woken || !interrupted.Woken {
		t.Errorf("first in line: the declined step %t, the interrupted one %t", declined.Woken, interrupted.Woken)
	}
}
