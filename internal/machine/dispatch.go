package machine

import (
	"slices"
	"strconv"
	"time"

	"github.com/trellis-flow/trellis/internal/wire"
)

// Activity is a piece of work for the driver: a Step or a Job. The driver reports
// its end exactly once, with CompleteStep or CompleteJob, even if it was cancelled.
type Activity struct {
	ID   int
	Step *wire.Step
	Job  *wire.SessionJob
	// Retries is how often Temporal could repeat a failed Step by itself. It is zero but in format 1.
	Retries int
	// Host is where the task's body is parked, if it is.
	Host string
	// Carried says that an earlier execution started the work. Its Step or Job only says what it is.
	Carried bool

	task      *Task
	session   *Session
	cancelled bool
	woken     bool // whether its task was back from a wait
	declined  bool
	began     time.Time // zero if it was carried
	span      *Span     // of its session, if that was cancelled
}

// Ref identifies the attempt that the activity is part of.
func (a *Activity) Ref() wire.TaskRef {
	if a.Step != nil {
		return a.Step.TaskRef
	}
	return a.Job.TaskRef
}

// Name is the activity's id in Temporal. It begins with the task's.
func (a *Activity) Name() string { return TaskID(a.task.N) + "-" + strconv.Itoa(a.ID) }

// Plan is what the driver must do next.
type Plan struct {
	Start  []*Activity
	Cancel []*Activity
	// Batch is nil unless one is to start.
	Batch *Batch
	// Release lists parked bodies that will never be woken.
	Release []Parked
	// Permissions lists the answers that running jobs wait for.
	Permissions []Permission
	// Nudges lists the running jobs that have new messages.
	Nudges []Nudge
	// Syncs lists the children that have to be started or told something.
	Syncs []*Sync
	// Closing is the last work on the run's files.
	Closing *wire.Closing
	// Wake is when Dispatch should next be called, if nothing else happens; zero for never.
	Wake   time.Time
	Demand Demand
	// Slots is the number of slots that tasks hold, after this plan.
	Slots int
	// Backlog is the number of tasks that are due and found no room.
	Backlog int
}

// Capacity bounds what may be under way at once.
type Capacity struct {
	Activities int
	// Slots bounds the attempts that run.
	Slots int
	// Syncs also allows a Closing.
	Syncs int
	// Batch bounds the ready tasks that a batch is given. With zero, tasks of Quick nodes run as others do.
	Batch int
	// Unserved says that there is no room because no host serves the workflow.
	Unserved bool
}

// Demand is what a run could use of a pool's slots.
type Demand struct {
	// Wants counts the tasks that hold a slot, or need one and would have room for an activity.
	Wants int `json:"wants,omitempty"`
	// Woken counts those of them that need one and are back from a wait.
	Woken int `json:"woken,omitempty"`
}

// Dispatch lets time pass until now, and starts as much work as there is room for.
func (m *Machine) Dispatch(now time.Time, room Capacity) Plan {
	m.expireRequests(now)
	m.expireFrames(now)
	if m.reached(m.NotBefore, now) {
		m.NotBefore = time.Time{}
	}
	m.review(now)
	underWay := m.underWay()
	for _, t := range m.candidates(now, room) {
		batched := room.Batch > 0 && t.batchable()
		if batched && m.batch != nil {
			m.plan.Backlog++
			continue
		}
		if t.limited() {
			if underWay[t.Node] >= t.limit {
				m.plan.Backlog++
				continue
			}
			underWay[t.Node]++ // even if it finds no slot, so that the run asks for no more than it can use
		}
		slotted := t.slot || t.Finally
		if len(m.activities) < room.Activities && (slotted || m.slots < room.Slots) {
			if batched {
				m.beginBatch(t, room.Batch, now)
			} else {
				m.launch(t, now, room.Activities)
			}
			continue
		}
		m.plan.Backlog++
		if !slotted && len(m.activities)+m.plan.Demand.Wants < room.Activities {
			m.plan.Demand.Wants++
			if t.goesFirst() {
				m.plan.Demand.Woken++
			}
		}
	}
	m.syncChildren(now, room.Syncs)
	m.dispatchClosing(room)
	m.notePhases(now)
	m.noteRunPhase(now, room.Unserved)
	for _, a := range m.plan.Start {
		a.began = now
	}
	o := m.plan
	o.Slots = m.slots
	o.Demand.Wants += m.slots
	m.plan = Plan{}
	return o
}

// Pending returns the number of activities and batches that have not completed.
func (m *Machine) Pending() int {
	if m.batch != nil {
		return len(m.activities) + 1
	}
	return len(m.activities)
}

// Attempting reports whether some attempt is under way, be it between two activities.
func (m *Machine) Attempting() bool { return m.slots > 0 }

