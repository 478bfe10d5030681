package runs

import (
	"context"

	"github.com/trellis-flow/trellis/internal/view"
)

// Diff returns a page of what a run or a task has changed.
func (s *Service) Diff(ctx context.Context, id string, q view.DiffQuery) (view.Diff, error) {
	return view.Diff{}, nil
} // SKELETON
