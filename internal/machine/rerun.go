package machine

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/trellis-flow/trellis/internal/wire"
)

func (m *Machine) applyToTask(c Command, now time.Time) Receipt {
	n := ParseTaskID(c.Task)
	if n == 0 || n > m.LastTask {
		return refuse(NotFound, "run %s has no task %q; its tasks are t1 to %s", m.ID, c.Task, TaskID(m.LastTask))
	}
	t := m.task(n)
	if t == nil && !slices.ContainsFunc(m.Pages, func(p Page) bool { return p.First <= n && n <= p.Last }) {
		return refuse(NotFound, "run %s has no task %s, which came after the point of its fork", m.ID, c.Task)
	} else if t == nil {
		return refuse(Conflict, "task %s is done and archived; rerun its node instead", c.Task)
	}
	switch c.Verb {
	case RetryTask:
		return m.retry(t, c, now)
	case RetrySay:
		return m.retrySaying(t, c, now)
	case Steer:
		return m.steer(t, c, now)
	case MoveTask:
		return m.move(t, c, now)
	default:
		if !t.Status.Live() {
			return refuse(Conflict, "cannot cancel task %s: its status is %s, and must be ready, running or waiting", c.Task, t.Status)
		}
		if t.Finally {
			return m.refuseWhileEnding("cancel task " + c.Task)
		}
		m.stop(t, TaskCancelled, "cancelled by an operator", now)
		return Receipt{}
	}
}

// retry gives a task its retries again. What Once recorded is kept, and so is a journal that halt left.
func (m *Machine) retry(t *Task, c Command, now time.Time) Receipt {
	if t.Status.Live() && t.Blocked != "" { // it only has to try again
		t.NotBefore = time.Time{}
		return Receipt{Task: c.Task}
	}
	if t.endLimits(now) {
		return Receipt{Task: c.Task}
	}
	if t.Status != TaskDeadLetter && t.Status != TaskCancelled {
		return refuse(Conflict, "cannot retry task %s: its status is %s, and must be dead_letter or cancelled", c.Task, t.Status)
	}
	if t.Finally {
		return m.repeatFinally(t, c, now)
	}
	if r, busy := m.busy(t.Branch, c); busy {
		return r
	}
	m.reopen(c)
	m.reopenFrames(t.Branch, now)
	if t.Excused {
		m.supersede(t.Branch, t.N, now)
	}
	m.revive(t, c, now)
	return Receipt{Task: c.Task}
}

func (m *Machine) revive(t *Task, c Command, now time.Time) {
	m.dead.remove(t)
	t.note(t.Ended, PhaseStopped)
	t.note(now, PhaseSlot)
	if !t.Started.IsZero() {
		t.Attempt, t.Dead, t.Revived = t.Attempt+1, t.Dead+max(0, now.Sub(t.Ended)), true
	}
	t.Retried, t.Losses, t.Error, t.Ended = 0, 0, "", time.Time{}
	t.Excused, t.ExcusedBy, t.Lost, t.Revivals = false, 0, false, t.Revivals+1
	t.AcceptLoss = t.AcceptLoss || c.AcceptLoss
	t.resetMarks()
	m.setStatus(t, TaskReady)
	m.activate(t)
}

// retryRun retries, oldest first, the tasks that keep the run from completing. One that follows
// the join of another that it has retried is left out: it runs again after that join.
func (m *Machine) retryRun(c Command, now time.Time) (r Receipt) {
	var refusal Receipt
	tolerated := 0
	for _, t := range slices.Clone(m.Tasks) {
		dead := t.Status == TaskDeadLetter || t.Status == TaskCancelled
		if t.Tolerated() {
			tolerated++
		}
		if (dead && !t.Excused) || (c.Tolerated && t.Tolerated()) || t.Blocked != "" || !t.LimitedUntil().IsZero() {
			c.Task = TaskID(t.N)
			if one := m.retry(t, c, now); one.Refusal != "" {
				refusal = cmp.Or(refusal, one)
			} else {
				r.Task, r.Retried = cmp.Or(r.Task, one.Task), r.Retried+1
			}
		}
	}
	switch {
	case r.Retried > 0:
		return r
	case refusal.Refusal != "":
		return refusal
	case m.Status() == Cancelled || m.Status() == Failed && m.CloseError != "": // only its Closing or its Finally node was left
		m.reopen(c)
		if !m.Ended.IsZero() {
			m.Ended, m.Reopened = time.Time{}, now
		}
		return r
	case m.finallyError() != "" && m.Status().Ended():
		r = m.repeatFinally(m.task(m.Finally), c, now)
		r.Retried = 1
		return r
	case len(m.children) > 0 && tolerated == 0:
		return refuse(Conflict, "run %s has no task to retry, and waits for its children, such as %s; to retry a task of one, or end its wait for a usage limit, name the child", m.ID, m.children[0].ID)
	case tolerated > 0:
		return refuse(Conflict, "run %s has no task to retry but the %d that a join has tolerated; retry those with --tolerated (tolerated in the API)", m.ID, tolerated)
	}
	return refuse(Conflict, "run %s is %s, and has no task to retry; to do a node again, rerun it", m.ID, m.Status())
}

