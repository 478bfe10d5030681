package machine

import (
	"cmp"
	"slices"
	"time"

	"github.com/trellis-flow/trellis/internal/wire"
)

// A parent and its child exchange whole states, not changes: Orders go down, and Reports, which echo them,
// come up. So either may be repeated, and whatever a reset or a lost message has undone is sent again.

// Orders is what a parent wants of a child.
type Orders struct {
	// Token is new for each call. Reopen lets that call, once, retry a child that has failed or was cancelled.
	Token  string `json:"token,omitempty"`
	Reopen bool   `json:"reopen,omitempty"`
	// Awaited says that the call's task waits for it.
	Awaited bool `json:"awaited,omitempty"`
	Cancel  bool `json:"cancel,omitempty"`
	Force   bool `json:"force,omitempty"`
	// HeldBy is the ancestor that is paused or over its budget.
	HeldBy string `json:"held_by,omitempty"`
	// Finally says that the call comes from a Finally node, at any depth. OverBudget then takes the place of a hold.
	Finally    bool `json:"finally,omitempty"`
	OverBudget bool `json:"over_budget,omitempty"`
	// Budgeted says that some ancestor has a budget.
	Budgeted bool    `json:"budgeted,omitempty"`
	Position float64 `json:"position,omitempty"`
}

// Caller is the task that called a child.
type Caller struct {
	// Ancestors begins with the root, and ends with the task's run.
	Ancestors []string `json:"ancestors"`
	Task      string   `json:"task"`
}

// Run returns the id of the task's run.
func (c *Caller) Run() string { return c.Ancestors[len(c.Ancestors)-1] }

// Sync is a parent's message to a child. The driver delivers it, and reports how that went with CompleteSync.
type Sync struct {
	Child string `json:"child"`
	// Call, if set, starts the child unless it exists. Its Input is a value of the parent.
	Call *wire.ChildCall `json:"call,omitempty"`
	// Workflow, Fresh and Fork are the parent's.
	Workflow string     `json:"workflow"`
	Fork     *wire.Fork `json:"fork,omitempty"`
	Fresh    bool       `json:"fresh,omitempty"`
	Parent   Parent     `json:"parent"`
	// Person started the root.
	Person string `json:"person,omitempty"`
}

// Synced is the end of a Sync. It is zero if the child is open, and so will report by itself.
type Synced struct {
	// Report is that of a child that has ended.
	Report *Report `json:"report,omitempty"`
	// Refused says why there is no child.
	Refused *wire.ChildResult `json:"refused,omitempty"`
	// Error is a fault of the host, after which the Sync is sent again.
	Error string `json:"error,omitempty"`
}

func (m *Machine) orders(c *Child) Orders {
	own := m.inherited()
	o := Orders{Token: c.Token, Reopen: c.Reopen, Finally: c.Finally || own.Finally, Budgeted: m.budgeted(), Position: m.Position}
	if o.Awaited = m.waiter(c) != nil; c.Cancel {
		o.Reopen, o.Awaited, o.Cancel, o.Force = false, false, true, c.Force
	}
	if !c.Finally && m.live.len() > 0 { // a run that has ended would not be told when the hold does
		o.HeldBy = own.HeldBy
	}
	if m.Paused || (m.OverBudget() && !o.Finally) {
		o.HeldBy = m.ID
	}
	o.OverBudget = m.OverBudget() || own.OverBudget
	return o
}

func (m *Machine) syncChildren(now time.Time, limit int) {
	for _, c := range m.children {
		if c.syncing || c.Told == m.orders(c) || !m.reached(c.NotBefore, now) || m.syncs >= limit {
			continue
		}
		c.Told, c.Sent, c.syncing = m.orders(c), true, true
		m.syncs++
		s := &Sync{
			Child: c.ID, Workflow: m.Graph.Name, Fresh: m.Fresh, Fork: m.Fork, Person: m.Person(),
			Parent: Parent{Place: c.Place, Span: m.callerSpan(c), Orders: c.Told},
		}
		if s.Parent.Ancestors = append(slices.Clip(m.ancestors()), m.ID); c.Task > 0 {
			s.Parent.Task = TaskID(c.Task)
		}
		if !c.Cancel {
			s.Call = c.Call
		}
		m.plan.Syncs = append(m.plan.Syncs, s)
	}
}

