// Package machine holds the rules of a run as a pure state machine: no I/O, no
// clock, no randomness. The Temporal interpreter and graphtest both drive it:
// they perform the activities that Dispatch hands out and report how each ended.
//
// The interpreter replays histories through this code, so a change in what it
// decides must be switched on by State.Format.
package machine

import (
	"time"

	"github.com/trellis-flow/trellis/internal/wire"
)

// State is all that there is to know about a run.
type State struct {
	// Format is the version of this JSON, and of the rules that the run follows.
	Format int `json:"format"`
	Submission
	Created time.Time `json:"created,omitzero"`
	Ended   time.Time `json:"ended,omitzero"`
	// Reopened is when the run last went on after it had ended.
	Reopened time.Time `json:"reopened,omitzero"`

	Paused    bool `json:"paused,omitempty"`
	Cancelled bool `json:"cancelled,omitempty"`
	// Started says that some task has been dispatched.
	Started bool `json:"started,omitempty"`
	// Position orders the runs of a pool, smallest first. It starts as Created in Unix milliseconds.
	Position float64 `json:"position"`
	// NotBefore holds all work back, while that of a terminated execution may still be running.
	NotBefore time.Time `json:"not_before,omitzero"`
	// Spend totals the sessions of the run and its descendants; NodeStats totals each node.
	Spend     Spend                 `json:"spend,omitzero"`
	NodeStats map[string]*NodeStats `json:"node_stats,omitempty"`

	// Tasks is in order of creation. It lacks those that have been archived into Pages.
	Tasks    []*Task `json:"tasks,omitempty"`
	Pages    []Page  `json:"pages,omitempty"`
	LastTask int     `json:"last_task"`
	// Frames holds the open fan-outs, keyed by the task that made each.
	Frames     map[int]*Frame `json:"frames,omitempty"`
	BranchEnds []BranchEnd    `json:"terminals,omitempty"`
	Requests   []*Request     `json:"requests,omitempty"`
	Receipts   []Receipt      `json:"receipts,omitempty"`

	// Entries holds the newest, oldest first, and EntryPages the others. Entered sums up them all.
	Entries    []*Entry    `json:"entries,omitempty"`
	EntryPages []EntryPage `json:"entry_pages,omitempty"`
	Entered    EntryRange  `json:"entered,omitzero"`

	// Signals holds those that no task has taken, oldest first. SignalIDs holds digests of the newest ids.
	Signals   []Signal `json:"signals,omitempty"`
	SignalIDs []string `json:"signal_ids,omitempty"`

	// Children holds the runs that tasks have called, by id. Descendants, in a root, holds the ids of those further down.
	Children    map[string]*Child `json:"children,omitempty"`
	Descendants map[string]bool   `json:"descendants,omitempty"`
	// Epoch changes when an operator has work done again, so that the new tasks get new children.
	Epoch int64 `json:"epoch,omitempty"`

	// Finally is the task of the Finally node for the way in which the run now ends. SkipFinally says that it gets none.
	Finally     int  `json:"finally,omitempty"`
	SkipFinally bool `json:"skip_finally,omitempty"`

	// Change is the workspace's checkout at the run's first checkpoint and at its newest. Changed says that some task has changed files.
	Change  *wire.Change `json:"change,omitempty"`
	Changed bool         `json:"changed,omitempty"`
	// Closing says that the run would have completed but for the last work on its files, and Closed that this has been done.
	// CloseError says why not all of its work is on its branch.
	Closing    bool   `json:"closing,omitempty"`
	Closed     bool   `json:"closed,omitempty"`
	CloseError string `json:"close_error,omitempty"`

	// Phases has the run's own, since Timed, which is later than Created if an earlier release began the run.
	Phases Phases    `json:"phases,omitempty"`
	Timed  time.Time `json:"timed,omitzero"`

	// Noticed is what Notices has last reported, besides requests.
	Noticed Noticed `json:"noticed,omitzero"`

	// LastActivity is the newest activity's ID. Carried holds those that were pending when the state was saved.
	LastActivity int       `json:"last_activity,omitempty"`
	Carried      []Carried `json:"carried,omitempty"`
}

