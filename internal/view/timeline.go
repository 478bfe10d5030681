package view

import (
	"time"

	"github.com/trellis-flow/trellis/internal/machine"
)

// Timeline says where the time of a run and its descendants went.
type Timeline struct {
	// Started is the time from which its bars count. DurationMS runs to the run's end, or to now.
	Started    time.Time `json:"started_at"`
	DurationMS int64     `json:"duration_ms"`
	// Bars begins with the run's own. Each is followed by those that are part of it.
	Bars []Bar `json:"bars"`
	// OmittedRuns counts the children that are left out, each with its descendants, for the timeline's limits.
	OmittedRuns int `json:"omitted_runs,omitempty"`
}

// Bar is a run, or with a TaskID one of its tasks, or with a Session too one of that task's sessions.
type Bar struct {
	RunID   string `json:"run_id"`
	TaskID  string `json:"task_id,omitempty"`
	Session string `json:"session,omitempty"`
	// Depth counts the bars that it is part of.
	Depth int `json:"depth"`
	// Name is a run's workflow, a task's node or a session's agent. Label is a run's title or a session's label.
	Name   string `json:"name"`
	Label  string `json:"label,omitempty"`
	Branch []int  `json:"branch,omitempty"`
	// Status is a run's, a task's or a session's.
	Status string `json:"status"`
	// CostUSD includes that of its parts.
	CostUSD *float64 `json:"cost_usd,omitempty"`
	StartMS int64    `json:"start_ms"`
	// Phases follow one another with no gap.
	Phases []Phase `json:"phases"`
}

// Phase is a stretch of time in which a bar did one thing.
type Phase struct {
	Kind       machine.PhaseKind `json:"kind"`
	DurationMS int64             `json:"duration_ms"`
}
