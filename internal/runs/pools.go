package runs

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"

	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/protocol"
	"github.com/trellis-flow/trellis/internal/view"
)

func poolOptions(name string) client.StartWorkflowOptions {
	return client.StartWorkflowOptions{ID: protocol.PoolID(name), TaskQueue: protocol.SharedQueue, StaticSummary: "pool " + name}
}

// DeclarePool creates a pool, or gives the one that exists this capacity. It does not wait for a worker.
func (s *Service) DeclarePool(ctx context.Context, name string, capacity int) error {
	if !validName.MatchString(name) {
		return view.Errorf(view.CodeInvalid, "%q cannot name a pool; use letters, digits, dots, dashes and underscores", name)
	}
	if capacity < 0 {
		return view.Errorf(view.CodeInvalid, "the capacity of pool %s is %d; use 0 to park its tasks, or more", name, capacity)
	}
	state := protocol.PoolState{Name: name, Capacity: capacity, Tuning: s.o.Tuning, Tenants: s.strandedTenants(ctx, name)}
	_, err := s.o.Client.SignalWithStartWorkflow(ctx, protocol.PoolID(name), protocol.SignalCapacity, capacity,
		poolOptions(name), protocol.PoolWorkflow, state)
	if err != nil {
		return fmt.Errorf("setting the capacity of pool %s: %w", name, err)
	}
	s.mu.Lock()
	s.capacities[name] = capacity
	s.mu.Unlock()
	s.Changed(protocol.PoolID(name))
	return nil
}

// strandedTenants returns the leases and the queue of a pool whose workflow was terminated, so that no slot is granted twice.
func (s *Service) strandedTenants(ctx context.Context, name string) (tenants []*protocol.Tenant) {
	found, err := s.o.Client.DescribeWorkflow(ctx, protocol.PoolID(name), "")
	if err != nil || found.Status != enums.WORKFLOW_EXECUTION_STATUS_TERMINATED {
		return nil
	}
	reply, err := s.o.Client.QueryWorkflow(ctx, protocol.PoolID(name), found.WorkflowExecution.RunID, protocol.QueryTenants)
	if err == nil {
		err = reply.Get(&tenants)
	}
	if err != nil {
		s.o.Log.Warn().Err(err).Str("pool", name).Msg("a terminated pool cannot be read, so it starts empty; attempts under way do not count against it")
	}
	return tenants
}

// SetPool creates or resizes a pool for an operator.
func (s *Service) SetPool(ctx context.Context, name string, capacity int) (view.Pool, error) {
	if _, taken := s.o.Catalog.Workflow(name); taken {
		return view.Pool{}, view.Errorf(view.CodeConflict, "%s is the name of a workflow; give the pool another", name)
	}
	if err := s.DeclarePool(ctx, name, capacity); err != nil {
		return view.Pool{}, err
	}
	s.o.Log.Info().Str("pool", name).Int("capacity", capacity).Msg("pool resized")
	status, err := s.pool(ctx, name)
	return s.presentPool(status), err
}

// revivePool starts a declared pool again if someone has ended its workflow with Temporal's tools.
func (s *Service) revivePool(ctx context.Context, name string) error {
	s.mu.Lock()
	capacity, declared := s.capacities[name]
	s.mu.Unlock()
	if !declared {
		return nil
	}
	if open, err := s.HasPool(ctx, name); open || err != nil {
		return err
	}
	return s.DeclarePool(ctx, name, capacity)
}

// HasPool reports whether a pool exists, whichever host made it.
func (s *Service) HasPool(ctx context.Context, name string) (bool, error) {
	if !validName.MatchString(name) {
		return false, nil
	}
	found, err := s.o.Client.DescribeWorkflow(ctx, protocol.PoolID(name), "")
	if is[*serviceerror.NotFound](err) {
		return false, nil
	}
	return err == nil && (found.Status == enums.WORKFLOW_EXECUTION_STATUS_RUNNING || found.Status == enums.WORKFLOW_EXECUTION_STATUS_CONTINUED_AS_NEW), err
}

func (s *Service) pool(ctx context.Context, name string) (protocol.PoolStatus, error) {
	for {
		status, err := query[protocol.PoolStatus](ctx, s, &execution{run: protocol.PoolID(name)}, protocol.QueryPool)
		if !errors.Is(err, errClosed) {
			return status, err
		}
		// It may only have continued as new.
		if open, err := s.HasPool(ctx, name); err != nil {
			return status, err
		} else if !open {
			return status, view.Errorf(view.CodeNotFound, "there is no pool %q; create it by giving it a capacity", name)
		}
	}
}

