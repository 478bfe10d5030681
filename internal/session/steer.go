package session

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/coder/acp-go-sdk"

	"github.com/trellis-flow/trellis/internal/wire"
)

const (
	methodSteering = "_session/steering"
	// steerLimit bounds a steering request, and steerAgain is the pause after one that found no turn, which may have yet to begin.
	steerLimit = 30 * time.Second
	steerAgain = 500 * time.Millisecond
)

// errSteered is the cause with which a turn is cancelled for a person's message.
var errSteered = errors.New("a person has stopped the turn")

// listen collects the session's new messages until ctx ends.
func (j *job) listen(ctx context.Context) {
	for had := len(j.Messages); ; {
		more, err := j.host.Messages(ctx, had)
		if err != nil {
			j.warn(ctx, err) // the run has them, and starts another job for them when this one ends
			return
		}
		j.mu.Lock()
		j.Messages, had = slices.Concat(j.Messages, more), had+len(more)
		j.mu.Unlock()
		wake(j.arrived)
	}
}

func textOf(m wire.Message) (text string) {
	_ = json.Unmarshal(m.Text.JSON, &text) // the API has made it of a string
	return text
}

func words(messages []wire.Message) (all string) {
	for _, m := range messages {
		text := personMessage + textOf(m)
		if m.Earlier {
			text = earlierMessage + text
		}
		all = paragraphs(all, text)
	}
	return all
}

// untaken returns the messages that have yet to be put to the agent. It needs j.mu.
func (j *job) untaken() []wire.Message { return j.Messages[min(j.state.Taken, len(j.Messages)):] }

// voidValue has the agent submit again after a message.
func (s *state) voidValue() {
	if s.Repairs = 0; s.Value != nil {
		s.Value, s.Problems = nil, "the one from before the person's message no longer counts"
	}
}

// takeMessages adds to the next prompt what people have said. It needs j.mu.
func (j *job) takeMessages() {
	s := &j.state
	if s.Steered != "" {
		s.Said, s.Steered = paragraphs(s.Said, steeredMessage+s.Steered), ""
	}
	if fresh := j.untaken(); len(fresh) > 0 {
		s.Said, s.Taken = paragraphs(s.Said, words(fresh)), len(j.Messages)
		s.voidValue()
	}
}

// delivered notes that the agent has all the messages that were taken, and returns the new ones for the transcript. It needs j.mu.
func (j *job) delivered() (chunks []wire.Chunk) {
	for p := &j.progress; p.Delivered < min(j.state.Taken, len(j.Messages)); p.Delivered++ {
		chunks = append(chunks, wire.Chunk{Kind: wire.ChunkMessage, Text: textOf(j.Messages[p.Delivered])})
	}
	return chunks
}

// steer acts on the messages that come during a turn, until that ends. What it cannot deliver goes with the next prompt.
func (j *job) steer(ctx, turn context.Context, stop context.CancelCauseFunc) {
	var again <-chan time.Time
	for steers := j.steers; ; {
		select {
		case <-turn.Done():
			return
		case <-j.arrived:
		case <-again:
		}
		j.mu.Lock()
		fresh, id := j.untaken(), j.progress.SessionID
		if len(fresh) > 0 {
			j.state.voidValue()
		}
		j.mu.Unlock()
		if slices.ContainsFunc(fresh, func(m wire.Message) bool { return m.Interrupt }) {
			stop(errSteered)
			return
		} else if len(fresh) == 0 || !steers {
			continue
		}
		switch outcome, err := j.inject(ctx, id, fresh); {
		case err != nil:
			j.warn(turn, err)
			steers = false
		case outcome == "startedNewTurn": // which no request waits for, so it is cancelled and asked for again
			j.agent.Cancel(acp.SessionId(id))
			stop(errSteered)
		case outcome != "injected":
			again = time.After(steerAgain)
		}
	}
}

// inject puts messages into the turn under way, and returns the agent's outcome.
func (j *job) inject(ctx context.Context, session string, messages []wire.Message) (string, error) {
	var p prompt
	j.addWords(&p, words(messages))
	var answer struct{ Outcome string }
	call, cancel := context.WithTimeout(ctx, steerLimit)
	defer cancel()
	// Without idleBehavior, a message that comes as the turn ends would start one of its own.
	err := j.agent.Call(call, methodSteering, map[string]any{
		"sessionId": session, "prompt": j.blocks(p), "_meta": map[string]any{"steering": map[string]string{"idleBehavior": "promptRequired"}},
	}, &answer)
	if err != nil || answer.Outcome != "injected" {
		return answer.Outcome, err
	}
	j.mu.Lock()
	j.state.Steered, j.state.Taken = paragraphs(j.state.Steered, words(messages)), j.state.Taken+len(messages)
	chunks := j.delivered()
	j.mu.Unlock()
	for _, c := range chunks {
		j.transcript.write(c)
	}
	j.saveInTurn(ctx)
	return answer.Outcome, nil
}
