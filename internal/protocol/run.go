// Package protocol names what travels through Temporal: workflow and activity
// types, task queues, signals, queries and search attributes, with their
// arguments. All of it is stored in histories, so none of it changes.
package protocol

import (
	"encoding/json"
	"errors"
	"net/url"
	"time"

	"go.temporal.io/sdk/temporal"

	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/wire"
)

// RunWorkflow is the type of the interpreter. It takes a Start, and its Workflow Id is the run's id.
const RunWorkflow = "trellis.Run"

// SharedQueue is polled by every host, for interpreters and for first tries of activities.
const SharedQueue = "trellis"

// WorkflowQueue is polled by the hosts that serve a workflow.
func WorkflowQueue(name string) string { return "trellis-flow-" + url.PathEscape(name) }

// HostQueue is polled by one host.
func HostQueue(id string) string { return "trellis-host-" + id }

// Start is the interpreter's argument.
type Start struct {
	// State has no tasks for a new run. Its format makes a host that is too old leave the run to another.
	State *machine.State `json:"state,omitempty"`
	// Submission stands for the State of a new run of format 1.
	Submission *machine.Submission `json:"submission,omitempty"`
	Tuning     Tuning              `json:"tuning"`
}

// ErrNoRun is the error for a workflow that was started with neither a State nor a Submission.
var ErrNoRun = errors.New("a run must be submitted through Trellis")

// Machine returns the run as its execution, which started then, finds it.
func (s Start) Machine(started time.Time) (*machine.Machine, error) {
	switch {
	case s.Submission != nil:
		return machine.Begin(&machine.State{Format: 1, Submission: *s.Submission}, started), nil
	case s.State == nil:
		return nil, ErrNoRun
	case s.State.LastTask == 0 && s.State.Readable() == nil:
		return machine.Begin(s.State, started), nil
	}
	return machine.Restore(s.State)
}

// Tuning holds the host's settings that the interpreter needs.
type Tuning struct {
	// Heartbeat is how long a silent host is taken to be alive.
	Heartbeat time.Duration `json:"heartbeat"`
	// HistoryEvents, if set, makes a run continue as new at this many events, sooner than Temporal suggests.
	HistoryEvents int `json:"history_events,omitempty"`
}

// Final is how an execution closes: its result if the run completed, and the
// details of its error if the run failed or was cancelled. A terminated
// execution has none, but still answers queries.
type Final struct {
	// Output is the run's output when that is small, for readers of Temporal's own tools.
	Output json.RawMessage `json:"output,omitempty"`
	State  *machine.State  `json:"state"`
}

// The signals of a run.
const (
	SignalAnswer  = "answer"  // Answer
	SignalCommand = "command" // Command
	SignalSession = "session" // SessionSignal
	SignalBlocked = "blocked" // Blocked
	SignalSignal  = "signal"  // Signal
	SignalOrders  = "orders"  // Orders
	SignalReport  = "report"  // machine.Report
)

// Signal is a value for graph.Await. From Temporal's own tools it has only Key, Value and ID.
type Signal struct {
	Key   string          `json:"key"`
	Value json.RawMessage `json:"value,omitempty"`
	ID    string          `json:"id,omitempty"`
	// Stored, Nonce and By are as in Answer.
	Stored wire.Value `json:"stored,omitzero"`
	Nonce  string     `json:"nonce,omitempty"`
	By     string     `json:"by,omitempty"`
}

// Orders is a parent's message to an open child.
type Orders struct {
	Parent machine.Parent `json:"parent"`
	// Host brings the graph and the limits with which the child would be reopened.
	Host machine.Command `json:"host,omitzero"`
}

// Blocked says why a running activity waits, or with no Reason that it goes on.
type Blocked struct {
	Activity string `json:"activity"`
	Reason   string `json:"reason,omitempty"`
}

// Command is an operator's request to one execution. A reset sends the signals that followed
// its point again, and a cancel or a move among them must not hit the new execution.
type Command struct {
	machine.Command
	Execution string `json:"execution"`
}

// Answer is a person's reply. From Temporal's own tools it has only Request and Value.
type Answer struct {
	Request string          `json:"request"`
	Value   json.RawMessage `json:"value,omitempty"`
	// Stored stands for a large Value that the sender has checked and stored.
	Stored wire.Value `json:"stored,omitzero"`
	// Nonce names the receipt.
	Nonce string `json:"nonce,omitempty"`
	// By is who answers. It counts only with a Nonce, which every host sends.
	By string `json:"by,omitempty"`
}

// SessionSignal is sent by a running session job.
type SessionSignal struct {
	Key      string        `json:"key"`
	Progress wire.Progress `json:"progress,omitzero"`
	// Permit opens a permission request under Nonce; a Nonce with no Permit withdraws it.
	Nonce  string         `json:"nonce,omitempty"`
	Permit *wire.Question `json:"permit,omitempty"`
	// Host is where DeliverPermission and Nudge find the job.
	Host string `json:"host,omitempty"`
}

// The queries of a run, with argument and result.
const (
	QuerySummary  = "summary"  // → machine.Summary
	QueryDetail   = "detail"   // → machine.Detail
	QueryTasks    = "tasks"    // machine.TaskQuery → machine.TaskList
	QueryRequests = "requests" // machine.RequestQuery → []machine.Request
	QueryEntries  = "entries"  // machine.EntryQuery → machine.EntryList
	QueryChildren = "children" // → their ids, in order
	QueryReceipt  = "receipt"  // nonce → *machine.Receipt, nil if unknown
	QueryPermit   = "permit"   // nonce → *wire.Reply, nil while open
	QueryMessages = "messages" // a running session's key → []wire.Message
	QueryBudget   = "budget"   // a child's id → machine.Budget
	QueryState    = "state"    // → machine.State; for a terminated run, which has no Final
)

// MemoSummary is the memo key of a run's machine.Summary. The interpreter
// writes it when the status, title, cost, budget, position or number of open
// requests changes, among others, so Nodes and Tasks may be out of date while the run is running.
const MemoSummary = "trellis"

// The search attributes of a run, written with its memo.
var (
	AttrWorkflow = temporal.NewSearchAttributeKeyKeyword("TrellisWorkflow")
	AttrStatus   = temporal.NewSearchAttributeKeyKeyword("TrellisStatus")
	// AttrAsking is true while the run has an open request.
	AttrAsking = temporal.NewSearchAttributeKeyBool("TrellisAsking")
)

// Attributes returns the search attributes that describe s.
func Attributes(s machine.Summary) []temporal.SearchAttributeUpdate {
	return []temporal.SearchAttributeUpdate{
		AttrWorkflow.ValueSet(s.Workflow), AttrStatus.ValueSet(string(s.Status)), AttrAsking.ValueSet(s.Requests > 0),
	}
}
