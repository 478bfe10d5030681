package flow

import (
	"context"
	"fmt"

	"github.com/trellis-flow/trellis/internal/wire"
)

// misfit is a graph error that no record of the journal has caused, so a retry replays them.
type misfit struct{ error }

// Misfit is [Fault] for what the code must change to cure: a stored value that it no longer fits, or a route that cannot be taken.
func Misfit(ctx context.Context, format string, args ...any) error {
	err := Final(misfit{fmt.Errorf("graph error: "+format, args...)})
	if s, ok := ctx.Value(scopeKey{}).(*scope); ok {
		s.attempt.cancel(err)
	}
	return err
}

// Loss reports that reading a stored value drops part of it. That stops the task, unless an operator has accepted it.
func Loss(ctx context.Context, what string) error {
	if s, ok := ctx.Value(scopeKey{}).(*scope); ok && s.attempt.replay.AcceptLoss {
		s.attempt.log(wire.FromEngine, "an operator has accepted the loss: "+what)
		return nil
	}
	ref := Task(ctx)
	return Misfit(ctx, "%s; restore that in the type and retry, or go on without it with `trellis retry %s %s --accept-loss`", what, ref.Run, ref.Task)
}
