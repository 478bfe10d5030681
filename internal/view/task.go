package view

import (
	"encoding/json"
	"time"

	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/wire"
)

// Task is one visit of one branch to one node. In a list it has no Payload, Result or Sessions.
type Task struct {
	ID      string             `json:"id"`
	Node    string             `json:"node"`
	Status  machine.TaskStatus `json:"status"`
	Attempt int                `json:"attempt"`
	// Error is the last failure, which a live task is still recovering from.
	Error string `json:"error,omitempty"`
	// Blocked says why the task waits, for a fault that is not its own.
	Blocked string `json:"blocked,omitempty"`
	// Branch holds the task's index in each fan-out that it is inside, outermost first.
	Branch   []int  `json:"branch"`
	ParentID string `json:"parent_id,omitempty"`
	// Next names the nodes that the task routed to.
	Next []string `json:"next,omitempty"`
	// Excused says that a dead letter or a cancellation does not fail the run.
	Excused bool `json:"excused,omitempty"`
	// Tolerated says that a join has gone on without the dead task's branch; Lost, that an early join cancelled the task.
	Tolerated bool `json:"tolerated,omitempty"`
	Lost      bool `json:"lost,omitempty"`
	// Replaced says that a rerun or a move has taken the dead letter's place.
	Replaced bool `json:"replaced,omitempty"`
	// Awaits is the key of the signal that the task waits for, and Calls the child run that it does.
	Awaits string `json:"awaits,omitempty"`
	Calls  string `json:"calls,omitempty"`
	// Children holds the ids of the runs that it has called, in order. Spend includes them.
	Children []string `json:"children,omitempty"`
	// Changed says that the task is known to have changed files.
	Changed bool `json:"changed,omitempty"`
	// Carried says that a fork took the task over from its original, which has its sessions and its log.
	Carried bool `json:"carried,omitempty"`
	// Late says that the task reached a join that had already run, as one that the first release had set going could.
	Late bool `json:"late,omitempty"`
	// WakesAt is when a sleep, a back-off or the time limit of a wait ends.
	WakesAt time.Time `json:"wakes_at,omitzero"`
	// LimitedUntil is the end of a usage limit that one of its sessions waits for.
	LimitedUntil time.Time `json:"limited_until,omitzero"`
	// SessionCount counts the agent sessions of all attempts. A task with none has no transcript.
	SessionCount int `json:"session_count,omitempty"`
	Spend
	Created time.Time `json:"created_at"`
	Started time.Time `json:"started_at,omitzero"`
	Ended   time.Time `json:"ended_at,omitzero"`
	// DeadMS is the time since Started in which the task waited for an operator to retry it. Its duration leaves that out.
	DeadMS int64 `json:"dead_ms,omitempty"`

	// Preview, in a list, is the beginning of the payload's JSON. A join has none, and a large payload neither.
	Preview string `json:"preview,omitempty"`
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
	// Model is the last that the agent said it used, or else the spec's.
	Model string `json:"model,omitempty"`
	// SessionID is the agent's own, with which the session can be resumed.
	SessionID     string                `json:"session_id,omitempty"`
	Outcome       machine.SessionStatus `json:"outcome"`
	Error         string                `json:"error,omitempty"`
	Turns         int                   `json:"turns"`
	Interruptions int                   `json:"interruptions,omitempty"`
	Spend
	// Context is the agent's last reading. While the session runs, it, the turns and the cost are a few seconds old.
	Context Context `json:"context,omitzero"`
	// LimitedUntil is the end of the usage limit that it waits for.
	LimitedUntil time.Time `json:"limited_until,omitzero"`
	// Messages has what people have sent to it. The manifest leaves them out.
	Messages   []SentMessage `json:"messages,omitempty"`
	DurationMS int64         `json:"duration_ms"`
	Created    time.Time     `json:"created_at"`
}

// Context is how many tokens a model's context window holds, and can hold.
type Context struct {
	Used int64 `json:"used"`
	Size int64 `json:"size"`
}

// Message is a person's words for a session under way.
type Message struct {
	Text string `json:"text"`
	// Interrupt cancels the agent's turn first.
	Interrupt bool `json:"interrupt,omitempty"`
	// Session picks one of several, by its key, its id, its label or its agent's name.
	Session string `json:"session,omitempty"`
}

// Steered says that a session has stored a message.
type Steered struct {
	RunID  string `json:"run_id"`
	TaskID string `json:"task_id"`
	// Session is its key.
	Session string `json:"session"`
}

// SentMessage is one that a session has stored.
type SentMessage struct {
	Text      string `json:"text"`
	Interrupt bool   `json:"interrupt,omitempty"`
	// Delivered says that the agent has it.
	Delivered bool      `json:"delivered"`
	Created   time.Time `json:"created_at"`
	// By is who sent it.
	By string `json:"by,omitempty"`
}

// Manifest accounts for a run's agent sessions. Its totals cover the whole run, on every page.
type Manifest struct {
	RunID    string    `json:"run_id"`
	Workflow string    `json:"workflow"`
	Sessions []Session `json:"sessions"`
	// Nodes holds the totals of each node that has spent anything.
	Nodes map[string]Spend `json:"nodes"`
	// Children is the part of the totals that descendants have spent. Their sessions are in their own manifests.
	Children Spend `json:"children,omitzero"`
	Spend
	BudgetUSD     *float64 `json:"budget_usd,omitempty"`
	NextPageToken string   `json:"next_page_token"`
}

// Spend is what sessions have cost. A figure that no agent reported is nil.
type Spend struct {
	CostUSD *float64 `json:"cost_usd,omitempty"`
	Usage   *Usage   `json:"usage,omitempty"`
}

// Usage counts tokens.
type Usage struct {
	InputTokens      int64 `json:"input_tokens"`
	OutputTokens     int64 `json:"output_tokens"`
	CacheReadTokens  int64 `json:"cache_read_tokens,omitempty"`
	CacheWriteTokens int64 `json:"cache_write_tokens,omitempty"`
}

// NewSpend presents a stored total.
func NewSpend(s machine.Spend) Spend {
	shown := Spend{CostUSD: s.CostUSD}
	if u := s.Usage; u != nil {
		shown.Usage = &Usage{u.InputTokens, u.OutputTokens, u.CacheReadTokens, u.CacheWriteTokens}
	}
	return shown
}

// Chunk is one piece of a task's transcript.
type Chunk struct {
	Time    time.Time `json:"time"`
	Attempt int       `json:"attempt"`
	// Session is the Key of a Session.
	Session string         `json:"session"`
	Agent   string         `json:"agent"`
	Kind    wire.ChunkKind `json:"kind"`
	// Text is prose, a tool call's title or a tool's output.
	Text string `json:"text,omitempty"`
	// Tool ties a tool call to its result. Input is the call's arguments as JSON text.
	Tool   string `json:"tool,omitempty"`
	Input  string `json:"input,omitempty"`
	Failed bool   `json:"failed,omitempty"`
	// Parent is the tool call that launched the sub-agent which wrote this chunk.
	Parent string `json:"parent,omitempty"`
}