// tick ends a wait whose time has come, and notes when the task next needs the clock.
func (m *Machine) tick(t *Task, now time.Time) {
	t.noteOverdue(now)
	if t.Wait != nil && !t.Wait.Until.IsZero() && m.reached(t.Wait.Until, now) {
		t.Wait.effect().cancel(m, t)
		m.record(t, nil)
	}
	m.refuseSessions(t, now)
	if !t.Unblock.IsZero() && m.reached(t.Unblock, now) {
		t.unblock()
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
	if m.plan.Wake.IsZero() || at.Before(m.plan.Wake) {
		m.plan.Wake = at
	}
	return false
}

// due reports whether a task has something to start.
func (m *Machine) due(t *Task, now time.Time) bool {
	if t.Finally && (t.Started.IsZero() || t.Revived) && m.windingDown() {
		return false
	}
	if t.Wait == nil {
		// A held run lets the attempts that are running go on.
		return t.activities == 0 && (t.Status == TaskRunning || !m.held()) && m.reached(t.NotBefore, now)
	}
	return t.Wait.effect().due(m, t, now)
}

func (m *Machine) launch(t *Task, now time.Time, maxActivities int) {
	woken := t.Woken
	m.beginStep(t, now)
	if t.Wait == nil {
		a := m.stepActivity(t)
		a.woken = woken || t.Parked != nil
		m.schedule(t, a)
	} else {
		t.Wait.effect().start(m, t, now, maxActivities)
	}
}

// beginStep notes that a task is at work.
func (m *Machine) beginStep(t *Task, now time.Time) {
	m.takeSlot(t)
	if t.Started.IsZero() {
		t.Started = now
	}
	if t.AttemptStarted.IsZero() {
		t.AttemptStarted = now
	}
	m.Started, t.Woken, t.Revived, t.NotBefore = true, false, false, time.Time{}
	if t.Blocked != "" {
		t.Unblock = now.Add(unblockAfter)
	}
	m.setStatus(t, TaskRunning)
}

func (m *Machine) stepActivity(t *Task) *Activity {
	a := &Activity{Step: &wire.Step{TaskRef: m.ref(t), GraphVersion: m.Graph.Version, Retried: t.Retried, Losses: t.Losses, Spent: t.Spent, Finally: t.Finally}}
	if t.Parked != nil {
		a.Step.Resume = &wire.Resume{Token: t.Parked.Token, Values: t.Parked.Values}
	}
	// A body that is most likely still parked needs no journal, which keeps long bodies linear.
	if t.Parked == nil || t.Parked.Host == "" {
		a.Step.Replay = &wire.Replay{
			Payload: t.Payload, Typing: t.Typing, Arrivals: t.Arrivals, Input: m.Input, Journal: t.Journal, Once: t.Once, AcceptLoss: t.AcceptLoss,
		}
	}
	a.Retries, a.Step.Unsaid = m.policyRetries(t), (!t.Say.IsZero() && len(t.Sessions) == 0) || (t.Again != nil && t.Again.Session != "")
	return a
}

func (m *Machine) ref(t *Task) wire.TaskRef {
	ref := m.runRef()
	ref.Task, ref.Node, ref.Attempt = TaskID(t.N), t.Node, t.Attempt
	return ref
}

func (m *Machine) runRef() wire.TaskRef {
	ref := wire.TaskRef{Run: m.ID, Workflow: m.Graph.Name, Workspace: m.Workspace, Fresh: m.Fresh, Worktree: m.Worktree, Branch: m.Branch, Fork: m.Fork}
	if m.Format > 1 {
		ref.Format = m.Format
	}
	return ref
}

func (m *Machine) schedule(t *Task, a *Activity) {
	m.LastActivity++
	a.ID, a.task = m.LastActivity, t
	if t.Parked != nil {
		a.Host = t.Parked.Host
	}
	t.activities++
	m.activities = append(m.activities, a)
	m.plan.Start = append(m.plan.Start, a)
}

// complete reports whether the activity's result still matters.
func (m *Machine) complete(a *Activity) bool {
	m.activities = slices.DeleteFunc(m.activities, func(other *Activity) bool { return other == a })
	m.plan.Cancel = slices.DeleteFunc(m.plan.Cancel, func(other *Activity) bool { return other == a })
	a.task.activities--
	if a.cancelled {
		m.freeSlot(a.task)
	}
	return !a.cancelled
}

func (m *Machine) takeSlot(t *Task) {
	if !t.slot && !t.Finally {
		t.slot = true
		m.slots++
	}
}

// freeSlot waits for cancelled activities to complete, since their work may still be running.
func (m *Machine) freeSlot(t *Task) {
	if t.slot && t.activities == 0 {
		t.slot = false
		m.slots--
	}
}

// Evict takes away the slots of tasks with nothing pending, when the leases behind them are void.
func (m *Machine) Evict() {
	for _, t := range m.agenda.active {
		m.freeSlot(t)
	}
}

// Unpin notes that an activity's Host did not take it, so that the task's later activities go to any host.
func (m *Machine) Unpin(a *Activity) {
	if p := a.task.Parked; p != nil && p.Host == a.Host {
		p.Host = ""
	}
}