func (s *Service) poolNames(ctx context.Context) ([]string, error) {
	s.mu.Lock()
	names := slices.Collect(maps.Keys(s.capacities))
	s.mu.Unlock()
	for row, err := range s.rows(ctx, "WorkflowType = '"+protocol.PoolWorkflow+"' AND "+isOpen, maxPage) {
		if err != nil {
			return nil, err
		}
		if name, ok := protocol.PoolName(row.run); ok {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

// Pools returns every pool, by name.
func (s *Service) Pools(ctx context.Context) (view.PoolList, error) {
	names, err := s.poolNames(ctx)
	if err != nil {
		return view.PoolList{}, err
	}
	list := view.PoolList{Pools: []view.Pool{}}
	for _, name := range names {
		status, err := s.pool(ctx, name)
		if missing(err) {
			continue
		}
		if err != nil {
			return view.PoolList{}, err
		}
		list.Pools = append(list.Pools, s.presentPool(status))
	}
	return list, nil
}

func (s *Service) presentPool(p protocol.PoolStatus) view.Pool {
	shown := view.Pool{Name: p.Name, Capacity: p.Capacity, InUse: p.InUse, Workflows: []string{}, Queue: make([]view.QueueEntry, len(p.Queue))}
	for i, entry := range p.Queue {
		shown.Queue[i] = view.QueueEntry{RunID: entry.Run, Holds: entry.Holds, Wants: entry.Wants}
	}
	for _, w := range s.o.Catalog.Workflows() {
		if w.Pool == p.Name {
			shown.Workflows = append(shown.Workflows, w.Description.Graph.Name)
		}
	}
	return shown
}

// Position moves a run to an index in its pool's queue. An index past the end is the end.
func (s *Service) Position(ctx context.Context, id string, index int) (view.Acted, error) {
	if index < 0 {
		return view.Acted{}, view.Errorf(view.CodeInvalid, "index is %d; the front of the queue is 0", index)
	}
	d, _, err := s.detail(ctx, id)
	if err != nil {
		return view.Acted{}, err
	}
	if d.Status.Ended() { // for the run's own refusal
		return s.Act(ctx, id, machine.Command{Verb: machine.Reposition, Position: d.Position})
	}
	if d.Pool == "" {
		return view.Acted{}, view.Errorf(view.CodeConflict, "run %s is in no pool, so it is in no queue", id)
	}
	status, err := s.pool(ctx, d.Pool)
	if err != nil {
		return view.Acted{}, err
	}
	moves := insertAt(status.Queue, protocol.QueueEntry{Run: id, Position: d.Position}, index)
	for _, move := range moves[1:] {
		_, err := s.command(ctx, move.Run, machine.Command{Verb: machine.Reposition, Position: move.Position})
		if err != nil && view.CodeOf(err) == "" { // a neighbour that has ended is no longer in the way
			return view.Acted{}, err
		}
	}
	return s.Act(ctx, id, machine.Command{Verb: machine.Reposition, Position: moves[0].Position})
}

// insertAt returns the new positions that put run at index: its own, and then
// those of the runs that must make room because they are tied with the one before it.
func insertAt(queue []protocol.QueueEntry, run protocol.QueueEntry, index int) []protocol.QueueEntry {
	queue = slices.DeleteFunc(slices.Clone(queue), func(e protocol.QueueEntry) bool { return e.Run == run.Run })
	moves := []protocol.QueueEntry{run}
	if len(queue) == 0 {
		return moves
	}
	if index == 0 {
		moves[0].Position = queue[0].Position - 1
		return moves
	}
	index = min(index, len(queue))
	low := queue[index-1].Position
	for rest := queue[index:]; ; rest = rest[1:] {
		high := low + 1
		if len(rest) > 0 {
			high = rest[0].Position
		}
		if step := (high - low) / float64(len(moves)+1); step >= minGap || len(rest) == 0 {
			for i := range moves {
				moves[i].Position = low + max(step, minGap)*float64(i+1)
			}
			return moves
		}
		moves = append(moves, rest[0])
	}
}

// minGap is a difference that a float64 still keeps at the size of a time in milliseconds.
const minGap = 1.0 / 256
