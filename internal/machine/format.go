package machine

import (
	"fmt"
	"time"

	"github.com/trellis-flow/trellis/internal/wire"
)

// Format is the newest version of State. This package reads every one from 1.
//
//	1  Temporal's retry policy repeats a failed step. Yields and waits have no kind.
//	2  The machine makes every retry. A run is submitted as a State with no tasks. Errors are recorded,
//	   a host's fault blocks a task, only a task's own crashes dead-letter it, and activities are carried.
//	   A branch that is done again runs its join again.
//	3  The run gives notices of its questions, its budget and its end. It archives its entries, holds
//	   a question to its approvers, and tells a body who answered. Tasks of Quick nodes run in batches.
const Format = 3

// New starts a run at its graph's start node.
func New(s Submission, now time.Time) *Machine {
	return Begin(&State{Format: Format, Submission: s}, now)
}

// Begin starts the run of a State that holds only a format and a Submission.
func Begin(s *State, now time.Time) *Machine {
	s.Created, s.Timed, s.Position = now, now, float64(now.UnixMilli())
	if s.Parent != nil {
		s.Position = s.Parent.Position
	}
	m := attach(s)
	m.spawn(&Task{Node: s.Graph.Start, Payload: s.Input}, now)
	m.News() // its parent knows as much
	return m
}

// Restore takes over a state that was saved. Reattach or Terminate comes next, unless the run had finished.
// The run keeps the rules of its format until Upgrade is called.
func Restore(s *State) (*Machine, error) {
	if err := s.Readable(); err != nil {
		return nil, err
	}
	m := attach(s)
	for _, t := range s.Tasks {
		if t.Wait != nil && t.Wait.Kind == "" {
			t.Wait.Kind = waitKind1(t.Wait)
		}
		switch {
		case t.Status.Live():
			m.rank(t)
			m.live.add(t)
			m.agenda.touch(t)
			if s.Format < 3 && t.AttemptStarted.IsZero() && t.Status != TaskReady { // an earlier release did not note it
				t.AttemptStarted = t.Started
			}
		case t.Status != TaskDone && !t.Excused:
			m.dead.add(t)
		}
	}
	for _, id := range sortedKeys(s.Children) {
		m.setChildStatus(s.Children[id], s.Children[id].Status)
	}
	if s.Format == 1 {
		m.markTolerated()
	}
	return m, nil
}

// Readable says why this version cannot take over s, if it cannot.
func (s *State) Readable() error {
	if s.Format < 1 || s.Format > Format {
		return fmt.Errorf("run %s is stored in format %d, and this Trellis reads formats 1 to %d; upgrade Trellis", s.ID, s.Format, Format)
	}
	return nil
}

// Upgrade makes the run follow the rules of a later format from now on.
func (m *Machine) Upgrade(format int) {
	if m.Format < 3 { // an end that has passed is no news
		m.Noticed.Ended = m.Ended
	}
	m.Format = max(m.Format, format)
}

func attach(s *State) *Machine {
	if s.Frames == nil {
		s.Frames = map[int]*Frame{}
	}
	if s.NodeStats == nil {
		s.NodeStats = map[string]*NodeStats{}
	}
	return &Machine{State: s, deadlines: hasDeadlines(&s.Graph), live: taskSet{order: slotOrder}, dead: taskSet{order: byNumber}, agenda: newAgenda()}
}

func waitKind1(w *Wait) wire.Effect {
	switch {
	case w.Sessions > 0:
		return wire.EffectSessions
	case !w.Until.IsZero():
		return wire.EffectSleep
	}
	return wire.EffectQuestion
}

// kindOf also reads the yields of the first release's programs and histories.
func kindOf(y *wire.Yield) wire.Effect {
	switch {
	case y.Kind != "":
		return y.Kind
	case y.Once != nil:
		return wire.EffectOnce
	case y.Question != nil:
		return wire.EffectQuestion
	case y.Sleep != nil:
		return wire.EffectSleep
	}
	return wire.EffectSessions
}

// policyRetries is how often Temporal was allowed to repeat the step that a task starts now.
func (m *Machine) policyRetries(t *Task) int {
	if m.Format > 1 || t.Parked != nil || len(t.Journal) > 0 || m.Pool != "" {
		return 0
	}
	return max(0, m.node(t.Node).Retries-t.Retried)
}

// markTolerated sets ExcusedBy, which the first release did not store.
func (m *Machine) markTolerated() {
	for _, join := range m.Tasks {
		for _, a := range join.Arrivals {
			if t := m.task(ParseTaskID(a.From)); a.Error != "" && t != nil && t.Excused {
				t.ExcusedBy = join.Closes
			}
		}
	}
}
