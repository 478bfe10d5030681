package runs

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"

	"github.com/trellis-flow/trellis/internal/protocol"
	"github.com/trellis-flow/trellis/internal/view"
)

// poolDeleted is the reason with which a deleted pool's workflow is terminated. It is stored, so it never changes.
const poolDeleted = "trellis: the pool was deleted"

// maxRunsNamed bounds the runs that a refusal names.
const maxRunsNamed = 5

// Delete ends a pool that no open run is in, and returns the capacity that it had.
// A run that joins it too late to be seen waits until it is created again; none runs uncapped.
func (p *Pools) Delete(ctx context.Context, name string) (capacity int, _ error) {
	if !validName.MatchString(name) {
		return 0, errNoPool(name)
	}
	status, absent := p.status(ctx, name)
	if absent != nil && !missing(absent) {
		return 0, absent
	}
	if err := p.checkUnused(ctx, name, status.Queue); err != nil {
		return 0, err
	}
	if absent == nil {
		if err := p.o.Client.TerminateWorkflow(ctx, protocol.PoolID(name), "", poolDeleted); err != nil && !is[*serviceerror.NotFound](err) {
			return 0, fmt.Errorf("deleting pool %s: %w", name, err)
		}
	}
	p.mu.Lock()
	delete(p.declared, name)
	p.mu.Unlock()
	if absent != nil {
		return 0, errNoPool(name)
	}
	p.Changed(protocol.PoolID(name))
	return status.Capacity, nil
}

func errNoPool(name string) error {
	return view.Errorf(view.CodeNotFound, "there is no pool %q; `trellis pools` lists them", name)
}

// checkUnused refuses a pool that an open run is in. The queue lacks those that wait or are paused, and Temporal's list the newest.
func (p *Pools) checkUnused(ctx context.Context, name string, queue []protocol.QueueEntry) error {
	ids := p.changes.recent()
	for _, entry := range queue {
		ids = append(ids, entry.Run)
	}
	for row, err := range p.rows(ctx, isRun+" AND "+isOpen, maxPage) {
		if err != nil {
			return err
		}
		if row.summary.Pool == name {
			ids = append(ids, row.run)
		}
	}
	var open []string
	for _, id := range slices.Compact(slices.Sorted(slices.Values(ids))) {
		e, err := p.locateRun(ctx, id)
		if err != nil && !missing(err) {
			return err
		}
		if err != nil || !e.open() || e.summary.Pool != name {
			continue
		}
		if len(open) == maxRunsNamed {
			open = append(open, "and more")
			break
		}
		open = append(open, id)
	}
	if len(open) > 0 {
		return view.Errorf(view.CodeConflict, "pool %s has open runs (%s); let them end, or cancel them", name, strings.Join(open, ", "))
	}
	return nil
}

// deleted tells a pool that Delete ended from one that Temporal's tools did. The pool must not be running.
func (p *Pools) deleted(ctx context.Context, name string) (bool, error) {
	history := p.o.Client.GetWorkflowHistory(ctx, protocol.PoolID(name), "", false, enums.HISTORY_EVENT_FILTER_TYPE_CLOSE_EVENT)
	if !history.HasNext() {
		return false, nil
	}
	last, err := history.Next()
	return last.GetWorkflowExecutionTerminatedEventAttributes().GetReason() == poolDeleted, err
}
