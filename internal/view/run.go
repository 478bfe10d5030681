package view

import (
	"encoding/json"
	"time"

	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/wire"
)

// Submission asks for a run.
type Submission struct {
	Input json.RawMessage `json:"input,omitempty"`
	Title string          `json:"title,omitempty"`
	// Workspace is a directory on the host; the host's working directory by default.
	Workspace string `json:"workspace,omitempty"`
	// ID makes the submission safe to repeat. One is made up if it is empty.
	ID        string   `json:"id,omitempty"`
	BudgetUSD *float64 `json:"budget_usd,omitempty"`
	Fresh     bool     `json:"fresh,omitempty"`
	// Worktree gives the run a git worktree and a branch of its own, from the workspace's HEAD.
	Worktree bool `json:"worktree,omitempty"`
}

// Run is a run without its tasks. In a list it has no Input and no Output.
type Run struct {
	ID        string            `json:"id"`
	Workflow  string            `json:"workflow"`
	Version   string            `json:"version"`
	Title     string            `json:"title"`
	Status    machine.RunStatus `json:"status"`
	Workspace string            `json:"workspace,omitempty"`
	Input     json.RawMessage   `json:"input,omitempty"`
	// Output is set once the run has completed, and Error once it has failed.
	Output json.RawMessage `json:"output,omitempty"`
	Error  *Failure        `json:"error,omitempty"`
	// Unregistered says that no host serves the run's workflow.
	Unregistered bool `json:"unregistered"`
	Spend
	BudgetUSD *float64 `json:"budget_usd,omitempty"`
	// OverBudget says that the run is paused until its budget is raised.
	OverBudget bool   `json:"over_budget,omitempty"`
	Pool       string `json:"pool,omitempty"`
	// Blocked says why some of the run's work waits, for a fault that is not its own, such as a full blob store.
	Blocked string `json:"blocked,omitempty"`
	// LimitedUntil is the first end of a usage limit that one of its sessions waits for.
	LimitedUntil time.Time `json:"limited_until,omitzero"`
	// Sessions counts those whose agents are running. A list leaves it out, and what they have spent so far.
	Sessions int `json:"running_sessions,omitempty"`
	// Nodes names up to eight nodes that have live tasks.
	Nodes []string `json:"nodes"`
	// Parent is set for a child run. HeldBy is the ancestor for whose pause or budget it is paused.
	Parent *Parent `json:"parent,omitempty"`
	HeldBy string  `json:"held_by,omitempty"`
	// Children counts the runs that this one has called. Spend includes them.
	Children int `json:"children,omitempty"`
	// UnreadSignals counts those that no Await has taken.
	UnreadSignals int `json:"unread_signals,omitempty"`
	// Ending is how a running run will end, once its Finally node is done. FinallyError says why that node failed.
	Ending       machine.RunStatus `json:"ending,omitempty"`
	FinallyError string            `json:"finally_error,omitempty"`
	// Branch is set for a run in a worktree of its own, and ForkedFrom for a fork.
	Branch     string  `json:"branch,omitempty"`
	ForkedFrom *Parent `json:"forked_from,omitempty"`
	// By is who started the run. One that the first release started has none.
	By string `json:"by,omitempty"`
	// Schedule is set if one started the run. Webhook and Delivery are, if a delivery did.
	Schedule string `json:"schedule,omitempty"`
	Webhook  string `json:"webhook,omitempty"`
	Delivery string `json:"delivery,omitempty"`
	// Tolerated counts the dead tasks without whose branches a join has gone on. A list leaves it out.
	Tolerated int `json:"tolerated,omitempty"`
	// Requests counts the open questions, its descendants' included; Tasks, all tasks so far.
	Requests int       `json:"requests"`
	Tasks    int       `json:"tasks"`
	Created  time.Time `json:"created_at"`
	Ended    time.Time `json:"ended_at,omitzero"`
	// TemporalURL is the run's page in Temporal's Web UI, if the host knows of one.
	TemporalURL string `json:"temporal_url,omitempty"`
}

// StartedBy says in words who or what started the run, if that is known.
func (r Run) StartedBy() string {
	switch {
	case r.Schedule != "" && r.By != "" && r.By != "schedule:"+r.Schedule:
		return r.By + ", from schedule " + r.Schedule
	case r.Schedule != "":
		return "schedule " + r.Schedule
	case r.Webhook != "":
		return "webhook " + r.Webhook + ", delivery " + r.Delivery
	}
	return r.By
}

// Parent is the task from which a run came: that which called a child, or at which a fork began.
type Parent struct {
	RunID  string `json:"run_id"`
	TaskID string `json:"task_id"`
}

// Failure says why a run failed.
type Failure struct {
	Code    string `json:"code"`
	Message string `json:"message"`
	// TaskID is the task to retry, if one is to blame.
	TaskID string `json:"task_id,omitempty"`
}

// Page selects a part of a list. The zero Page is the first, at the list's default size.
type Page struct {
	Limit int
	// Token is the NextPageToken of the page before.
	Token string
}

