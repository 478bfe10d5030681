package fakeagent

import (
	"context"
	"time"

	"github.com/coder/acp-go-sdk"

	"github.com/trellis-flow/trellis/internal/clock"
)

// byDefault stands for the reply to a message, or to a request for a note, for which the script has none.
const byDefault = -1

func (p *player) reply() *reply {
	if p.turn.Reply != byDefault {
		return p.script.Replies[p.turn.Reply]
	}
	r := &reply{Steps: []step{{action: action{Say: "Noted."}}}}
	if p.turn.Resubmit && p.s.Submitted != nil {
		r.Steps = append(r.Steps, step{action: action{Submit: p.s.Submitted}})
	}
	return r
}

// steer takes a message for the turn under way. It needs the agent's lock.
func (a *agent) steer(s *session, blocks []acp.ContentBlock) (any, error) {
	if !s.busy {
		return map[string]string{"outcome": "promptRequired"}, nil
	}
	seen := s.seen(blocks)
	seen.Steered = true
	s.inbox = append(s.inbox, seen)
	return map[string]string{"outcome": "injected"}, a.script.record(seen)
}

// endTurn reports whether the turn is over, which unless it has failed is when it has heeded all its messages.
func (a *agent) endTurn(s *session, failed bool) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	s.busy = !failed && len(s.inbox) > 0
	return !s.busy
}

// heed replies to the messages that have come, and finishes the replies that were interrupted.
func (p *player) heed(ctx context.Context) error {
	if p.aside {
		return nil
	}
	p.mu.Lock()
	inbox := p.s.inbox
	p.s.inbox = nil
	p.mu.Unlock()
	for _, seen := range inbox {
		t, err := p.begin(p.s, seen.Message, seen)
		if err != nil {
			return err
		}
		p.s.Asides = append(p.s.Asides, t)
	}
	for _, t := range p.s.Asides {
		if !t.Done {
			if err := (&player{agent: p.agent, s: p.s, turn: t, response: p.response, aside: true}).run(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

// until waits for a condition, and heeds messages meanwhile.
func (p *player) until(ctx context.Context, holds func() bool) error {
	for !holds() && clock.Sleep(ctx, 10*time.Millisecond) == nil {
		if err := p.heed(ctx); err != nil {
			return err
		}
	}
	return nil
}
