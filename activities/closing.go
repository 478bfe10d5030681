package activities

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"go.temporal.io/sdk/activity"

	"github.com/trellis-flow/trellis/internal/clock"
	"github.com/trellis-flow/trellis/internal/wire"
)

// closeFiles commits a run's worktree and takes its last checkpoint. Both are safe to repeat, so the SDK's heartbeat will do.
func (h *Host) closeFiles(ctx context.Context, c wire.Closing) (closed wire.Closed, _ error) {
	beating, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		for clock.Sleep(beating, time.Second) == nil {
			activity.RecordHeartbeat(beating)
		}
	}()
	if c.Commit {
		message := fmt.Sprintf("%s\n\nRun %s of workflow %s.", cmp.Or(c.Title, c.Workflow), c.Run, c.Workflow)
		if err := h.Worktrees.Commit(ctx, c.TaskRef, message); err != nil {
			closed.Error = fmt.Sprintf("its work is done, but not all of it is on its branch: %v; mend that in %s, and retry the run", err, c.Worktree)
		}
	}
	if c.Checkpoint {
		closed.Change = h.Checkpoints.Begin(ctx, c.TaskRef, "end-"+nonce(), c.Workspace)
	}
	return closed, ctx.Err()
}