// Submission is what a run starts from.
type Submission struct {
	ID        string     `json:"id"`
	Title     string     `json:"title,omitempty"`
	Workspace string     `json:"workspace,omitempty"`
	Fresh     bool       `json:"fresh,omitempty"`
	BudgetUSD *float64   `json:"budget_usd,omitempty"`
	Input     wire.Value `json:"input,omitzero"`
	Graph     wire.Graph `json:"graph"`
	// Pool is the capped pool whose slots the run's attempts need, if any.
	Pool   string `json:"pool,omitempty"`
	Limits Limits `json:"limits"`
	// Parent is set for a child run.
	Parent *Parent `json:"parent,omitempty"`
	// Worktree and Branch are set if the run has a worktree of its own, in which Workspace lies.
	Worktree string `json:"worktree,omitempty"`
	Branch   string `json:"branch,omitempty"`
	// Origin is set for a fork. Fork is set for its descendants too.
	Origin *Origin    `json:"origin,omitempty"`
	Fork   *wire.Fork `json:"fork,omitempty"`
	// Trigger is set for a run that a schedule or a webhook has started.
	Trigger wire.Trigger `json:"trigger,omitzero"`
	// By is who started it. The first release did not say.
	By string `json:"by,omitempty"`
	// RootBy, in a child, is who started its root.
	RootBy string `json:"root_by,omitempty"`
}

// Limits bound a run. Zero is no bound.
type Limits struct {
	Fanout  int `json:"fanout,omitempty"`
	Nesting int `json:"nesting,omitempty"`
	Tasks   int `json:"tasks,omitempty"`
	// CallDepth bounds the ancestors of a run, and Children the descendants of a root.
	CallDepth int `json:"call_depth,omitempty"`
	Children  int `json:"children,omitempty"`
}

// NodeStats sums up a node's tasks, archived ones included.
type NodeStats struct {
	Tasks map[TaskStatus]int `json:"tasks"`
	Spend Spend              `json:"spend,omitzero"`
	// Last is the node's newest finished task, which is never archived, so that it can be rerun.
	Last int `json:"last,omitempty"`
}

// Page is a JSON array of finished tasks, with numbers from First to Last, in the blob store.
type Page struct {
	Tasks wire.Value `json:"tasks"`
	First int        `json:"first"`
	Last  int        `json:"last"`
	// Sessions counts the manifest rows in the page.
	Sessions int `json:"sessions,omitempty"`
}

// TaskStatus is the state of a task.
type TaskStatus string

// The states of a task.
const (
	TaskReady      TaskStatus = "ready"
	TaskRunning    TaskStatus = "running"
	TaskWaiting    TaskStatus = "waiting"
	TaskDone       TaskStatus = "done"
	TaskDeadLetter TaskStatus = "dead_letter"
	TaskCancelled  TaskStatus = "cancelled"
)

// Live reports whether a task in this state can still move by itself or with an answer.
func (s TaskStatus) Live() bool { return s == TaskReady || s == TaskRunning || s == TaskWaiting }

