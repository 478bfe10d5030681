package machine_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/wire"
)

func (r *rig) await(task string, a wire.Await) *wire.Step {
	r.t.Helper()
	return r.complete(task, wire.Outcome{Kind: wire.Yielded, Yield: &wire.Yield{Kind: wire.EffectSignal, Token: "k", Await: &a}})
}

func TestTheTaskThatHasWaitedLongestGetsASignal(t *testing.T) {
	r := newRig(t, false)
	r.await("t3", wire.Await{Key: "ci"})
	r.pass(time.Second)
	r.await("t2", wire.Await{Key: "ci"})
	r.is(machine.Running)
	for _, want := range []string{"t3", "t2", ""} {
		if got := r.Signal(machine.Signal{Key: "ci"}, "", "", "ana", r.now); got != (machine.Receipt{Task: want}) {
			t.Errorf("got %+v, want the task %q", got, want)
		}
	}
}

func TestEarlySignalsAreKeptInOrderUpToALimit(t *testing.T) {
	r := newRig(t, false)
	for i := range 1000 {
		r.Signal(machine.Signal{Key: "ci", Value: wire.Text(strconv.Itoa(i))}, strconv.Itoa(i), "", "ana", r.now)
	}
	if got := r.Signal(machine.Signal{Key: "ci"}, "last", "", "ana", r.now); got.Refusal != machine.Conflict || r.Signalled("last") {
		t.Errorf("one more got %+v", got)
	}
	if got := r.Signal(machine.Signal{Key: "ci"}, "7", "", "ana", r.now); !got.Duplicate {
		t.Errorf("a repeat got %+v", got)
	}
	r.await("t2", wire.Await{Key: "ci"})
	for _, want := range []string{`"0"`, `"1"`} {
		if got := r.await("t2", wire.Await{Key: "ci"}).Resume.Values[0].JSON; string(got) != want {
			t.Errorf("the body got %s, want %s", got, want)
		}
	}
}

func TestADroppedSignalDoesNotExtendTheWait(t *testing.T) {
	r := newRig(t, false)
	end := r.now.Add(time.Hour)
	r.await("t2", wire.Await{Key: "ci", Within: time.Hour})
	r.pass(time.Minute)
	r.Signal(machine.Signal{Key: "ci"}, "", "", "ana", r.now)
	r.await("t2", wire.Await{Key: "ci", Within: time.Hour, Again: true})
	if wake := r.dispatch().Wake; !wake.Equal(end) {
		t.Errorf("the wait ends at %v, want %v", wake, end)
	}
}
