package activities

import (
	"context"

	"github.com/trellis-flow/trellis/internal/wire"
)

// prepareWorktree comes before each step of a run that has a worktree of its own. A setup ends with the host's life.
func (h *Host) prepareWorktree(ctx, life context.Context, step wire.Step) error {
	if step.Worktree == "" || step.Finally { // which must run even if the setup has failed
		return nil
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(life, cancel)()
	err := h.Worktrees.Prepare(ctx, step.TaskRef)
	if err != nil && step.Resume != nil {
		h.Programs.Release(step.Resume.Token)
	}
	return err
}
