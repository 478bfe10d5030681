package machine_test

import (
	"testing"
	"time"

	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/wire"
)

var retryTolerated = machine.Command{Verb: machine.RetryRun, Tolerated: true}

func TestToleratedBranchesAreRedoneTogetherAndTheJoinRunsOnce(t *testing.T) {
	r := newWideRig(t, 3, wire.Node{Tolerate: true})
	r.fail("t2")
	r.arrive("t3", "b")
	r.fail("t4")
	r.joinTo("t5", "broke,b,broke", &wire.Route{Hops: []wire.Hop{{To: "other"}}})
	r.refused(retryTolerated, "what follows the fan-out is still under way: task t6")
	r.complete("t6", wire.Outcome{Kind: wire.Returned, Route: &wire.Route{Value: wire.Text("old")}})
	r.refused(machine.Command{Verb: machine.RetryRun}, "the 2 that a join has tolerated")

	r.do(retryTolerated)
	r.arrive("t2", "a")
	r.fail("t4")
	r.join("t7", "a,b,broke")
	if out := r.Output(); len(out) != 1 || r.Detail().Tolerated != 1 {
		t.Errorf("the output is %v, with %d tolerated", out, r.Detail().Tolerated)
	}
}

func TestAJoinThatHasNotStartedWaitsForABranchThatIsRedone(t *testing.T) {
	r := newRig(t, true)
	r.fail("t2")
	r.do(machine.Command{Verb: machine.Pause})
	r.arrive("t3", "b")
	r.do(retry("t2"))
	r.do(machine.Command{Verb: machine.Resume})
	r.fail("t2")
	r.join("t5", "broke,b")
}

func TestAHealthyBranchThatDiesInARerunFailsTheRunUntilItIsRetried(t *testing.T) {
	r := newRig(t, false)
	r.arrive("t2", "a")
	r.arrive("t3", "b")
	r.join("t4", "a,b")
	r.fail(r.do(machine.Command{Verb: machine.Rerun, Node: "work"}))
	r.is(machine.Failed)
	r.arrive(r.do(machine.Command{Verb: machine.RetryRun}), "new")
	r.join("t6", "a,new")
}

func TestWhatAFanOutToleratedIsForgottenWhenItIsRerun(t *testing.T) {
	r := newRig(t, true)
	r.fail("t2")
	r.arrive("t3", "b")
	r.join("t4", "broke,b")
	r.fanOut(r.do(machine.Command{Verb: machine.Rerun, Node: "split"}), "work", 1)
	r.arrive("t6", "only")
	r.join("t7", "only")
	r.refused(retryTolerated, "no task to retry")
}

func TestTheJoinOfAToleratedBranchIsNotArchived(t *testing.T) {
	r := newRig(t, true)
	r.fail("t2")
	r.arrive("t3", "b")
	r.joinTo("t4", "broke,b", &wire.Route{Fanout: true, Hops: []wire.Hop{{To: "work"}}})
	r.arrive("t5", "round two")
	r.join("t6", "round two")
	for _, page := range r.Archivable() {
		r.Archive(page, wire.Text("page"))
	}
	r.arrive(r.do(retryTolerated), "a")
	r.join("t7", "a,b")
}

func TestABranchThatTheFirstReleaseToleratedCanBeRedone(t *testing.T) {
	r := newRig(t, true)
	r.fail("t2")
	r.arrive("t3", "b")
	r.join("t4", "broke,b")
	r.Format, r.Tasks[1].ExcusedBy = 1, 0
	r.restore()
	r.Upgrade(machine.Format)
	r.arrive(r.do(retryTolerated), "a")
	r.join("t5", "a,b")
}

func TestTheTimeThatATaskLayDeadIsKeptApart(t *testing.T) {
	r := newRig(t, false)
	r.fail("t2")
	r.now = r.now.Add(time.Hour)
	r.do(retry("t2"))
	if dead := r.Tasks[1].Dead; dead != time.Hour {
		t.Errorf("it lay dead for %s", dead)
	}
}
