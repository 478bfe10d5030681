package activities

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/trellis-flow/trellis/internal/testkit/temporaltest"
)

func TestHeartbeatsFollowTheirTimeout(t *testing.T) {
	for timeout, want := range map[time.Duration]time.Duration{
		time.Second: 200 * time.Millisecond, 15 * time.Second: 2 * time.Second, 20 * time.Second: 2 * time.Second, 5 * time.Minute: 30 * time.Second,
	} {
		require.Equal(t, want, beatInterval(timeout))
	}
}

// A frozen host's polls are still answered, and it finds the activities when it thaws.
func TestActivityThatTimedOutOnItsWayIsNotBegun(t *testing.T) {
	t.Parallel()
	c := temporaltest.New(t).Dial(t, client.Options{})
	arrived, thaw, verdict := make(chan struct{}), make(chan struct{}), make(chan error, 1)
	w := worker.New(c, "late", worker.Options{})
	w.RegisterActivityWithOptions(func(ctx context.Context) error {
		close(arrived)
		<-thaw
		l := new(Host).newLink(ctx, 2)
		defer l.keepAlive(ctx, context.Background(), func() any { return nil })()
		verdict <- l.work.Err()
		return nil
	}, activity.RegisterOptions{Name: "work"})
	w.RegisterWorkflowWithOptions(func(ctx workflow.Context) error {
		return workflow.ExecuteActivity(workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
			StartToCloseTimeout: time.Hour, HeartbeatTimeout: time.Second, RetryPolicy: &temporal.RetryPolicy{MaximumAttempts: 1},
		}), "work").Get(ctx, nil)
	}, workflow.RegisterOptions{Name: "late"})
	require.NoError(t, w.Start())
	defer w.Stop()

	run, err := c.ExecuteWorkflow(t.Context(), client.StartWorkflowOptions{TaskQueue: "late"}, "late")
	require.NoError(t, err)
	<-arrived
	require.True(t, temporal.IsTimeoutError(run.Get(t.Context(), nil)))
	close(thaw)
	require.Error(t, <-verdict)
}
