package protocol

import (
	"time"

	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/wire"
)

// The activity types, with argument and result.
const (
	RunNode      = "RunNode"      // StepCall → StepResult, which is the error's details if it fails
	AgentSession = "AgentSession" // JobCall → JobResult; heartbeats carry a JobBeat
	// RunBatch is a local activity. Record does nothing, and so only brings about a new workflow task.
	RunBatch = "RunBatch" // BatchCall → BatchResult
	Record   = "Record"
	// Reattach stands for a RunNode or an AgentSession that an earlier execution started, under its id.
	// It leaves its heartbeats and its result to the host that has the work.
	Reattach = "Reattach"
	// AwaitHost runs on a WorkflowQueue, and so ends when some host serves the workflow.
	AwaitHost   = "AwaitHost"   // workflow name → host id
	ReleaseBody = "ReleaseBody" // tokens
	// DeliverPermission runs on the HostQueue of a job that waits for a permission.
	DeliverPermission = "DeliverPermission" // machine.Permission
	// Nudge runs on the HostQueue of a job whose session has new messages.
	Nudge        = "Nudge"     // machine.Nudge
	ArchiveTasks = "SealTasks" // ArchiveCall → wire.Value
	// ArchiveEntries is a local activity.
	ArchiveEntries = "ArchiveEntries" // []machine.Entry → wire.Value
	// TellPool sends nothing if the demand names another execution than its own.
	TellPool    = "TellPool"    // PoolCall → the execution's id
	CheckLeases = "CheckLeases" // LeaseCheck → the ids of the executions that have ended
	SyncChild   = "SyncChild"   // machine.Sync → machine.Synced
	CloseFiles  = "CloseFiles"  // wire.Closing → wire.Closed
	// TellParent is tried once as a local activity, and then as an ordinary one.
	TellParent = "TellParent" // ReportCall
)

// ReportCall is TellParent's argument.
type ReportCall struct {
	Parent string         `json:"parent"`
	Report machine.Report `json:"report"`
}

// PermissionRecheck is how long DeliverPermission and Nudge are tried, and how often a job asks in case one was lost.
const PermissionRecheck = 5 * time.Minute

// LostHost is the cause that a task or a session is given for a heartbeat timeout.
const LostHost = "its host stopped answering"

// The types of RunNode's errors.
const (
	ErrorFailed = "Failed"
	ErrorFinal  = "NonRetryable"
	ErrorLost   = "ProcessLost"
)

// CallOptions is the part of an activity's argument that is for the host, not for the body or the agent.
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

// StepCall is RunNode's argument. Its heartbeats are true while the body is the one suspect in its host's own process.
type StepCall struct {
	wire.Step
	CallOptions
}

// StepResult is RunNode's result.
type StepResult struct {
	wire.Outcome
	Refusal
	// Worked is when the host had the activity, by Temporal's clock. The second detail of each heartbeat says the same.
	Worked wire.Interval `json:"worked,omitzero"`
}

// BatchCall is RunBatch's argument. As that of a local activity, it is neither encoded nor stored.
type BatchCall struct {
	Batch *machine.Batch
	// Time is how long the batch may go on starting steps.
	Time time.Duration
	// Heartbeat is as in Tuning.
	Heartbeat time.Duration
	// Expires is when the workflow task times out, after which another host may have run the batch and gone on.
	Expires time.Time
	// Replayed says that the workflow task may have been tried before.
	Replayed bool
	CallOptions
}

// BatchResult is RunBatch's result.
type BatchResult struct {
	machine.BatchResult
	// Execution is as in Refusal.
	Execution string `json:"execution,omitempty"`
	// Failing says that the workflow task has failed so often that the execution is to run no more batches.
	Failing bool `json:"failing,omitempty"`
}

// JobCall is AgentSession's argument.
type JobCall struct {
	wire.SessionJob
	CallOptions
}

// JobBeat is the details of AgentSession's heartbeats. Gauges are read from them, since they add nothing to a history.
type JobBeat struct {
	wire.Progress
	Key string `json:"key,omitempty"`
}

// JobResult is AgentSession's result.
type JobResult struct {
	wire.SessionOutcome
	Refusal
	// Worked is as in StepResult.
	Worked wire.Interval `json:"worked,omitzero"`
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
