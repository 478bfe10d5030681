package protocol

import (
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/wire"
)

// The activity types, with argument and result.
const (
	RunNode      = "RunNode"      // StepCall → StepResult, which is the error's details if it fails
	AgentSession = "AgentSession" // JobCall → JobResult; heartbeats carry a wire.Progress
	// AwaitHost runs on a WorkflowQueue, and so ends when some host serves the workflow.
	AwaitHost    = "AwaitHost"   // workflow name → host id
	ReleaseBody  = "ReleaseBody" // tokens
	ArchiveTasks = "SealTasks"   // ArchiveCall → wire.Value
	// TellPool sends nothing if the demand names another execution than its own.
	TellPool    = "TellPool"    // PoolCall → the execution's id
	CheckLeases = "CheckLeases" // LeaseCheck → the ids of the executions that have ended
)

// The types of RunNode's errors.
const (
	ErrorFailed = "Failed"
	ErrorFinal  = "NonRetryable"
	ErrorLost   = "ProcessLost"
)

// CallOptions says under what conditions an activity may do its work.
type CallOptions struct {
	// Lease is the execution to which a pool granted the task's slot. After a
	// reset that is no longer the activity's own, and the slot is void.
	Lease string `json:"lease,omitempty"`
	// Compact asks for even small values to be stored by reference, as the run holds so many.
	Compact bool `json:"crowded,omitempty"`
}

// Refusal says why an activity did no work.
type Refusal struct {
	// UnservedBy is the id of a host that does not serve the workflow.
	UnservedBy string `json:"unserved_by,omitempty"`
	// Execution is the activity's own, when the lease names another.
	Execution string `json:"execution,omitempty"`
}

// StepCall is RunNode's argument. Its heartbeats carry the attempt's number.
type StepCall struct {
	wire.Step
	CallOptions
}

// StepResult is RunNode's result.
type StepResult struct {
	wire.Outcome
	Refusal
}

// JobCall is AgentSession's argument.
type JobCall struct {
	wire.SessionJob
	CallOptions
}

// JobResult is AgentSession's result.
type JobResult struct {
	wire.SessionOutcome
	Refusal
}

// ArchiveCall is ArchiveTasks' argument.
type ArchiveCall struct {
	Tasks []*machine.Task `json:"tasks"`
}

// PoolCall is TellPool's argument.
type PoolCall struct {
	Pool    string       `json:"pool"`
	Request LeaseRequest `json:"demand"`
}

// LeaseCheck is CheckLeases' argument.
type LeaseCheck struct {
	Executions []Execution `json:"executions"`
	Tuning     Tuning      `json:"tuning"`
}

// Execution names one Temporal execution of a run.
type Execution struct {
	Run string `json:"run"`
	ID  string `json:"id"`
}
