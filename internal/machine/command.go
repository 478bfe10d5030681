package machine

import (
	"fmt"
	"slices"
	"time"

	"github.com/trellis-flow/trellis/internal/wire"
)

// Verb is what an operator asks of a run.
type Verb string

// The verbs, each with the fields of Command that it reads.
const (
	Pause      Verb = "pause"
	Resume     Verb = "resume"
	Cancel     Verb = "cancel"      // Force
	Edit       Verb = "edit"        // Title, BudgetUSD
	Reposition Verb = "position"    // Position, Index
	Rerun      Verb = "rerun"       // Node
	RetryTask  Verb = "retry"       // Task, AcceptLoss
	RetrySay   Verb = "retry_say"   // Task, AcceptLoss, Session, Text
	Steer      Verb = "steer"       // Task, Session, Text, Interrupt
	MoveTask   Verb = "move"        // Task, Node, AcceptLoss
	CancelTask Verb = "cancel_task" // Task
	RetryRun   Verb = "retry_run"   // Tolerated, AcceptLoss

	// Hosts send the last two. Recheck follows a termination or a reset somewhere in the run's tree.
	Recheck Verb = "recheck"
	// Enlist counts a descendant against its root's limit.
	Enlist Verb = "enlist" // Run, Limits
)

// Command is an operator's request.
type Command struct {
	// Nonce names the Receipt. A second command with the same nonce is ignored.
	Nonce string `json:"nonce,omitempty"`
	// By is who gives it.
	By        string   `json:"by,omitempty"`
	Verb      Verb     `json:"verb"`
	Task      string   `json:"task,omitempty"`
	Node      string   `json:"node,omitempty"`
	Title     *string  `json:"title,omitempty"`
	BudgetUSD *float64 `json:"budget_usd,omitempty"`
	Position  float64  `json:"position,omitempty"`
	// Index is the place in the queue that Position stands for.
	Index *int `json:"index,omitempty"`
	// AcceptLoss lets the task go on without the fields for which its types have no place.
	AcceptLoss bool `json:"accept_loss,omitempty"`
	// Force cuts the Finally node short, here and in the run's descendants.
	Force bool `json:"force,omitempty"`
	// Tolerated includes the tasks that a join has tolerated.
	Tolerated bool   `json:"tolerated,omitempty"`
	Run       string `json:"run,omitempty"`
	// Session picks one of a task's: by its key, its id, its label or its agent's name. Text is a JSON string for it.
	Session   string     `json:"session,omitempty"`
	Text      wire.Value `json:"text,omitzero"`
	Interrupt bool       `json:"interrupt,omitempty"`
	// Graph is the registered graph, if known, so that a node added since can be named.
	Graph *wire.Graph `json:"graph,omitempty"`
	// Limits are the host's, so that a task can be retried after one is raised.
	Limits *Limits `json:"limits,omitempty"`
}

// Answer is a person's reply to a Request.
type Answer struct {
	// Nonce and By are as in Command.
	Nonce   string
	By      string
	Request string
	Value   wire.Value
	// Problem says why Value does not fit the request's schema; the driver has checked.
	Problem string
}

// Refusal classifies a command or an answer that was not carried out.
type Refusal string

// The kinds of refusal.
const (
	NotFound  Refusal = "not_found"
	Conflict  Refusal = "conflict"
	Invalid   Refusal = "invalid"
	Forbidden Refusal = "forbidden"
)

// Receipt says what became of a command or an answer. A run keeps the newest 256.
type Receipt struct {
	Nonce string `json:"nonce,omitempty"`
	// Refusal is empty when it was carried out. A Message is then a warning.
	Refusal Refusal `json:"refusal,omitempty"`
	Message string  `json:"message,omitempty"`
	// Task is the task that a retry, move or rerun set going, or that took a signal.
	Task string `json:"task,omitempty"`
	// Session is the key of the one that has stored a message.
	Session string `json:"session,omitempty"`
	// Retried counts the tasks of a RetryRun.
	Retried int `json:"retried,omitempty"`
	// Duplicate says that a signal's id had been seen.
	Duplicate bool `json:"duplicate,omitempty"`
}

// Apply carries out a command, or refuses it and changes nothing but the receipts.
// It also works on the state of an ended run, which it may reopen: see Finished.
func (m *Machine) Apply(c Command, now time.Time) Receipt {
	if r, ok := m.Receipt(c.Nonce); ok {
		return r
	}
	worth := m.worthAnEntry(c)
	r := m.apply(c, now)
	if worth && r.Refusal == "" {
		m.enterCommand(c, r, now)
	}
	m.conclude(now)
	return m.keepReceipt(c.Nonce, r)
}

