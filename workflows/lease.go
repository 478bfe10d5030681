package workflows

import (
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/protocol"
)

// lease is an execution's account with its pool. The run keeps a lease from
// one task to the next, and signals only when its demand changes.
type lease struct {
	// execution is the one that the run believes itself to be. After a reset, an activity corrects it.
	execution                   string
	received, returned, revoked int

	seq     int
	told    protocol.LeaseRequest // without Seq, Received and Succeeds
	toldAt  time.Time
	telling bool
	left    bool // the account is closed, so more work needs a new execution
}

const (
	// batch is how many more slots a run asks for at a time, so that a wide fan-out's demand stays constant.
	batch = 32
	// askAgain is how long a run waits for a slot before it asks again, in case the pool has lost its state.
	askAgain = 15 * time.Minute
)

// usable is the number of slots that tasks may take.
func (l *lease) usable() int { return max(0, l.received-max(l.returned, l.revoked)) }

func (r *interpreter) granted(g protocol.Grant) {
	switch l := &r.lease; {
	case g.Execution != l.execution || l.left:
	case g.Void:
		r.voidLeases(g.Execution, g.Execution)
	default:
		l.received, l.revoked = max(l.received, g.Granted), max(l.revoked, g.Revoked)
	}
}

// voidLeases forgets what was granted to an execution that this one was reset from.
func (r *interpreter) voidLeases(stale, actual string) {
	if l := &r.lease; l.execution == stale {
		*l = lease{execution: actual, seq: l.seq, telling: l.telling, left: l.left}
	}
	r.m.Evict()
}

// negotiate gives back the leases that the run cannot or may not use, and tells the pool what it wants.
func (r *interpreter) negotiate(plan machine.Plan) {
	l := &r.lease
	wants := plan.Demand
	spare := max(0, l.received-l.returned-plan.Slots)
	if wants.Wants > plan.Slots {
		spare = min(spare, max(0, l.revoked-l.returned))
	}
	l.returned += spare
	held := l.received - l.returned
	demand := protocol.LeaseRequest{Run: r.m.ID, Execution: l.execution, Position: r.m.Position, Returned: l.returned}
	using := held
	if r.m.Format > 1 {
		using = max(held, plan.Slots) // carried activities are at work before their leases are passed on
		demand.Workflow, demand.Unserved = r.m.Graph.Name, r.placement.awaiting
	}
	demand.Demand = machine.Demand{Wants: min(wants.Wants, using+batch), Woken: min(wants.Woken, batch)}
	if l.left = l.left || r.m.Finished(); l.left {
		demand = protocol.LeaseRequest{Run: r.m.ID, Execution: l.execution, Leaving: true}
	}
	starved := demand.Wants > 0 && held == 0
	overdue := starved && !r.now().Before(l.toldAt.Add(askAgain))
	if !l.telling && (demand != l.told || overdue) {
		r.tell(demand)
	}
	if starved && !l.telling {
		r.wakeAt(l.toldAt.Add(askAgain))
	}
}

func (r *interpreter) tell(demand protocol.LeaseRequest) {
	l := &r.lease
	l.seq++
	l.told, l.toldAt, l.telling = demand, r.now(), true
	demand.Seq, demand.Received, demand.Succeeds = l.seq, l.received, workflow.GetInfo(r.ctx).ContinuedExecutionRunID
	future := r.housekeeping(protocol.TellPool, "pool "+r.m.Pool, protocol.PoolCall{Pool: r.m.Pool, Request: demand})
	r.mustFinish(future, func() {
		l.telling = false
		var actual string
		if err := future.Get(r.ctx, &actual); err != nil {
			l.told = protocol.LeaseRequest{}
		} else if actual != demand.Execution {
			r.voidLeases(demand.Execution, actual)
		}
	})
}
