package machine

import (
	"cmp"
	"slices"
	"time"
)

// agenda sorts the live tasks by what can move them next, so that Dispatch need not look at them all.
// A task is active from any change of its status until Dispatch finds that it only waits: for room, a time or an event.
type agenda struct {
	// active is in no order, and may hold tasks that have ended since the last Dispatch.
	active []*Task
	queues []*queue
	// waits holds the tasks whose wait has a time limit, and backOffs those that are not to start yet.
	waits, backOffs taskSet
	// underWay counts the tasks that are not active and count against their node's Limit.
	underWay map[string]int
}

// filing is a task's place in the agenda.
type filing struct {
	active bool
	// set is nil for a task that only an event can move. alarm orders it in waits or backOffs.
	set     *taskSet
	alarm   time.Time
	counted bool // in underWay
}

// queue holds tasks that need only room, and of which none can start while the one before it cannot.
type queue struct {
	queueKind
	taskSet
}

type queueKind struct {
	woken, batchable bool
	// limitedBy is the node under whose Limit they have yet to find room.
	limitedBy string
}

func newAgenda() agenda {
	byAlarm := func(a, b *Task) int { return cmp.Or(a.filed.alarm.Compare(b.filed.alarm), a.N-b.N) }
	return agenda{waits: taskSet{order: byAlarm}, backOffs: taskSet{order: byAlarm}, underWay: map[string]int{}}
}

// touch makes a task active. Any change to one that has no activity, and that Dispatch must see, needs this or setStatus.
func (a *agenda) touch(t *Task) {
	if t.filed.active {
		return
	}
	if t.filed.set != nil {
		t.filed.set.remove(t)
	}
	if t.filed.counted {
		a.underWay[t.Node]--
	}
	t.filed, a.active = filing{active: true}, append(a.active, t)
}

// file puts an active task away, and reports whether it could.
func (a *agenda) file(t *Task, now time.Time) bool {
	var f filing
	switch {
	case !t.Status.Live():
	case t.activities > 0 || t.slot || t.Finally || t.Blocked != "" || !t.Unblock.IsZero():
		return false
	case t.Status == TaskReady && t.Wait == nil && t.NotBefore.After(now):
		f.set, f.alarm = &a.backOffs, t.NotBefore
	case t.Status == TaskReady && t.Wait == nil:
		f.set = &a.queueOf(t).taskSet
	case t.Status != TaskWaiting || slices.ContainsFunc(t.openSessions(), func(s *Session) bool { return s.Status != SessionWaiting }):
		return false
	case !t.Wait.Until.IsZero():
		f.set, f.alarm = &a.waits, t.Wait.Until
	}
	if f.counted = t.underWay(); f.counted {
		a.underWay[t.Node]++
	}
	if t.filed = f; f.set != nil {
		f.set.add(t)
	}
	return true
}

func (a *agenda) queueOf(t *Task) *queue {
	kind := queueKind{woken: t.Woken, batchable: t.batchable()}
	if t.limited() {
		kind.limitedBy = t.Node
	}
	i := slices.IndexFunc(a.queues, func(q *queue) bool { return q.queueKind == kind })
	if i < 0 {
		i, a.queues = len(a.queues), append(a.queues, &queue{kind, taskSet{order: slotOrder}})
	}
	return a.queues[i]
}

// review lets time pass for the tasks that it concerns, and leaves active only those that cannot be put away.
func (m *Machine) review(now time.Time) {
	a := &m.agenda
	for _, set := range []*taskSet{&a.waits, &a.backOffs} {
		for set.len() > 0 && !set.first().filed.alarm.After(now) {
			a.touch(set.first())
		}
	}
	slices.SortFunc(a.active, slotOrder)
	for _, t := range a.active {
		if t.Status.Live() {
			m.tick(t, now)
		}
	}
	m.notePhases(now)
	a.active = slices.DeleteFunc(a.active, func(t *Task) bool { return a.file(t, now) })
	if a.waits.len() > 0 {
		m.reached(a.waits.first().filed.alarm, now)
	}
}

// candidates returns the tasks that have something to start, in the order in which they get room. Of a queue it returns
// no more than there is room for, and counts the others as backlog. Of those that go into a batch, it returns the first.
func (m *Machine) candidates(now time.Time, room Capacity) (due []*Task) {
	a := &m.agenda
	if !m.NotBefore.IsZero() {
		return nil
	}
	for _, t := range a.active {
		if m.due(t, now) {
			due = append(due, t)
		}
	}
	if !m.held() {
		if a.backOffs.len() > 0 {
			m.reached(a.backOffs.first().filed.alarm, now)
		}
		for _, q := range a.queues {
			n := min(q.len(), max(0, room.Activities-len(m.activities)))
			if q.batchable && room.Batch > 0 {
				n = min(n, 1)
			} else if q.limitedBy != "" && n > 0 {
				n = min(n, q.first().limit)
			}
			due = append(due, q.tasks()[:n]...)
			m.plan.Backlog += q.len() - n
		}
	}
	slices.SortFunc(due, func(a, b *Task) int {
		if a.goesFirst() == b.goesFirst() {
			return slotOrder(a, b)
		} else if a.goesFirst() {
			return -1
		}
		return +1
	})
	return due
}

// goesFirst reports whether a task that is due is in the middle of an attempt, or back from a wait.
func (t *Task) goesFirst() bool { return t.Woken || t.Status != TaskReady }
