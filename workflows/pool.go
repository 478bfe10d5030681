package workflows

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/trellis-flow/trellis/internal/protocol"
)

// pool is one execution of a capped pool.
type pool struct {
	loop
	protocol.PoolState

	checked  time.Time
	checking bool
	cursor   int // the next tenant without a slot to check on
}

// How often a pool looks for tenants that have ended without saying so: often while a run waits for their slots.
const (
	checkContended = 3 * time.Second
	checkQuiet     = time.Minute
	// checkHeartbeat is the heartbeat above which both grow in proportion.
	checkHeartbeat = 20 * time.Second
	// checkWaiting is the number of tenants without a slot that one check covers.
	checkWaiting = 20
)

// pool ignores cancellation, since runs would wait for it for ever.
func (h host) pool(ctx workflow.Context, state protocol.PoolState) error {
	p := &pool{loop: newLoop(ctx), PoolState: state, checked: workflow.Now(ctx)}
	if err := errors.Join(
		onQuery(p.ctx, protocol.QueryPool, p.status),
		onQuery(p.ctx, protocol.QueryTenants, func() []*protocol.Tenant { return p.Tenants }),
	); err != nil {
		return err
	}
	for _, t := range p.Tenants {
		if holds(t) > 0 && workflow.GetInfo(ctx).ContinuedExecutionRunID == "" {
			p.grant(t, 0) // the last grant of a terminated pool may not have been sent
		}
	}
	onSignal(&p.loop, protocol.SignalCapacity, func(n int) { p.Capacity = max(0, n) })
	onSignal(&p.loop, protocol.SignalDemand, p.update)

	for {
		p.receive()
		h.hint(ctx)
		info := workflow.GetInfo(ctx)
		early := p.Tuning.HistoryEvents
		if !info.GetContinueAsNewSuggested() && (early == 0 || info.GetCurrentHistoryLength() < max(early, 20)) {
			p.allocate()
			p.check()
		} else if p.idle() {
			return workflow.NewContinueAsNewError(p.ctx, protocol.PoolWorkflow, p.PoolState)
		}
		if err := p.await(); err != nil {
			return err
		}
	}
}

func holds(t *protocol.Tenant) int { return t.Granted - t.Returned }

func (p *pool) update(d protocol.LeaseRequest) {
	if d.Unserved && workflow.GetVersion(p.ctx, "unserved runs keep their place", workflow.DefaultVersion, 1) < 1 {
		d.Unserved = false
	}
	i := slices.IndexFunc(p.Tenants, func(t *protocol.Tenant) bool { return t.Execution == d.Execution })
	if i < 0 {
		i, p.Tenants = len(p.Tenants), append(p.Tenants, &protocol.Tenant{})
	}
	if t := p.Tenants[i]; d.Seq > t.Seq {
		t.LeaseRequest, t.Granted = d, max(t.Granted, d.Received)
		p.transfer(t)
	}
	p.prune()
}

// transfer passes the slots of an execution that has continued as new to its successor.
func (p *pool) transfer(successor *protocol.Tenant) {
	for _, t := range p.Tenants {
		if t.Execution == successor.Succeeds {
			t.Leaving = true
			if n := min(holds(t), successor.Wants); n > 0 {
				p.grant(successor, n)
			}
		}
	}
}

func (p *pool) prune() {
	p.Tenants = slices.DeleteFunc(p.Tenants, func(t *protocol.Tenant) bool { return t.Leaving || (t.Wants == 0 && holds(t) == 0 && !t.Unserved) })
}

func (p *pool) inUse() int {
	n := 0
	for _, t := range p.Tenants {
		n += holds(t)
	}
	return n
}

// allocate works out who should hold the slots: tasks back from a wait, and then runs
// by position. It grants free slots to them, and asks the others to give theirs back.
func (p *pool) allocate() {
	slices.SortStableFunc(p.Tenants, func(a, b *protocol.Tenant) int { return cmp.Compare(a.Position, b.Position) })
	woken, due := make([]int, len(p.Tenants)), make([]int, len(p.Tenants))
	wants, left := p.wants(), p.Capacity
	for i, t := range p.Tenants {
		woken[i] = min(t.Woken, wants[i], left)
		left -= woken[i]
	}
	for i := range p.Tenants {
		due[i] = woken[i] + min(wants[i]-woken[i], left)
		left -= due[i] - woken[i]
	}

	free := p.Capacity - p.inUse()
	grants := make([]int, len(p.Tenants))
	for _, wokenOnly := range []bool{true, false} {
		for i, t := range p.Tenants {
			short := due[i] - holds(t) - grants[i]
			if wokenOnly {
				short = min(short, woken[i])
			}
			n := max(0, min(short, free))
			grants[i], free = grants[i]+n, free-n
		}
	}
	for i, t := range p.Tenants {
		revoked := t.Granted + grants[i] - due[i]
		// A run gives back by itself what it no longer wants, once it has seen it.
		mustReturn := due[i] < t.Wants && revoked > max(t.Revoked, t.Returned)
		if mustReturn {
			t.Revoked = revoked
		}
		if grants[i] > 0 || mustReturn {
			p.grant(t, grants[i])
		}
	}
}

