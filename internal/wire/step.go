package wire

import (
	"encoding/json"
	"time"
)

// TaskRef identifies one attempt of one task.
type TaskRef struct {
	Run       string `json:"run"`
	Workflow  string `json:"workflow"`
	Task      string `json:"task"`
	Node      string `json:"node"`
	Attempt   int    `json:"attempt"`
	Workspace string `json:"workspace,omitempty"`
	// Fresh says that the run was submitted to start over, not to continue earlier runs.
	Fresh bool `json:"fresh,omitempty"`
	// Worktree is the top of the run's own worktree, if it has one, and Branch its branch. Workspace is then in it.
	Worktree string `json:"worktree,omitempty"`
	Branch   string `json:"branch,omitempty"`
	// Fork is set in a forked run and its descendants.
	Fork *Fork `json:"fork,omitempty"`
	// Format is that of the run's state, and so says what its interpreter understands. It is zero for format 1.
	Format int `json:"format,omitempty"`
}

// Step asks for a body to run until it returns or yields.
type Step struct {
	TaskRef
	// GraphVersion is the version that the run holds.
	GraphVersion string `json:"graph_version"`
	// Retried is the number of retries that the task has spent.
	Retried int `json:"retried,omitempty"`
	// Losses counts the processes that the task has lost since it last made progress.
	Losses int `json:"losses,omitempty"`
	// Spent is the part of the attempt's time limit that is used up.
	Spent time.Duration `json:"spent,omitempty"`
	// Unsaid says that the task has words from a fork for its first prompt, and has had none.
	Unsaid bool `json:"unsaid,omitempty"`
	// Finally says that the task is of the Finally node.
	Finally bool `json:"finally,omitempty"`
	// Batched says that only the code of GraphVersion may run it, since the node may not be Quick in another.
	Batched bool `json:"-"`
	// Resume wakes a parked body. When none is parked under its token, the body
	// starts from Replay; with no Replay either, the outcome is Missed.
	Resume *Resume `json:"resume,omitempty"`
	Replay *Replay `json:"replay,omitempty"`
}

// Resume hands a parked body the record that it waits for.
type Resume struct {
	Token  string  `json:"token"`
	Values []Value `json:"values,omitempty"`
}

// Replay is all that a body needs in order to start from the top.
type Replay struct {
	Payload  Value     `json:"payload,omitzero"`
	Typing   Typing    `json:"typing,omitempty"`
	Arrivals []Arrival `json:"arrivals,omitempty"`
	// Input stays a reference: the body fetches it if it asks.
	Input   Value            `json:"input,omitzero"`
	Journal []Record         `json:"journal,omitempty"`
	Once    map[string]Value `json:"once,omitempty"`
	// AcceptLoss lets the body read a stored value of which its type has lost a field.
	AcceptLoss bool `json:"accept_loss,omitempty"`
}

// Arrival is one branch at a join. Its index is its place in the slice.
type Arrival struct {
	Key    Value  `json:"key,omitzero"`
	Value  Value  `json:"value,omitzero"`
	Typing Typing `json:"typing,omitempty"`
	From   string `json:"from,omitempty"`
	Error  string `json:"error,omitempty"`
	// Absent keeps a branch that did not arrive from the join's body.
	Absent bool `json:"absent,omitempty"`
}

// Record is the result of a durable call, other than a Once that succeeded.
type Record struct {
	// Call is the digest of the call that made the record.
	Call string `json:"call"`
	// Scope names the Once calls that the call was inside, outermost first, each in quotes.
	Scope string `json:"scope,omitempty"`
	End   End    `json:"end,omitempty"`
	// Values holds the answer and, from format 3, who gave it, or the signal (none if the time ran out),
	// one AgentResult for each session, a Once's error, or a ChildResult and the values with which the child's branches ended.
	Values []Value `json:"values,omitempty"`
}

// End says how a call ended, where its values cannot.
type End string

// The ends of a call.
const (
	EndInTime    End = "in_time"   // a sleep ended before its context's deadline
	EndDeadline  End = "deadline"  // context.DeadlineExceeded
	EndCancelled End = "cancelled" // context.Canceled
	EndFailed    End = "failed"    // the function of a Once returned an error
)

// OutcomeKind says how a step ended.
type OutcomeKind string

// The ways in which a step ends.
const (
	Returned OutcomeKind = "returned" // see Outcome.Route
	Yielded  OutcomeKind = "yielded"  // see Outcome.Yield
	Failed   OutcomeKind = "failed"   // see Outcome.Error and Outcome.Final
	// Lost means that the body's process went away: a loss, not a failure.
	Lost OutcomeKind = "lost"
	// Interrupted means that the host gave the step back. It is not even a loss.
	Interrupted OutcomeKind = "interrupted"
	// Missed means that no body is parked under the token.
	Missed OutcomeKind = "missed"
	// Blocked means that the host cannot run the step just now, for the reason in Outcome.Error. It is offered again.
	Blocked OutcomeKind = "blocked"
)

