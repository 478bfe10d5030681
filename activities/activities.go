// Package activities holds the Temporal activities through which the
// interpreter does everything that has an effect: node bodies, agent sessions,
// and its own housekeeping.
//
// It is a part of the host, and not for other modules: its names may change in any release.
package activities

import (
	"context"
	"sync"

	"github.com/rs/zerolog"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/worker"
	"golang.org/x/sync/singleflight"

	"github.com/trellis-flow/trellis/internal/blob"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/protocol"
	"github.com/trellis-flow/trellis/internal/session"
	"github.com/trellis-flow/trellis/internal/triggers"
	"github.com/trellis-flow/trellis/internal/wire"
	"github.com/trellis-flow/trellis/internal/workspace"
	"github.com/trellis-flow/trellis/internal/workspace/checkpoint"
)

// Programs is the code of the workflows that a host serves.
type Programs interface {
	// Serving returns a workflow's graph, and a context that ends when the workflow is removed.
	Serving(workflow string) (g *wire.Graph, life context.Context, ok bool)
	Step(ctx context.Context, step wire.Step) (wire.Outcome, error)
	Release(token string)
	// InProcess reports whether a workflow's bodies run in the host's own process.
	InProcess(workflow string) bool
}

// Sessions runs agents.
type Sessions interface {
	Run(ctx context.Context, job wire.SessionJob, host session.Host) wire.SessionOutcome
}

// relay carries the messages between parents and their children.
type relay interface {
	SyncChild(ctx context.Context, s machine.Sync) (machine.Synced, error)
	TellParent(ctx context.Context, call protocol.ReportCall) error
}

// Host is what the activities of one process work with.
type Host struct {
	ID          string
	Programs    Programs
	Sessions    Sessions
	Runs        relay
	Triggers    triggers.Services
	Values      blob.Values
	Checkpoints *checkpoint.Recorder
	Worktrees   *workspace.Worktrees
	// MaxPayload bounds, in bytes, each value that a body hands over. Zero is no bound.
	MaxPayload int64
	Log        zerolog.Logger

	permissions sync.Map           // of chan wire.Reply, by nonce: the jobs that wait for an answer
	listeners   sync.Map           // of chan struct{}, by session key: the jobs that take messages
	slow        sync.Map           // of *startedStep, by token: the steps that have outlasted their batch
	suspect     chan struct{}      // holds the turn of the one suspect that runs in this process
	looks       singleflight.Group // by execution: the descriptions that are being fetched
}

// Register registers every activity with a worker. Calls must not overlap.
func (h *Host) Register(r worker.ActivityRegistry) {
	if h.suspect == nil {
		h.suspect = make(chan struct{}, 1)
	}
	register := func(name string, fn any) { r.RegisterActivityWithOptions(fn, activity.RegisterOptions{Name: name}) }
	register(protocol.RunNode, h.runNode)
	register(protocol.RunBatch, h.runBatch)
	register(protocol.Record, func(context.Context) error { return nil })
	register(protocol.AgentSession, h.agentSession)
	register(protocol.Reattach, reattach)
	register(protocol.AwaitHost, h.awaitHost)
	register(protocol.ReleaseBody, h.releaseBody)
	register(protocol.DeliverPermission, h.deliverPermission)
	register(protocol.Nudge, h.nudge)
	register(protocol.ArchiveTasks, h.archiveTasks)
	register(protocol.ArchiveEntries, func(ctx context.Context, entries []*machine.Entry) (wire.Value, error) {
		return h.archive(ctx, entries)
	})
	register(protocol.CloseFiles, h.closeFiles)
	register(protocol.TellPool, tellPool)
	register(protocol.CheckLeases, checkLeases)
	register(protocol.SyncChild, func(ctx context.Context, s machine.Sync) (machine.Synced, error) { return h.Runs.SyncChild(ctx, s) })
	register(protocol.TellParent, func(ctx context.Context, call protocol.ReportCall) error { return h.Runs.TellParent(ctx, call) })
	triggerActivities(h.Triggers).register(register)
}

// admit returns the life of the workflow that the work is for, or why the work is refused.
func (h *Host) admit(ctx context.Context, workflow string, options protocol.CallOptions) (context.Context, protocol.Refusal) {
	if execution := activity.GetInfo(ctx).WorkflowExecution.RunID; options.Lease != "" && options.Lease != execution {
		return nil, protocol.Refusal{Execution: execution}
	}
	_, life, ok := h.Programs.Serving(workflow)
	if !ok {
		return nil, protocol.Refusal{UnservedBy: h.ID}
	}
	return life, protocol.Refusal{}
}

// inlineBudget is how many bytes of values one result may carry inline.
func inlineBudget(options protocol.CallOptions) int {
	if options.Compact {
		return wire.SmallValue
	}
	return wire.InlineLimit
}

func (h *Host) logger(ref wire.TaskRef) zerolog.Logger {
	return h.Log.With().Str("run", ref.Run).Str("task", ref.Task).Str("node", ref.Node).Int("attempt", ref.Attempt).Logger()
}
