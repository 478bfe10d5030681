package fakeagent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/coder/acp-go-sdk"
)

// player performs the steps of one reply.
type player struct {
	*agent
	s        *session
	turn     *turn
	vars     map[string]string
	response *acp.PromptResponse
	// aside says that the turn replies to a message.
	aside bool
}

// seen needs the agent's lock.
func (s *session) seen(blocks []acp.ContentBlock) Seen {
	seen := Seen{Session: s.ID, Opened: s.opened, Parent: s.Parent, Agent: s.spec.Name, Model: s.model, Tools: s.spec.Tools, Dir: s.dir, PID: os.Getpid()}
	seen.read(blocks)
	return seen
}

func (a *agent) prompt(ctx context.Context, s *session, blocks []acp.ContentBlock) (acp.PromptResponse, error) {
	a.mu.Lock()
	seen := s.seen(blocks)
	if s.busy, s.inbox = true, nil; seen.Message != "" {
		s.inbox = []Seen{seen}
	}
	a.mu.Unlock()
	defer a.endTurn(s, true)

	p := &player{agent: a, s: s, response: &acp.PromptResponse{StopReason: acp.StopReasonEndTurn}}
	var err error
	switch n := len(s.Turns); {
	case seen.Prompt == "" && !seen.Interrupted: // only a message, so what was under way is given up
		seen.Turn = n
		for _, t := range slices.Concat(s.Turns, s.Asides) {
			t.Done = true
		}
	case seen.Interrupted && n > 0 && (seen.Prompt == "" || seen.Prompt == s.Turns[n-1].Prompt):
		p.turn, seen.Turn = s.Turns[n-1], n
		defer p.reportCost(ctx) // as real agents do with every turn; a lost host may not have passed the last on
	default:
		seen.Turn = n + 1
		if p.turn, err = a.begin(s, seen.Prompt, seen); err == nil {
			s.Turns = append(s.Turns, p.turn)
			err = a.script.saveSession(s.savedSession)
		}
	}
	if err := errors.Join(err, a.script.record(seen)); err != nil {
		return *p.response, err
	}
	if p.turn != nil {
		err = p.run(ctx)
	}
	for over := false; err == nil && !over; over = a.endTurn(s, false) {
		err = p.heed(ctx)
	}
	if ctx.Err() != nil {
		return acp.PromptResponse{StopReason: acp.StopReasonCancelled}, nil
	}
	return *p.response, err
}

// read sets the author's prompt apart from the blocks that Trellis adds.
func (seen *Seen) read(blocks []acp.ContentBlock) {
	for _, b := range blocks {
		if b.Text == nil {
			continue
		}
		var role string
		_ = b.Text.Meta.Get(extension, &role) // the author's blocks have none
		switch role {
		case "":
			seen.Prompt += b.Text.Text
		case "note":
			seen.Prompt, seen.note = b.Text.Text, true
		case "person":
			seen.Message = strings.TrimSpace(b.Text.Text)
		case "resubmit":
			seen.resubmit = true
		case "instructions":
			seen.Instructions = strings.TrimSpace(b.Text.Text)
		case "interrupted":
			seen.Interrupted = true
		}
	}
}

// begin starts a turn with the first reply that fits a prompt or a message.
// A message and a request for a note get only one that has a match, or else the default.
func (a *agent) begin(s *session, text string, seen Seen) (*turn, error) {
	opening, unplanned := text, seen.note || text == seen.Message
	if len(s.Turns) > 0 {
		opening = s.Turns[0].Prompt
	}
	for i, r := range a.script.Replies {
		if !r.match.MatchString(text) || !r.opening.MatchString(opening) || (unplanned && r.Match == "") ||
			cmp.Or(r.Turn, seen.Turn) != seen.Turn || cmp.Or(r.Agent, seen.Agent) != seen.Agent {
			continue
		}
		if ok, err := a.script.claim(i, r.Times); err != nil || ok {
			return &turn{Prompt: text, Reply: i}, err
		}
	}
	if unplanned {
		return &turn{Prompt: text, Reply: byDefault, Resubmit: seen.resubmit}, nil
	}
	return nil, fmt.Errorf("the script has no reply to turn %d: %.200q", seen.Turn, text)
}

func (p *player) run(ctx context.Context) error {
	t := p.turn
	if t.Reply >= len(p.script.Replies) {
		return errors.New("the script no longer has the reply that was interrupted")
	}
	if t.Done {
		p.send(ctx, p.s, acp.UpdateAgentMessageText(strings.Join(t.Said, "")))
		return nil
	}
	r := p.reply()
	p.bind(r)
	for ; t.Step < len(r.Steps) && p.response.StopReason == acp.StopReasonEndTurn; t.Step, t.Faults = t.Step+1, 0 {
		st := r.Steps[t.Step]
		if err := cmp.Or(p.script.saveSession(p.s.savedSession), p.heed(ctx)); err != nil {
			return err
		}
		for range max(st.Repeat, 1) {
			if err := cmp.Or(p.perform(ctx, st), ctx.Err()); err != nil {
				return err
			}
		}
	}
	t.Done = true
	return p.script.saveSession(p.s.savedSession)
}

