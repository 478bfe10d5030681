package agent

import (
	"cmp"
	"errors"
	"time"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/internal/wire"
)

// ErrNoSession is wrapped by the error for a session that cannot be resumed or forked. Nothing was spent.
var ErrNoSession = errors.New("the session cannot be resumed or forked")

// Result is what came of one call. It can be a node's payload.
type Result struct {
	// OK is false exactly when the call also gives an error.
	OK bool `json:"ok"`
	// Text is the agent's own prose: not its thoughts, a sub-agent's prose or a provider's error.
	Text      string `json:"text,omitempty"`
	SessionID string `json:"session_id,omitempty"`
	// MessageID names the agent's last message, for [ForkAt].
	MessageID  string     `json:"message_id,omitempty"`
	StopReason StopReason `json:"stop_reason,omitempty"`
	Error      string     `json:"error,omitempty"`

	// Attempts is one more than the number of times that the session was interrupted.
	Attempts int `json:"attempts,omitempty"`
	// Turns counts the model's replies.
	Turns int `json:"turns,omitempty"`
	// Usage and CostUSD are nil if the agent did not report them.
	Usage   *Usage   `json:"usage,omitempty"`
	CostUSD *float64 `json:"cost_usd,omitempty"`
	// Denied has the titles of the tool calls that were not permitted.
	Denied []string `json:"denied,omitempty"`
	// Questions are those that the agent asked, in order.
	Questions []Question `json:"questions,omitempty"`
	// Duration is the time that the agent's processes lived.
	Duration time.Duration `json:"duration_ns,omitempty"`
	// Dir is where the session worked, and Branch the branch of its worktree, if it had one.
	Dir    string `json:"dir,omitempty"`
	Branch string `json:"branch,omitempty"`
	// Commit is the one on which that branch was when the session had ended well.
	Commit string `json:"commit,omitempty"`

	// Context is the agent's last reading; zero if it gave none.
	Context Context `json:"context,omitzero"`
	// Profile is the agent that finished the call, which may be one of the spec's Fallback.
	Profile string `json:"profile,omitempty"`
	// Retired has the ids of the sessions before SessionID, which handed the work off or had it taken over.
	Retired []string `json:"retired,omitempty"`
}

// Context is how many tokens a model's context window holds, and can hold.
type Context struct {
	Used int64 `json:"used"`
	Size int64 `json:"size"`
}

// Usage counts tokens.
type Usage struct {
	InputTokens      int64 `json:"input_tokens"`
	OutputTokens     int64 `json:"output_tokens"`
	CacheReadTokens  int64 `json:"cache_read_tokens,omitempty"`
	CacheWriteTokens int64 `json:"cache_write_tokens,omitempty"`
}

// Question is one that an agent put to a person.
type Question struct {
	Question string `json:"question"`
	Answer   string `json:"answer,omitempty"`
	// Answered is false if the time given by [Within] ran out.
	Answered bool `json:"answered"`
}

// StopReason says why a session ended.
type StopReason string

// The reasons for which a session ends. The error for the second group is
// [graph.NonRetryable]; that for the third is retried like any other.
const (
	StopEndTurn StopReason = "end_turn" // the agent has finished

	StopRefusal   StopReason = "refusal"    // the model declined, or gave no reply at all
	StopMaxTokens StopReason = "max_tokens" // the model's own limit, a full context, or too many handoffs
	StopMaxTurns  StopReason = "max_turns"
	StopMaxCost   StopReason = "max_cost"
	StopNoSession StopReason = "no_session" // see ErrNoSession
	StopSetup     StopReason = "setup"      // a missing program, a bad key, a spec that cannot be honoured, work that cannot be committed

	StopTimeout     StopReason = "timeout"
	StopIdle        StopReason = "idle"
	StopCancelled   StopReason = "cancelled"   // the agent cancelled its own turn
	StopNoValue     StopReason = "no_value"    // it submitted no value that fits
	StopUnavailable StopReason = "unavailable" // an outage or a usage limit lasted too long
	StopError       StopReason = "error"
)

// failure is the error of a session that did not end well.
type failure struct {
	message string
	reason  StopReason
}

func (f failure) Error() string { return f.message }

func (f failure) Unwrap() error {
	if f.reason == StopNoSession {
		return ErrNoSession
	}
	return nil
}

func (r Result) err(name string) error {
	if r.OK {
		return nil
	}
	err := failure{name + ": " + cmp.Or(r.Error, "the session failed"), r.StopReason}
	if wire.StopReason(r.StopReason).Final() {
		return graph.NonRetryable(err)
	}
	return err
}
