package runs

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"

	"github.com/trellis-flow/trellis/internal/protocol"
	"github.com/trellis-flow/trellis/internal/view"
)

// Pools creates, resizes, reads and deletes the pools of a namespace. It is safe for concurrent use.
type Pools struct {
	*backend
	locateRun func(ctx context.Context, id string) (*execution, error)

	mu sync.Mutex
	// declared holds the capacity of each pool that this host has declared or resized.
	declared map[string]int
}

// Declare creates a pool, or gives the one that exists this capacity. It does not wait for a worker.
func (p *Pools) Declare(ctx context.Context, name string, capacity int) error {
	if !validName.MatchString(name) {
		return view.Errorf(view.CodeInvalid, "invalid pool name %q; use letters, digits, dots, dashes and underscores", name)
	}
	// PostgreSQL holds no longer id, which Temporal reports as an outage. On another database such a pool may exist already.
	if len(protocol.PoolID(name)) > 255 {
		if exists, err := p.Exists(ctx, name); err != nil {
			return err
		} else if !exists {
			return view.Errorf(view.CodeInvalid, "the pool name %q is too long; outside ASCII, use up to 20 characters", name)
		}
	}
	if capacity < 0 {
		return view.Errorf(view.CodeInvalid, "the capacity of pool %s is %d; it cannot be negative (0 pauses the pool)", name, capacity)
	}
	state := protocol.PoolState{Name: name, Capacity: capacity, Tuning: p.o.Tuning, Tenants: p.terminatedState(ctx, name)}
	options := client.StartWorkflowOptions{ID: protocol.PoolID(name), TaskQueue: protocol.SharedQueue, StaticSummary: "pool " + name}
	_, err := p.o.Client.SignalWithStartWorkflow(ctx, options.ID, protocol.SignalCapacity, capacity, options, protocol.PoolWorkflow, state)
	if err != nil {
		return fmt.Errorf("setting the capacity of pool %s: %w", name, err)
	}
	p.mu.Lock()
	p.declared[name] = capacity
	p.mu.Unlock()
	p.Changed(protocol.PoolID(name))
	return nil
}

// terminatedState returns the leases and the queue of a pool whose workflow was terminated, so that no slot is granted twice.
func (p *Pools) terminatedState(ctx context.Context, name string) (tenants []*protocol.Tenant) {
	found, err := p.o.Client.DescribeWorkflow(ctx, protocol.PoolID(name), "")
	if err != nil || found.Status != enums.WORKFLOW_EXECUTION_STATUS_TERMINATED {
		return nil
	}
	reply, err := p.o.Client.QueryWorkflow(ctx, protocol.PoolID(name), found.WorkflowExecution.RunID, protocol.QueryTenants)
	if err == nil {
		err = reply.Get(&tenants)
	}
	if err != nil {
		p.o.Log.Warn().Err(err).Str("pool", name).Msg("a terminated pool cannot be read, so it starts empty; attempts under way do not count against it")
	}
	return tenants
}

// Set creates or resizes a pool for an operator.
func (p *Pools) Set(ctx context.Context, name string, capacity int) (view.Pool, error) {
	if _, taken := p.o.Catalog.Workflow(name); taken {
		return view.Pool{}, view.Errorf(view.CodeConflict, "%s is the name of a workflow; give the pool another name", name)
	}
	if err := p.Declare(ctx, name, capacity); err != nil {
		return view.Pool{}, err
	}
	p.o.Log.Info().Str("pool", name).Int("capacity", capacity).Msg("pool resized")
	status, err := p.status(ctx, name)
	return p.present(status), err
}

// restart comes before a run joins a pool. It starts a declared pool again if someone has ended
// its workflow with Temporal's tools, and refuses one that was deleted, where the run would wait for ever.
func (p *Pools) restart(ctx context.Context, name string) error {
	if name == "" {
		return nil
	}
	if open, err := p.Exists(ctx, name); open || err != nil {
		return err
	}
	p.mu.Lock()
	capacity, declared := p.declared[name]
	p.mu.Unlock()
	deleted, err := p.deleted(ctx, name)
	forgotten := is[*serviceerror.NotFound](err) // the namespace's retention has passed
	switch {
	case err != nil && !forgotten:
		return err
	case deleted, forgotten && !declared:
		return view.Errorf(view.CodeConflict, "the run's pool, %s, no longer exists; create it again with `trellis pools %[1]s CAPACITY`", name)
	case declared:
		return p.Declare(ctx, name, capacity)
	}
	return nil
}

// Exists reports whether a pool exists, whichever host made it.
func (p *Pools) Exists(ctx context.Context, name string) (bool, error) {
	if !validName.MatchString(name) {
		return false, nil
	}
	found, err := p.o.Client.DescribeWorkflow(ctx, protocol.PoolID(name), "")
	if is[*serviceerror.NotFound](err) {
		return false, nil
	}
	return err == nil && (found.Status == enums.WORKFLOW_EXECUTION_STATUS_RUNNING || found.Status == enums.WORKFLOW_EXECUTION_STATUS_CONTINUED_AS_NEW), err
}

// Capacity returns the capacity that a pool has now.
func (p *Pools) Capacity(ctx context.Context, name string) (int, error) {
	status, err := p.status(ctx, name)
	return status.Capacity, err
}

func (p *Pools) status(ctx context.Context, name string) (protocol.PoolStatus, error) {
	for {
		status, err := query[protocol.PoolStatus](ctx, p.backend, &execution{run: protocol.PoolID(name)}, protocol.QueryPool)
		if !errors.Is(err, errClosed) {
			return status, err
		}
		// It may only have continued as new.
		if open, err := p.Exists(ctx, name); err != nil {
			return status, err
		} else if !open {
			return status, view.Errorf(view.CodeNotFound, "there is no pool %q; create it by giving it a capacity", name)
		}
	}
}

func (p *Pools) names(ctx context.Context) ([]string, error) {
	p.mu.Lock()
	names := slices.Collect(maps.Keys(p.declared))
	p.mu.Unlock()
	for row, err := range p.rows(ctx, isPool+" AND "+isOpen, maxPage) {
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

// List returns every pool, by name.
func (p *Pools) List(ctx context.Context) (view.PoolList, error) {
	names, err := p.names(ctx)
	if err != nil {
		return view.PoolList{}, err
	}
	list := view.PoolList{Pools: []view.Pool{}}
	for _, name := range names {
		status, err := p.status(ctx, name)
		if missing(err) {
			continue
		}
		if err != nil {
			return view.PoolList{}, err
		}
		list.Pools = append(list.Pools, p.present(status))
	}
	return list, nil
}

func (p *Pools) present(status protocol.PoolStatus) view.Pool {
	shown := view.Pool{Name: status.Name, Capacity: status.Capacity, InUse: status.InUse, Workflows: []string{}, Queue: make([]view.QueueEntry, len(status.Queue))}
	for i, entry := range status.Queue {
		shown.Queue[i] = view.QueueEntry{RunID: entry.Run, Holds: entry.Holds, Wants: entry.Wants, Woken: entry.Woken}
	}
	for _, w := range p.o.Catalog.Workflows() {
		if w.Pool == status.Name {
			shown.Workflows = append(shown.Workflows, w.Description.Graph.Name)
		}
	}
	return shown
}
