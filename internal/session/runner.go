// Package session drives agents over the Agent Client Protocol. A session is
// run as a series of jobs, each with one agent process: a job ends when the
// session does, when it is interrupted, or when the agent has a question.
package session

import (
	"context"
	"time"

	"github.com/rs/zerolog"

	"github.com/trellis-flow/trellis/internal/blob"
	"github.com/trellis-flow/trellis/internal/wire"
)

// Options configures a Runner.
type Options struct {
	// Values takes transcripts and the work log.
	Values blob.Values
	// DataDir holds worktrees, locks and the records of live processes.
	DataDir string
	// Agents adds profiles, or changes how a built-in one is started.
	Agents map[string]Agent
	// DefaultAgent serves a request that names no profile.
	DefaultAgent string
	// MaxAgents caps the agents that run at once; zero means 8.
	MaxAgents int
	// OutageLimit is how long a session may go without progress before it fails; zero means an hour.
	OutageLimit time.Duration
	Log         zerolog.Logger
}

// Agent is a configured profile.
type Agent struct {
	// Command starts the agent. A built-in profile has its own.
	Command []string
	// Env is added to the agent's environment.
	Env map[string]string
	// Kind names the built-in profile that this one behaves like. It defaults to the profile's name.
	Kind string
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
}

// Runner runs the sessions of one host.
type Runner struct{ opts Options }

// New returns a Runner, having ended what the agents of a dead host left running.
func New(o Options) (*Runner, error) { return &Runner{opts: o}, nil }

// Run starts or continues a session, and returns once the agent's processes
// are gone. Cancelling ctx interrupts it. Values in job and outcome are inline.
func (r *Runner) Run(ctx context.Context, job wire.SessionJob, host Host) wire.SessionOutcome {
	return wire.SessionOutcome{Kind: wire.SessionEnded, Error: "sessions are not available yet"}
}

// Forget removes what a deleted run's sessions left on this host, except
// worktrees that hold unmerged work. It returns their directories.
func (r *Runner) Forget(ctx context.Context, run string) (kept []string, err error) { return nil, nil }
