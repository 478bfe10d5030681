package machine_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/wire"
)

func copyOf(t *testing.T, s *machine.State) (state *machine.State) {
	t.Helper()
	raw, err := json.Marshal(s)
	if err == nil {
		err = json.Unmarshal(raw, &state)
	}
	if err != nil {
		t.Fatal(err)
	}
	return state
}

// fork adds a fork of the run to the world, in which it is played like any other.
func (p *player) fork() {
	whole := *p.m.State
	whole.Tasks, whole.Pages = slices.SortedFunc(slices.Values(slices.Concat(p.archived, p.m.Tasks)), func(a, b *machine.Task) int { return a.N - b.N }), nil
	at := pick(p, whole.Tasks)
	sub := machine.Submission{ID: p.token(), Graph: p.graph, Limits: p.m.Limits}
	m, receipt := machine.Fork(copyOf(p.t, &whole), sub, machine.ForkPoint{Task: machine.TaskID(at.N)}, p.now)
	p.note("fork %s at t%d: %s", sub.ID, at.N, receipt.Message)
	if receipt.Refusal != "" || len(p.runs) > 3 {
		return
	}
	p.seen["fork"]++
	p.count("fork in a branch", len(at.Branch) > 0)
	fork := &player{world: p.world, m: m, slots: p.slots, cancelled: map[string]bool{}, takers: map[string]string{}}
	fork.restore(m.State)
	for _, old := range whole.Tasks {
		i := slices.IndexFunc(m.Tasks, func(t *machine.Task) bool { return t.N == old.N })
		before := !old.Finally && (old.N < at.N || sideBySide(old.Branch, at.Branch))
		fork.require((i >= 0) == (before || old == at), "t%d is wrongly in the fork, or missing from it", old.N)
		if i >= 0 {
			t := m.Tasks[i]
			fork.require(t.Status.Live() != t.Inherited && len(t.Sessions)+len(t.Children)+len(t.Journal) == 0, "t%d has work of the original", t.N)
			fork.require(old != at || t.Status == machine.TaskReady, "t%d is not done again", t.N)
			fork.require(old == at || old.Status != machine.TaskDone || t.Status == machine.TaskDone, "t%d is paid for again", t.N)
		}
	}
	p.runs = append(p.runs, fork)
	fork.dispatch()
}

func (r *rig) fork(at machine.ForkPoint) *rig {
	r.t.Helper()
	m, receipt := machine.Fork(copyOf(r.t, r.State), machine.Submission{ID: "fork", Graph: r.Graph}, at, r.now)
	if receipt.Refusal != "" {
		r.t.Fatal(receipt.Message)
	}
	fork := &rig{Machine: m, t: r.t, now: r.now, activities: map[string]*machine.Activity{}}
	fork.restore()
	return fork
}

func (r *rig) runs(want ...string) {
	r.t.Helper()
	var got []string
	for _, a := range r.dispatch().Start {
		got = append(got, a.Ref().Task)
	}
	if !slices.Equal(got, want) {
		r.t.Fatalf("%v started, want %v", got, want)
	}
}

func TestAForkInABranchKeepsFinishedSiblingsAndStartsTheOthersAnew(t *testing.T) {
	r := newWideRig(t, 3, wire.Node{Tolerate: true})
	r.arrive("t2", "a")
	r.arrive("t3", "b")
	r.fail("t4")
	r.join("t5", "a,b,broke")

	fork := r.fork(machine.ForkPoint{Task: "t2", Payload: wire.Text("other")})
	fork.runs("t2", "t4")
	if got := fork.activities["t2"].Step.Replay.Payload; string(got.JSON) != `"other"` {
		t.Errorf("the task got %s", got.JSON)
	}
	fork.arrive("t2", "new")
	fork.arrive("t4", "c")
	fork.join("t5", "new,b,c")
	if out := fork.Output(); len(out) != 1 {
		t.Errorf("the output is %v", out)
	}
}

