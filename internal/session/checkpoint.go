package session

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"time"

	"github.com/trellis-flow/trellis/internal/wire"
)

// mark is the runner's part of a wire.Progress. Its JSON names are stored.
type mark struct {
	// Ledger is always a reference, so that no prose gets into Temporal's history.
	Ledger wire.Value `json:"ledger,omitzero"`
	// Reported is the session's cost as the agent last gave it, which includes earlier calls'.
	Reported float64 `json:"reported,omitempty"`
}

// ledger is what a session's jobs hand on to one another. Its JSON names are stored.
type ledger struct {
	Dir      string `json:"dir,omitempty"`
	Worktree string `json:"worktree,omitempty"`
	Branch   string `json:"branch,omitempty"`

	// Message is what the agent is to reply to; empty, it is the request's prompt.
	Message string `json:"message,omitempty"`
	// Sent says that the agent may have been given the message, and Heard that it has begun to reply.
	Sent  bool `json:"sent,omitempty"`
	Heard bool `json:"heard,omitempty"`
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

	Repairs int     `json:"repairs,omitempty"`
	Nudges  int     `json:"nudges,omitempty"`
	Puzzles int     `json:"puzzles,omitempty"`
	End     *ending `json:"end,omitempty"`
}

// next makes message the one that the agent is to reply to.
func (l *ledger) next(message string) { l.Message, l.Sent, l.Heard = message, false, false }

// blank reports whether the agent has yet to say anything in this call.
func (l *ledger) blank() bool { return l.Message == "" && !l.Heard }

// encode is for this package's own data, whose raw parts were all read as JSON.
func encode(v any) json.RawMessage {
	raw, _ := json.Marshal(v) //nolint:errchkjson // so it cannot fail
	return raw
}

func (j *job) restore(ctx context.Context) error {
	if err := json.Unmarshal(j.Request.JSON, &j.req); err != nil {
		return fmt.Errorf("reading the session's request: %w", err)
	}
	if j.progress.Runner == nil {
		return nil
	}
	if err := json.Unmarshal(j.progress.Runner, &j.mark); err != nil {
		return fmt.Errorf("reading the session's checkpoint: %w", err)
	}
	raw, err := j.runner.opts.Values.Load(ctx, j.Run, j.mark.Ledger)
	if err == nil && raw != nil {
		err = json.Unmarshal(raw, &j.ledger)
	}
	if err == nil && !j.ledger.Since.IsZero() {
		var lost string
		lost, err = proseSince(ctx, j.runner.opts.Values, j.SessionJob, j.ledger.Since)
		j.ledger.Text, j.ledger.Since = paragraphs(j.ledger.Text, lost), time.Time{}
	}
	if err != nil {
		return fmt.Errorf("reading the session's checkpoint: %w", err)
	}
	return nil
}

// snapshot returns the progress as of now. It needs j.mu.
func (j *job) snapshot() wire.Progress {
	j.clock.advance(time.Now(), &j.progress)
	j.progress.Seq++
	j.progress.Runner = encode(j.mark)
	return j.progress
}

// store writes the ledger, and returns progress that refers to it.
func (j *job) store(ctx context.Context) (wire.Progress, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	raw := encode(j.ledger)
	hash, err := j.runner.opts.Values.Put(context.WithoutCancel(ctx), j.Run, raw)
	if err == nil {
		j.mark.Ledger = wire.Value{Blob: hash, Size: int64(len(raw))}
	}
	return j.snapshot(), err
}

// save makes the ledger and the progress durable.
func (j *job) save(ctx context.Context) error {
	p, err := j.store(ctx)
	if err == nil {
		err = j.host.Save(ctx, p)
	}
	if err != nil {
		return fmt.Errorf("saving the session's progress: %w", err)
	}
	return nil
}

// keep is save where a failure need not stop the session: a later checkpoint or the outcome covers it.
func (j *job) keep(ctx context.Context) {
	if err := j.save(ctx); err != nil && ctx.Err() == nil {
		j.log.Warn().Err(err).Send()
	}
}

// spend takes the agent's running total. It needs j.mu.
func (j *job) spend(total float64) {
	more := total - j.mark.Reported
	if more < -1e-9 { // the agent's count has started again
		more = total
	}
	if j.progress.CostUSD != nil {
		more += *j.progress.CostUSD
	}
	j.mark.Reported, j.progress.CostUSD = total, new(max(0, math.Round(more*1e9)/1e9))
}
