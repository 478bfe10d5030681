package session

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/trellis-flow/trellis/internal/wire"
)

// runnerProgress is the runner's part of a wire.Progress. Its JSON names are stored.
type runnerProgress struct {
	// State is a reference, so that no text gets into Temporal's history, unless the job could not wait for the store.
	State wire.Value `json:"ledger,omitzero"`
	// Reported is the session's cost as the agent last gave it, which includes earlier calls'.
	Reported float64 `json:"reported,omitempty"`
}

// state is what a session's jobs hand on to one another. Its JSON names are stored.
type state struct {
	Dir      string `json:"dir,omitempty"`
	Worktree string `json:"worktree,omitempty"`
	Branch   string `json:"branch,omitempty"`
	// Home is the directory from which this call made the worktree.
	Home   string `json:"home,omitempty"`
	Commit string `json:"commit,omitempty"`

	// Message is what the agent is to reply to; empty, it is the request's prompt.
	Message string `json:"message,omitempty"`
	// Sent says that the agent may have been given the message, and Replying that it has begun to reply.
	Sent     bool `json:"sent,omitempty"`
	Replying bool `json:"heard,omitempty"`
	// Over says that the reply has ended, or that a person has stopped it.
	Over bool `json:"over,omitempty"`
	// Taken counts the messages from people that the agent has had, or that are in Said, which goes with each prompt until it replies.
	// Steered has those that it was given during the turn under way, which it may forget if that is cut short.
	Taken   int    `json:"taken,omitempty"`
	Said    string `json:"said,omitempty"`
	Steered string `json:"steered,omitempty"`
	// Since is when the prompt under way was sent. A job that finds it set follows one that was killed.
	Since time.Time `json:"since,omitzero"`

	Text      string          `json:"text,omitempty"`
	MessageID string          `json:"message_id,omitempty"`
	Value     json.RawMessage `json:"value,omitempty"`
	// Problems is why the last value was refused.
	Problems  string          `json:"problems,omitempty"`
	Denied    []string        `json:"denied,omitempty"`
	Question  *question       `json:"question,omitempty"`
	Questions []wire.Exchange `json:"questions,omitempty"`

	// Noting says that the agent has been asked for its note, and Note has the last that one wrote. Calls has those that it stands for.
	Noting   bool      `json:"noting,omitempty"`
	Note     string    `json:"note,omitempty"`
	Calls    []callRef `json:"calls,omitempty"`
	Handoffs int       `json:"handoffs,omitempty"`
	// Retired has the sessions that the call has left, and Failed the profiles from which it was taken over.
	Retired []string `json:"retired,omitempty"`
	Failed  []string `json:"failed,omitempty"`
	// Profile is set if the agent is not the one that the spec was written for.
	Profile string `json:"profile,omitempty"`

	Repairs       int        `json:"repairs,omitempty"`
	DenialPrompts int        `json:"nudges,omitempty"`
	UnknownErrors int        `json:"puzzles,omitempty"`
	End           *stopError `json:"end,omitempty"`
}

// next makes message the one that the agent is to reply to.
func (s *state) next(message string) {
	s.Message, s.Sent, s.Replying, s.Over = message, false, false, false
}

// notReplied reports whether the agent has yet to say anything in this call.
func (s *state) notReplied() bool { return s.Message == "" && !s.Replying }

// encode is for this package's own data, whose raw parts were all read as JSON.
func encode(v any) json.RawMessage {
	raw, _ := json.Marshal(v) //nolint:errchkjson // so it cannot fail
	return raw
}

func (j *job) restore(ctx context.Context) error {
	if j.progress.Runner == nil {
		return nil
	}
	if err := json.Unmarshal(j.progress.Runner, &j.saved); err != nil {
		return fmt.Errorf("reading the session's saved state: %w", err)
	}
	raw, err := j.runner.opts.Values.Load(ctx, j.Run, j.saved.State)
	if err == nil && raw != nil {
		err = json.Unmarshal(raw, &j.state)
	}
	if err == nil && !j.state.Since.IsZero() {
		j.reportLostTools(ctx)
		var lost string
		lost, err = textSince(ctx, j.runner.opts.Values, j.SessionJob, j.state.Since)
		if j.state.Since = (time.Time{}); !j.state.Noting {
			j.state.Text = paragraphs(j.state.Text, lost)
		}
	}
	// The state decides, since a heartbeat may bring progress that is ahead of it.
	if slices.Contains(j.state.Retired, j.progress.SessionID) {
		j.progress.SessionID, j.progress.Context = "", wire.Context{}
	}
	if err != nil {
		return fmt.Errorf("reading the session's saved state: %w", err)
	}
	return nil
}

// snapshot returns the progress as of now. It needs j.mu.
func (j *job) snapshot() wire.Progress {
	j.clock.advance(time.Now(), &j.progress)
	j.progress.Seq++
	j.progress.Runner = encode(j.saved)
	return j.progress
}

// addCost takes the agent's running total. It needs j.mu.
func (j *job) addCost(total float64) {
	more := total - j.saved.Reported
	if more < -1e-9 { // the agent's count has started again
		more = total
	}
	if j.progress.CostUSD != nil {
		more += *j.progress.CostUSD
	}
	j.saved.Reported, j.progress.CostUSD = total, new(max(0, math.Round(more*1e9)/1e9))
}