func (m *Machine) apply(c Command, now time.Time) Receipt {
	status := m.Status()
	switch c.Verb {
	case Pause:
		if m.ending() {
			return m.refuseWhileEnding("pause it")
		}
		if status.Ended() || m.Paused {
			return m.wrongState("pause", "queued, running or waiting")
		}
		m.Paused = true
	case Resume:
		if status.Ended() {
			return refuse(Conflict, "cannot resume run %s: it has ended as %s; retry a task or rerun a node to reopen it", m.ID, status)
		}
		if status != Paused {
			return m.wrongState("resume", "paused")
		}
		if by := m.inherited().HeldBy; !m.Paused && by != "" {
			return refuse(Conflict, "run %s is held by run %s, which is paused or has spent its budget; resume that one, or raise its budget_usd", m.ID, by)
		}
		if !m.Paused {
			return refuse(Conflict, "run %s has spent its budget of $%g; raise budget_usd to go on", m.ID, *m.BudgetUSD)
		}
		m.Paused = false
	case Cancel:
		if status.Ended() && (!c.Force || m.Finished()) {
			return m.wrongState("cancel", openStates)
		}
		m.cancel(c.Force, now)
	case Edit:
		return m.edit(c)
	case Reposition:
		if status.Ended() {
			return m.wrongState("reorder", openStates)
		}
		m.Position = c.Position
	case Rerun:
		return m.rerun(c, now)
	case RetryTask, RetrySay, Steer, MoveTask, CancelTask:
		return m.applyToTask(c, now)
	case RetryRun:
		return m.retryRun(c, now)
	case Recheck:
		m.recheck()
	case Enlist:
		return m.enlist(c)
	default:
		return refuse(Invalid, "unknown command %q; this host may be older than the one that sent it", c.Verb)
	}
	return Receipt{}
}

const openStates = "queued, running, waiting or paused"

func (m *Machine) wrongState(action, allowed string) Receipt {
	return refuse(Conflict, "cannot %s run %s: its status is %s, and must be %s", action, m.ID, m.Status(), allowed)
}

func (m *Machine) edit(c Command) Receipt {
	if c.BudgetUSD != nil && *c.BudgetUSD < 0 {
		return refuse(Invalid, "budget_usd is %g; it cannot be negative", *c.BudgetUSD)
	}
	if c.Title != nil {
		m.Title = *c.Title
	}
	if c.BudgetUSD != nil {
		m.BudgetUSD = c.BudgetUSD
	}
	return Receipt{}
}

// Terminate brings the state of a run that Temporal ended by force into line: it reads cancelled.
// If it had work under way, none starts again until that has had windDown in which to stop.
func (m *Machine) Terminate(now time.Time, windDown time.Duration) {
	for t := range m.live.all() {
		if t.Status == TaskRunning || (t.Wait != nil && t.Wait.Kind == wire.EffectSessions) {
			m.NotBefore = now.Add(windDown)
		}
	}
	m.Carried, m.Cancelled, m.SkipFinally, m.Closing = nil, true, true, false
	if m.inFinally() {
		m.end(m.live.first(), TaskCancelled, "terminated with its run", now)
	}
	m.cancel(false, now)
	m.conclude(now)
}

// cancel leaves a run that is ending as it is, but for what force cuts short.
func (m *Machine) cancel(force bool, now time.Time) {
	if force {
		m.SkipFinally = true
		for _, c := range m.children {
			c.Force = true
		}
	}
	switch {
	case m.ending() && !force:
		return
	case m.inFinally():
		m.end(m.live.first(), TaskCancelled, "cut short by a forced cancel", now)
	case m.live.len() > 0:
		m.Cancelled = true
		m.withdrawRequests(func(*Request) bool { return true }, now)
		for _, t := range slices.Backward(slices.Collect(m.live.all())) {
			journal := t.Journal
			m.stop(t, TaskCancelled, "cancelled with its run", now)
			if m.Parent != nil && m.Parent.Stopped { // the parent's next call goes on from here, and pays for nothing twice
				t.Journal = journal
			}
		}
	}
	m.cancelChildren(func(*Child) bool { return true })
}

// keptReceipts is far more than can arrive between a sender's signal and its query.
const keptReceipts = 256

// Receipt returns what became of the command or answer with this nonce.
func (m *Machine) Receipt(nonce string) (Receipt, bool) {
	if i := slices.IndexFunc(m.Receipts, func(r Receipt) bool { return r.Nonce == nonce }); i >= 0 {
		return m.Receipts[i], true
	}
	return Receipt{}, false
}

func (m *Machine) keepReceipt(nonce string, r Receipt) Receipt {
	if r.Nonce = nonce; nonce != "" {
		m.Receipts = append(m.Receipts[max(0, len(m.Receipts)+1-keptReceipts):], r)
	}
	return r
}

func refuse(kind Refusal, format string, args ...any) Receipt {
	return Receipt{Refusal: kind, Message: fmt.Sprintf(format, args...)}
}
