// Package timeline works out, from the phases that runs record, where their time went.
package timeline

import (
	"cmp"
	"slices"
	"time"

	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/view"
)

// Run is a run with all of its tasks.
type Run struct {
	machine.Detail
	Tasks []*machine.Task
}

// maxPhases bounds those of one bar.
const maxPhases = 400

// Of returns the timeline of a run, with those of its descendants that are in runs.
func Of(root *Run, runs map[string]*Run, now time.Time) view.Timeline {
	b := &builder{runs: runs, now: now}
	b.run(root, 0)
	shown := view.Timeline{Started: root.Created, Bars: b.bars}
	for i := range shown.Bars {
		bar := &shown.Bars[i]
		bar.StartMS -= root.Created.UnixMilli()
		end := bar.StartMS
		for _, p := range bar.Phases {
			end += p.DurationMS
		}
		shown.DurationMS = max(shown.DurationMS, end)
	}
	return shown
}

// builder's methods return phases that end with one of no kind.
type builder struct {
	runs map[string]*Run
	now  time.Time
	bars []view.Bar
}

// add makes room for a bar ahead of its parts, which draw then fills in.
func (b *builder) add(bar view.Bar) (draw func(machine.Phases) machine.Phases) {
	i := len(b.bars)
	b.bars = append(b.bars, bar)
	return func(p machine.Phases) machine.Phases {
		coarse := p.Coarse(maxPhases)
		b.bars[i].Phases = make([]view.Phase, 0, len(coarse))
		for n := 1; n < len(coarse); n++ {
			b.bars[i].Phases = append(b.bars[i].Phases, view.Phase{Kind: coarse[n-1].Kind, DurationMS: coarse[n].At - coarse[n-1].At})
		}
		if len(coarse) > 0 {
			b.bars[i].StartMS = coarse[0].At
		}
		return p
	}
}

func (b *builder) run(r *Run, depth int) machine.Phases {
	draw := b.add(view.Bar{
		RunID: r.ID, Depth: depth, Name: r.Workflow, Label: r.Title, Status: string(r.Status), CostUSD: r.CostUSD, StartMS: r.Created.UnixMilli(),
	})
	var parts []machine.Phases
	for _, t := range r.Tasks {
		if !t.Inherited {
			parts = append(parts, b.task(r, t, depth+1))
		}
	}
	// Where no task is live, the run has ended or is at work on its files.
	whole := machine.Phases{{At: r.Created.UnixMilli(), Kind: machine.PhaseWorking}}.Over(r.Phases, topmost)
	whole = unknownBefore(whole, r.Timed).Over(combined(parts), func(own, tasks machine.PhaseKind) machine.PhaseKind {
		if own == machine.PhaseStopped {
			return own
		}
		return topmost(own, tasks)
	})
	return draw(b.until(whole, r.Ended))
}

func (b *builder) task(r *Run, t *machine.Task, depth int) machine.Phases {
	bar := view.Bar{
		RunID: r.ID, TaskID: machine.TaskID(t.N), Depth: depth, Name: t.Node, Status: string(t.Status), CostUSD: t.Spend().CostUSD, StartMS: t.Created.UnixMilli(),
	}
	for _, index := range t.Branch {
		bar.Branch = append(bar.Branch, index.Index)
	}
	draw := b.add(bar)
	phases := held(unknownBefore(t.History(), r.Timed), r)

	if t.Finally { // which needs no slot, and waits only for cancelled work to stop
		phases = phases.Over(nil, func(own, _ machine.PhaseKind) machine.PhaseKind {
			if own == machine.PhaseSlot {
				return machine.PhaseWorking
			}
			return own
		})
	}

	var sessions, children []machine.Phases
	for _, s := range t.Sessions {
		if !s.Replayed {
			sessions = append(sessions, b.session(r, t, s, depth+1))
		}
	}
	for _, id := range t.Children {
		if child := b.runs[id]; child != nil {
			children = append(children, b.run(child, depth+1))
		}
	}
	phases = phases.Over(combined(sessions), topmost).Over(combined(children), func(own, child machine.PhaseKind) machine.PhaseKind {
		if own != machine.PhaseChild || child == machine.PhaseStopped {
			return own
		}
		return topmost(own, child)
	})
	return draw(b.until(phases, t.Ended))
}

func (b *builder) session(r *Run, t *machine.Task, s *machine.Session, depth int) machine.Phases {
	draw := b.add(view.Bar{
		RunID: r.ID, TaskID: machine.TaskID(t.N), Session: s.Key, Depth: depth, Name: s.Agent, Label: s.Label,
		Status: string(s.Status), CostUSD: s.Progress.CostUSD, StartMS: s.Created.UnixMilli(),
	})
	var ended time.Time
	if n := len(s.Phases); n == 0 && !s.Status.Open() { // the first release kept only the time for which its agent lived
		ended = s.Created.Add(s.Progress.Duration)
	} else if !s.Status.Open() {
		ended = time.UnixMilli(s.Phases[n-1].At)
	}
	phases := machine.Phases{{At: s.Created.UnixMilli(), Kind: machine.PhaseWorking}}.Over(s.Phases, topmost)
	return draw(b.until(held(unknownBefore(phases, r.Timed), r), ended))
}

// until cuts phases off at an end, or now if that is zero.
func (b *builder) until(p machine.Phases, end time.Time) machine.Phases {
	cut := machine.Phases{{At: cmp.Or(end, b.now).UnixMilli(), Kind: machine.PhaseStopped}}
	return p.Over(cut, func(own, over machine.PhaseKind) machine.PhaseKind {
		if over != "" {
			return ""
		}
		return own
	})
}

func topmost(own, top machine.PhaseKind) machine.PhaseKind { return cmp.Or(top, own) }

// unknownBefore is for the time in which an earlier release, which recorded no waits, had the run.
func unknownBefore(p machine.Phases, timed time.Time) machine.Phases {
	if len(p) == 0 || (!timed.IsZero() && timed.UnixMilli() <= p[0].At) {
		return p
	}
	untimed := machine.Phases{{At: p[0].At, Kind: machine.PhaseUnknown}}
	if !timed.IsZero() {
		untimed = untimed.Then(timed.UnixMilli(), "")
	}
	return p.Over(untimed, func(own, top machine.PhaseKind) machine.PhaseKind {
		if own == machine.PhaseWorking {
			return topmost(own, top)
		}
		return own
	})
}

// held gives the run's own reason for the time in which it let nothing start.
func held(p machine.Phases, r *Run) machine.Phases {
	due := []machine.PhaseKind{machine.PhaseSlot, machine.PhaseBackOff, machine.PhaseUsageLimit, machine.PhaseHost}
	return p.Over(r.Phases, func(own, run machine.PhaseKind) machine.PhaseKind {
		if slices.Contains(due, own) && (run == machine.PhasePaused || run == machine.PhaseHost) {
			return run
		}
		return own
	})
}

// combined has at each moment the kind that is first in machine.PhaseKinds, of those that the parts have.
func combined(parts []machine.Phases) machine.Phases {
	switch len(parts) {
	case 0:
		return nil
	case 1:
		return parts[0]
	}
	half := len(parts) / 2
	return combined(parts[:half]).Over(combined(parts[half:]), func(a, b machine.PhaseKind) machine.PhaseKind {
		if a == "" || (b != "" && slices.Index(machine.PhaseKinds, b) < slices.Index(machine.PhaseKinds, a)) {
			return b
		}
		return a
	})
}
