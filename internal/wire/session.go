package wire

import (
	"encoding/json"
	"time"
)

// SessionCall is a body's request for one agent session.
type SessionCall struct {
	// Agent and Label name the session in Temporal's history and in the manifest.
	Agent string `json:"agent"`
	Label string `json:"label,omitempty"`
	// Request is an AgentRequest. The engine does not read it, and keeps it out
	// of Temporal's history, since it may hold secrets.
	Request Value `json:"request"`
}

// SessionJob asks for a session to be started or continued, until it ends,
// is interrupted, or needs an answer.
type SessionJob struct {
	TaskRef
	SessionCall
	// Key is URL-safe, unique to this call and the same each time it is continued.
	Key string `json:"key"`
	// Created is when the call was made, RunCreated when its run was, and Person who started that or its root. The first release did not say.
	Created    time.Time `json:"created,omitzero"`
	RunCreated time.Time `json:"run_created,omitzero"`
	Person     string    `json:"person,omitempty"`
	// Span is the session's, under which its tool calls are traced.
	Span SpanRef `json:"span,omitzero"`
	// Progress is what earlier jobs of this call achieved.
	Progress Progress `json:"progress,omitzero"`
	// Reply answers the session's last question. It is repeated after an interruption.
	Reply *Reply `json:"reply,omitempty"`
	// Interruptions counts the jobs of this call that were cut short.
	Interruptions int `json:"interruptions,omitempty"`
	// Outage is how long the session has gone without progress, and Cause why it last stopped.
	// The runner decides when to give up.
	Outage time.Duration `json:"outage,omitempty"`
	Cause  string        `json:"cause,omitempty"`
	// TimeLeft is what remains of the node's Timeout, permission waits excluded; nil is no limit.
	TimeLeft *time.Duration `json:"time_left,omitempty"`
	// Say is a JSON string from the person who forked the run, to be added to the prompt.
	Say Value `json:"say,omitzero"`
	// Messages holds all that people have sent to the call so far.
	Messages []Message `json:"messages,omitempty"`
	// Continues is the call of an earlier attempt whose session this one goes on with.
	Continues *EarlierCall `json:"continues,omitempty"`
	// Budgeted says that the run has a budget, which must be consulted before the agent starts.
	Budgeted bool `json:"budgeted,omitempty"`
	// Ancestors, root first, is set if one of them has a budget.
	Ancestors []string `json:"ancestors,omitempty"`
}

// Message is a person's words to a session.
type Message struct {
	// Text is a JSON string.
	Text Value `json:"text"`
	// Interrupt says that the agent's turn is to be cancelled first.
	Interrupt bool      `json:"interrupt,omitempty"`
	Created   time.Time `json:"created,omitzero"`
	// By is who sent it.
	By string `json:"by,omitempty"`
	// Earlier says that it was sent to the same call in an earlier attempt.
	Earlier bool `json:"earlier,omitempty"`
}

// EarlierCall names an agent call that has ended, and its session.
type EarlierCall struct {
	Key       string `json:"key"`
	Profile   string `json:"profile"`
	SessionID string `json:"session_id"`
}

// Context is how many tokens a model's context window holds, and can hold.
type Context struct {
	Used int64 `json:"used"`
	Size int64 `json:"size"`
}

