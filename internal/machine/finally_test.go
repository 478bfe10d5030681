package machine_test

import (
	"strings"
	"testing"
	"time"

	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/wire"
)

func newTidyRig(t *testing.T) *rig {
	return newWideRig(t, 1, wire.Node{}, wire.Node{Name: "tidy", Finally: true})
}

var done = wire.Outcome{Kind: wire.Returned, Route: &wire.Route{Value: wire.Text("tidied")}}

func (r *rig) isEnding(want machine.RunStatus) {
	r.t.Helper()
	if s := r.Summary(); s.Status != machine.Running || s.Ending != want || !s.Ended.IsZero() {
		r.t.Fatalf("the run is %+v, want it ending as %s", s, want)
	}
}

func TestFinallyRunsAtEachEndAndChangesNoOutcome(t *testing.T) {
	r := newTidyRig(t)
	r.fail("t2")
	r.isEnding(machine.Failed)
	r.refused(retry("t2"), "waits only for its Finally node")
	if got := string(r.complete("t3", done).Replay.Payload.JSON); got != `{"status":"failed","code":"dead_letter","message":"node work: broke","node":"work"}` {
		t.Errorf("it was given %s", got)
	}
	r.is(machine.Failed)

	r.arrive(r.do(retry("t2")), "a")
	r.joinTo("t4", "a", &wire.Route{Value: wire.Text("out")})
	r.isEnding(machine.Completed)
	r.fail("t5")
	if r.is(machine.Completed); r.Summary().FinallyError != "broke" {
		t.Errorf("the run is %+v", r.Summary())
	}
	r.complete(r.do(retry("t5")), done)
	if r.is(machine.Completed); r.Summary().FinallyError != "" || len(r.Output()) != 1 || r.LastTask != 5 {
		t.Errorf("the run is %+v, with the output %v", r.Summary(), r.Output())
	}
}

func TestFinallyWaitsForCancelledWorkAndOnlyForceCutsItShort(t *testing.T) {
	r := newTidyRig(t)
	r.dispatch()
	r.do(machine.Command{Verb: machine.Pause})
	r.do(machine.Command{Verb: machine.Cancel})
	if plan := r.dispatch(); len(plan.Start) > 0 {
		t.Fatal("it began beside the cancelled body")
	}
	r.stopCancelled()
	plan := r.Dispatch(r.now, machine.Capacity{Activities: 1})
	if len(plan.Start) != 1 || plan.Demand.Wants != 0 {
		t.Fatalf("with no slot, the plan is %+v", plan)
	}
	r.do(machine.Command{Verb: machine.Cancel})
	r.isEnding(machine.Cancelled)
	r.refused(machine.Command{Verb: machine.CancelTask, Task: "t3"}, "--force")
	r.do(machine.Command{Verb: machine.Cancel, Force: true})
	if r.is(machine.Cancelled); !strings.Contains(r.Summary().FinallyError, "cut short") {
		t.Errorf("the run is %+v", r.Summary())
	}
}

func TestFinallyIsSkippedByForceAndByTermination(t *testing.T) {
	forced, terminated := newTidyRig(t), newTidyRig(t)
	forced.do(machine.Command{Verb: machine.Cancel, Force: true})
	terminated.Terminate(terminated.now, time.Minute)
	for _, r := range []*rig{forced, terminated} {
		r.is(machine.Cancelled)
		r.complete(r.do(machine.Command{Verb: machine.Rerun, Node: "tidy"}), done)
		r.is(machine.Cancelled)
	}
}

func TestOverBudgetFinallyRunsAndItsAgentCallsFailAtOnce(t *testing.T) {
	r := newTidyRig(t)
	r.do(machine.Command{Verb: machine.Edit, BudgetUSD: new(0.0)})
	r.do(machine.Command{Verb: machine.Cancel})
	r.complete("t3", wire.Outcome{Kind: wire.Yielded, Yield: &wire.Yield{Token: "k", Sessions: []wire.SessionCall{{Request: wire.Text("sum up")}}}})
	if got := string(r.complete("t3", done).Resume.Values[0].JSON); !strings.Contains(got, `"stop_reason":"max_cost"`) {
		t.Errorf("the call returned %s", got)
	}
	r.is(machine.Cancelled)
}
