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
	// stopGrace is the same where the session goes on, in another process if need be.
	stopGrace = 5 * time.Second
)

// runAgent covers the life of the agent's process. It returns nil if the session has ended well.
func (j *job) runAgent(ctx context.Context, cmd *exec.Cmd) (err error) {
	outer := ctx
	ctx, j.halt = context.WithCancelCause(ctx)
	defer j.halt(nil)
	if j.sandboxed() {
		if cmd, err = j.confine(ctx, cmd); err != nil && ctx.Err() != nil {
			return context.Cause(ctx)
		} else if err != nil {
			return stopf(wire.StopSetup, "the agent cannot be put in a sandbox: %v", err)
		}
		defer j.leaveSandbox(outer)
	}
	if j.agent, err = acpclient.Start(cmd, j.runner.path("procs"), listener{ctx, j}); err != nil {
		return stopf(wire.StopSetup, "starting the agent: %v", err)
	}
	watched := j.watch(ctx)
	var saving sync.WaitGroup
	saving.Go(func() { j.saveLate(ctx) })
	saving.Go(func() { j.listen(ctx) })
	defer saving.Wait()
	err = j.agent.Fence(ctx, func() error {
		if err := j.attachSandbox(ctx); err != nil {
			return err
		}
		if err := j.open(ctx); err != nil {
			return err
		}
		if j.probing {
			return j.checkLogin(ctx)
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
	for cancelled := false; ; {
		resp, err := j.prompt(ctx)
		// A cancellation that came as its turn ended may have hit this one instead.
		late := cancelled && err == nil && resp.StopReason == acp.StopReasonCancelled
		cancelled = errors.Is(err, errSteered) || errors.Is(err, errFull)
		j.mu.Lock()
		again, err := j.afterPrompt(ctx, resp, err, late)
		j.mu.Unlock()
		if !again {
			return err
		}
	}
}

func (j *job) prompt(ctx context.Context) (resp acp.PromptResponse, err error) {
	turn, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	j.mu.Lock()
	noting := j.state.Noting
	if !noting {
		j.takeMessages()
	}
	id, p, spent := acp.SessionId(j.progress.SessionID), j.compose(), j.checkLimits()
	j.state.Sent, j.state.Since, j.reply = true, time.Now(), reply{ctx: turn, stop: stop}
	j.mu.Unlock()
	if spent != nil {
		return resp, spent
	}
	// Nothing is paid for until the session's id is durable.
	if err := j.save(ctx, j.store); err != nil {
		return resp, cmp.Or(context.Cause(ctx), err)
	}
	j.transcript.write(wire.Chunk{Kind: wire.ChunkPrompt, Text: p.shown()})
	j.mu.Lock()
	j.reply.live, j.clock.lastActive = true, time.Now()
	j.mu.Unlock()

	callCtx, giveUp := context.WithCancel(context.WithoutCancel(ctx))
	defer giveUp()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(cancelGrace, giveUp) })()
	disarm := context.AfterFunc(turn, func() {
		j.agent.Cancel(id)
		time.AfterFunc(stopGrace, giveUp)
	})
	var steering sync.WaitGroup
	if !noting {
		steering.Go(func() { j.steer(ctx, turn, stop) })
	}
	err = j.agent.Call(callCtx, acp.AgentMethodSessionPrompt, acp.PromptRequest{SessionId: id, Prompt: j.blocks(p)}, &resp)
	disarm()
	stopped := context.Cause(turn)
	stop(nil)
	steering.Wait()
	switch {
	case ctx.Err() != nil: // whatever the agent says: some call a cancelled turn finished
		return resp, context.Cause(ctx)
	case stopped != nil && err != nil:
		return resp, errors.Join(stopped, errRestart)
	case stopped != nil:
		return resp, stopped
	case err != nil:
		return resp, j.promptFailure(err)
	}
	return resp, failureIn(resp.Meta)
}

// afterPrompt takes the end of a prompt, and reports whether another is due. It needs j.mu.
func (j *job) afterPrompt(ctx context.Context, resp acp.PromptResponse, err error, lateCancel bool) (again bool, _ error) {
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
	if s.Noting && err == nil && !lateCancel {
		return false, j.handOff(ctx, j.secrets.Mask(r.text))
	} else if !s.Noting {
		s.Text, s.MessageID = paragraphs(s.Text, j.secrets.Mask(r.text)), cmp.Or(r.lastID, s.MessageID)
	}
	switch end, ok := errors.AsType[*stopError](err); {
	case lateCancel:
		return true, nil
	case errors.Is(err, errSteered) || errors.Is(err, errFull):
		return j.afterStop(err)
	case ok && s.Value != nil && (end.Reason == wire.StopMaxTurns || end.Reason == wire.StopMaxCost):
		return false, nil // the work was done within the limit
	case err != nil:
		return false, err
	}
	j.noteWork()
	return j.afterReply(resp.StopReason)
}

// afterStop follows a turn that Trellis has cancelled, for a person's message or for a handoff. It needs j.mu.
func (j *job) afterStop(cause error) (again bool, _ error) {
	s, restart := &j.state, errors.Is(cause, errRestart) || (j.launch.ToolsOutliveCancel && j.reply.called > 0)
	for id, call := range j.tools {
		j.reportTool(id, call, ToolInterrupted)
		if delete(j.tools, id); call.announced {
			j.transcript.write(wire.Chunk{Kind: wire.ChunkToolResult, Tool: string(id), Text: "Stopped.", Failed: true, Parent: call.parent})
		}
	}
	if errors.Is(cause, errSteered) {
		j.transcript.notice("Stopped by a person")
		s.Over = s.Replying
	} else if err := j.checkHandoffs(); err != nil {
		return false, err
	} else {
		s.Noting, restart = true, errors.Is(cause, errRestart)
	}
	switch {
	case s.Question != nil:
		return false, errAsked
	case restart:
		return false, errRestart
	}
	return true, nil
}

// afterReply follows a turn that the agent has ended by itself. It needs j.mu.
func (j *job) afterReply(reason acp.StopReason) (again bool, _ error) {
	s, r := &j.state, &j.reply
	silent := (!s.Replying || s.Said != "") && r.called == 0 && s.Value == nil && s.Question == nil
	switch {
	case reason == acp.StopReasonCancelled && r.denied && s.DenialPrompts < maxDenialPrompts:
		s.DenialPrompts++
		s.next(deniedMessage)
		return true, nil
	case reason != acp.StopReasonEndTurn:
		return false, stopped(reason)
	case silent && s.Repairs == 0 && (!j.command || s.Message != ""):
		return false, stopf(wire.StopRefusal, "the agent ended its turn with no text and no tool call; its provider may have blocked the reply, or cut it off")
	}
	s.Replying, s.Over, s.Said, s.Steered = true, true, "", ""
	switch {
	case j.req.MaxCostUSD > 0 && j.progress.CostUSD == nil && !j.launch.MaxCost && !j.hasExtension:
		return false, j.refused(profile.Refuse("MaxCostUSD", "the agent reported no cost"))
	case s.Question != nil:
		return false, errAsked
	case len(j.untaken()) > 0:
		return true, nil
	case j.req.Schema == nil || s.Value != nil:
		return false, nil
	case j.checkConnected() != nil:
		return false, j.checkConnected()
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
	output := u.OutputTokens
	if u.ThoughtTokens != nil && !j.launch.ThoughtsInOutput {
		output += *u.ThoughtTokens
	}
	j.progress.Usage = new(cmp.Or(j.progress.Usage, &wire.Usage{}).Plus(wire.Usage{
		InputTokens: u.InputTokens, OutputTokens: output,
		CacheReadTokens: *cmp.Or(u.CachedReadTokens, new(int64)), CacheWriteTokens: *cmp.Or(u.CachedWriteTokens, new(int64)),
	}))
}

func stopped(reason acp.StopReason) error {
	switch reason {
	case acp.StopReasonRefusal:
		return stopf(wire.StopRefusal, "the model refused the work")
	case acp.StopReasonMaxTokens:
		return overflowf("the model reached its token limit")
	case acp.StopReasonMaxTurnRequests:
		return stopf(wire.StopMaxTurns, "the agent reached its turn limit")
	case acp.StopReasonCancelled:
		return stopf(wire.StopCancelled, "the agent cancelled its own turn")
	default:
		return stopf(wire.StopError, "the agent stopped for the unknown reason %q", reason)
	}
}
