package machine

import (
	"cmp"
	"slices"
	"time"

	"github.com/trellis-flow/trellis/internal/wire"
)

// Machine applies the rules to a State. It is not safe for concurrent use.
type Machine struct {
	*State

	live taskSet // in the order in which they get slots
	dead taskSet // the dead letters and cancellations that are not excused

	agenda agenda
	batch  *Batch // the one under way, or nil

	children []*Child // those that have not ended, by id
	syncs    int      // under way
	closing  bool     // whether a Closing is under way
	// deadlines says that some join of the graph has one.
	deadlines bool

	activities []*Activity
	slots      int  // held by tasks, and by the batch
	plan       Plan // for the next Dispatch

	spanEnded func(Span) // or nil
}

// Finished reports whether the run has ended, its activities have completed, and it has no more business with its children.
func (m *Machine) Finished() bool {
	return m.live.len() == 0 && m.Pending() == 0 && m.syncs == 0 && !m.Closing &&
		!slices.ContainsFunc(m.children, func(c *Child) bool { return c.Cancel || c.Told != m.orders(c) })
}

// OverBudget reports whether the run has spent its budget.
func (m *Machine) OverBudget() bool {
	return m.BudgetUSD != nil && m.Spend.cost() >= *m.BudgetUSD
}

// held reports whether no attempt and no session may start.
func (m *Machine) held() bool {
	own := m.inherited()
	return !m.ending() && (m.Paused || own.HeldBy != "" || (m.OverBudget() && !own.Finally))
}

// conclude notes the time at which a run ends, once its files are closed and its Finally node has run, and forgets it when the run reopens.
func (m *Machine) conclude(now time.Time) {
	hadEnded := !m.Ended.IsZero()
	if m.live.len() == 0 && m.Ended.IsZero() && !m.beginClosing() {
		m.Ended, m.Paused = now, false
		m.cancelChildren(func(c *Child) bool { return c.Task == 0 })
		m.beginFinally(now)
	}
	if m.live.len() > 0 {
		m.Ended = time.Time{}
	}
	if hadEnded && m.Ended.IsZero() {
		m.Reopened = now
	} else if !hadEnded && !m.Ended.IsZero() {
		m.noteRunPhase(now, false)
		m.endRunSpan()
	}
}

// adopt routes by g from now on.
func (m *Machine) adopt(g *wire.Graph) {
	if g == nil || g.Version == m.Graph.Version {
		return
	}
	m.Graph, m.deadlines = *g, hasDeadlines(g)
	for t := range m.live.all() {
		m.agenda.touch(t)
		m.rank(t)
	}
	m.live.sort()
}

// node returns a node of the current graph. One that is gone has no retries;
// its task is dispatched all the same, and the host says what is wrong.
func (m *Machine) node(name string) *wire.Node {
	return cmp.Or(m.Graph.Node(name), &wire.Node{Name: name})
}

func (m *Machine) rank(t *Task) {
	node := m.node(t.Node)
	t.priority, t.limit, t.quick = node.Priority, node.Limit, node.Batchable()
}

// task returns nil for a task that has been archived.
func (m *Machine) task(n int) *Task {
	if i, ok := slices.BinarySearchFunc(m.Tasks, n, func(t *Task, n int) int { return t.N - n }); ok {
		return m.Tasks[i]
	}
	return nil
}

func (m *Machine) spawn(t *Task, now time.Time) *Task {
	m.LastTask++
	t.N, t.Attempt, t.Created, t.Epoch = m.LastTask, 1, now, m.Epoch
	if m.Format > 1 {
		m.deepen(t)
	}
	m.Tasks = append(m.Tasks, t)
	m.setStatus(t, TaskReady)
	m.activate(t)
	return t
}

func (m *Machine) activate(t *Task) {
	m.rank(t)
	m.live.add(t)
	m.countLive(t.Branch, +1)
}

func (m *Machine) setStatus(t *Task, to TaskStatus) {
	m.agenda.touch(t)
	stats := m.NodeStats[t.Node]
	if stats == nil {
		stats = &NodeStats{Tasks: map[TaskStatus]int{}}
		m.NodeStats[t.Node] = stats
	}
	if stats.Tasks[t.Status]--; stats.Tasks[t.Status] <= 0 {
		delete(stats.Tasks, t.Status)
	}
	stats.Tasks[to]++
	t.Status = to
	if to == TaskDone {
		stats.Last = max(stats.Last, t.N)
	}
}

// stop ends a live task, and runs the joins that were waiting only for that.
func (m *Machine) stop(t *Task, status TaskStatus, reason string, now time.Time) {
	m.end(t, status, reason, now)
	if !m.Cancelled {
		m.settle(t.Branch, now)
	}
}

// end is stop without the joins.
func (m *Machine) end(t *Task, status TaskStatus, reason string, now time.Time) {
	t.keepMarks()
	m.endAttempt(t, now)
	m.endAttemptSpan(t, status)
	m.cancelChildren(func(c *Child) bool { return c.calledBy(t) })
	m.live.remove(t)
	m.setStatus(t, status)
	t.Error, t.Ended, t.NotBefore, t.AwaitUntil = reason, now, time.Time{}, time.Time{}
	switch {
	case status == TaskDone:
		t.Once, t.LastCall, t.Again, t.FailedChild, t.Words = nil, nil, nil, nil, nil
	case t.Finally:
		t.Excused = true
	case !t.Excused:
		m.dead.add(t)
	}
	m.countLive(t.Branch, -1)
}

// halt dead-letters a task for something other than its body's error. A retry replays its journal.
func (m *Machine) halt(t *Task, reason string, now time.Time) {
	journal := t.Journal
	m.stop(t, TaskDeadLetter, reason, now)
	if m.Format > 1 {
		t.Journal = journal
	}
}

// endAttempt cancels all that belongs to a task's current attempt.
func (m *Machine) endAttempt(t *Task, now time.Time) {
	if t.activities > 0 {
		for _, a := range m.activities {
			if a.task == t && !a.cancelled {
				a.cancelled = true
				m.plan.Cancel = append(m.plan.Cancel, a)
			}
		}
	}
	if t.Parked != nil {
		m.plan.Release = append(m.plan.Release, Parked{Token: t.Parked.Token, Host: t.Parked.Host})
	}
	for _, s := range t.openSessions() {
		s.Phases.note(now, PhaseStopped)
	}
	if t.Wait != nil {
		m.endWaitSpan(t, string(TaskCancelled))
		t.Wait.effect().cancel(m, t)
		m.withdrawRequests(func(r *Request) bool { return r.Task == t.N }, now)
	}
	t.Journal, t.Parked, t.Wait, t.Spent, t.Furthest, t.Woken = nil, nil, nil, 0, 0, false
	t.unblock()
	m.freeSlot(t)
}
