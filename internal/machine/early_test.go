package machine_test

import (
	"strings"
	"testing"
	"time"

	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/wire"
)

func (r *rig) task(id string) *machine.Task {
	return r.ListTasks(machine.TaskQuery{After: machine.ParseTaskID(id) - 1, Limit: 1}).Tasks[0]
}

// stopCancelled completes the activities that have been cancelled.
func (r *rig) stopCancelled() {
	for task, a := range r.activities {
		if !r.task(task).Status.Live() {
			delete(r.activities, task)
			r.CompleteStep(a, wire.Outcome{Kind: wire.Interrupted}, r.now)
		}
	}
}

func (r *rig) pass(d time.Duration) {
	r.dispatch()
	r.now = r.now.Add(d)
	r.dispatch()
	r.stopCancelled()
}

func (r *rig) refused(c machine.Command, why string) {
	r.t.Helper()
	if receipt := r.Apply(c, r.now); receipt.Refusal != machine.Conflict || !strings.Contains(receipt.Message, why) {
		r.t.Errorf("%s gave %+v, want a conflict with %q", c.Verb, receipt, why)
	}
}

func retry(task string) machine.Command { return machine.Command{Verb: machine.RetryTask, Task: task} }

func TestOfTwoThatArriveTogetherAtFirstOneWins(t *testing.T) {
	r := newWideRig(t, 3, wire.Node{First: 1})
	r.fail("t2")
	r.arrive("t4", "quick")
	r.arrive("t3", "as quick")
	r.join("t5", "quick")
	if dead, lost := r.task("t2"), r.task("t3"); !dead.Tolerated() || !lost.Lost || !strings.HasPrefix(lost.Error, "lost the race") {
		t.Errorf("%+v\n%+v", dead, lost)
	}
}

func TestFirstIsAnOrdinaryJoinOnceNCannotArrive(t *testing.T) {
	r := newWideRig(t, 3, wire.Node{First: 2})
	r.fail("t2")
	r.fail("t3")
	r.arrive("t4", "c")
	r.is(machine.Failed)
	r.arrive(r.do(retry("t3")), "b")
	r.join("t5", "b,c")

	r = newWideRig(t, 1, wire.Node{First: 2})
	r.arrive("t2", "alone")
	r.join("t3", "alone")
}

func TestALoserIsRedoneOnlyByItsIDAndIsThenAdded(t *testing.T) {
	r := newWideRig(t, 3, wire.Node{First: 1})
	r.arrive("t2", "a")
	r.stopCancelled()
	r.join("t5", "a")
	r.refused(machine.Command{Verb: machine.RetryRun, Tolerated: true}, "no task to retry")

	r.fail(r.do(retry("t4")))
	if r.is(machine.Completed); r.LastTask != 5 || len(r.Output()) != 1 {
		t.Fatalf("a loser that died again left %d tasks and the output %v", r.LastTask, r.Output())
	}
	r.arrive(r.do(retry("t4")), "c")
	r.join("t6", "a,c")
	r.arrive(r.do(machine.Command{Verb: machine.Rerun, Node: "work"}), "c again")
	r.join("t8", "a,c again")
}

func TestALoserIsCancelledWithItsInnerFanOutAndCanBeRedone(t *testing.T) {
	r := newWideRig(t, 2, wire.Node{First: 1, Tolerate: true}, wire.Node{Name: "inner", Join: true, Tolerate: true})
	r.fanOut("t2", "other", 2)
	toInner := wire.Outcome{Kind: wire.Returned, Route: &wire.Route{Hops: []wire.Hop{{To: "inner", Payload: wire.Text("part")}}}}
	r.complete("t4", toInner)
	r.arrive("t3", "b")
	r.stopCancelled()
	r.join("t6", "lost,b")

	r.complete(r.do(retry("t5")), toInner)
	r.joinTo("t7", "part,part", &wire.Route{Hops: []wire.Hop{{To: "join", Payload: wire.Text("a")}}})
	r.join("t8", "a,b")
}

func TestADeadlineExcusesLateBranchesAndNotDeadOnes(t *testing.T) {
	r := newWideRig(t, 3, wire.Node{Deadline: time.Hour})
	if wake := r.dispatch().Wake; !wake.Equal(r.now.Add(time.Hour)) {
		t.Errorf("the run wakes at %v", wake)
	}
	r.arrive("t2", "a")
	r.fail("t3")
	r.pass(time.Hour)
	r.is(machine.Failed)
	r.do(machine.Command{Verb: machine.RetryRun})
	r.pass(time.Hour)
	r.arrive("t3", "b")
	r.join("t5", "a,b")
}

func TestADeadlineRunsItsJoinWithNoArrivalOnceThePauseIsOver(t *testing.T) {
	r := newWideRig(t, 2, wire.Node{Deadline: time.Hour})
	r.do(machine.Command{Verb: machine.Pause})
	r.pass(2 * time.Hour)
	if r.task("t2").Status != machine.TaskReady {
		t.Fatalf("a paused run's task is %s", r.task("t2").Status)
	}
	r.do(machine.Command{Verb: machine.Resume})
	r.join("t4", "")
}

