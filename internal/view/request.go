package view

import (
	"encoding/json"
	"time"

	"github.com/trellis-flow/trellis/internal/wire"
)

// Request is a question or a permission request.
type Request struct {
	ID       string    `json:"id"`
	RunID    string    `json:"run_id"`
	RunTitle string    `json:"run_title,omitempty"`
	Workflow string    `json:"workflow"`
	TaskID   string    `json:"task_id"`
	Node     string    `json:"node"`
	Prompt   string    `json:"prompt"`
	Mode     wire.Mode `json:"mode"`
	Options  []string  `json:"options"`
	// Schema is the JSON Schema that an answer must fit.
	Schema json.RawMessage `json:"schema"`
	// Detail is the tool call that a permission is about.
	Detail json.RawMessage `json:"detail,omitempty"`
	// Session is the key of the agent session that asks, if one does.
	Session  string    `json:"session,omitempty"`
	Created  time.Time `json:"created_at"`
	Deadline time.Time `json:"deadline,omitzero"`
	// Changes is set if the question follows changes to files.
	Changes *Changes `json:"changes,omitempty"`
	// Approvers, if set, are the only ones who may answer.
	Approvers []string `json:"approvers,omitempty"`
	// CannotAnswer says, in a sentence, why the caller may not answer an open request. It is empty if they may.
	CannotAnswer string `json:"cannot_answer,omitempty"`
	Closed
}

// Closed says how a request has closed. It is zero for one that is open.
type Closed struct {
	Outcome  wire.Closure `json:"outcome,omitempty"`
	ClosedAt time.Time    `json:"closed_at,omitzero"`
	// By and Value are set if it was answered.
	By    string          `json:"by,omitempty"`
	Value json.RawMessage `json:"value,omitempty"`
}

// RequestQuery selects requests.
type RequestQuery struct {
	Page
	// Run is a run's id, or empty for all runs.
	Run string
	// Closed asks for a run's closed requests in place of the open ones.
	Closed bool
}

// RequestList is a page of requests. Of open ones, the newest run's come first, and each run's oldest first.
// Of closed ones, a run's come in the order in which they closed, and before its children's.
type RequestList struct {
	Requests      []Request `json:"requests"`
	NextPageToken string    `json:"next_page_token"`
}

// Answer is a person's reply to a Request.
type Answer struct {
	Value json.RawMessage `json:"value"`
}

// Answered confirms that an answer has been recorded.
type Answered struct {
	ID    string `json:"id"`
	RunID string `json:"run_id"`
}