// Tolerated reports whether the task died, and a join has gone on without its branch.
func (t *Task) Tolerated() bool { return t.ExcusedBy > 0 && !t.Lost }

// move gives a task's payload to a new task at another node, in the same branch.
func (m *Machine) move(t *Task, c Command, now time.Time) Receipt {
	node, r := m.namedNode(c)
	if node == nil {
		return r
	}
	if node.Join {
		return refuse(Conflict, "%s is a join, which runs only when its branches arrive; move the task to another node", node.Name)
	}
	if node.Finally || t.Finally {
		return refuse(Conflict, "a task cannot be moved to or from the Finally node, which runs only when the run ends")
	}
	if !t.Status.Live() {
		return m.repeat(t, c, now)
	}
	m.reopen(c)
	m.nextEpoch(now)
	next := m.spawnLike(t, c, now) // first, so that the branch's frame does not settle
	t.Excused = true
	m.stop(t, TaskCancelled, "moved to "+node.Name, now)
	return Receipt{Task: TaskID(next.N)}
}

// rerun repeats the node's newest task that has ended, other than one that an early join cancelled.
func (m *Machine) rerun(c Command, now time.Time) Receipt {
	if node, r := m.namedNode(c); node == nil {
		return r
	} else if node.Finally {
		return m.repeatFinally(nil, c, now)
	}
	for _, t := range slices.Backward(m.Tasks) {
		if t.Node == c.Node && !t.Status.Live() && !t.Lost && !t.Finally {
			return m.repeat(t, c, now)
		}
	}
	return refuse(Conflict, "node %s has no task in run %s that is done, dead_letter or cancelled, so there is nothing to rerun", c.Node, m.ID)
}

// repeat takes the branch of an ended task back to that point, at the command's node.
func (m *Machine) repeat(t *Task, c Command, now time.Time) Receipt {
	if r, busy := m.busy(t.Branch, c); busy {
		return r
	}
	m.reopen(c)
	m.reopenFrames(t.Branch, now)
	m.supersede(t.Branch, t.N, now)
	return Receipt{Task: TaskID(m.spawnLike(t, c, now).N)}
}

// spawnLike gives a task's payload to a new task at the command's node.
func (m *Machine) spawnLike(t *Task, c Command, now time.Time) *Task {
	next := &Task{
		Node: c.Node, Parent: t.N, Depth: t.Depth, Branch: t.Branch,
		Payload: t.Payload, Typing: t.Typing, Arrivals: slices.Clone(t.Arrivals), Closes: t.Closes, Follows: t.Follows,
	}
	if c.Verb == MoveTask { // the node takes the payload whole, unless the operator has said otherwise
		next.Typing, next.AcceptLoss = wire.Typed, c.AcceptLoss
		for i := range next.Arrivals {
			next.Arrivals[i].Typing = next.Typing
		}
	}
	return m.spawn(next, now)
}

func (m *Machine) namedNode(c Command) (*wire.Node, Receipt) {
	g := cmp.Or(c.Graph, &m.Graph)
	if node := g.Node(c.Node); node != nil {
		return node, Receipt{}
	}
	names := make([]string, len(g.Nodes))
	for i, n := range g.Nodes {
		names[i] = n.Name
	}
	return nil, refuse(Invalid, "workflow %s has no node %q; it has %s", g.Name, c.Node, strings.Join(names, ", "))
}

// reopen forgets how the run ended, if it has.
func (m *Machine) reopen(c Command) {
	m.Cancelled, m.Finally, m.SkipFinally, m.Closed, m.CloseError = false, 0, false, false, ""
	m.refresh(c)
}

// refresh takes what a command brings from the host. An operator has the last word over a parent's cancellation.
func (m *Machine) refresh(c Command) {
	m.adopt(c.Graph)
	if c.Limits != nil {
		m.Limits = *c.Limits
	}
	if p := m.Parent; p != nil {
		p.Cancel, p.Force, p.Resumed, p.Stopped = false, false, false, p.Stopped && m.Cancelled
	}
}
