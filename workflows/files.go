package workflows

import (
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/trellis-flow/trellis/internal/protocol"
	"github.com/trellis-flow/trellis/internal/wire"
)

// closeFiles does the last work on the run's files, which is safe to repeat.
func (r *interpreter) closeFiles(c *wire.Closing) {
	future := workflow.ExecuteActivity(workflow.WithActivityOptions(r.ctx, workflow.ActivityOptions{
		Summary:             "record the run's files",
		StartToCloseTimeout: unbounded,
		HeartbeatTimeout:    r.tuning.Heartbeat,
		RetryPolicy:         &temporal.RetryPolicy{InitialInterval: 200 * time.Millisecond, MaximumInterval: 30 * time.Second},
	}), protocol.CloseFiles, c)
	r.worked = true
	r.mustFinish(future, func() {
		var result *wire.Closed
		_ = future.Get(r.ctx, &result) // it fails only in a reset, and is then offered again
		r.m.CompleteClosing(result, r.now())
	})
}
