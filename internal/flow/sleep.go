package flow

import (
	"context"
	"strings"
	"time"

	"github.com/trellis-flow/trellis/internal/wire"
)

const sleepCall = "sleep:"

// Sleep parks the body for d.
func Sleep(ctx context.Context, d time.Duration) error {
	s, err := enter(ctx, "graph.Sleep")
	if err != nil {
		return err
	}
	defer s.leave()
	// A sleep until a set time is shorter at each start, so the record of a longer one serves too.
	longer := func(recorded string) bool {
		slept, err := time.ParseDuration(strings.TrimPrefix(recorded, sleepCall))
		return err == nil && d <= slept
	}
	wait := untilDeadline(ctx, max(d, 1))
	y := &wire.Yield{Kind: wire.EffectSleep, Call: sleepCall + d.String(), Sleep: &wait}
	_, limited := ctx.Deadline()
	if wait < d {
		y.End = wire.EndDeadline
	} else if limited {
		y.End = wire.EndInTime
	}
	r, err := s.effect(ctx, "graph.Sleep", y, longer)
	// A record of format 1 does not say whether a deadline cut it short. One that would do so now probably did.
	if err == nil && r.End == "" && wait < d && ctx.Err() == nil {
		return context.DeadlineExceeded
	}
	return err
}
