// Package workflows holds Trellis's Temporal workflows: the interpreter, which drives one run's state machine;
// the pool, which leases slots to runs; and those of schedules, deliveries and notifications.
// None contains an author's code, so replacing that cannot break a replay.
//
// It is a part of the host, and not for other modules: its names may change in any release.
// Open runs replay through this package: change what it does only under a new machine.Format,
// which upgrade ties to workflow.GetVersion.
package workflows

import (
	"errors"
	"math"
	"strconv"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/protocol"
)

// Registry is a Temporal worker or replayer.
type Registry interface {
	RegisterWorkflowWithOptions(w any, options workflow.RegisterOptions)
}

// Register registers every workflow. changed, which must not block, is given
// the Workflow Id whenever a run or a pool changes, except in a replay. It may be nil.
func Register(r Registry, changed func(workflowID string)) { RegisterTraced(r, changed, nil) }

// RegisterTraced is Register for runs that give their spans to tracer, unless that is nil.
func RegisterTraced(r Registry, changed func(workflowID string), tracer protocol.Tracer) {
	h := host{changed: changed, tracer: tracer}
	r.RegisterWorkflowWithOptions(h.run, workflow.RegisterOptions{Name: protocol.RunWorkflow})
	r.RegisterWorkflowWithOptions(h.pool, workflow.RegisterOptions{Name: protocol.PoolWorkflow})
	registerTriggers(r)
}

type host struct {
	changed func(workflowID string)
	tracer  protocol.Tracer
}

func (h host) hint(ctx workflow.Context) {
	if h.changed != nil && !workflow.IsReplaying(ctx) {
		h.changed(workflow.GetInfo(ctx).WorkflowExecution.ID)
	}
}

// interpreter is one execution of a run.
type interpreter struct {
	loop
	m      *machine.Machine
	tuning protocol.Tuning

	cancels      map[int]workflow.CancelFunc // by activity
	worked       bool                        // whether this execution has started an activity
	reporting    bool                        // whether a report is on its way to the parent
	announcing   bool                        // whether notices are on their way
	placement    placement
	batching     batching
	drain        drain
	entryArchive entryArchive
	lease        lease
	published    listing
}

func (h host) run(ctx workflow.Context, start protocol.Start) (*protocol.Final, error) {
	r := &interpreter{loop: newLoop(ctx), tuning: start.Tuning, cancels: map[int]workflow.CancelFunc{}}
	if err := r.load(start); errors.Is(err, protocol.ErrNoRun) {
		return nil, err
	} else if err != nil {
		panic(err) // which fails the workflow task and not the run, so that a newer host can take it
	}
	if err := r.serveQueries(); err != nil {
		return nil, err
	}
	handOverSpans := h.trace(r)
	r.listen()
	r.onCancel(ctx, r.cancel)
	for _, a := range r.m.Reattach() {
		r.execute(a, false)
	}

	for turn := 0; ; turn++ {
		r.upgrade(turn)
		r.receive()
		continuing := r.mustContinueAsNew()
		drained, err := r.act(continuing)
		if err != nil {
			return nil, err
		}
		h.hint(ctx)
		handOverSpans()
		switch {
		case !r.idle():
		case r.m.Finished():
			return r.close()
		case drained:
			return nil, workflow.NewContinueAsNewError(r.ctx, protocol.RunWorkflow, protocol.Start{State: r.m.Carry(), Tuning: r.tuning})
		}
		if err := r.await(); err != nil {
			return nil, err
		}
	}
}

func (r *interpreter) load(start protocol.Start) (err error) {
	info := workflow.GetInfo(r.ctx)
	r.lease.execution = info.OriginalRunID
	if r.m, err = start.Machine(info.WorkflowStartTime); err == nil && (start.State == nil || r.m.Format > 1) {
		r.published = listingOf(r.m.Summary()) // by whoever started the execution
	}
	return err
}

// upgrade moves a run to the newest format at its first turn on a host that has it, so that
// a run that has been open for weeks gets today's rules. Each turn is a change of its own
// for GetVersion, which answers a change once. A run of the newest format leaves no marker.
func (r *interpreter) upgrade(turn int) {
	if r.m.Format < machine.Format {
		r.m.Upgrade(int(workflow.GetVersion(r.ctx, "format at turn "+strconv.Itoa(turn), workflow.DefaultVersion, machine.Format)))
	}
}

// act carries out the machine's plan, and reports whether the run is ready to continue as new.
func (r *interpreter) act(continuing bool) (drained bool, _ error) {
	room := machine.Capacity{Activities: protocol.Window, Slots: math.MaxInt}
	if r.m.Pool != "" {
		room.Slots = r.lease.usable()
	}
	if continuing || r.placement.awaiting {
		room = machine.Capacity{Unserved: r.placement.awaiting}
		r.m.Evict()
	}
	if !continuing {
		room.Syncs = maxSyncs
	}
	if !r.batching.off {
		room.Batch = batchSize
	}
	plan := r.m.Dispatch(r.now(), room)
	for _, a := range plan.Cancel {
		r.cancels[a.ID]()
	}
	r.release(plan.Release)
	r.deliver(plan)
	compact := plan.Slots+plan.Backlog > compactFrom
	for _, a := range plan.Start {
		r.execute(a, compact)
	}
	for _, s := range plan.Syncs {
		r.sync(s)
	}
	if plan.Closing != nil {
		r.closeFiles(plan.Closing)
	}
	r.report()
	r.announce()
	r.archiveEntries()
	if plan.Batch != nil {
		r.runBatch(plan.Batch, compact)
	}
	r.wakeAt(plan.Wake)

	// An execution that is about to continue as new leaves its leases to its successor.
	drained = continuing && !r.m.Finished() && r.drained()
	if r.m.Pool != "" && !drained {
		r.negotiate(plan)
	}
	if drained && r.unfinished == 0 {
		r.archive()
	}
	return drained, r.publish()
}

// compactFrom is the number of tasks with work to do past which their results are kept out of the run's state.
const compactFrom = 500

// close ends the execution as the run has ended.
func (r *interpreter) close() (*protocol.Final, error) {
	final := &protocol.Final{State: r.m.State}
	switch s := r.m.Summary(); s.Status {
	case machine.Failed:
		return nil, temporal.NewNonRetryableApplicationError(s.Error.Message, s.Error.Code, nil, final)
	case machine.Cancelled:
		return nil, temporal.NewCanceledError(final)
	default:
		if values := r.m.Output(); len(values) == 1 {
			final.Output = values[0].JSON
		}
		return final, nil
	}
}

func (r *interpreter) now() time.Time { return workflow.Now(r.ctx) }
