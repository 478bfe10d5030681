package machine

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/trellis-flow/trellis/internal/wire"
)

// Child is what a run knows of one that it has called.
type Child struct {
	ID string `json:"id"`
	// Task is zero for a child that was called before a reset, and has not been called since.
	Task int    `json:"task,omitempty"`
	Node string `json:"node,omitempty"`
	// Place is that of the call, after the name of its task.
	Place string `json:"place"`
	// Call is kept until the child is known to exist. Sent says that it may.
	Call *wire.ChildCall `json:"call,omitempty"`
	Sent bool            `json:"sent,omitempty"`
	// Revivals is the task's at its last call.
	Revivals int `json:"revivals,omitempty"`

	// Token, Reopen, Cancel, Force and Finally are as in Orders. Told is what the child is believed to have.
	Token   string `json:"token,omitempty"`
	Reopen  bool   `json:"reopen,omitempty"`
	Cancel  bool   `json:"cancel,omitempty"`
	Force   bool   `json:"force,omitempty"`
	Finally bool   `json:"finally,omitempty"`
	Told    Orders `json:"told,omitzero"`
	// Tries counts the syncs that have failed in a row.
	Tries     int       `json:"tries,omitempty"`
	NotBefore time.Time `json:"not_before,omitzero"`

	// The rest is from its last Report.
	Status   RunStatus `json:"status"`
	Spend    Spend     `json:"spend,omitzero"`
	Requests int       `json:"requests,omitempty"`

	syncing bool
}

// ChildMark begins the id of every child run, and of no other.
const ChildMark = "_"

// ChildPrefix begins the ids of one run's children. It is too short to rule out those of another.
func ChildPrefix(parent string) string { return ChildMark + digest(parent, 6) }

// name tells a task from every other of its run. Unlike its number, it does not depend on the order of events, which a reset can change.
func (t *Task) name() string {
	text := strconv.Itoa(t.Depth) + " " + strconv.FormatInt(t.Epoch, 10)
	for _, s := range t.Branch {
		text += " " + strconv.Itoa(s.Index)
	}
	if t.Finally {
		text += " finally " + strconv.Itoa(t.N)
	}
	return digest(text+":"+t.Node, 12)
}

func (c *Child) calledBy(t *Task) bool {
	return c.Task == t.N || (c.Task == 0 && strings.HasPrefix(c.Place, t.name()))
}

// CodeLimit is the code of a call that max_call_depth or max_children forbids.
const CodeLimit = "limit"

// childEffect is graph.Call. Its record holds a wire.ChildResult and the child's output, or nothing if the time ran out.
type childEffect struct{ passive }

func (childEffect) check(y *wire.Yield) error {
	if y.Child == nil || y.Child.Name == "" {
		return errors.New("it has no call")
	}
	return nil
}

// A run may have thousands of calls that are waiting to be sent.
func (childEffect) values(y *wire.Yield) ([]*wire.Value, int) {
	return []*wire.Value{&y.Child.Input}, 4 * wire.SmallValue
}

func (childEffect) begin(m *Machine, t *Task, y *wire.Yield, now time.Time) {
	id, place := ChildPrefix(m.ID)+digest(m.ID+" "+t.name()+" "+y.Child.Name, 12), t.name()+digest(y.Child.Place, 6)
	w := t.wait(y, now)
	m.cancelChildren(func(c *Child) bool { return c.Place == place && c.ID != id })
	c := m.Children[id]
	if c == nil {
		if problem := m.callProblem(y.Child.Workflow); problem != "" {
			m.record(t, []wire.Value{inline(wire.ChildResult{Code: CodeLimit, Message: problem})})
			return
		}
		c = m.addChild(id)
	}
	if c.Task == 0 {
		c.Task, c.Node, c.Finally, c.Revivals = t.N, t.Node, t.Finally, t.Revivals
		t.Children = append(t.Children, id)
		m.chargeTask(c, Spend{}, c.Spend)
	}
	c.Place, c.Call, c.Reopen, c.Revivals = place, y.Child, t.Revivals > c.Revivals, t.Revivals
	if w.Child = id; y.Child.Within > 0 {
		w.Until = now.Add(y.Child.Within)
	}
	m.setStatus(t, TaskWaiting)
	if !c.Cancel { // or else once it has ended
		m.call(c, t)
	}
}

