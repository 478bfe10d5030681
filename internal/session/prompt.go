package session

import (
	"cmp"
	"context"
	"errors"
	"os/exec"
	"sync"
	"time"

	"github.com/coder/acp-go-sdk"

	"github.com/trellis-flow/trellis/internal/session/acpclient"
	"github.com/trellis-flow/trellis/internal/session/profile"
	"github.com/trellis-flow/trellis/internal/wire"
)

const (
	maxRepairs = 2
	// maxDenialPrompts bounds the prompts to an agent that stops whenever it is denied something.
	maxDenialPrompts = 5
	// cancelGrace is how long an agent has to end its turn, and report its cost, when told to.
	cancelGrace = time.Second
)

// runAgent covers the life of the agent's process. It returns nil if the session has ended well.
func (j *job) runAgent(ctx context.Context, cmd *exec.Cmd) (err error) {
	ctx, j.halt = context.WithCancelCause(ctx)
	defer j.halt(nil)
	if j.agent, err = acpclient.Start(cmd, j.runner.path("procs"), listener{ctx, j}); err != nil {
		return stopf(wire.StopSetup, "starting the agent: %v", err)
	}
	watched := j.watch(ctx)
	var saving sync.WaitGroup
	saving.Go(func() { j.saveLate(ctx) })
	defer saving.Wait()
	err = j.agent.Fence(ctx, func() error {
		if err := j.open(ctx); err != nil {
			return err
		}
		return j.promptLoop(ctx)
	})
	j.halt(nil)
	<-watched
	if err := j.agent.Close(); err != nil {
		j.log.Warn().Err(err).Msg("cannot end all of an agent's processes")
	}
	j.asking.Wait()
	j.closeTools()
	j.writeInfo()
	return err
}

// promptLoop prompts the agent until it has finished or has a question.
func (j *job) promptLoop(ctx context.Context) error {
	for {
		resp, err := j.prompt(ctx)
		j.mu.Lock()
		again, err := j.afterPrompt(resp, err)
		j.mu.Unlock()
		if !again {
			return err
		}
	}
}

func (j *job) prompt(ctx context.Context) (resp acp.PromptResponse, err error) {
	j.mu.Lock()
	id, blocks, spent := acp.SessionId(j.progress.SessionID), j.compose(), j.checkLimits()
	j.state.Sent, j.state.Since, j.reply = true, time.Now(), reply{}
	j.mu.Unlock()
	if spent != nil {
		return resp, spent
	}
	// Nothing is paid for until the session's id is durable.
	if err := j.save(ctx, j.store); err != nil {
		return resp, cmp.Or(context.Cause(ctx), err)
	}
	var whole string
	for _, b := range blocks {
		whole += b.Text.Text
	}
	j.transcript.write(wire.Chunk{Kind: wire.ChunkPrompt, Text: whole})
	j.mu.Lock()
	j.reply.live, j.clock.lastActive = true, time.Now()
	j.mu.Unlock()

	callCtx, giveUp := context.WithCancel(context.WithoutCancel(ctx))
	defer giveUp()
	defer context.AfterFunc(ctx, func() {
		j.agent.Cancel(id)
		time.AfterFunc(cancelGrace, giveUp)
	})()
	err = j.agent.Call(callCtx, acp.AgentMethodSessionPrompt, acp.PromptRequest{SessionId: id, Prompt: blocks}, &resp)
	switch {
	case ctx.Err() != nil: // whatever the agent says: some call a cancelled turn finished
		return resp, context.Cause(ctx)
	case err != nil:
		return resp, j.promptFailure(err)
	}
	return resp, nil
}

// afterPrompt takes the end of a prompt, and reports whether another is due. It needs j.mu.
func (j *job) afterPrompt(resp acp.PromptResponse, err error) (again bool, _ error) {
	s, r := &j.state, &j.reply
	r.live, s.Since = false, time.Time{}
	j.addUsage(resp.Usage)
	if err == nil && resp.StopReason == acp.StopReasonEndTurn {
		err = r.errorInText(resp.Usage)
	}
	// After a failure, the last message is cut short or is the error itself.
	if err == nil || errors.Is(err, errLimit) {
		j.countTurn()
		r.endMessage()
	}
	s.Text, s.MessageID = paragraphs(s.Text, j.secrets.Mask(r.text)), cmp.Or(r.lastID, s.MessageID)
	if end, ok := errors.AsType[*stopError](err); ok && s.Value != nil && (end.Reason == wire.StopMaxTurns || end.Reason == wire.StopMaxCost) {
		return false, nil // the work was done within the limit
	} else if err != nil {
		return false, err
	}
	j.noteWork()

	switch {
	case resp.StopReason == acp.StopReasonCancelled && r.denied && s.DenialPrompts < maxDenialPrompts:
		s.DenialPrompts++
		s.next(deniedMessage)
		return true, nil
	case resp.StopReason != acp.StopReasonEndTurn:
		return false, stopped(resp.StopReason)
	case j.req.MaxCostUSD > 0 && j.progress.CostUSD == nil && !j.launch.MaxCost && !j.hasExtension:
		return false, j.refused(profile.Refuse("MaxCostUSD", "the agent reported no cost"))
	case s.Question != nil:
		return false, errAsked
	case j.req.Schema == nil || s.Value != nil:
		return false, nil
	case s.Repairs >= maxRepairs:
		return false, stopf(wire.StopNoValue, "the agent submitted no valid value, even after %d reminders: %s", maxRepairs, cmp.Or(s.Problems, "it never called the submit tool"))
	}
	s.Repairs++
	s.next(repairMessage(s.Problems))
	return true, nil
}

// noteWork notes that the agent got something done. It needs j.mu.
func (j *job) noteWork() {
	j.progress.Work++
	j.state.UnknownErrors = 0
}

// addUsage adds a prompt's tokens. It needs j.mu.
func (j *job) addUsage(u *acp.Usage) {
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
		return stopf(wire.StopRefusal, "the model refused the work")
	case acp.StopReasonMaxTokens:
		return stopf(wire.StopMaxTokens, "the model reached its token limit")
	case acp.StopReasonMaxTurnRequests:
		return stopf(wire.StopMaxTurns, "the agent reached its turn limit")
	case acp.StopReasonCancelled:
		return stopf(wire.StopCancelled, "the agent cancelled its own turn")
	default:
		return stopf(wire.StopError, "the agent stopped for the unknown reason %q", reason)
	}
}