// Task is one visit of one branch to one node.
type Task struct {
	// N counts from 1 in order of creation; ID spells it for the outside.
	N      int        `json:"n"`
	Node   string     `json:"node"`
	Status TaskStatus `json:"status"`
	// Parent is the task that routed here; Depth counts the hops from the start.
	Parent int `json:"parent,omitempty"`
	Depth  int `json:"depth,omitempty"`
	// Branch lists the fan-outs that the task is inside, outermost first.
	Branch []BranchIndex `json:"branch,omitempty"`
	// Epoch is the run's when the task was created.
	Epoch int64 `json:"epoch,omitempty"`
	// Finally says that the task is one of the Finally node.
	Finally bool `json:"finally,omitempty"`

	Payload wire.Value  `json:"payload,omitzero"`
	Typing  wire.Typing `json:"typing,omitempty"`
	// AcceptLoss says that an operator has let the task read values of which its types have lost a field.
	AcceptLoss bool `json:"accept_loss,omitempty"`
	// Arrivals is a join's payload, and Closes the frame that it came from.
	Arrivals []wire.Arrival `json:"arrivals,omitempty"`
	Closes   int            `json:"closes,omitempty"`

	// Attempt is the number of the current or last attempt, from 1. AttemptStarted is zero unless one is under way.
	Attempt        int       `json:"attempt"`
	AttemptStarted time.Time `json:"attempt_started,omitzero"`
	// Retried counts the retries spent since the task was created or an operator revived it.
	Retried int `json:"retried,omitempty"`
	// Revivals counts an operator's retries. Revived says that the task has not started since the last.
	Revivals int  `json:"revivals,omitempty"`
	Revived  bool `json:"revived,omitempty"`
	// Losses counts the processes lost since the task last made progress, which is to go past Furthest, its furthest durable call.
	Losses    int           `json:"losses,omitempty"`
	Furthest  int           `json:"reach,omitempty"`
	NotBefore time.Time     `json:"not_before,omitzero"`
	Spent     time.Duration `json:"spent,omitempty"`
	// Blocked says why the task cannot go on, for a fault that is the host's. Blocks counts its tries since.
	Blocked string `json:"blocked,omitempty"`
	Blocks  int    `json:"blocks,omitempty"`
	// Unblock is when the try that is under way will count as going on.
	Unblock time.Time `json:"unblock,omitzero"`

	Journal []wire.Record         `json:"journal,omitempty"`
	Once    map[string]wire.Value `json:"once,omitempty"`
	// Parked is where the body waits; Wait is what for, until that is over.
	Parked *Parked `json:"parked,omitempty"`
	Wait   *Wait   `json:"wait,omitempty"`
	// Sessions holds the sessions of every attempt: the task's part of the manifest.
	Sessions []*Session `json:"sessions,omitempty"`
	// LastCall is the attempt's last call for sessions. Again is set from a retry that goes back to one, until the body gets there.
	LastCall *Mark  `json:"last_call,omitempty"`
	Again    *Again `json:"again,omitempty"`
	// FailedChild is its last durable call, if that was of a child which failed for an agent's set-up.
	FailedChild *Mark `json:"failed_child,omitempty"`
	// Words holds what people have said to the sessions of every attempt.
	Words []Word `json:"words,omitempty"`
	// Children holds the ids of the runs that any attempt has called, and ChildSpend their total.
	Children   []string `json:"children,omitempty"`
	ChildSpend Spend    `json:"child_spend,omitzero"`
	// AwaitUntil is the end of the last wait for a signal.
	AwaitUntil time.Time `json:"await_until,omitzero"`
	// Woken says that the task is back from a wait, and so first in line for a slot.
	Woken bool `json:"woken,omitempty"`

	// Changes has an element for each checkout of which the task has a checkpoint.
	Changes []wire.Change `json:"changes,omitempty"`
	// Follows is the last task before it in its branch that changed files, or wholeRun.
	Follows int `json:"follows,omitempty"`
	// Inherited says that the task is an original's, from before a fork. Say is for the first prompts of a forked task.
	Inherited bool       `json:"inherited,omitempty"`
	Say       wire.Value `json:"say,omitzero"`

	// Result is the value that the task ended its branch with or passed on. A fan-out has none.
	Result wire.Value `json:"result,omitzero"`
	// Next names the nodes that the task routed to, each once.
	Next  []string `json:"next,omitempty"`
	Error string   `json:"error,omitempty"`
	// Excused says that a dead letter or a cancellation does not fail the run:
	// a join tolerated it, or an operator moved the task or reran a node before it.
	Excused bool `json:"excused,omitempty"`
	// ExcusedBy is the frame whose join has gone on without the task's branch.
	ExcusedBy int `json:"excused_by,omitempty"`
	// Lost says that an early join cancelled the task.
	Lost bool `json:"lost,omitempty"`
	// Late says that the task, which was set going under format 1, reached a join that had already run.
	Late bool `json:"late,omitempty"`

	Created time.Time `json:"created"`
	Started time.Time `json:"started,omitzero"`
	Ended   time.Time `json:"ended,omitzero"`
	// Dead is the time between Started and Ended in which the task lay dead, until it was retried.
	Dead time.Duration `json:"dead,omitempty"`
	// Phases is for History.
	Phases Phases `json:"phases,omitempty"`

	activities int  // steps and session jobs under way
	slot       bool // whether the task holds one of the pool's slots
	priority   *int // its node's, kept here for ordering
	limit      int  // its node's
	quick      bool // whether its node's tasks may be batched
	unbatched  bool // whether a host has declined a batch of which it was part
	filed      filing
}

// BranchIndex is one branch of one fan-out.
type BranchIndex struct {
	Frame int `json:"frame"`
	Index int `json:"index"`
}

// Parked names a body that waits in some process.
type Parked struct {
	Token string `json:"token"`
	// Host is empty once it has failed to take a step.
	Host string `json:"host,omitempty"`
	// Values is what the body is to be woken with.
	Values []wire.Value `json:"values,omitempty"`
}

// Wait is an effect under way.
type Wait struct {
	Kind wire.Effect `json:"kind,omitempty"`
	// Call, Scope and End go into the result's wire.Record.
	Call  string   `json:"call"`
	Scope string   `json:"scope,omitempty"`
	End   wire.End `json:"end,omitempty"`
	// Until is when the wait ends with no values; zero for never.
	Until time.Time `json:"until,omitzero"`
	// Sessions is the number of sessions, at the end of the task's, that the body waits for.
	Sessions int `json:"sessions,omitempty"`
	// TimeLeft is what remained of the node's Timeout when they were called for.
	TimeLeft *time.Duration `json:"time_left,omitempty"`
	// Key is that of the signal, and Since when the wait began.
	Key   string    `json:"key,omitempty"`
	Since time.Time `json:"since,omitzero"`
	// Child is the id of the run that was called.
	Child string `json:"child,omitempty"`
}

