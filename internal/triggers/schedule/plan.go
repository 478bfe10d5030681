package schedule

import (
	"time"

	"github.com/trellis-flow/trellis/internal/protocol"
	"github.com/trellis-flow/trellis/internal/wire"
)

// lateLimit is how late a tick may be handled before it counts as missed, although a host was running at its time.
const lateLimit = 2 * time.Minute

func (s stored) tick(at time.Time) protocol.Tick {
	return protocol.Tick{ID: s.Name + "-" + at.UTC().Format("20060102T150405Z"), At: at.UTC()}
}

func (s stored) manualTick(at time.Time, nonce, by string) protocol.Tick {
	t := s.tick(at)
	t.ID, t.Manual, t.By = t.ID+"-"+nonce, true, by
	return t
}

// plan works out what is due at some wakes. up is since when some host has been running.
func (s stored) plan(call protocol.PlanCall, now, up time.Time) protocol.Plan {
	var (
		manual      []protocol.Tick
		first, last time.Time
	)
	paused := s.state.GetPaused()
	for _, w := range call.Wakes {
		now = latest(now, w.At) // Temporal's clock may be ahead
	}
	for _, w := range append(s.passedAlarms(call, now), call.Wakes...) {
		switch {
		case w.Nonce != "":
			manual = append(manual, s.manualTick(now.Truncate(time.Second), w.Nonce, w.By))
		case w.At.IsZero() || (w.Alarm && paused):
		case !w.Alarm && w.At.After(s.Since) && !s.isDue(w.At) && !s.mayMisfire(w.At): // from Temporal's own tools
			manual = append(manual, s.manualTick(w.At, "now", wire.ByTemporal))
		case first.IsZero() || w.At.Before(first):
			first = w.At
			fallthrough
		default:
			last = latest(last, w.At)
		}
	}
	plan := protocol.Plan{Through: call.Through, Alarm: s.alarm(now).UTC()}
	if !paused { // one wake stands for all the firings that Temporal has dropped behind it
		last = now
	}
	if !first.IsZero() { // what lies before it fell in a pause
		s.addDue(&plan, latest(latest(call.Through, s.Since), first.Add(-time.Second)), last, now, up)
	}
	plan.Ticks = append(plan.Ticks, manual...)
	return plan
}

// passedAlarms returns the alarms whose time came while a plan was waiting for a host. The plan's own alarm lies beyond them.
func (s stored) passedAlarms(call protocol.PlanCall, now time.Time) (wakes []protocol.Wake) {
	alarms := []time.Time{call.Alarm}
	for _, w := range call.Wakes {
		if !w.Written.IsZero() {
			alarms = append(alarms, s.alarm(w.Written))
		}
	}
	for _, at := range alarms {
		if !at.IsZero() && !at.After(now) {
			wakes = append(wakes, protocol.Wake{At: at, Alarm: true})
		}
	}
	return wakes
}

// addDue adds the ticks after one time and up to another. Of those that were missed, it makes up the newest if no other is due.
func (s stored) addDue(plan *protocol.Plan, after, until, now, up time.Time) {
	var (
		fresh          []protocol.Tick
		missed         int
		newest, second time.Time
	)
	for at := s.next(after); !at.After(until); at = s.next(at) {
		if plan.Through = at.UTC(); at.Before(up) || now.Sub(at) > lateLimit {
			missed, newest, second = missed+1, at, newest
		} else {
			fresh = append(fresh, s.tick(at))
		}
	}
	reason := "no host could start it in time, and only the newest tick is made up"
	switch {
	case missed == 0 || len(fresh) > 0:
	case now.Sub(newest) <= s.catchUp:
		fresh, missed, newest = []protocol.Tick{s.tick(newest)}, missed-1, second
	default:
		reason = "no host could start it within catch_up, which is " + s.Spec.CatchUp
	}
	if missed > 0 {
		t := s.tick(newest)
		t.Outcome, t.Reason, t.Earlier = protocol.TickMissed, reason, missed-1
		plan.Ticks = append(plan.Ticks, t)
	}
	plan.Ticks = append(plan.Ticks, fresh...)
}
