package runs

import (
	"context"

	"github.com/trellis-flow/trellis/internal/view"
)

// Worktrees lists the worktrees of a run and its descendants, or with no id all.
func (s *Service) Worktrees(ctx context.Context, id string) (view.WorktreeList, error) {
	return view.WorktreeList{}, nil
} // SKELETON

// RemoveWorktrees removes worktrees and their branches.
func (s *Service) RemoveWorktrees(ctx context.Context, r view.WorktreeRemoval) (view.WorktreesRemoved, error) {
	return view.WorktreesRemoved{}, nil
} // SKELETON
