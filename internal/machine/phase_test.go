package machine_test

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/wire"
)

func current(p machine.Phases) machine.PhaseKind { return p[len(p)-1].Kind }

// checkPhases follows a Dispatch: what each task and session is recorded as doing is what the rest of the state says.
func (p *player) checkPhases() {
	waits := map[wire.Effect]machine.PhaseKind{
		wire.EffectQuestion: machine.PhasePerson, wire.EffectSleep: machine.PhaseSleep, wire.EffectSignal: machine.PhaseSignal,
		wire.EffectChild: machine.PhaseChild, wire.EffectSessions: machine.PhaseWorking,
	}
	for _, t := range p.m.Tasks {
		history := t.History()
		p.require(slices.IsSortedFunc(history, func(a, b machine.Phase) int { return int(a.At - b.At) }), "the phases of t%d go back: %v", t.N, history)
		for _, s := range t.Sessions {
			if s.Replayed {
				continue
			}
			is := current(s.Phases)
			p.seen["session's "+string(is)]++
			p.require((is == machine.PhaseStopped) != s.Status.Open() && (is == machine.PhasePerson) == (s.Status == machine.SessionWaiting) &&
				(is != machine.PhaseWorking || s.Status == machine.SessionRunning), "a session of t%d is %s, and recorded as %s", t.N, s.Status, is)
		}
		want := machine.PhaseSlot
		switch {
		case !t.Status.Live():
			continue
		case t.Blocked != "":
			want = machine.PhaseHost
		case t.Wait != nil:
			want = waits[t.Wait.Kind]
		case t.NotBefore.After(p.now):
			want = machine.PhaseBackOff
		case t.Status == machine.TaskRunning:
			want = machine.PhaseWorking
		}
		p.seen["task's "+string(want)]++
		p.require(current(history) == want, "t%d should be recorded as %s: %v", t.N, want, history)
	}
	is := current(p.m.Phases)
	p.require((is == machine.PhaseStopped) == p.m.Status().Ended() && (is == machine.PhasePaused || p.m.Status() != machine.Paused),
		"the run is %s, and recorded as %s", p.m.Status(), is)
}

func TestCoarsePhasesKeepTheirTotalsAndLongOnesTheirPlace(t *testing.T) {
	totals := func(p machine.Phases, end int64) map[machine.PhaseKind]int64 {
		all := map[machine.PhaseKind]int64{current(p): end - p[len(p)-1].At}
		for i := 1; i < len(p); i++ {
			all[p[i-1].Kind] += p[i].At - p[i-1].At
		}
		return all
	}
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		var p machine.Phases
		var at, night int64
		for i := range 1000 {
			if i == int(seed) {
				p, night, at = p.Then(at, machine.PhaseStopped), at, at+8*3_600_000
			}
			p = p.Then(at, machine.PhaseKinds[random.IntN(len(machine.PhaseKinds)-1)])
			at += random.Int64N(2000)
		}
		coarse := p.Coarse(64)
		require.LessOrEqual(t, len(coarse), 64, seed)
		require.Equal(t, totals(p, at), totals(coarse, at), seed)
		require.Equal(t, p[len(p)-1].Kind, current(coarse), seed)
		require.Contains(t, coarse, machine.Phase{At: night, Kind: machine.PhaseStopped}, seed)
	}
}

func TestASleepThatEndsLongAfterItsTimeWasAWaitForAHost(t *testing.T) {
	r := newRig(t, false)
	began := r.now.UnixMilli()
	for task, length := range map[string]time.Duration{"t2": time.Minute, "t3": time.Hour - time.Second} {
		r.complete(task, wire.Outcome{Kind: wire.Yielded, Yield: &wire.Yield{Kind: wire.EffectSleep, Call: "nap", Token: task, Sleep: &length}})
	}
	r.dispatch()
	r.now = r.now.Add(time.Hour)
	r.dispatch()
	asleep, awake := machine.Phase{At: began, Kind: machine.PhaseSleep}, machine.Phase{At: r.now.UnixMilli(), Kind: machine.PhaseWorking}
	require.Equal(t, machine.Phases{asleep, {At: began + 60_000, Kind: machine.PhaseHost}, awake}, r.Tasks[1].History())
	require.Equal(t, machine.Phases{asleep, awake}, r.Tasks[2].History())
}
