package machine

import (
	"slices"
	"time"

	"github.com/trellis-flow/trellis/internal/wire"
)

// Flight is a piece of work for the driver: a Step or a Job. The driver reports
// its end exactly once, with LandStep or LandJob, even if it was aborted.
type Flight struct {
	ID   int
	Step *wire.Step
	Job  *wire.SessionJob
	// Retries is how often the driver may repeat a failed Step, as a new attempt each time.
	Retries int
	// Host is where the task's body is parked, if it is.
	Host string

	task    *Task
	session *Session
	aborted bool
}

// Orders is what the driver must do next.
type Orders struct {
	Start []*Flight
	Abort []*Flight
	// Release lists parked bodies that will never be woken.
	Release []Parked
	// Wake is when Dispatch should next be called, if nothing else happens; zero for never.
	Wake time.Time
	// Appetite is what the run could use of a pool, after these orders.
	Appetite Appetite
	// Slots is the number of slots that tasks hold, after these orders.
	Slots int
	// Backlog is the number of tasks that are due and found no room.
	Backlog int
}

// Room bounds what may be under way at once.
type Room struct {
	Flights int
	// Slots bounds the attempts that run.
	Slots int
}

// Appetite is a run's demand for slots.
type Appetite struct {
	// Wants counts the tasks that hold a slot, or need one and would have room for a flight.
	Wants int `json:"wants,omitempty"`
	// Woken counts those of them that need one and are back from a wait.
	Woken int `json:"woken,omitempty"`
}

// Dispatch lets time pass until now, and starts as much work as there is room for.
func (m *Machine) Dispatch(now time.Time, room Room) Orders {
	m.expireRequests(now)
	var woken, others []*Task
	for t := range m.live.all() {
		m.tick(t, now)
		switch {
		case !m.due(t, now):
		case t.Woken || t.Status != TaskReady:
			woken = append(woken, t)
		default:
			others = append(others, t)
		}
	}
	for i, t := range slices.Concat(woken, others) {
		if len(m.flights) < room.Flights && (t.slot || m.slots < room.Slots) {
			m.launch(t, now, room.Flights)
			continue
		}
		m.orders.Backlog++
		if !t.slot && len(m.flights)+m.orders.Appetite.Wants < room.Flights {
			m.orders.Appetite.Wants++
			if i < len(woken) {
				m.orders.Appetite.Woken++
			}
		}
	}
	o := m.orders
	o.Slots = m.slots
	o.Appetite.Wants += m.slots
	m.orders = Orders{}
	return o
}

// InFlight returns the number of flights that have not landed.
func (m *Machine) InFlight() int { return len(m.flights) }

// Attempting reports whether some attempt is under way, be it between two flights.
func (m *Machine) Attempting() bool { return m.slots > 0 }

// tick ends a task's sleep, and notes when it next needs the clock.
func (m *Machine) tick(t *Task, now time.Time) {
	if t.Wait != nil && !t.Wait.Until.IsZero() && m.reached(t.Wait.Until, now) {
		m.record(t, nil)
	}
	// An attempt keeps its slot through its sessions, unless the next cannot start.
	if t.Status != TaskRunning || (t.Wait != nil && m.held()) {
		m.freeSlot(t)
	}
}

// reached reports whether a moment has come, and otherwise arranges to be woken for it.
func (m *Machine) reached(at, now time.Time) bool {
	if !at.After(now) {
		return true
	}
	if m.orders.Wake.IsZero() || at.Before(m.orders.Wake) {
		m.orders.Wake = at
	}
	return false
}

// due reports whether a task has something to start.
func (m *Machine) due(t *Task, now time.Time) bool {
	if t.Wait == nil {
		// A held run lets the attempts that are running go on.
		return t.flights == 0 && (t.Status == TaskRunning || !m.held()) && m.reached(t.NotBefore, now)
	}
	due := false
	for _, s := range t.awaited() {
		due = m.sessionDue(s, now) || due
	}
	return due
}

func (m *Machine) sessionDue(s *Session, now time.Time) bool {
	return s.Status == SessionPending && !m.held() && m.reached(s.NotBefore, now)
}

func (m *Machine) launch(t *Task, now time.Time, maxFlights int) {
	if !t.slot {
		t.slot = true
		m.slots++
	}
	if t.Started.IsZero() {
		t.Started = now
	}
	m.Started, t.Woken, t.NotBefore = true, false, time.Time{}
	m.setStatus(t, TaskRunning)
	if t.Wait == nil {
		m.takeOff(t, m.stepFlight(t))
	}
	for _, s := range t.awaited() {
		if len(m.flights) < maxFlights && m.sessionDue(s, now) {
			s.Status = SessionRunning
			m.takeOff(t, &Flight{Job: m.job(t, s, now), session: s})
		}
	}
}

func (m *Machine) stepFlight(t *Task) *Flight {
	f := &Flight{Step: &wire.Step{TaskRef: m.ref(t), GraphVersion: m.Graph.Version, Retried: t.Retried, Spent: t.Spent}}
	if t.Parked != nil {
		f.Step.Resume = &wire.Resume{Token: t.Parked.Token, Values: t.Parked.Values}
	}
	// A body that is most likely still parked needs no journal, which keeps long bodies linear.
	if t.Parked == nil || t.Parked.Host == "" {
		f.Step.Replay = &wire.Replay{Payload: t.Payload, Arrivals: t.Arrivals, Input: m.Input, Journal: t.Journal, Once: t.Once}
	}
	// Temporal retries a step that starts an attempt; not in a pool, where the back-off would hold the slot.
	if t.Parked == nil && len(t.Journal) == 0 && m.Pool == "" {
		f.Retries = max(0, m.node(t.Node).Retries-t.Retried)
	}
	return f
}

func (m *Machine) ref(t *Task) wire.TaskRef {
	return wire.TaskRef{
		Run: m.ID, Workflow: m.Graph.Name, Task: TaskID(t.N), Node: t.Node, Attempt: t.Attempt,
		Workspace: m.Workspace, Fresh: m.Fresh,
	}
}

func (m *Machine) takeOff(t *Task, f *Flight) {
	m.lastFlight++
	f.ID, f.task = m.lastFlight, t
	if t.Parked != nil {
		f.Host = t.Parked.Host
	}
	t.flights++
	m.flights = append(m.flights, f)
	m.orders.Start = append(m.orders.Start, f)
}

// touchDown reports whether the flight's result still matters.
func (m *Machine) touchDown(f *Flight) bool {
	m.flights = slices.DeleteFunc(m.flights, func(g *Flight) bool { return g == f })
	m.orders.Abort = slices.DeleteFunc(m.orders.Abort, func(g *Flight) bool { return g == f })
	f.task.flights--
	if f.aborted {
		m.freeSlot(f.task)
	}
	return !f.aborted
}

// freeSlot waits for aborted flights to land, since their work may still be running.
func (m *Machine) freeSlot(t *Task) {
	if t.slot && t.flights == 0 {
		t.slot = false
		m.slots--
	}
}

// Evict takes away the slots of tasks with nothing in flight, when the leases behind them are void.
func (m *Machine) Evict() {
	for t := range m.live.all() {
		m.freeSlot(t)
	}
}
