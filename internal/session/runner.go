// Package session drives agents over the Agent Client Protocol. A session is
// run as a series of jobs, each with one agent process: a job ends when the
// session does, when it is interrupted, or when the agent has a question.
package session

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"path/filepath"
	"time"

	"github.com/coder/acp-go-sdk"
	"github.com/rs/zerolog"

	"github.com/trellis-flow/trellis/internal/blob"
	"github.com/trellis-flow/trellis/internal/clock"
	"github.com/trellis-flow/trellis/internal/proc"
	"github.com/trellis-flow/trellis/internal/settings"
	"github.com/trellis-flow/trellis/internal/wire"
	"github.com/trellis-flow/trellis/internal/workspace"
	"github.com/trellis-flow/trellis/internal/workspace/checkpoint"
)

// Options configures a Runner.
type Options struct {
	// Values takes transcripts and the work log, and has the secrets.
	Values blob.Values
	// Checkpoints may be nil. Worktrees may be too, for a runner whose jobs belong to no run.
	Checkpoints *checkpoint.Recorder
	Worktrees   *workspace.Worktrees
	// DataDir holds worktrees, locks and the records of live processes.
	DataDir string
	// Agents adds profiles, or changes how a built-in one is started.
	Agents map[string]Agent
	// DefaultAgent serves a request that names no profile.
	DefaultAgent string
	// MaxAgents caps the agents that run at once; zero means 8.
	MaxAgents int
	// OutageLimit is how long a session may go without progress before it fails. Zero means an hour, but no bound on the wait for a usage limit.
	OutageLimit time.Duration
	// Sandbox confines agents. They cannot change SettingsFile there, nor read SecretPaths or DataDir.
	Sandbox      settings.Sandbox
	SettingsFile string
	SecretPaths  []string
	// ToolCalls, if set, is told of each tool call as it ends. It must not block.
	ToolCalls func(wire.SessionJob, ToolCall)
	Log       zerolog.Logger
}

// Agent is a configured profile.
type Agent = settings.Agent

// Configure returns the Options that the settings give. Values and Log are left to the caller.
func Configure(s *settings.Settings) Options {
	return Options{
		DataDir: s.Data, Agents: s.Agents, DefaultAgent: s.DefaultAgent, MaxAgents: s.MaxAgents, OutageLimit: s.AgentOutage,
		Sandbox: s.Sandbox, SettingsFile: s.File, SecretPaths: s.SecretPaths(),
	}
}

// Host is what a job needs from the run that it belongs to.
type Host interface {
	// Save returns once p is durable.
	Save(ctx context.Context, p wire.Progress) error
	// Note has p go with the next heartbeat. It does not block.
	Note(p wire.Progress)
	// Admit reports whether the run's budget lets an agent start.
	Admit(ctx context.Context) (bool, error)
	// Permit opens a permission request and waits for its answer. Several may be open at once.
	Permit(ctx context.Context, q wire.Question) (wire.Reply, error)
	// Messages waits until people have sent the session more messages than it had, and returns those.
	Messages(ctx context.Context, had int) ([]wire.Message, error)
}

// Runner runs the sessions of one host.
type Runner struct {
	opts  Options
	slots chan struct{}
}

// New returns a Runner, having ended what the agents of a dead host left running.
func New(o Options) (*Runner, error) {
	var err error
	if o.DataDir, err = filepath.Abs(o.DataDir); err != nil {
		return nil, err
	}
	o.MaxAgents = cmp.Or(o.MaxAgents, 8)
	r := &Runner{opts: o, slots: make(chan struct{}, o.MaxAgents)}
	if o.Worktrees == nil {
		r.opts.Worktrees = &workspace.Worktrees{Sessions: r.worktrees(), Values: o.Values, Log: o.Log}
	}
	if err := r.checkProfiles(); err != nil {
		return nil, err
	}
	if err := proc.Sweep(r.path("procs")); err != nil {
		o.Log.Warn().Err(err).Msg("some processes of an earlier host are still there")
	}
	if err := r.worktrees().Repair(); err != nil {
		o.Log.Warn().Err(err).Msg("cannot check that git knows where the worktrees are")
	}
	if err := r.sweepSandboxes(); err != nil {
		o.Log.Warn().Err(err).Msg("cannot remove the sandboxes of an earlier host")
	}
	return r, nil
}