func TestABranchThatIsRetriedAfterItsDeadlineIsWaitedFor(t *testing.T) {
	r := newWideRig(t, 2, wire.Node{Deadline: time.Hour})
	r.arrive("t2", "a")
	r.fail("t3")
	r.pass(2 * time.Hour)
	r.do(retry("t3"))
	r.pass(time.Minute)
	r.arrive("t3", "b")
	r.join("t4", "a,b")
}

func TestABranchCannotReachAnotherJoinThanItsFanOutsEarlyOne(t *testing.T) {
	r := newWideRig(t, 3, wire.Node{First: 2}, wire.Node{Name: "rival", Join: true})
	r.arrive("t2", "a")
	r.complete("t3", wire.Outcome{Kind: wire.Returned, Route: &wire.Route{Hops: []wire.Hop{{To: "rival"}}}})
	if got := r.task("t3").Error; !strings.Contains(got, "must be the only one of its fan-out") {
		t.Errorf("the task's error is %q", got)
	}
}

func TestLimitCountsWaitsAndWorkThatIsBeingCancelled(t *testing.T) {
	r := newWideRig(t, 4, wire.Node{}, wire.Node{Name: "work", Limit: 2})
	r.complete("t2", wire.Outcome{Kind: wire.Yielded, Yield: &wire.Yield{Token: "k", Question: &wire.Question{Prompt: wire.Text("?")}}})
	r.do(machine.Command{Verb: machine.CancelTask, Task: "t3"})
	if plan := r.dispatch(); len(plan.Start) > 0 || plan.Demand.Wants != 1 {
		t.Fatalf("with two under way, the plan is %+v", plan)
	}
	r.stopCancelled()
	r.complete("t4", wire.Outcome{Kind: wire.Yielded, Yield: &wire.Yield{Token: "l", Question: &wire.Question{Prompt: wire.Text("?")}}})
	r.do(retry("t3"))
	if plan := r.dispatch(); len(plan.Start) > 0 {
		t.Fatalf("%s began as the third", plan.Start[0].Name())
	}
	r.is(machine.Waiting)
}

func TestAResultThatCameInTimeOutlastsAHoldPastTheDeadline(t *testing.T) {
	r := newWideRig(t, 4, wire.Node{Deadline: time.Hour})
	for _, task := range []string{"t2", "t3", "t4", "t5"} {
		r.complete(task, wire.Outcome{Kind: wire.Yielded, Yield: &wire.Yield{Kind: wire.EffectSignal, Token: task, Await: &wire.Await{Key: task}}})
	}
	r.dispatch()
	r.do(machine.Command{Verb: machine.Pause})
	r.Signal(machine.Signal{Key: "t2"}, "", "", "ana", r.now)
	r.Signal(machine.Signal{Key: "t3"}, "", "", "ana", r.now)
	r.pass(2 * time.Hour)
	r.Signal(machine.Signal{Key: "t4"}, "", "", "ana", r.now)
	r.pass(time.Hour)
	r.do(machine.Command{Verb: machine.Resume})
	r.arrive("t2", "in time")
	if !r.task("t4").Lost || !r.task("t5").Lost || r.task("t3").Lost {
		t.Error("the deadline should cancel at once the branches that had nothing by then, and only those")
	}
	r.pass(time.Minute)
	r.join("t6", "in time")
}

func TestAChildThatItsParentCancelledGoesOnWithItsRecords(t *testing.T) {
	r := newWideRig(t, 1, wire.Node{})
	parent := machine.Parent{Caller: machine.Caller{Ancestors: []string{"p"}}}
	r.Parent = new(parent)
	for _, key := range []string{"first", "second"} {
		r.Signal(machine.Signal{Key: "first"}, "one", "", "ana", r.now)
		r.complete("t2", wire.Outcome{Kind: wire.Yielded, Yield: &wire.Yield{Kind: wire.EffectSignal, Token: key, Await: &wire.Await{Key: key}}})
	}
	parent.Cancel = true
	r.Obey(parent, machine.Command{}, r.now)
	r.is(machine.Cancelled)
	parent.Orders = machine.Orders{Token: "again", Awaited: true}
	r.Obey(parent, machine.Command{}, r.now)
	if journal := r.complete("t2", wire.Outcome{Kind: wire.Interrupted}).Replay.Journal; len(journal) != 1 {
		t.Errorf("the body got the records %v", journal)
	}
}

func TestARetryOfTheRunTriesAFailedFinallyNodeAgain(t *testing.T) {
	r := newWideRig(t, 1, wire.Node{}, wire.Node{Name: "last", Finally: true})
	r.arrive("t2", "a")
	r.joinTo("t3", "a", &wire.Route{})
	r.fail("t4")
	r.complete(r.do(machine.Command{Verb: machine.RetryRun}), wire.Outcome{Kind: wire.Returned, Route: &wire.Route{}})
	if s := r.Summary(); s.Status != machine.Completed || s.FinallyError != "" {
		t.Errorf("the run is %+v", s)
	}
}
