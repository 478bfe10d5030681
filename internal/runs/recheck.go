package runs

import (
	"context"
	"time"

	"github.com/trellis-flow/trellis/internal/clock"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/view"
)

// Recheck runs until ctx ends. It brings parents and children back into step after Temporal's tools have terminated
// or reset one of them. No interpreter hears of that, but either leaves a terminated execution behind.
// Its first round covers all time, for what happened while no host was up. Hosts may repeat each other's work.
func (s *Service) Recheck(ctx context.Context) {
	var since time.Time
	done := map[string]bool{} // by execution
	for {
		began := time.Now()
		if seen, err := s.recheckSince(ctx, since, done); err == nil {
			since, done = began.Add(-visibilityLag), seen
		} else if ctx.Err() == nil {
			s.o.Log.Debug().Err(err).Msg("cannot look for terminated parents and children")
		}
		if clock.Sleep(ctx, pollInterval) != nil {
			return
		}
	}
}

// recheckSince adds to done, and returns the executions that are still in its time.
func (s *Service) recheckSince(ctx context.Context, since time.Time, done map[string]bool) (seen map[string]bool, failure error) {
	query := isRun + " AND (" + isTerminated + ")"
	if !since.IsZero() {
		query += " AND CloseTime > " + timeLiteral(since)
	}
	seen = map[string]bool{}
	for row, err := range s.rows(ctx, query, maxPage) {
		if err != nil {
			return nil, err
		}
		if row.summary.Parent == nil && row.summary.Children == 0 {
			continue
		}
		if seen[row.id] = true; done[row.id] {
			continue
		}
		if err := s.recheck(ctx, row.run); err != nil && view.CodeOf(err) != view.CodeNotFound && view.CodeOf(err) != view.CodeConflict {
			failure = err
		} else {
			done[row.id] = true
		}
	}
	return seen, failure
}

func (s *Service) recheck(ctx context.Context, id string) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	e, err := s.locate(ctx, id)
	if err != nil || (!e.open() && !e.terminated()) {
		return err
	}
	if _, err := s.command(ctx, id, machine.Command{Verb: machine.Recheck}); err != nil {
		return err
	}
	// A parent that was reset may not know of them all.
	children, err := s.listChildren(ctx, id, isRun+" AND "+isOpen)
	if err == nil {
		_, err = each(ctx, children, func(ctx context.Context, child string) (machine.Receipt, error) {
			return s.command(ctx, child, machine.Command{Verb: machine.Recheck})
		})
	}
	return err
}