func (r *Runner) path(elems ...string) string {
	return filepath.Join(append([]string{r.opts.DataDir}, elems...)...)
}

func (r *Runner) worktrees() workspace.Store { return workspace.Store(r.path("worktrees")) }

// Run starts or continues a session, and returns once the agent's processes
// are gone. Cancelling ctx interrupts it. Values in job and outcome are inline.
func (r *Runner) Run(ctx context.Context, spec wire.SessionJob, host Host) wire.SessionOutcome {
	return r.newJob(ctx, spec, host).perform(ctx)
}

func (r *Runner) newJob(ctx context.Context, spec wire.SessionJob, host Host) *job {
	j := &job{
		runner: r, SessionJob: spec, host: host, progress: spec.Progress, secrets: r.opts.Values.Secrets, tools: map[acp.ToolCallId]*toolCall{},
		unsaved: make(chan struct{}, 1), arrived: make(chan struct{}, 1), advertised: make(chan struct{}),
		loginReported: make(chan struct{}, 1),
	}
	j.log = r.opts.Log.With().Str("run", spec.Run).Str("task", spec.Task).Str("agent", spec.Agent).Logger()
	j.transcript = newTranscript(ctx, r.opts.Values, spec, j.log)
	return j
}

func (j *job) perform(ctx context.Context) wire.SessionOutcome {
	defer j.transcript.close()
	if err := j.restore(ctx); err != nil {
		return wire.SessionOutcome{Kind: wire.SessionBlocked, Progress: j.Progress, Error: err.Error()}
	}
	if err := json.Unmarshal(j.Request.JSON, &j.req); err != nil {
		return j.ended(stopf(wire.StopError, "reading the session's request: %v", err))
	}
	outcome := j.run(ctx)
	j.reportUnfinishedTools()
	outcome.Error = j.secrets.Mask(outcome.Error)
	return outcome
}

// RunToEnd runs a session's jobs one after another, for a caller that has no
// interpreter to do so. The agent's questions go to host.Permit too, and no usage limit is waited for. If ctx
// ends first, the result has only the session's id and its figures.
func (r *Runner) RunToEnd(ctx context.Context, job wire.SessionJob, host Host) (result wire.AgentResult, err error) {
	blocked := func(cause error) {
		if cause != nil {
			r.opts.Log.Warn().Err(cause).Msg("the session waits")
		}
	}
	ctx = blob.Observe(ctx, blocked)
	var stalled time.Time
	for pause := time.Second; ctx.Err() == nil && err == nil; {
		j := r.newJob(ctx, job, host)
		j.attended = true
		o := j.perform(ctx)
		if stalled.IsZero() || o.Progress.Work > job.Progress.Work {
			stalled, pause = time.Now(), time.Second
		}
		job.Progress = o.Progress
		switch o.Kind {
		case wire.SessionEnded:
			err = json.Unmarshal(o.Result.JSON, &result)
			return result, err
		case wire.SessionAsked:
			var reply wire.Reply
			reply, err = host.Permit(ctx, *o.Question)
			job.Reply, job.Outage, stalled = &reply, 0, time.Time{}
		case wire.SessionBlocked:
			blocked(errors.New(o.Error))
			_ = clock.Sleep(ctx, pause)
			stalled, pause = time.Now(), min(2*pause, 30*time.Second)
		case wire.SessionHeld:
			job.Outage, stalled = 0, time.Time{}
		case wire.SessionInterrupted:
			_ = clock.Sleep(ctx, pause)
			job.Interruptions++
			job.Outage, pause = time.Since(stalled), min(2*pause, 2*time.Minute)
		}
	}
	if err == nil {
		err = ctx.Err()
	}
	p := job.Progress
	return wire.AgentResult{SessionID: p.SessionID, Turns: p.Turns, Usage: p.Usage, CostUSD: p.CostUSD, Duration: p.Duration}, err
}