// bind sets what {{name}} stands for. A group of match hides one of opening.
func (p *player) bind(r *reply) {
	p.vars = map[string]string{"prompt": p.turn.Prompt, "session": p.s.ID, "turn": strconv.Itoa(len(p.s.Turns)), "result": ""}
	if len(p.s.Turns) == 0 || r.match == nil {
		return
	}
	for _, groups := range [][]string{r.opening.FindStringSubmatch(p.s.Turns[0].Prompt), r.match.FindStringSubmatch(p.turn.Prompt)} {
		for i := 1; i < len(groups); i++ {
			p.vars[strconv.Itoa(i)] = groups[i]
		}
	}
}

func (p *player) fill(text string) string {
	var pairs []string
	for name, value := range p.vars {
		pairs = append(pairs, "{{"+name+"}}", value)
	}
	return strings.NewReplacer(pairs...).Replace(text)
}

func (p *player) fillAll(v any) any {
	switch v := v.(type) {
	case string:
		return p.fill(v)
	case []any:
		out := make([]any, len(v))
		for i, item := range v {
			out[i] = p.fillAll(item)
		}
		return out
	case map[string]any:
		out := make(map[string]any, len(v))
		for key, item := range v {
			out[key] = p.fillAll(item)
		}
		return out
	}
	return v
}

func (p *player) perform(ctx context.Context, st step) error {
	switch {
	case st.Say != "":
		text := p.fill(st.Say)
		p.turn.Said = append(p.turn.Said, text)
		p.send(ctx, p.s, acp.UpdateAgentMessageText(text))
	case st.Think != "":
		p.send(ctx, p.s, acp.UpdateAgentThoughtText(p.fill(st.Think)))
	case st.Cost != 0:
		p.s.Cost += st.Cost
		p.reportCost(ctx)
	case st.Context != nil:
		p.send(ctx, p.s, acp.SessionUpdate{UsageUpdate: &acp.SessionUsageUpdate{SessionUpdate: "usage_update", Used: st.Context[0], Size: st.Context[1]}})
	case st.Tokens != nil:
		u := cmp.Or(p.response.Usage, &acp.Usage{})
		u.InputTokens, u.OutputTokens = u.InputTokens+st.Tokens[0], u.OutputTokens+st.Tokens[1]
		u.TotalTokens = u.InputTokens + u.OutputTokens
		p.response.Usage = u
	case st.Wait != "":
		return p.until(ctx, func() bool {
			_, err := os.Stat(p.script.resolve(p.fill(st.Wait)))
			return err == nil
		})
	case st.Sleep != "":
		d, _ := time.ParseDuration(st.Sleep) // checked with the script
		end := time.Now().Add(d)
		return p.until(ctx, func() bool { return time.Now().After(end) })
	case st.Stop != "":
		p.response.StopReason = acp.StopReason(st.Stop)
	case st.Fail+st.Crash+st.Limit != "":
		return p.injectFailure(ctx, st)
	default:
		return p.useTool(ctx, st)
	}
	return nil
}

// reportCost sends the session's running total, if it has spent anything.
func (p *player) reportCost(ctx context.Context) {
	if p.s.Cost != 0 {
		p.send(ctx, p.s, acp.SessionUpdate{UsageUpdate: &acp.SessionUsageUpdate{
			SessionUpdate: "usage_update", Cost: &acp.Cost{Amount: p.s.Cost, Currency: "USD"},
		}})
	}
}

// injectFailure fails the turn, until it has done so as often as the step says.
func (p *player) injectFailure(ctx context.Context, st step) error {
	if p.turn.Faults >= max(st.Repeat, 1) {
		return nil
	}
	p.turn.Faults++
	if err := p.script.saveSession(p.s.savedSession); err != nil {
		return err
	}
	if d, err := time.ParseDuration(st.Limit); err == nil {
		u := &acp.SessionUsageUpdate{SessionUpdate: "usage_update"}
		if err := u.Meta.Set("_claude/rateLimit", map[string]any{"status": "rejected", "resetsAt": time.Now().Add(d + time.Second).Unix()}); err != nil {
			return err
		}
		p.send(ctx, p.s, acp.SessionUpdate{UsageUpdate: u})
		st.Fail, st.Kind = "You've hit your usage limit", "rate_limit"
	}
	if st.Fail != "" {
		return acp.NewRequestError(-32603, st.Fail, map[string]string{"errorKind": cmp.Or(st.Kind, "server_error")})
	}
	p.crashed <- errors.New(st.Crash)
	<-ctx.Done()
	return ctx.Err()
}
