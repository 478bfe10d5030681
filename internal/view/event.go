package view

import (
	"slices"
	"strings"
)

// EventType says what kind of thing has changed.
type EventType string

// The types of Event, each with the fields that it sets.
const (
	// EventRun sets RunID, Workflow and Status, which is the run's or StatusDeleted.
	EventRun EventType = "run"
	// EventTask sets RunID and Node: one or more tasks of that node have changed.
	EventTask EventType = "task"
	// EventRequest sets RunID, RequestID and Status, which is StatusOpen or StatusClosed.
	EventRequest EventType = "request"
	// EventPool sets Pool.
	EventPool EventType = "pool"
	// EventWorkflow sets Workflow and Status, which is StatusAdded, StatusReplaced, StatusRemoved or StatusErrorChanged.
	EventWorkflow EventType = "workflow"
	// EventResync says that events were missed, so that everything must be read again.
	EventResync EventType = "resync"
)

// The values of Event.Status, besides the states of a run.
const (
	StatusDeleted  = "deleted"
	StatusOpen     = "open"
	StatusClosed   = "closed"
	StatusAdded    = "added"
	StatusReplaced = "replaced"
	StatusRemoved  = "removed"
	// StatusErrorChanged is about a Workflow's ReloadError or, with no workflow, the list's LoadErrors.
	StatusErrorChanged = "error_changed"
)

// Event is a hint that something has changed and is worth reading again.
// Changes in quick succession may give one event.
type Event struct {
	// ID resumes a stream after this event.
	ID        string    `json:"id"`
	Type      EventType `json:"type"`
	RunID     string    `json:"run_id,omitempty"`
	Node      string    `json:"node,omitempty"`
	RequestID string    `json:"request_id,omitempty"`
	Workflow  string    `json:"workflow,omitempty"`
	Pool      string    `json:"pool,omitempty"`
	Status    string    `json:"status,omitempty"`
	// Ancestors holds the ids of a child run's ancestors, with spaces between.
	Ancestors string `json:"-"`
}

// Concerns reports whether the event is about a run or one of its descendants.
func (e Event) Concerns(run string) bool {
	return e.RunID == run || slices.Contains(strings.Fields(e.Ancestors), run)
}

// The names of the server-sent events in a transcript.
const (
	// StreamChunk carries a Chunk.
	StreamChunk = "chunk"
	// StreamEnd is the last event: the reader has all that it asked for.
	StreamEnd = "end"
	// StreamError carries an Error, and is the last event of a stream that broke.
	StreamError = "failure"
)