func TestAForkOfADecidedRaceRunsItsOneBranch(t *testing.T) {
	r := newWideRig(t, 3, wire.Node{First: 1, Tolerate: true})
	r.arrive("t3", "won")
	r.joinTo("t5", "lost,won,lost", &wire.Route{})

	winner := r.fork(machine.ForkPoint{Task: "t3"})
	winner.runs("t3")
	winner.fail("t3")
	winner.join("t5", "lost,broke,lost")

	loser := r.fork(machine.ForkPoint{Task: "t4"})
	loser.runs("t4")
	loser.arrive("t4", "late")
	loser.join("t5", "lost,lost,late")
	if got := machine.Losers(loser.Tasks); !slices.Equal(got, []string{"t2"}) {
		t.Errorf("the losers are %v", got)
	}
}

func TestAForkKeepsTheWordsOfTheForkBeforeIt(t *testing.T) {
	first := newRig(t, false).fork(machine.ForkPoint{Task: "t2", Say: wire.Text("Be brief.")})
	if second := first.fork(machine.ForkPoint{Task: "t2"}); string(second.Tasks[1].Say.JSON) != `"Be brief."` {
		t.Errorf("the task is told %s", second.Tasks[1].Say.JSON)
	}
}

func TestAForkRunsOnceAJoinThatWaitsForABranchThatIsRedone(t *testing.T) {
	r := newRig(t, true)
	r.fanOut("t2", "work", 1)
	r.fail("t4")
	r.fail("t5") // the inner join
	r.do(retry("t4"))

	fork := r.fork(machine.ForkPoint{Task: "t3"})
	fork.runs("t4", "t3")
	fork.fail("t4")
	fork.runs("t6")
}

func TestAForkHasItsOwnDeadline(t *testing.T) {
	r := newWideRig(t, 2, wire.Node{Deadline: time.Hour})
	r.arrive("t2", "a")
	r.now = r.now.Add(2 * time.Hour)
	r.joinTo("t4", "a", &wire.Route{})

	fork := r.fork(machine.ForkPoint{Task: "t2"})
	fork.runs("t2", "t3")
	fork.arrive("t3", "b")
	fork.now = fork.now.Add(2 * time.Hour)
	fork.joinTo("t4", "b", &wire.Route{})
}

func TestAForkIsRefusedWhatItCouldNotUse(t *testing.T) {
	r := newRig(t, false)
	r.arrive("t2", "a")
	r.arrive("t3", "b")
	for want, at := range map[string]machine.ForkPoint{
		"has no task":              {Task: "t9"},
		"cannot be replaced":       {Task: "t4", Payload: wire.Text("x")},
		"started no agent session": {Task: "t2", Say: wire.Text("x")},
	} {
		if _, got := machine.Fork(copyOf(t, r.State), machine.Submission{Graph: r.Graph}, at, r.now); !strings.Contains(got.Message, want) {
			t.Errorf("%+v got %q", at, got.Message)
		}
	}
}

func TestARunWhoseWorkCannotBeCommittedFailsUntilItIsRetried(t *testing.T) {
	r := newWideRig(t, 1, wire.Node{}, wire.Node{Name: "last", Finally: true})
	r.Worktree = "tree"
	closeWith := func(result wire.Closed, finally, ending string) {
		t.Helper()
		r.is(machine.Running)
		if c := r.Dispatch(r.now, machine.Capacity{Syncs: 1}).Closing; c == nil || !c.Commit {
			t.Fatalf("the closing is %+v", c)
		}
		r.CompleteClosing(&result, r.now)
		if got := r.complete(finally, wire.Outcome{Kind: wire.Returned, Route: &wire.Route{}}).Replay.Payload.JSON; !strings.Contains(string(got), ending) {
			t.Errorf("the Finally node got %s", got)
		}
	}
	r.arrive("t2", "a")
	r.joinTo("t3", "a", &wire.Route{})
	closeWith(wire.Closed{Error: "a merge is under way"}, "t4", machine.CodeNotCommitted)
	r.is(machine.Failed)
	r.do(machine.Command{Verb: machine.RetryRun})
	closeWith(wire.Closed{}, "t5", "completed")
	r.is(machine.Completed)
}
