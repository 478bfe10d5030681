package workspace

import (
	"context"
	"errors"
)

// Remove removes what it can of a run's worktrees, and returns the paths of the others.
func (s Store) Remove(ctx context.Context, run string) (kept []string, _ error) {
	all, err := s.list(run)
	for _, t := range all {
		o, failure := t.Remove(ctx, false)
		if err = errors.Join(err, failure); failure != nil || o != (Obstacle{}) {
			kept = append(kept, t.Path)
		}
	}
	return kept, err
}
