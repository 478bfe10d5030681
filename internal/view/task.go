package view

import (
	"encoding/json"
	"time"

	"github.com/trellis-flow/trellis/internal/machine"
)

// Task is one visit of one branch to one node. In a list it has no Payload, Result or Sessions.
type Task struct {
	ID      string             `json:"id"`
	Node    string             `json:"node"`
	Status  machine.TaskStatus `json:"status"`
	Attempt int                `json:"attempt"`
	// Error is the last failure, which a live task is still recovering from.
	Error string `json:"error,omitempty"`
	// Branch holds the task's index in each fan-out that it is inside, outermost first.
	Branch   []int  `json:"branch"`
	ParentID string `json:"parent_id,omitempty"`
	// Next names the nodes that the task routed to.
	Next []string `json:"next,omitempty"`
	// Excused says that a dead letter or a cancellation does not fail the run.
	Excused bool `json:"excused,omitempty"`
	// Late says that the task reached a join that had already run.
	Late bool `json:"late,omitempty"`
	// WakesAt is when a sleep or a back-off ends.
	WakesAt time.Time `json:"wakes_at,omitzero"`
	// SessionCount counts the agent sessions of all attempts. A task with none has no transcript.
	SessionCount int `json:"session_count,omitempty"`
	machine.Spend
	Created time.Time `json:"created_at"`
	Started time.Time `json:"started_at,omitzero"`
	Ended   time.Time `json:"ended_at,omitzero"`

	// Payload is, for a join, an array of Arrival.
	Payload  json.RawMessage `json:"payload,omitempty"`
	Result   json.RawMessage `json:"result,omitempty"`
	Sessions []Session       `json:"sessions,omitempty"`
}

// Arrival is one branch in a join's payload.
type Arrival struct {
	Index    int             `json:"index"`
	Key      json.RawMessage `json:"key,omitempty"`
	Value    json.RawMessage `json:"value,omitempty"`
	FromTask string          `json:"from_task,omitempty"`
	Error    string          `json:"error,omitempty"`
}

// TaskQuery selects tasks. Zero fields select all.
type TaskQuery struct {
	Page
	Node   string
	Status machine.TaskStatus
}

// TaskList is a page of tasks, in order of creation.
type TaskList struct {
	Tasks         []Task `json:"tasks"`
	NextPageToken string `json:"next_page_token"`
}

// Session is one agent call: a row of the manifest.
type Session struct {
	// Key marks the session's chunks in its task's transcript.
	Key     string `json:"key"`
	TaskID  string `json:"task_id"`
	Node    string `json:"node"`
	Attempt int    `json:"attempt"`
	Agent   string `json:"agent"`
	Label   string `json:"label,omitempty"`
	Profile string `json:"profile,omitempty"`
	// SessionID is the agent's own, with which the session can be resumed.
	SessionID     string                `json:"session_id,omitempty"`
	Outcome       machine.SessionStatus `json:"outcome"`
	Error         string                `json:"error,omitempty"`
	Turns         int                   `json:"turns"`
	Interruptions int                   `json:"interruptions,omitempty"`
	machine.Spend
	DurationMS int64     `json:"duration_ms"`
	Created    time.Time `json:"created_at"`
}

// Manifest accounts for a run's agent sessions. Its totals cover the whole run, on every page.
type Manifest struct {
	RunID    string    `json:"run_id"`
	Workflow string    `json:"workflow"`
	Sessions []Session `json:"sessions"`
	// Nodes holds the totals of each node that has spent anything.
	Nodes map[string]machine.Spend `json:"nodes"`
	machine.Spend
	BudgetUSD     *float64 `json:"budget_usd,omitempty"`
	NextPageToken string   `json:"next_page_token"`
}