// SessionStatus is the state of a session.
type SessionStatus string

// The states of a session.
const (
	SessionPending   SessionStatus = "pending"
	SessionRunning   SessionStatus = "running"
	SessionWaiting   SessionStatus = "waiting"
	SessionOK        SessionStatus = "ok"
	SessionFailed    SessionStatus = "failed"
	SessionCancelled SessionStatus = "cancelled"
)

// Open reports whether a session in this state has yet to end.
func (s SessionStatus) Open() bool {
	return s == SessionPending || s == SessionRunning || s == SessionWaiting
}

// Session is one agent call, over all the processes that it takes.
type Session struct {
	wire.SessionCall
	Key      string        `json:"key"`
	Attempt  int           `json:"attempt"`
	Status   SessionStatus `json:"status"`
	Progress wire.Progress `json:"progress,omitzero"`
	Result   wire.Value    `json:"result,omitzero"`
	Error    string        `json:"error,omitempty"`
	Created  time.Time     `json:"created"`
	Phases   Phases        `json:"phases,omitempty"`
	// First says that it is of the first call for sessions in its attempt, if the task has a Say.
	First bool `json:"first,omitempty"`

	// Reply is the answer to the session's own question, until it asks another or ends. If it fails with no more
	// Progress.Work than WorkAtReply, its agent may not have had the answer, which then stays for a retry.
	Reply       *wire.Reply `json:"reply,omitempty"`
	WorkAtReply int         `json:"work_at_reply,omitempty"`
	// Interruptions counts all of them; Stalls, those since Stalled, when the session last got work done.
	Interruptions int       `json:"interruptions,omitempty"`
	Stalls        int       `json:"stalls,omitempty"`
	Stalled       time.Time `json:"stalled,omitzero"`
	NotBefore     time.Time `json:"not_before,omitzero"`

	// Setup is as in wire.SessionOutcome.
	Setup bool `json:"setup,omitempty"`
	// Limited says that NotBefore is the end of a usage limit, met at LimitedSince. Slept totals such waits.
	Limited      bool          `json:"limited,omitempty"`
	LimitedSince time.Time     `json:"limited_since,omitzero"`
	Slept        time.Duration `json:"slept,omitempty"`

	// Messages holds what people have sent to it. The running job has been told of the first Told.
	Messages []wire.Message `json:"messages,omitempty"`
	Told     int            `json:"told,omitempty"`
	// Continues is set if a retry has it go on with an earlier attempt's session. Replayed says that it only repeats that one's result.
	Continues *wire.EarlierCall `json:"continues,omitempty"`
	Replayed  bool              `json:"replayed,omitempty"`

	// Permits holds the answers to the running job's permission requests, by request id. Host is where that job runs.
	Permits map[string]wire.Reply `json:"permits,omitempty"`
	Host    string                `json:"host,omitempty"`
}

// Frame is a fan-out whose join has yet to run, or to run again.
type Frame struct {
	// Branch is that of the task that fanned out.
	Branch []BranchIndex `json:"branch,omitempty"`
	// Arrivals has an element per branch, with only its Key until Joins names the join that it reached.
	// One with an Error is a branch that the join does without.
	Arrivals []wire.Arrival `json:"arrivals"`
	Joins    []string       `json:"joins"`
	// Live counts the live tasks inside the frame, at any depth.
	Live  int `json:"live"`
	Depth int `json:"depth"`

	// Join is the one that a branch last reached or, before that, one with a deadline that they are expected to reach.
	Join  string    `json:"join,omitempty"`
	Began time.Time `json:"began,omitzero"`
	// Expired says that the deadline has taken effect. Exempt lists the branches that were set going after it had passed.
	Expired bool  `json:"expired,omitempty"`
	Exempt  []int `json:"exempt,omitempty"`
	// Spared marks the branches that a hold kept from using a result that came in time. The deadline leaves them until SparedUntil.
	Spared      []bool    `json:"spared,omitempty"`
	SparedUntil time.Time `json:"spared_until,omitzero"`
	// Prior is the task of the join, if that has run. It runs again only if the frame has Changed since.
	Prior   int  `json:"prior,omitempty"`
	Changed bool `json:"changed,omitempty"`
	// ExcusedBy is as in Task. Such a frame is kept only in case its branch is done again.
	ExcusedBy int `json:"excused_by,omitempty"`
}

// BranchEnd is the value with which a branch ended.
type BranchEnd struct {
	Branch []BranchIndex `json:"branch,omitempty"`
	Value  wire.Value    `json:"value"`
}
