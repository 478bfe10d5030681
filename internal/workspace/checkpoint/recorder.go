// Package checkpoint records the files of a git checkout, in a store inside its git directory that no ref reaches.
package checkpoint

import (
	"context"

	"github.com/rs/zerolog"

	"github.com/trellis-flow/trellis/internal/blob"
	"github.com/trellis-flow/trellis/internal/wire"
)

// Recorder takes the checkpoints of a host's runs. A nil one takes none.
type Recorder struct {
	// Values takes the work log, and the list of the repositories in which a run has checkpoints.
	Values blob.Values
	// Off stops new checkpoints. Those that exist are still read and deleted.
	Off bool
	Log zerolog.Logger
}

// Begin records the checkout around dir, or finds the checkpoint that the run already has under name.
// It returns nil if there can be none, and has then logged why, unless dir is in no repository.
func (r *Recorder) Begin(ctx context.Context, ref wire.TaskRef, name, dir string) *wire.Change {
	return nil
} // SKELETON

// Keep has a run hold the checkpoints of some changes, whatever becomes of the run that took them.
func (r *Recorder) Keep(ctx context.Context, run string, changes []wire.Change) error { return nil } // SKELETON

// Delete deletes the checkpoints of a run that no other holds. It comes before the run's blobs go.
func (r *Recorder) Delete(ctx context.Context, run string) error { return nil } // SKELETON

// Restore gives top, a new checkout of c.Head, the files of c. It leaves HEAD and the index alone.
func Restore(ctx context.Context, repository string, c wire.Checkpoint, top string) error { return nil } // SKELETON
