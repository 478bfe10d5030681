package session

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/coder/acp-go-sdk"
	"github.com/rs/zerolog"

	"github.com/trellis-flow/trellis/internal/blob"
	"github.com/trellis-flow/trellis/internal/sandbox"
	"github.com/trellis-flow/trellis/internal/secret"
	"github.com/trellis-flow/trellis/internal/session/acpclient"
	"github.com/trellis-flow/trellis/internal/session/profile"
	"github.com/trellis-flow/trellis/internal/wire"
	"github.com/trellis-flow/trellis/internal/workspace"
)

// job is one activity's part of a session, with at most one agent process.
type job struct {
	wire.SessionJob
	runner     *Runner
	host       Host
	log        zerolog.Logger
	secrets    *secret.Set
	transcript *transcript
	req        wire.AgentRequest
	inherited  inheritance
	// attended says that a person waits at a terminal. probing says that the agent gets no prompt.
	attended, probing bool

	// These are set before the agent is sent a prompt.
	launch     *profile.Launch
	agent      *acpclient.Agent
	tree       *workspace.Tree
	toolServer *toolServer
	// box is nil for an agent in no sandbox. toolPort is on the sandbox's loopback.
	box      *sandbox.Box
	toolPort net.Listener
	// hasExtension says that the agent takes its restrictions from Trellis's own extension of ACP.
	hasExtension bool
	// hello is the agent's answer to initialize, and steers says that it takes messages in the middle of a turn.
	hello  acp.InitializeResponse
	steers bool
	// brief tells a new session what has been done. command says that the prompt is one of the agent's commands.
	brief   string
	command bool
	// halt stops the agent early, for a reason.
	halt context.CancelCauseFunc
	// cleanups run when the job ends, the last first.
	cleanups []func()
	// asking counts the permission requests that are being answered.
	asking sync.WaitGroup
	// storing keeps the writes of the state in order. unsaved says that one has failed.
	storing sync.Mutex
	unsaved chan struct{}
	// arrived says that Messages, which mu guards, has grown.
	arrived chan struct{}
	// advertised is closed once the agent has listed its commands.
	advertised chan struct{}
	// loginReported says that loggedOut, which mu guards, has been set.
	loginReported chan struct{}

	// mu guards the rest, which the agent's updates and tool calls change too.
	mu       sync.Mutex
	progress wire.Progress
	saved    runnerProgress
	state    state
	clock    stopwatch
	reply    reply
	tools    map[acp.ToolCallId]*toolCall
	commands []acp.AvailableCommand
	// invalidLine is the last output that was not ACP, and invalidLines counts them.
	invalidLine  string
	invalidLines int
	// reset is when the usage limit ends that the agent has last reported as reached. loggedOut is its word too.
	reset     time.Time
	loggedOut bool
	// explained has the sandbox's refusals that the transcript has explained.
	explained []string
}

