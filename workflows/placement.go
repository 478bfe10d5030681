package workflows

import (
	"slices"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/protocol"
)

// placement decides where activities go. They start on the shared queue, because
// only there can Temporal hand an activity straight back to the host that
// scheduled it. Once a host turns one down, they go to the workflow's own queue.
type placement struct {
	selective bool // some host does not serve the workflow
	awaiting  bool // perhaps none does
}

func (r *interpreter) place(o *workflow.ActivityOptions, host string) {
	switch {
	case host != "":
		o.TaskQueue, o.ScheduleToStartTimeout = protocol.HostQueue(host), r.tuning.Heartbeat
	case r.placement.selective:
		o.TaskQueue, o.ScheduleToStartTimeout = protocol.WorkflowQueue(r.m.Graph.Name), r.tuning.Heartbeat
	}
}

// unclaimed handles an activity that nobody took from its queue.
func (r *interpreter) unclaimed(a *machine.Activity) {
	r.m.Decline(a)
	if a.Host != "" {
		r.m.Unpin(a)
	} else {
		r.awaitHost("")
	}
}

// awaitHost holds all activities back, so that they take no slot, until some host serves the workflow.
func (r *interpreter) awaitHost(unservedBy string) {
	if r.placement.awaiting {
		return
	}
	r.placement.awaiting = true
	future := workflow.ExecuteActivity(workflow.WithActivityOptions(r.ctx, workflow.ActivityOptions{
		Summary:             "wait for a host that serves " + r.m.Graph.Name,
		TaskQueue:           protocol.WorkflowQueue(r.m.Graph.Name),
		StartToCloseTimeout: r.tuning.Heartbeat,
		RetryPolicy:         &temporal.RetryPolicy{MaximumInterval: 5 * time.Second},
	}), protocol.AwaitHost, r.m.Graph.Name)
	r.onReady(future, func() {
		var host string
		err := future.Get(r.ctx, &host)
		r.placement = placement{selective: err != nil || host != unservedBy}
	})
}

// release tells hosts to drop parked bodies. A host that is not there to hear it has lost them anyway.
func (r *interpreter) release(bodies []machine.Parked) {
	for len(bodies) > 0 {
		host := bodies[0].Host
		var tokens []string
		bodies = slices.DeleteFunc(bodies, func(p machine.Parked) bool {
			if p.Host == host {
				tokens = append(tokens, p.Token)
			}
			return p.Host == host
		})
		if host != "" {
			r.mustFinish(workflow.ExecuteActivity(workflow.WithActivityOptions(r.ctx, workflow.ActivityOptions{
				Summary:                "cancel parked bodies",
				TaskQueue:              protocol.HostQueue(host),
				ScheduleToCloseTimeout: 5 * time.Second,
			}), protocol.ReleaseBody, tokens), func() {})
		}
	}
}

// deliver brings answers and word of messages to running jobs. A job that misses one finds it with a query.
func (r *interpreter) deliver(plan machine.Plan) {
	tell := func(host, summary, activity string, arg any) {
		workflow.ExecuteActivity(workflow.WithActivityOptions(r.ctx, workflow.ActivityOptions{
			Summary:                summary,
			TaskQueue:              protocol.HostQueue(host),
			StartToCloseTimeout:    5 * time.Second,
			ScheduleToCloseTimeout: protocol.PermissionRecheck,
		}), activity, arg)
	}
	for _, p := range plan.Permissions {
		if p.Host != "" && r.m.Format > 1 {
			tell(p.Host, "deliver a permission", protocol.DeliverPermission, p)
		}
	}
	for _, n := range plan.Nudges {
		tell(n.Host, "deliver a message", protocol.Nudge, n)
	}
}
