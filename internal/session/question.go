package session

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/trellis-flow/trellis/internal/clip"
	"github.com/trellis-flow/trellis/internal/wire"
)

// question is one that the agent has asked and that has no answer yet.
type question struct {
	Text    string   `json:"question"`
	Options []string `json:"options,omitempty"`
	// Opened is set only in the outcome that opens the question. Without it, a job's Reply is to an earlier one.
	Opened bool `json:"posed,omitempty"`
}

// choice returns a question whose answer is one of options, or any text if there are none.
func choice(prompt string, options []string) wire.Question {
	q := wire.Question{Prompt: wire.Text(prompt), Mode: wire.ModeText, Schema: json.RawMessage(`{"type":"string"}`)}
	if len(options) > 0 {
		q.Mode, q.Options = wire.ModeChoice, options
		q.Schema = encode(map[string]any{"type": "string", "enum": options})
	}
	return q
}

// askQuestion ends the job with the agent's question.
func (j *job) askQuestion(ctx context.Context) wire.SessionOutcome {
	j.trySave(ctx, j.store)
	asked := j.state.Question
	asked.Opened = true
	p, err := j.storeLast(ctx)
	if err != nil {
		return wire.SessionOutcome{Kind: wire.SessionInterrupted, Progress: p, Error: "saving the agent's question: " + err.Error()}
	}
	_ = j.logf(ctx, wire.FromAgent, "%s asks: %s", j.Agent, asked.Text)
	j.transcript.notice("Waiting for an answer to: %s", asked.Text)
	q := choice(asked.Text, asked.Options)
	q.Within = j.req.Within
	return wire.SessionOutcome{Kind: wire.SessionAsked, Progress: p, Question: &q}
}

// takeAnswer makes the job's Reply the agent's next message.
func (j *job) takeAnswer(ctx context.Context) {
	s := &j.state
	e := wire.Exchange{Question: s.Question.Text, Answered: !j.Reply.Value.IsZero()}
	if e.Answered {
		e.Answer = answerText(j.Reply)
		_ = j.logf(ctx, wire.FromPerson, "answered %q with %q", clip.Head(e.Question, 200), e.Answer)
	} else {
		_ = j.logf(ctx, wire.FromEngine, "nobody answered %q in time", clip.Head(e.Question, 200))
	}
	s.next(answer(j.Reply))
	s.Question, s.Questions = nil, append(s.Questions, e)
}

// answer returns the message that tells an agent of the reply to its question.
func answer(r *wire.Reply) string {
	if r.Value.IsZero() {
		return noAnswerMessage
	}
	return fmt.Sprintf(answerMessage, answerText(r))
}

func answerText(r *wire.Reply) (text string) {
	_ = json.Unmarshal(r.Value.JSON, &text) // it fitted the question's schema
	return text
}
