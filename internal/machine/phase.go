package machine

import (
	"slices"
	"time"

	"github.com/trellis-flow/trellis/internal/wire"
)

// PhaseKind says what a run, a task or a session is doing. Phases are recorded for timelines, and no rule reads them.
type PhaseKind string

// The kinds of Phase.
const (
	PhaseWorking PhaseKind = "working"
	// PhaseUnknown is time before State.Timed. Only readers use it.
	PhaseUnknown    PhaseKind = "unknown"
	PhaseHost       PhaseKind = "host"
	PhasePerson     PhaseKind = "person"
	PhasePaused     PhaseKind = "paused"
	PhaseUsageLimit PhaseKind = "usage_limit"
	PhaseSignal     PhaseKind = "signal"
	PhaseSleep      PhaseKind = "sleep"
	PhaseBackOff    PhaseKind = "back_off"
	PhaseSlot       PhaseKind = "slot"
	PhaseChild      PhaseKind = "child"
	// PhaseStopped follows an end. It has a length only if the work is taken up again.
	PhaseStopped PhaseKind = "stopped"
)

// PhaseKinds has them all. Where several hold at once in a run, the first of them is what the run does.
var PhaseKinds = []PhaseKind{
	PhaseWorking, PhaseUnknown, PhaseHost, PhasePerson, PhasePaused, PhaseUsageLimit, PhaseSignal, PhaseSleep, PhaseBackOff, PhaseSlot, PhaseChild, PhaseStopped,
}

// Phase lasts from a time, in Unix milliseconds, until the next begins.
type Phase struct {
	At   int64     `json:"at"`
	Kind PhaseKind `json:"is"`
}

// Phases is in order of time. The last has no end.
type Phases []Phase

const (
	// maxPhases bounds what one task, session or run stores.
	maxPhases = 128
	// minOutage is the shortest delay of an activity that counts as a wait for a host.
	minOutage = 5 * time.Second
)

// Then returns p with a phase added. Times never go back, and a phase of no length leaves no trace.
func (p Phases) Then(at int64, kind PhaseKind) Phases {
	if n := len(p); n > 0 && p[n-1].Kind != kind && p[n-1].At >= at {
		at, p = p[n-1].At, p[:n-1]
	}
	if n := len(p); n > 0 && p[n-1].Kind == kind {
		return p
	}
	return append(p, Phase{at, kind})
}

// Coarse returns at most limit phases with the same total for each kind. It sorts short neighbours by kind, so long phases keep their place.
func (p Phases) Coarse(limit int) Phases {
	if len(p) <= limit {
		return p
	}
	last := p[len(p)-1]
	for grain := (last.At-p[0].At)/int64(4*limit) + 1; ; grain *= 2 {
		var coarse Phases
		for from, to := 0, 1; from < len(p)-1; from, to = to, to+1 {
			for to+1 < len(p) && p[to+1].At-p[from].At <= grain {
				to++
			}
			at := p[from].At
			for _, kind := range PhaseKinds {
				if length := p[from : to+1].total(kind); length > 0 {
					coarse, at = coarse.Then(at, kind), at+length
				}
			}
		}
		if coarse = coarse.Then(last.At, last.Kind); len(coarse) <= max(limit, len(PhaseKinds)+1) {
			return coarse
		}
	}
}

// total leaves out the last phase.
func (p Phases) total(kind PhaseKind) (ms int64) {
	for i := 1; i < len(p); i++ {
		if p[i-1].Kind == kind {
			ms += p[i].At - p[i-1].At
		}
	}
	return ms
}

// Over returns p with what top says of the same time. choose gets both kinds, and "" where one says nothing.
func (p Phases) Over(top Phases, choose func(own, top PhaseKind) PhaseKind) (merged Phases) {
	var own, other PhaseKind
	for len(p) > 0 || len(top) > 0 {
		var at int64
		if len(top) == 0 || (len(p) > 0 && p[0].At <= top[0].At) {
			at = p[0].At
		} else {
			at = top[0].At
		}
		for ; len(p) > 0 && p[0].At == at; p = p[1:] {
			own = p[0].Kind
		}
		for ; len(top) > 0 && top[0].At == at; top = top[1:] {
			other = top[0].Kind
		}
		if kind := choose(own, other); kind != "" || len(merged) > 0 {
			merged = merged.Then(at, kind)
		}
	}
	return merged
}

func (p *Phases) note(now time.Time, kind PhaseKind) {
	if *p = p.Then(now.UnixMilli(), kind); len(*p) > maxPhases {
		*p = p.Coarse(maxPhases / 2)
	}
}

// History returns the task's phases. One that has only waited for its turn and worked stores none.
func (t *Task) History() Phases {
	if t.Phases != nil {
		return t.Phases
	}
	p := Phases{{t.Created.UnixMilli(), PhaseSlot}}
	if !t.Started.IsZero() {
		p = p.Then(t.Started.UnixMilli(), PhaseWorking)
	}
	return p
}

