package activities

import (
	"testing"
	"time"

	"context"
	"errors"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/trellis-flow/trellis/internal/protocol"
	"github.com/trellis-flow/trellis/internal/testkit/temporaltest"
	"github.com/trellis-flow/trellis/internal/wire"
)

// The first release left retries to Temporal, so an upgrade may find one due in a run that is paused.
func TestARetryOfTheFirstReleaseGoesBackToTheMachine(t *testing.T) {
	t.Parallel()
	c := temporaltest.New(t).Dial(t, client.Options{})
	w := worker.New(c, "upgrade", worker.Options{})
	w.RegisterActivityWithOptions(func(ctx context.Context) (protocol.StepResult, error) {
		if activity.GetInfo(ctx).Attempt < 3 {
			return protocol.StepResult{}, errors.New("on the older host")
		}
		return new(Host).runNode(ctx, protocol.StepCall{Step: wire.Step{TaskRef: wire.TaskRef{Attempt: 4}}})
	}, activity.RegisterOptions{Name: "step"})
	w.RegisterWorkflowWithOptions(func(ctx workflow.Context) (result protocol.StepResult, err error) {
		err = workflow.ExecuteActivity(workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
			StartToCloseTimeout: time.Hour, RetryPolicy: &temporal.RetryPolicy{InitialInterval: time.Millisecond, MaximumAttempts: 3},
		}), "step").Get(ctx, &result)
		return result, err
	}, workflow.RegisterOptions{Name: "upgrade"})
	require.NoError(t, w.Start())
	defer w.Stop()

	run, err := c.ExecuteWorkflow(t.Context(), client.StartWorkflowOptions{TaskQueue: "upgrade"}, "upgrade")
	require.NoError(t, err)
	var result protocol.StepResult
	require.NoError(t, run.Get(t.Context(), &result))
	require.Equal(t, wire.Outcome{Kind: wire.Interrupted, Attempt: 6}, result.Outcome)
}