// wake tells the reader of c, which has room for one, that there is news. It does not wait.
func wake(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// The ends of a job that are not the session's. Any error that is neither one
// of these nor a *stopError interrupts the session.
var (
	errHeld    = errors.New("the agent may not start now")
	errAsked   = errors.New("the agent has a question")
	errRestart = errors.New("the call goes on in another process")
)

// stopError is the end of a session. Its Message is empty if all went well.
type stopError struct {
	Reason  wire.StopReason `json:"reason"`
	Message string          `json:"message,omitempty"`
	// Limited says that it is for a usage limit.
	Limited bool `json:"limited,omitempty"`
}

func (e *stopError) Error() string { return e.Message }

func stopf(reason wire.StopReason, format string, args ...any) *stopError {
	return &stopError{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

func (j *job) run(ctx context.Context) wire.SessionOutcome {
	defer j.cleanUp()
	err := j.work(ctx)
	if errors.Is(err, errHeld) {
		return wire.SessionOutcome{Kind: wire.SessionHeld, Progress: j.Progress}
	}
	change := j.endChanges(ctx)
	if ctx.Err() == nil {
		err = j.outlast(ctx, err)
	}
	end, over := errors.AsType[*stopError](err)
	limit, limited := errors.AsType[usageLimit](err)
	switch {
	case errors.Is(err, errAsked):
		return j.askQuestion(ctx)
	case errors.Is(err, errRestart):
		j.trySave(ctx, j.storeLast)
		return wire.SessionOutcome{Kind: wire.SessionHeld, Progress: j.progress}
	case limited:
		j.trySave(ctx, j.storeLast)
		return wire.SessionOutcome{Kind: wire.SessionHeld, Progress: j.progress, Error: limit.Error(), Until: limit.until}
	case !over && blob.Unavailable(err) && j.launch == nil, diskFull(err) && (!over || end.Reason == wire.StopSetup) && !j.clock.prompted():
		return wire.SessionOutcome{Kind: wire.SessionBlocked, Progress: j.progress, Error: err.Error()}
	case !over && ctx.Err() == nil:
		end = j.giveUp(err)
	}
	if end == nil {
		j.transcript.notice("Interrupted: %v", err)
		j.log.Info().Err(err).Msg("session interrupted")
		j.trySave(ctx, j.storeLast)
		return wire.SessionOutcome{Kind: wire.SessionInterrupted, Progress: j.progress, Error: err.Error()}
	}
	if j.state.End == nil {
		j.notePlace(ctx)
		j.reportChange(ctx, change)
	}
	// Should the host be lost before it has reported this, the next job needs no agent. The result does not wait for that.
	j.state.End = &stopError{end.Reason, j.secrets.Mask(end.Message), end.Limited}
	j.trySave(ctx, j.put)
	return j.ended(j.state.End)
}

// work does all that comes before the job's outcome. It never returns nil.
func (j *job) work(ctx context.Context) error {
	if s := &j.state; s.End != nil && s.End.Message == "" && s.Taken < len(j.Messages) { // they came as it ended
		s.End, s.Over = nil, true
	} else if s.End != nil {
		return s.End
	}
	if q := j.state.Question; q != nil && (!q.Opened || j.Reply == nil) {
		return errAsked
	}
	if err := j.req.Check(); err != nil {
		return stopf(wire.StopSetup, "%v", err)
	}
	if err := j.chooseSession(ctx); err != nil {
		return err
	}
	cmd, err := j.prepare()
	if err != nil {
		return stopf(wire.StopSetup, "%v", err)
	}
	if err := j.admit(ctx); err != nil {
		return err
	}
	if j.state.Question != nil {
		j.takeAnswer(ctx)
	}
	if err := j.enterWorkdir(ctx); err != nil {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		return stopf(wire.StopSetup, "%v", err)
	}
	j.warn(ctx, workspace.Visit(j.TaskRef, j.state.Dir))
	cmd.Dir, cmd.Env = j.state.Dir, j.agentEnv()
	j.beginChanges(ctx)
	j.brief = j.writeBrief(ctx)

	if err := j.runAgent(ctx, cmd); err != nil {
		return j.leaveFullContext(ctx, err)
	}
	if err := j.commitWork(ctx); err != nil {
		return err
	}
	return &stopError{Reason: wire.StopEndTurn}
}

// admit waits for the session's lock and then for a slot, and asks the budget last, when its answer is freshest.
func (j *job) admit(ctx context.Context) error {
	defer j.announceWait(ctx)()
	if err := j.lockSession(ctx); err != nil {
		if ctx.Err() != nil {
			return errHeld
		}
		return err
	}
	select {
	case j.runner.slots <- struct{}{}:
		j.atEnd(func() { <-j.runner.slots })
	case <-ctx.Done():
		return errHeld
	}
	if j.Budgeted {
		if ok, err := j.host.Admit(ctx); err != nil && ctx.Err() == nil {
			return fmt.Errorf("checking the budget: %w", err)
		} else if !ok {
			return errHeld
		}
	}
	if ctx.Err() != nil {
		return errHeld
	}
	return nil
}

// announceWait tells the run if the job is kept waiting for more than a moment, and then also when that is over.
func (j *job) announceWait(ctx context.Context) (over func()) {
	tell := func(queued bool) {
		j.mu.Lock()
		j.progress.Queued, j.progress.Seq = queued, j.progress.Seq+1
		p := j.progress
		j.mu.Unlock()
		_ = j.host.Save(ctx, p) // only the timeline would miss it
	}
	told := make(chan struct{})
	timer := time.AfterFunc(time.Second, func() {
		tell(true)
		close(told)
	})
	return func() {
		if !timer.Stop() {
			<-told
			tell(false)
		}
	}
}

func (j *job) atEnd(cleanup func()) { j.cleanups = append(j.cleanups, cleanup) }

func (j *job) cleanUp() {
	for _, cleanup := range slices.Backward(j.cleanups) {
		cleanup()
	}
}

// scratch makes a directory that lasts as long as the job. A lost job's goes with the next job.
func (j *job) scratch() (string, error) {
	dir := j.runner.path("scratch", digest(j.Run, j.Key))
	j.atEnd(func() { _ = os.RemoveAll(dir) })
	return dir, os.MkdirAll(dir, 0o700)
}

// maxUnknownErrors is how often in a row a session is continued after a failure that does not look like an outage.
const maxUnknownErrors = 3

// giveUp returns the session's end if an interruption is one too many, or else nil.
func (j *job) giveUp(err error) *stopError {
	if _, ok := errors.AsType[unknownError](err); ok {
		if j.state.UnknownErrors++; j.state.UnknownErrors >= maxUnknownErrors {
			return stopf(wire.StopError, "%v", err)
		}
	}
	if j.progress.Work == j.Progress.Work && j.Outage >= j.runner.outageLimit() {
		return stopf(wire.StopUnavailable, "gave up after %s without progress (the setting agent_outage): %v", j.Outage.Round(time.Second), err)
	}
	return nil
}

func (j *job) ended(end *stopError) wire.SessionOutcome {
	p, s := j.progress, j.state
	if end.Message == "" {
		p.Delivered = max(p.Delivered, s.Taken)
		j.transcript.notice("Finished")
	} else {
		j.transcript.notice("Failed: %s", end.Message)
	}
	j.log.Debug().Str("session", p.SessionID).Str("reason", string(end.Reason)).Msg("session ended")
	result := encode(wire.AgentResult{
		OK: end.Message == "", StopReason: end.Reason, Error: end.Message,
		Text: s.Text, Value: s.Value, SessionID: p.SessionID, MessageID: s.MessageID,
		Attempts: j.Interruptions + 1, Turns: p.Turns, Usage: p.Usage, CostUSD: p.CostUSD, Duration: p.Duration,
		Denied: s.Denied, Questions: s.Questions, Dir: s.Dir, Branch: s.Branch, Commit: s.Commit,
		Context: p.Context, Profile: p.Profile, Retired: s.Retired,
	})
	return wire.SessionOutcome{Kind: wire.SessionEnded, Progress: p, Result: wire.Inline(result), Error: end.Message, Setup: end.Reason == wire.StopSetup || end.Limited}
}

// logf writes to the run's work log.
func (j *job) logf(ctx context.Context, source wire.Source, format string, args ...any) error {
	err := j.runner.opts.Values.Log(context.WithoutCancel(ctx), j.Run, j.LogEntry(source, fmt.Sprintf(format, args...)))
	if err != nil {
		j.log.Warn().Err(err).Msg("cannot write to the work log")
	}
	return err
}