// Outcome is the end of a Step.
type Outcome struct {
	Kind OutcomeKind `json:"kind"`
	// Attempt exceeds the step's when Temporal has retried the activity, as it did in runs of format 1.
	Attempt int    `json:"attempt,omitempty"`
	Route   *Route `json:"route,omitempty"`
	Yield   *Yield `json:"yield,omitempty"`
	Error   string `json:"error,omitempty"`
	// LateOnce is the yield of a Once that succeeded after its attempt had been cancelled or had timed out.
	LateOnce *Yield `json:"salvage,omitempty"`
	// Final says that a failure is not to be retried.
	Final bool `json:"final,omitempty"`
	// KeepJournal says that a final failure is not the body's doing, so a retry replays its records.
	KeepJournal bool `json:"keep_journal,omitempty"`
	// Crashed says that a lost process held no other suspect.
	Crashed bool `json:"crashed,omitempty"`
	// Change is the workspace's, for a node with Checkpoint. The host sets it.
	Change *Change `json:"change,omitempty"`
	// Graph is the registered graph, when the step's version is out of date.
	Graph *Graph `json:"graph,omitempty"`
}

// Route is where a finished body sends its branch.
type Route struct {
	// Value is the branch's last value, when there are no Hops.
	Value Value `json:"value,omitzero"`
	// Hops has one element unless Fanout is set.
	Hops   []Hop `json:"hops,omitempty"`
	Fanout bool  `json:"fanout,omitempty"`
}

// Hop is a payload on its way to a node.
type Hop struct {
	To      string `json:"to"`
	Payload Value  `json:"payload,omitzero"`
	Typing  Typing `json:"typing,omitempty"`
}

// Effect is a kind of durable call.
type Effect string

// The effects, each with the field of Yield that holds its arguments.
const (
	EffectQuestion Effect = "question" // Question
	EffectSleep    Effect = "sleep"    // Sleep
	EffectOnce     Effect = "once"     // Once
	EffectSessions Effect = "sessions" // Sessions
	EffectError    Effect = "error"    // Error
	EffectSignal   Effect = "signal"   // Await
	EffectChild    Effect = "child"    // Child
)

// Yield is a parked body's request for an effect.
type Yield struct {
	// Kind is empty from a program of the first release, which sets only the arguments.
	Kind Effect `json:"kind,omitempty"`
	// Token names the parked body. It is random, and new at each yield.
	Token string `json:"token"`
	// Host is the id of the host on which the body is parked.
	Host string `json:"host,omitempty"`
	// Call, Scope and End go into the result's Record.
	Call  string `json:"call,omitempty"`
	Scope string `json:"scope,omitempty"`
	End   End    `json:"end,omitempty"`
	// The journal's records in [DropFrom, DropTo) are void.
	DropFrom int `json:"drop_from,omitempty"`
	DropTo   int `json:"drop_to,omitempty"`
	// Spent and Timeout are the attempt's clock; a zero Timeout is no limit.
	Spent   time.Duration `json:"spent,omitempty"`
	Timeout time.Duration `json:"timeout,omitempty"`

	Question *Question      `json:"question,omitempty"`
	Sleep    *time.Duration `json:"sleep,omitempty"`
	Once     *Once          `json:"once,omitempty"`
	Sessions []SessionCall  `json:"sessions,omitempty"`
	Await    *Await         `json:"await,omitempty"`
	Child    *ChildCall     `json:"child,omitempty"`
	// Error is what a Once's function returned; it is zero for a context's error.
	Error Value `json:"error,omitzero"`
}

// Once is a success to remember across a task's attempts.
type Once struct {
	Name  string `json:"name"`
	Value Value  `json:"value"`
	// Merged says that its function has merged a branch. Internal says that Trellis has made the call, and not the author.
	Merged   bool `json:"merged,omitempty"`
	Internal bool `json:"internal,omitempty"`
}

// Mode says how a question is best presented.
type Mode string

// The modes of a question.
const (
	ModeText       Mode = "text"       // the answer is a string
	ModeConfirm    Mode = "confirm"    // a bool
	ModeChoice     Mode = "choice"     // one of Options
	ModeForm       Mode = "form"       // anything that fits Schema
	ModePermission Mode = "permission" // one of Options, about the tool call in Detail
)

// Question is put to a person.
type Question struct {
	// Prompt is a JSON string.
	Prompt  Value    `json:"prompt"`
	Mode    Mode     `json:"mode"`
	Options []string `json:"options,omitempty"`
	// Schema is the JSON Schema that an answer must fit.
	Schema json.RawMessage `json:"schema"`
	// Shape, if set, is the schema.Shape of the type that reads the answer.
	Shape json.RawMessage `json:"shape,omitempty"`
	// Detail is the tool call that a permission is about.
	Detail Value `json:"detail,omitzero"`
	// Within is the time limit; zero is none.
	Within    time.Duration `json:"within,omitempty"`
	Approvers Approvers     `json:"approvers,omitempty"`
}
