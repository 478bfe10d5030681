package machine

import (
	"time"

	"github.com/trellis-flow/trellis/internal/wire"
)

// Verb is what an operator asks of a run.
type Verb string

// The verbs, each with the fields of Command that it reads.
const (
	Pause      Verb = "pause"
	Resume     Verb = "resume"
	Cancel     Verb = "cancel"
	Edit       Verb = "edit"        // Title, BudgetUSD
	Reposition Verb = "position"    // Position
	Rerun      Verb = "rerun"       // Node
	RetryTask  Verb = "retry"       // Task
	MoveTask   Verb = "move"        // Task, Node
	CancelTask Verb = "cancel_task" // Task
)

// Command is an operator's request.
type Command struct {
	// Nonce names the Receipt. A second command with the same nonce is ignored.
	Nonce     string   `json:"nonce,omitempty"`
	Verb      Verb     `json:"verb"`
	Task      string   `json:"task,omitempty"`
	Node      string   `json:"node,omitempty"`
	Title     *string  `json:"title,omitempty"`
	BudgetUSD *float64 `json:"budget_usd,omitempty"`
	Position  float64  `json:"position,omitempty"`
	// Graph is the registered graph, if known, so that a node added since can be named.
	Graph *wire.Graph `json:"graph,omitempty"`
}

// Answer is a person's reply to a Request.
type Answer struct {
	// Nonce is as in Command.
	Nonce   string
	Request string
	Value   wire.Value
	// Misfit says why Value does not fit the request's schema; the driver has checked.
	Misfit string
}

// Refusal classifies a command or an answer that was not carried out.
type Refusal string

// The kinds of refusal.
const (
	NotFound Refusal = "not_found"
	Conflict Refusal = "conflict"
	Invalid  Refusal = "invalid"
)

// Receipt says what became of a command or an answer. A run keeps the newest 256.
type Receipt struct {
	Nonce string `json:"nonce"`
	// Refusal is empty when it was carried out.
	Refusal Refusal `json:"refusal,omitempty"`
	Message string  `json:"message,omitempty"`
	// Task is the task that a retry, move or rerun set going.
	Task string `json:"task,omitempty"`
}

// Apply carries out a command, or refuses it and changes nothing but the receipts.
// It also works on the state of an ended run, which it may reopen: see Finished.
func (m *Machine) Apply(c Command, now time.Time) Receipt {
	if r, ok := m.Receipt(c.Nonce); ok {
		return r
	}
	r := m.apply(c, now)
	m.conclude(now)
	return m.file(c.Nonce, r)
}
