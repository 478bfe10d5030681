package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"time"

	"github.com/coder/acp-go-sdk"

	"github.com/trellis-flow/trellis/internal/session/acpclient"
	"github.com/trellis-flow/trellis/internal/session/profile"
	"github.com/trellis-flow/trellis/internal/wire"
)

const (
	maxRepairs = 2
	// maxNudges bounds the prompts to an agent that stops whenever it is denied something.
	maxNudges = 5
	// cancelGrace is how long an agent has to end its turn, and report its cost, when told to.
	cancelGrace = time.Second
)

// drive covers the life of the agent's process. It returns nil if the session has ended well.
func (j *job) drive(ctx context.Context, cmd *exec.Cmd) (err error) {
	ctx, j.halt = context.WithCancelCause(ctx)
	defer j.halt(nil)
	if j.agent, err = acpclient.Start(cmd, j.runner.path("procs"), listener{ctx, j}); err != nil {
		return endf(wire.StopSetup, "starting the agent: %v", err)
	}
	watched := j.watch(ctx)
	err = j.agent.Fence(ctx, func() error {
		if err := j.open(ctx); err != nil {
			return err
		}
		return j.converse(ctx)
	})
	j.halt(nil)
	<-watched
	if err := j.agent.Close(); err != nil {
		j.log.Warn().Err(err).Msg("cannot end all of an agent's processes")
	}
	j.asking.Wait()
	j.closeTools()
	j.writeHome()
	return err
}

// converse prompts the agent until it has finished or has a question.
func (j *job) converse(ctx context.Context) error {
	for {
		resp, err := j.prompt(ctx)
		j.mu.Lock()
		again, err := j.review(resp, err)
		j.mu.Unlock()
		if !again {
			return err
		}
	}
}

func (j *job) prompt(ctx context.Context) (resp acp.PromptResponse, err error) {
	j.mu.Lock()
	id, blocks, spent := acp.SessionId(j.progress.SessionID), j.compose(), j.exhausted()
	j.ledger.Sent, j.ledger.Since, j.reply = true, time.Now(), reply{}
	j.mu.Unlock()
	if spent != nil {
		return resp, spent
	}
	// Nothing is paid for until the session's id is durable.
	if err := j.save(ctx); err != nil {
		return resp, cmp.Or(context.Cause(ctx), err)
	}
	var whole string
	for _, b := range blocks {
		whole += b.Text.Text
	}
	j.transcript.write(wire.Chunk{Kind: wire.ChunkPrompt, Text: whole})
	j.mu.Lock()
	j.reply.live, j.clock.heard = true, time.Now()
	j.mu.Unlock()

	patience, giveUp := context.WithCancel(context.WithoutCancel(ctx))
	defer giveUp()
	defer context.AfterFunc(ctx, func() {
		j.agent.Cancel(id)
		time.AfterFunc(cancelGrace, giveUp)
	})()
	err = j.agent.Call(patience, acp.AgentMethodSessionPrompt, acp.PromptRequest{SessionId: id, Prompt: blocks}, &resp)
	switch {
	case ctx.Err() != nil: // whatever the agent says: some call a cancelled turn finished
		return resp, context.Cause(ctx)
	case err != nil:
		return resp, j.promptFailure(err)
	}
	return resp, nil
}

// review takes the end of a prompt, and reports whether another is due. It needs j.mu.
func (j *job) review(resp acp.PromptResponse, err error) (again bool, _ error) {
	l, r := &j.ledger, &j.reply
	r.live, l.Since = false, time.Time{}
	j.count(resp.Usage)
	if err == nil && resp.StopReason == acp.StopReasonEndTurn {
		err = r.disguisedFailure(resp.Usage)
	}
	// After a failure, the last message is cut short or is the error itself.
	if err == nil || errors.Is(err, errLimit) {
		j.countTurn()
		r.endMessage()
	}
	l.Text, l.MessageID = paragraphs(l.Text, r.text), cmp.Or(r.lastID, l.MessageID)
	if end, ok := errors.AsType[*ending](err); ok && l.Value != nil && (end.Reason == wire.StopMaxTurns || end.Reason == wire.StopMaxCost) {
		return false, nil // the work was done within the limit
	} else if err != nil {
		return false, err
	}
	j.advance()

	switch {
	case resp.StopReason == acp.StopReasonCancelled && r.denied && l.Nudges < maxNudges:
		l.Nudges++
		l.next(deniedMessage)
		return true, nil
	case resp.StopReason != acp.StopReasonEndTurn:
		return false, stopped(resp.StopReason)
	case j.req.MaxCostUSD > 0 && j.progress.CostUSD == nil && !j.launch.MaxCost && !j.cooperative:
		return false, j.refused(profile.Refuse("MaxCostUSD", "the agent reported no cost"))
	case l.Question != nil:
		return false, errAsked
	case j.req.Schema == nil || l.Value != nil:
		return false, nil
	case l.Repairs >= maxRepairs:
		return false, endf(wire.StopNoValue, "no value was accepted after %d reminders: %s", maxRepairs, cmp.Or(l.Problems, "none was submitted"))
	}
	l.Repairs++
	l.next(repairMessage(l.Problems))
	return true, nil
}

// advance notes that the agent got something done. It needs j.mu.
func (j *job) advance() {
	j.progress.Work++
	j.ledger.Puzzles = 0
}

// count adds a prompt's tokens. It needs j.mu.
func (j *job) count(u *acp.Usage) {
	if u == nil {
		return
	}
	j.progress.Usage = new(cmp.Or(j.progress.Usage, &wire.Usage{}).Plus(wire.Usage{
		InputTokens: u.InputTokens, OutputTokens: u.OutputTokens,
		CacheReadTokens: *cmp.Or(u.CachedReadTokens, new(int64)), CacheWriteTokens: *cmp.Or(u.CachedWriteTokens, new(int64)),
	}))
}

func stopped(reason acp.StopReason) error {
	switch reason {
	case acp.StopReasonRefusal:
		return endf(wire.StopRefusal, "the model refused the work")
	case acp.StopReasonMaxTokens:
		return endf(wire.StopMaxTokens, "the model reached its limit of tokens")
	case acp.StopReasonMaxTurnRequests:
		return endf(wire.StopMaxTurns, "the agent reached its limit of turns")
	case acp.StopReasonCancelled:
		return endf(wire.StopCancelled, "the agent broke off its turn")
	default:
		return &ending{wire.StopError, fmt.Sprintf("the agent stopped for the unknown reason %q", reason)}
	}
}
