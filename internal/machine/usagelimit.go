package machine

import (
	"time"

	"github.com/trellis-flow/trellis/internal/wire"
)

// openSessions returns the sessions that a task's body waits for, and that have not ended.
func (t *Task) openSessions() (open []*Session) {
	if t.Wait == nil || t.Wait.Kind != wire.EffectSessions {
		return nil
	}
	for _, s := range t.awaited() {
		if s.Status.Open() {
			open = append(open, s)
		}
	}
	return open
}

// LimitedUntil returns the first end of a usage limit that one of the task's sessions waits for, or zero.
func (t *Task) LimitedUntil() (first time.Time) {
	for _, s := range t.openSessions() {
		if s.Limited {
			first = earlier(first, s.NotBefore)
		}
	}
	return first
}

func (m *Machine) limitedUntil() (first time.Time) {
	for _, t := range m.agenda.active {
		first = earlier(first, t.LimitedUntil())
	}
	return first
}

// earlier takes zero for never.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || (!b.IsZero() && b.Before(a)) {
		return b
	}
	return a
}

// endLimits has the sessions that wait for a usage limit try again now, and reports whether there were any.
func (t *Task) endLimits(now time.Time) (found bool) {
	for _, s := range t.openSessions() {
		if s.Limited {
			s.Slept -= max(0, s.NotBefore.Sub(now))
			s.NotBefore, s.Limited, s.Error, found = now, false, "", true
		}
	}
	return found
}