func (t *Task) note(now time.Time, kind PhaseKind) {
	if t.Phases == nil {
		if (kind == PhaseWorking && !t.Started.IsZero()) || (kind == PhaseSlot && t.Started.IsZero()) {
			return
		}
		t.Phases = t.History()
	}
	t.Phases.note(now, kind)
}

// phase is that of a live task. One that waits for sessions is working; they say more.
func (t *Task) phase(now time.Time) PhaseKind {
	switch {
	case t.Blocked != "":
		return PhaseHost
	case t.Wait == nil && t.NotBefore.After(now):
		return PhaseBackOff
	case t.Wait == nil && t.Status == TaskReady:
		return PhaseSlot
	case t.Wait == nil:
		return PhaseWorking
	}
	switch t.Wait.Kind {
	case wire.EffectQuestion:
		return PhasePerson
	case wire.EffectSleep:
		return PhaseSleep
	case wire.EffectSignal:
		return PhaseSignal
	case wire.EffectChild:
		return PhaseChild
	default:
		return PhaseWorking
	}
}

// phase is that of an open session.
func (s *Session) phase(t *Task, now time.Time) PhaseKind {
	switch {
	case s.Status == SessionWaiting:
		return PhasePerson
	case t.Blocked != "":
		return PhaseHost
	case s.Status == SessionRunning && !s.Progress.Queued:
		return PhaseWorking
	case s.Status == SessionRunning || !s.NotBefore.After(now):
		return PhaseSlot
	case s.Limited:
		return PhaseUsageLimit
	}
	return PhaseBackOff
}

// noteOverdue is for a wait that was to end at a time. If nothing has ended it until long after, no host was there.
func (p *Phases) noteOverdue(due, now time.Time, waits ...PhaseKind) {
	if n := len(*p); n > 0 && slices.Contains(waits, (*p)[n-1].Kind) && !due.IsZero() && now.Sub(due) >= minOutage {
		p.note(due, PhaseHost)
	}
}

// noteOverdue comes before time is let pass for a task.
func (t *Task) noteOverdue(now time.Time) {
	if t.Wait != nil {
		t.Phases.noteOverdue(t.Wait.Until, now, PhaseSleep, PhaseSignal, PhaseChild)
	} else {
		t.Phases.noteOverdue(t.NotBefore, now, PhaseBackOff)
	}
	for _, s := range t.openSessions() {
		s.Phases.noteOverdue(s.NotBefore, now, PhaseBackOff, PhaseUsageLimit)
	}
}

// notePhases records what the active tasks do. The others cannot have changed.
func (m *Machine) notePhases(now time.Time) {
	for _, t := range m.agenda.active {
		if t.Status.Live() {
			t.note(now, t.phase(now))
			for _, s := range t.openSessions() {
				s.Phases.note(now, s.phase(t, now))
			}
		}
	}
}

// noteRunPhase records why tasks that are due may not start, whatever slots there are.
func (m *Machine) noteRunPhase(now time.Time, unserved bool) {
	if m.Timed.IsZero() && m.Ended.IsZero() {
		m.Timed = now
	}
	switch {
	case m.Timed.IsZero():
	case !m.Ended.IsZero():
		m.Phases.note(m.Ended, PhaseStopped)
	case m.held():
		m.Phases.note(now, PhasePaused)
	case unserved || !m.NotBefore.IsZero():
		m.Phases.note(now, PhaseHost)
	default:
		m.Phases.note(now, PhaseWorking)
	}
}

// Worked notes, before an activity is completed, for how long a host had it; zero if none is known to have begun it.
// The time before and after that was a wait for a host.
func (m *Machine) Worked(a *Activity, w wire.Interval, now time.Time) {
	if a.cancelled || (a.began.IsZero() && w == wire.Interval{}) {
		return
	} else if (w == wire.Interval{}) {
		w = wire.Interval{From: a.began.UnixMilli(), To: a.began.UnixMilli()}
	}
	var away Phases
	if !a.began.IsZero() && w.From-a.began.UnixMilli() >= minOutage.Milliseconds() {
		away = away.Then(a.began.UnixMilli(), PhaseHost).Then(min(w.From, now.UnixMilli()), "")
	}
	if now.UnixMilli()-w.To >= minOutage.Milliseconds() {
		away = away.Then(w.To, PhaseHost).Then(now.UnixMilli(), "")
	}
	if away == nil {
		return
	}
	hostless := func(own, top PhaseKind) PhaseKind {
		if top != "" && (own == PhaseWorking || own == PhaseSlot || own == PhasePerson) { // a permission goes with its agent
			return top
		}
		return own
	}
	if s := a.session; s != nil {
		s.Phases = s.Phases.Over(away, hostless).Coarse(maxPhases)
	} else {
		a.task.Phases = a.task.History().Over(away, hostless).Coarse(maxPhases)
	}
}