// RunQuery selects runs. Zero fields select all, but a query with no field set leaves child runs out.
type RunQuery struct {
	Page
	// Status selects the runs in any of these states.
	Status   []machine.RunStatus
	Workflow string
	// Text is looked for, ignoring case, in the id, the title and the workflow's name.
	Text     string
	IDPrefix string
	// Workspace is an absolute path. The first release ignores it.
	Workspace string
	// Parent selects one run's children.
	Parent string
	// ForkedFrom selects one run's forks.
	ForkedFrom string
}

// RunList is a page of runs: open ones first, newest first, then the others as they ended, latest first.
type RunList struct {
	Runs          []Run  `json:"runs"`
	NextPageToken string `json:"next_page_token"`
}

// Edit changes the fields of a run that are not nil.
type Edit struct {
	Title     *string  `json:"title,omitempty"`
	BudgetUSD *float64 `json:"budget_usd,omitempty"`
}

// NodeChoice names the node to rerun.
type NodeChoice struct {
	Node string `json:"node"`
	// ID makes the command safe to repeat.
	ID string `json:"id,omitempty"`
}

// Retry says how to retry a task.
type Retry struct {
	// AcceptLoss lets it go on without the stored fields that its types no longer have.
	AcceptLoss bool `json:"accept_loss,omitempty"`
	// Say has the task go back only to its last agent call, whose session goes on with these words. Session is as in Message.
	Say     *string `json:"say,omitempty"`
	Session string  `json:"session,omitempty"`
}

// RetryRun says which of a run's tasks to retry, besides those that keep it from completing.
type RetryRun struct {
	// Tolerated includes those without whose branches a join has gone on.
	Tolerated bool `json:"tolerated,omitempty"`
	// AcceptLoss is as in Retry.
	AcceptLoss bool `json:"accept_loss,omitempty"`
}

// Cancellation says how to cancel a run.
type Cancellation struct {
	// Force skips the Finally node, or cuts it short, in the run and its descendants.
	Force bool `json:"force,omitempty"`
}

// Signal is a value for an Await of its key.
type Signal struct {
	Key   string          `json:"key"`
	Value json.RawMessage `json:"value,omitempty"`
	// ID makes the signal safe to repeat.
	ID string `json:"id,omitempty"`
}

// Signalled says that a run has a signal.
type Signalled struct {
	RunID string `json:"run_id"`
	Key   string `json:"key"`
	// TaskID is the task that was waiting for it. With none, the run keeps it.
	TaskID string `json:"task_id,omitempty"`
	// Duplicate says that it was dropped, since its id had been seen.
	Duplicate bool `json:"duplicate,omitempty"`
}

// Move names the node to move a task to.
type Move struct {
	Node string `json:"node"`
	// AcceptLoss drops the payload's fields that the node's type lacks.
	AcceptLoss bool `json:"accept_loss,omitempty"`
	// ID makes the command safe to repeat.
	ID string `json:"id,omitempty"`
}

// Position is a place in a pool's queue; 0 is the front.
type Position struct {
	Index *int `json:"index"`
}

// Acted is a run after an operator's verb.
type Acted struct {
	Run
	// TaskID is the task that a retry, a move or a rerun set going.
	TaskID string `json:"task_id,omitempty"`
	// Retried counts the tasks that a retry of the run set going, of which TaskID is the first.
	Retried int `json:"retried,omitempty"`
	// Warning says what the verb has left as it was, where that may surprise.
	Warning string `json:"warning,omitempty"`
}

// RunGraph is the graph that a run follows, with the state of each node.
type RunGraph struct {
	Workflow string    `json:"workflow"`
	Version  string    `json:"version"`
	Start    string    `json:"start"`
	Nodes    []RunNode `json:"nodes"`
}

// RunNode is a node within one run.
type RunNode struct {
	Node
	// Tasks counts the node's tasks by state.
	Tasks map[machine.TaskStatus]int `json:"tasks"`
	// Tolerated and Replaced count those of its dead letters that are no longer failures: a join has gone on
	// without their branch, or a rerun or a move has taken their place.
	Tolerated int `json:"tolerated,omitempty"`
	Replaced  int `json:"replaced,omitempty"`
	// LastTaskID is the node's newest task that is done.
	LastTaskID string `json:"last_task_id,omitempty"`
	// Arrived of Expected branches have reached a join that has yet to run.
	Arrived  int `json:"arrived,omitempty"`
	Expected int `json:"expected,omitempty"`
	Spend
}

// Log is a page of a run's work log, oldest first.
type Log struct {
	Entries       []LogEntry `json:"entries"`
	NextPageToken string     `json:"next_page_token"`
	// Cursor is a page token for what follows these entries, even if that has yet to be written.
	Cursor string `json:"cursor"`
}

// LogEntry is one line of a run's work log.
type LogEntry struct {
	Time    time.Time   `json:"time"`
	Task    string      `json:"task_id,omitempty"`
	Node    string      `json:"node,omitempty"`
	Attempt int         `json:"attempt,omitempty"`
	Source  wire.Source `json:"source"`
	// By is who did what the line tells of, if its Source is a person.
	By   string `json:"by,omitempty"`
	Text string `json:"text"`
}
