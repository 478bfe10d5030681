package workspace

import (
	"context"

	"github.com/rs/zerolog"

	"github.com/trellis-flow/trellis/internal/blob"
	"github.com/trellis-flow/trellis/internal/wire"
)

// Worktrees looks after the worktrees of a host's runs, and those of their sessions.
type Worktrees struct {
	// Sessions holds the sessions' worktrees.
	Sessions Store
	Values   blob.Values
	Log      zerolog.Logger
}

// Start is what a run's worktree is made from.
type Start struct {
	// Dir is the workspace. For a fork it may be gone, and Repository and Prefix stand in for it.
	Dir                string
	Repository, Prefix string
	// Commit is what a fork starts from; empty if its branch was unborn.
	Commit string
	// Fill, if set, is given the new checkout, before it counts as made.
	Fill func(top string) error
}

// Create returns the worktree of a run, which it makes unless it exists. What the caller can mend is a *view.Error.
func (w *Worktrees) Create(ctx context.Context, run string, from Start) (*Tree, error) {
	return nil, nil
} // SKELETON

// Commit puts what is uncommitted in a run's worktree on its branch. It may be repeated.
func (w *Worktrees) Commit(ctx context.Context, ref wire.TaskRef, message string) error { return nil } // SKELETON

// Pin makes a branch's name mean a commit to the Merge and From of a run and, if that is a fork, of its descendants, until the run is deleted.
func (w *Worktrees) Pin(ctx context.Context, run, repository, branch, commit string) error {
	return nil
} // SKELETON

// Abandon removes the worktree and the pins of a run that could not be started.
func (w *Worktrees) Abandon(ctx context.Context, run string) error { return nil } // SKELETON

// CopyWorkbench copies the .workbench of one workspace, if it has one, into another.
func CopyWorkbench(from, to string) error { return nil } // SKELETON
