package workflows

import (
	"fmt"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/trellis-flow/trellis/internal/protocol"
	"github.com/trellis-flow/trellis/internal/wire"
)

// Temporal ends a workflow at 51,200 events or 50 MB. Half of each leaves room to drain.
const (
	drainEvents = 25_000
	drainBytes  = 25 << 20
)

// Temporal suggests continuing as new at suggestedBytes, and holds back the next execution of one that has not lasted a second.
const (
	suggestedBytes = 4 << 20
	shortExecution = 2 * time.Second
)

// mustContinueAsNew reports whether to start no more work in this execution. Temporal's suggestion is taken
// when that costs least: with no activity pending, and no attempt in a pool's slot. A busy run waits until it must.
func (r *interpreter) mustContinueAsNew() bool {
	info := workflow.GetInfo(r.ctx)
	events := info.GetCurrentHistoryLength()
	early := r.tuning.HistoryEvents
	quiet := r.m.Pending() == 0 && (r.m.Pool == "" || !r.m.Attempting())
	// Batches add little to a history, but as much to the state and to a replay as activities do.
	batched := r.batching.size
	suggested := info.GetContinueAsNewSuggested() || (batched >= suggestedBytes && r.now().Sub(info.WorkflowStartTime) >= shortExecution)
	return r.lease.left || events >= drainEvents || max(batched, info.GetCurrentHistorySize()) >= drainBytes ||
		(r.worked && early > 0 && events >= 2*early) ||
		(quiet && (suggested || (r.worked && early > 0 && events >= early)))
}

// drain is the time in which a run lets its short activities complete before it continues as new. One that
// no host has begun cannot be carried, and would cost its task a heartbeat timeout.
type drain struct {
	began, moved time.Time
	pending      int
	// noArchive is set once tasks could not be archived.
	noArchive bool
}

// A drain ends when no activity has completed for drainQuiet, and at the latest after drainLimit.
const (
	drainQuiet = time.Second
	drainLimit = 10 * time.Second
)

// drained reports whether the activities that are still pending are to be carried to the next execution.
func (r *interpreter) drained() bool {
	d, pending := &r.drain, r.m.Pending()
	if pending == 0 || !r.m.CanCarry() {
		return pending == 0
	}
	if d.began.IsZero() {
		d.began = r.now()
	}
	if pending != d.pending && r.now().Sub(d.began) < drainLimit {
		d.pending, d.moved = pending, r.now()
	}
	if end := d.moved.Add(drainQuiet); end.After(r.now()) {
		r.wakeAt(end)
		return false
	}
	return true
}

// archive moves a page of finished tasks out of the state, so that what is carried over stays small.
// If the store is away, the run goes on without, and so comes to the workflow task that says why it cannot.
func (r *interpreter) archive() {
	pages := r.m.Archivable()
	if len(pages) == 0 || r.drain.noArchive {
		return
	}
	future := r.housekeeping(protocol.ArchiveTasks, fmt.Sprintf("archive %d finished tasks", len(pages[0])), protocol.ArchiveCall{Tasks: pages[0]})
	r.mustFinish(future, func() {
		var stored wire.Value
		if r.drain.noArchive = future.Get(r.ctx, &stored) != nil; !r.drain.noArchive {
			r.m.Archive(pages[0], stored)
		}
	})
}
