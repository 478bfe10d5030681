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
	if t == nil {
		return refuse(Conflict, "task %s is done and archived; rerun its node instead", c.Task)
	}
	switch c.Verb {
	case RetryTask:
		return m.retry(t, c, now)
	case MoveTask:
		return m.move(t, c, now)
	default:
		if !t.Status.Live() {
			return refuse(Conflict, "cannot cancel task %s: its status is %s, and must be ready, running or waiting", c.Task, t.Status)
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
	if t.Status != TaskDeadLetter && t.Status != TaskCancelled {
		return refuse(Conflict, "cannot retry task %s: its status is %s, and must be dead_letter or cancelled", c.Task, t.Status)
	}
	if r, busy := m.busy(t.Branch); busy {
		return r
	}
	m.reopen(c)
	if t.Excused {
		m.supersede(t.Branch)
	}
	m.dead.remove(t)
	if !t.Started.IsZero() {
		t.Attempt, t.Dead = t.Attempt+1, t.Dead+max(0, now.Sub(t.Ended))
	}
	t.Retried, t.Losses, t.Excused, t.Error, t.Ended = 0, 0, false, "", time.Time{}
	t.AcceptLoss = t.AcceptLoss || c.AcceptLoss
	m.setStatus(t, TaskReady)
	m.activate(t)
	return Receipt{Task: c.Task}
}

// move gives a task's payload to a new task at another node, in the same branch.
func (m *Machine) move(t *Task, c Command, now time.Time) Receipt {
	node, r := m.namedNode(c)
	if node == nil {
		return r
	}
	if node.Join {
		return refuse(Conflict, "%s is a join, which runs only when its branches arrive; move the task to another node", node.Name)
	}
	if !t.Status.Live() {
		return m.repeat(t, c, now)
	}
	m.reopen(c)
	next := m.spawnLike(t, c, now) // first, so that the branch's frame does not settle
	t.Excused = true
	m.stop(t, TaskCancelled, "moved to "+node.Name, now)
	return Receipt{Task: TaskID(next.N)}
}

// rerun repeats the node's newest task that has ended.
func (m *Machine) rerun(c Command, now time.Time) Receipt {
	if node, r := m.namedNode(c); node == nil {
		return r
	}
	for _, t := range slices.Backward(m.Tasks) {
		if t.Node == c.Node && !t.Status.Live() {
			return m.repeat(t, c, now)
		}
	}
	return refuse(Conflict, "node %s has no task in run %s that is done, dead_letter or cancelled, so there is nothing to rerun", c.Node, m.ID)
}

// repeat takes the branch of an ended task back to that point, at the command's node.
func (m *Machine) repeat(t *Task, c Command, now time.Time) Receipt {
	if r, busy := m.busy(t.Branch); busy {
		return r
	}
	m.reopen(c)
	m.supersede(t.Branch)
	return Receipt{Task: TaskID(m.spawnLike(t, c, now).N)}
}

// spawnLike gives a task's payload to a new task at the command's node.
func (m *Machine) spawnLike(t *Task, c Command, now time.Time) *Task {
	next := &Task{
		Node: c.Node, Parent: t.N, Depth: t.Depth, Branch: t.Branch,
		Payload: t.Payload, Typing: t.Typing, Arrivals: slices.Clone(t.Arrivals), Closes: t.Closes,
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

// busy refuses to put a second task into a branch that is still under way.
func (m *Machine) busy(branch []BranchIndex) (Receipt, bool) {
	for t := range m.live.all() {
		if within(t.Branch, branch) {
			return refuse(Conflict, "this branch is still under way: task %s of node %s is %s; wait until it is done, or cancel it",
				TaskID(t.N), t.Node, t.Status), true
		}
	}
	return Receipt{}, false
}

func (m *Machine) reopen(c Command) {
	m.Cancelled = false
	m.adopt(c.Graph)
	if c.Limits != nil {
		m.Limits = *c.Limits
	}
}

// supersede forgets how a branch ended, since it is about to end anew.
func (m *Machine) supersede(branch []BranchIndex) {
	m.excuse(branch)
	m.BranchEnds = slices.DeleteFunc(m.BranchEnds, func(e BranchEnd) bool { return within(e.Branch, branch) })
}
