package runs

import (
	"context"
	"slices"

	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/protocol"
	"github.com/trellis-flow/trellis/internal/view"
	"github.com/trellis-flow/trellis/internal/wire"
)

// Position moves a run to an index in its pool's queue. An index past the end is the end.
func (s *Service) Position(ctx context.Context, id string, index int) (view.Acted, error) {
	if index < 0 {
		return view.Acted{}, view.Errorf(view.CodeInvalid, "index is %d; the front of the queue is 0", index)
	}
	d, _, err := s.detail(ctx, id)
	if err != nil {
		return view.Acted{}, err
	}
	if d.Status.Ended() { // for the run's own refusal
		return s.Act(ctx, id, machine.Command{Verb: machine.Reposition, Position: d.Position})
	}
	if d.Pool == "" {
		return view.Acted{}, view.Errorf(view.CodeConflict, "run %s is not in a pool, so it has no place in a queue", id)
	}
	status, err := s.Pools.status(ctx, d.Pool)
	if err != nil {
		return view.Acted{}, err
	}
	moves := insertAt(status.Queue, protocol.QueueEntry{Run: id, Position: d.Position}, index)
	for _, move := range moves[1:] {
		_, err := s.command(ctx, move.Run, machine.Command{Verb: machine.Reposition, Position: move.Position, By: wire.ByHost})
		if err != nil && view.CodeOf(err) == "" { // a neighbour that has ended is no longer in the way
			return view.Acted{}, err
		}
	}
	return s.Act(ctx, id, machine.Command{Verb: machine.Reposition, Position: moves[0].Position, Index: &index})
}

// insertAt returns the new positions that put run at index: its own, and then
// those of the runs that must make room because they are tied with the one before it.
func insertAt(queue []protocol.QueueEntry, run protocol.QueueEntry, index int) []protocol.QueueEntry {
	queue = slices.DeleteFunc(slices.Clone(queue), func(e protocol.QueueEntry) bool { return e.Run == run.Run })
	moves := []protocol.QueueEntry{run}
	if len(queue) == 0 {
		return moves
	}
	if index == 0 {
		moves[0].Position = queue[0].Position - 1
		return moves
	}
	index = min(index, len(queue))
	low := queue[index-1].Position
	for rest := queue[index:]; ; rest = rest[1:] {
		high := low + 1
		if len(rest) > 0 {
			high = rest[0].Position
		}
		if step := (high - low) / float64(len(moves)+1); step >= minGap || len(rest) == 0 {
			for i := range moves {
				moves[i].Position = low + max(step, minGap)*float64(i+1)
			}
			return moves
		}
		moves = append(moves, rest[0])
	}
}

// minGap is a difference that a float64 still keeps at the size of a time in milliseconds.
const minGap = 1.0 / 256
