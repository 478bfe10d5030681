package chaos

import (
	"slices"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/workflow/v1"

	"github.com/trellis-flow/trellis/internal/protocol"
	"github.com/trellis-flow/trellis/internal/view"
	"github.com/trellis-flow/trellis/test/chaos/internal/flows"
)

// continueAsNew has a body, a session and a permission request carried to a new execution, where the faults after it meet them.
func continueAsNew(c *cluster, at *target) func() {
	asking := c.start(flows.Plan{Shape: flows.Permission})
	request := c.untilRequest(asking.id, "/permission")
	c.note("keep", questionKey(request), c.find(asking.id+"/permission").host.name)
	c.note("keep", at.program.task, at.program.host.name)
	c.note("keep", at.agent.task+"/session", at.agent.host.name)

	c.until("the work of "+at.run+" and "+asking.id+" is carried over", func() bool {
		held, asks := c.carried(at.run, 2), c.carried(asking.id, 1)
		return held && asks
	})
	return func() {
		c.follow(asking, 0)
		c.await(asking.id)
	}
}

// carried reports whether a run has taken over n activities from an earlier execution. If not, it lengthens its history.
func (c *cluster) carried(run string, n int) bool {
	found, err := c.sdk.DescribeWorkflow(c.t.Context(), run, "")
	require.NoError(c.t, err)
	if len(slices.DeleteFunc(found.RawResponse.GetPendingActivities(), func(a *workflow.PendingActivityInfo) bool {
		return a.GetActivityType().GetName() != protocol.Reattach
	})) == n {
		return true
	}
	_, err = c.nextAPI().Edit(c.t.Context(), run, view.Edit{Title: new(run)})
	require.NoError(c.t, err)
	return false
}