// call asks a child for a result that is newer than the task's wait.
func (m *Machine) call(c *Child, t *Task) {
	c.Token, c.Force = t.Parked.Token, false
	m.setChildStatus(c, Running)
}

func (childEffect) cancel(m *Machine, t *Task) {
	m.cancelChildren(func(c *Child) bool { return c.ID == t.Wait.Child })
	t.unblock()
}

func (childEffect) asks(m *Machine, t *Task) bool { return m.Children[t.Wait.Child].Status == Waiting }

func (m *Machine) callProblem(workflow string) string {
	if limit := m.Limits.CallDepth; limit > 0 && len(m.ancestors()) >= limit {
		return fmt.Sprintf("it would be %d calls deep, and the setting max_call_depth allows %d; does %s call itself without end?", limit+1, limit, workflow)
	}
	return m.treeProblem(m.Limits)
}

func (m *Machine) treeProblem(l Limits) string {
	if l.Children > 0 && len(m.Children)+len(m.Descendants) >= l.Children {
		return fmt.Sprintf("run %s would have more than %d runs below it, the setting max_children", m.ID, l.Children)
	}
	return ""
}

func (m *Machine) enlist(c Command) Receipt {
	if m.Descendants[c.Run] {
		return Receipt{}
	}
	if problem := m.treeProblem(*cmp.Or(c.Limits, &m.Limits)); problem != "" {
		return refuse(Conflict, "%s", problem)
	}
	if m.Descendants == nil {
		m.Descendants = map[string]bool{}
	}
	m.Descendants[c.Run] = true
	return Receipt{}
}

func (m *Machine) addChild(id string) *Child {
	if m.Children == nil {
		m.Children = map[string]*Child{}
	}
	m.Children[id] = &Child{ID: id}
	return m.Children[id]
}

func (m *Machine) setChildStatus(c *Child, to RunStatus) {
	i, open := slices.BinarySearchFunc(m.children, c.ID, func(c *Child, id string) int { return strings.Compare(c.ID, id) })
	switch c.Status = to; {
	case to.Ended() && open:
		m.children = slices.Delete(m.children, i, i+1)
	case !to.Ended() && !open:
		m.children = slices.Insert(m.children, i, c)
	}
}

// waiter returns the task that waits for a child, or nil.
func (m *Machine) waiter(c *Child) *Task {
	if t := m.task(c.Task); t != nil && t.Wait != nil && t.Wait.Child == c.ID {
		return t
	}
	return nil
}

func (m *Machine) cancelChildren(chosen func(*Child) bool) {
	var unsent []*Child
	for _, c := range m.children {
		if chosen(c) {
			if c.Cancel = true; !c.Sent {
				unsent = append(unsent, c)
			}
		}
	}
	for _, c := range unsent {
		m.forget(c)
	}
}

// forget drops a child that does not exist.
func (m *Machine) forget(c *Child) {
	m.setChildStatus(c, Cancelled)
	delete(m.Children, c.ID)
	if t := m.task(c.Task); t != nil {
		t.Children = slices.DeleteFunc(t.Children, func(id string) bool { return id == c.ID })
	}
}

func (m *Machine) chargeTask(c *Child, before, after Spend) {
	if stats := m.NodeStats[c.Node]; stats != nil {
		stats.Spend.add(before, after)
	}
	if t := m.task(c.Task); t != nil {
		t.ChildSpend.add(before, after)
	}
}

// childRequests counts the open requests of the run's descendants.
func (m *Machine) childRequests() (n int) {
	for _, c := range m.children {
		if !c.Cancel {
			n += c.Requests
		}
	}
	return n
}
