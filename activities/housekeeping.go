package activities

import (
	"context"
	"fmt"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"

	"github.com/trellis-flow/trellis/internal/protocol"
	"github.com/trellis-flow/trellis/internal/schema"
	"github.com/trellis-flow/trellis/internal/wire"
)

func (h *Host) awaitHost(_ context.Context, workflow string) (string, error) {
	if _, _, ok := h.Programs.Serving(workflow); !ok {
		return "", fmt.Errorf("workflow %s has just been removed from this host", workflow)
	}
	return h.ID, nil
}

func (h *Host) releaseBody(_ context.Context, tokens []string) error {
	for _, token := range tokens {
		h.Programs.Release(token)
		h.dropSlow(token)
	}
	return nil
}

func (h *Host) archiveTasks(ctx context.Context, call protocol.ArchiveCall) (wire.Value, error) {
	return h.archive(ctx, call.Tasks)
}

// archive stores a part of a run's state as JSON.
func (h *Host) archive(ctx context.Context, part any) (wire.Value, error) {
	raw, err := schema.Encode(part)
	if err != nil {
		return wire.Value{}, err
	}
	page := wire.Inline(raw)
	if err := h.Values.Shrink(ctx, activity.GetInfo(ctx).WorkflowExecution.ID, 0, &page); err != nil {
		return wire.Value{}, temporal.NewNonRetryableApplicationError(err.Error(), "", nil) // the run goes on without
	}
	return page, nil
}