// wants returns how many slots each tenant may have. One behind an unserved run of its workflow gets no
// more than it holds: it could not use them, and would overtake that run when a host comes.
func (p *pool) wants() []int {
	wants, unserved := make([]int, len(p.Tenants)), map[string]bool{}
	for i, t := range p.Tenants {
		if wants[i] = t.Wants; unserved[t.Workflow] {
			wants[i] = min(t.Wants, holds(t))
		}
		unserved[t.Workflow] = unserved[t.Workflow] || t.Unserved
	}
	return wants
}

// grant signals the run rather than the execution, so that one that was reset hears of it and finds out.
func (p *pool) grant(t *protocol.Tenant, n int) {
	t.Granted += n
	g := protocol.Grant{Execution: t.Execution, Granted: t.Granted, Revoked: t.Revoked}
	future := workflow.SignalExternalWorkflow(p.ctx, t.Run, "", protocol.SignalGrant, g)
	p.mustFinish(future, func() {
		if future.Get(p.ctx, nil) == nil {
			return
		}
		// The run has ended. What it held before may still be in use, and waits for the next check.
		t.Wants, t.Woken = 0, 0
		if t.Granted == g.Granted {
			t.Granted -= n
		}
		p.prune()
	})
}

// check reclaims the leases of executions that were terminated or reset.
func (p *pool) check() {
	if p.checking || len(p.Tenants) == 0 {
		return
	}
	interval := checkQuiet
	if p.inUse() > 0 && slices.ContainsFunc(p.Tenants, func(t *protocol.Tenant) bool { return t.Wants > holds(t) }) {
		interval = checkContended
	}
	// Each check is a timer and an activity, which Temporal Cloud bills. A lease outlasts its run by a heartbeat anyway.
	if p.Tuning.Heartbeat > checkHeartbeat && workflow.GetVersion(p.ctx, "checks follow the heartbeat", workflow.DefaultVersion, 1) == 1 {
		interval = time.Duration(float64(interval) * float64(p.Tuning.Heartbeat) / float64(checkHeartbeat))
	}
	if due := p.checked.Add(interval); due.After(workflow.Now(p.ctx)) {
		p.wakeAt(due)
		return
	}
	call := protocol.LeaseCheck{Tuning: p.Tuning}
	p.cursor %= len(p.Tenants)
	for i, t := range p.Tenants {
		if holds(t) > 0 || t.Unserved || (i >= p.cursor && i < p.cursor+checkWaiting) {
			call.Executions = append(call.Executions, protocol.Execution{Run: t.Run, ID: t.Execution})
		}
	}
	p.cursor += checkWaiting
	p.checking = true
	future := p.housekeeping(protocol.CheckLeases, "look for runs that have ended", call)
	p.onReady(future, func() {
		p.checking, p.checked = false, workflow.Now(p.ctx)
		var ended []string
		if future.Get(p.ctx, &ended) == nil {
			p.evict(ended)
		}
	})
}

func (p *pool) evict(executions []string) {
	for _, t := range p.Tenants {
		if slices.Contains(executions, t.Execution) {
			t.Leaving = true
			void := protocol.Grant{Execution: t.Execution, Void: true}
			p.mustFinish(workflow.SignalExternalWorkflow(p.ctx, t.Run, "", protocol.SignalGrant, void), func() {})
		}
	}
	p.prune()
}

func (p *pool) status() protocol.PoolStatus {
	s := protocol.PoolStatus{Name: p.Name, Capacity: p.Capacity, InUse: p.inUse()}
	for _, t := range p.Tenants {
		wants := max(0, t.Wants-holds(t))
		s.Queue = append(s.Queue, protocol.QueueEntry{Run: t.Run, Position: t.Position, Holds: holds(t), Wants: wants, Woken: min(t.Woken, wants)})
	}
	return s
}