// Progress is a session's checkpoint. Its figures are totals over all jobs of
// the call; one that the agent did not report is nil.
type Progress struct {
	// Seq rises with every change, so that the newer of two checkpoints wins.
	Seq       int      `json:"seq,omitempty"`
	Profile   string   `json:"profile,omitempty"`
	SessionID string   `json:"session_id,omitempty"`
	Turns     int      `json:"turns,omitempty"`
	CostUSD   *float64 `json:"cost_usd,omitempty"`
	Usage     *Usage   `json:"usage,omitempty"`
	Context   Context  `json:"context,omitzero"`
	// Model is the one that the agent says it uses, or else the spec's.
	Model string `json:"model,omitempty"`
	// Nonce is set by the job that begins the call. A call that a reset has had begun again keeps its key, but is paid for twice.
	Nonce string `json:"nonce,omitempty"`
	// Queued says that the job waits for room on its host, or for another call on the same session.
	Queued bool `json:"queued,omitempty"`
	// Replied says that the agent has said or done something.
	Replied bool `json:"replied,omitempty"`
	// Delivered counts the call's messages that the agent has been given.
	Delivered int `json:"delivered,omitempty"`
	// Work rises when the agent gets something done, which ends an outage.
	Work int `json:"work,omitempty"`
	// Duration is the time that the agent's processes have lived;
	// Waited is the part of it spent waiting for permissions.
	Duration time.Duration `json:"duration,omitempty"`
	Waited   time.Duration `json:"waited,omitempty"`
	// Changes has that of the session's checkout and, if that is not the workspace's, one of the workspace that is Aside.
	// The run moves them to the task, so a job does not get those of the job before.
	Changes []Change `json:"changes,omitempty"`
	// Runner is the runner's own state. It travels with heartbeats: keep it under 2 KiB.
	Runner json.RawMessage `json:"runner,omitempty"`
}

// Interval is a stretch of time, in Unix milliseconds.
type Interval struct {
	From int64 `json:"from"`
	To   int64 `json:"to"`
}

// Usage counts tokens.
type Usage struct {
	InputTokens      int64 `json:"input_tokens"`
	OutputTokens     int64 `json:"output_tokens"`
	CacheReadTokens  int64 `json:"cache_read_tokens,omitempty"`
	CacheWriteTokens int64 `json:"cache_write_tokens,omitempty"`
}

// Plus returns the sum of two counts.
func (u Usage) Plus(o Usage) Usage { return u.add(+1, o) }

// Minus returns their difference.
func (u Usage) Minus(o Usage) Usage { return u.add(-1, o) }

func (u Usage) add(n int64, o Usage) Usage {
	return Usage{
		InputTokens: u.InputTokens + n*o.InputTokens, OutputTokens: u.OutputTokens + n*o.OutputTokens,
		CacheReadTokens: u.CacheReadTokens + n*o.CacheReadTokens, CacheWriteTokens: u.CacheWriteTokens + n*o.CacheWriteTokens,
	}
}

// Reply is a person's answer. Its Value is zero when the time ran out.
type Reply struct {
	Value Value `json:"value,omitzero"`
}

// SessionOutcomeKind says how a job ended.
type SessionOutcomeKind string

// The ways in which a job ends.
const (
	// SessionEnded is the end of the call, well or badly; see Result.
	SessionEnded SessionOutcomeKind = "ended"
	// SessionAsked holds no process until Question is answered.
	SessionAsked SessionOutcomeKind = "asked"
	// SessionInterrupted is continued after a back-off; see Error.
	SessionInterrupted SessionOutcomeKind = "interrupted"
	// SessionHeld did not start the agent, or needs another process. It is offered again once the run may go on, and Until has passed.
	SessionHeld SessionOutcomeKind = "held"
	// SessionBlocked could not start the agent, for the reason in Error, which is the host's. It is offered again.
	SessionBlocked SessionOutcomeKind = "blocked"
)

// SessionOutcome is the end of a SessionJob.
type SessionOutcome struct {
	Kind     SessionOutcomeKind `json:"kind"`
	Progress Progress           `json:"progress,omitzero"`
	// Result is an AgentResult, which the engine hands to the body unread.
	Result Value `json:"result,omitzero"`
	// Error says why a session was interrupted, or ended badly; it is empty when all went well.
	Error    string    `json:"error,omitempty"`
	Question *Question `json:"question,omitempty"`
	// Setup says that the session ended for its set-up or for a usage limit, and not for anything that the agent did.
	Setup bool `json:"setup,omitempty"`
	// Until is the end of the usage limit that Error describes.
	Until time.Time `json:"until,omitzero"`
	// Nonce makes the question's request id. The activity sets it.
	Nonce string `json:"nonce,omitempty"`
}