// CompleteSync reports the end of a Sync.
func (m *Machine) CompleteSync(s *Sync, result Synced, now time.Time) {
	c := m.Children[s.Child]
	c.syncing = false
	m.syncs--
	t := m.waiter(c)
	if result.Error != "" {
		c.Told, c.Tries, c.NotBefore = Orders{}, c.Tries+1, now.Add(backoff(250*time.Millisecond, 30*time.Second, c.Tries))
		if t != nil && c.Tries > 1 {
			m.agenda.touch(t)
			t.Blocked = result.Error
		}
		return
	}
	if c.Tries, c.NotBefore = 0, (time.Time{}); t != nil {
		t.unblock()
	}
	if s.Call != nil && s.Parent.Token == c.Token && !c.Cancel {
		c.Call = nil
	}
	switch {
	case result.Report != nil:
		m.Hear(*result.Report)
	case result.Refused == nil || c.Status.Ended():
	case s.Parent.Token != c.Token: // the newer call has yet to be sent
	case t != nil && c.Cancel:
		c.Cancel = false
		m.call(c, t)
	default:
		if m.forget(c); t != nil {
			m.record(t, []wire.Value{inline(result.Refused)})
		}
	}
}

// Hear takes a child's report, and says whether that changed anything.
func (m *Machine) Hear(r Report) (changed bool) {
	c := m.Children[r.Run]
	if c == nil {
		c = m.adoptChild(r)
	}
	was := *c
	if r.Spend.exceeds(c.Spend) { // a child that is reset forgets what it has spent
		m.Spend.add(c.Spend, r.Spend)
		m.chargeTask(c, c.Spend, r.Spend)
		c.Spend.add(c.Spend, r.Spend)
	}
	t := m.waiter(c)
	if t != nil && r.Change != nil { // what a child changed is its task's doing
		change := *r.Change
		change.Workspace = r.Workspace == m.Workspace
		m.noteChanges(t, change)
	}
	switch c.Told, c.Requests = r.Orders, r.Requests; {
	case !r.Status.Ended():
		m.setChildStatus(c, r.Status)
		c.Cancel = c.Cancel || (r.Resumed && t == nil && c.Task > 0) // by orders that crossed the report of its end
	case !c.Status.Ended() && (r.Orders.Token != c.Token || (r.Orders.Cancel && t != nil && !c.Cancel)): // it has yet to hear of the call
	case t != nil && c.Cancel:
		c.Cancel = false
		m.call(c, t)
	default:
		m.setChildStatus(c, r.Status)
		*c = Child{
			ID: c.ID, Task: c.Task, Node: c.Node, Place: c.Place, Sent: true, Revivals: c.Revivals, Token: c.Token, Finally: c.Finally,
			Status: c.Status, Spend: c.Spend, syncing: c.syncing,
		}
		if t != nil {
			if t.unblock(); r.Setup && m.Format > 2 {
				t.FailedChild = &Mark{Call: t.Wait.Call, At: len(t.Journal)}
			}
			m.record(t, append([]wire.Value{inline(wire.ChildResult{RunID: c.ID, Code: r.Code, Message: r.Message})}, r.Output...))
		}
	}
	return *c != was
}

// adoptChild takes in a child that was called in a part of the history which a reset has dropped.
func (m *Machine) adoptChild(r Report) *Child {
	replaced := slices.ContainsFunc(m.children, func(other *Child) bool { return other.Place == r.Place && other.Task > 0 })
	c := m.addChild(r.Run)
	c.Place, c.Token, c.Sent, c.Cancel = r.Place, cmp.Or(r.Orders.Token, r.Run), true, replaced || m.live.len() == 0 || m.ending()
	m.setChildStatus(c, Running)
	return c
}

// recheck has the run repeat its orders and its report.
func (m *Machine) recheck() {
	for _, c := range m.children {
		c.Told = Orders{}
	}
	if m.Parent != nil {
		m.Parent.Reported = ""
	}
}

// Gone is the end of a Sync that has no Call, for a child that does not exist.
func Gone(child string) Synced {
	return Synced{Refused: &wire.ChildResult{RunID: child, Code: string(Cancelled), Message: "it no longer exists"}}
}
