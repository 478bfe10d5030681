package view

import (
	"encoding/json"
	"time"

	"github.com/trellis-flow/trellis/internal/wire"
)

// Request is an open question or permission request.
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
}

// RequestQuery selects open requests.
type RequestQuery struct {
	Page
	// Run is a run's id, or empty for all runs.
	Run string
}

// RequestList is a page of requests: those of the newest run first, and each run's oldest first.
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
