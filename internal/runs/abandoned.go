package runs

import (
	"context"
	"time"
)

// Abandoned returns a test, for one goroutine, of whether a run was cancelled, terminated or deleted recently,
// so that bodies may have been left parked for it. Each is to be tested every round or so.
// However many are, a round costs one list, and one look at each run that is on it.
func (s *Service) Abandoned(round time.Duration) func(ctx context.Context, run string) bool {
	var (
		listed     time.Time
		candidates map[string]bool
	)
	return func(ctx context.Context, run string) bool {
		ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
		defer cancel()
		if time.Since(listed) > round/2 {
			listed, candidates = time.Now(), map[string]bool{}
			since := timeLiteral(listed.Add(-10*round - visibilityLag))
			for row, err := range s.rows(ctx, isRun+" AND ("+isCancelled+") AND CloseTime > "+since, maxPage) {
				if err != nil || len(candidates) >= maxScan {
					break // later rounds cover the same time
				}
				candidates[row.run] = true
			}
			for _, run := range s.tombstones.runs(ctx) {
				candidates[run] = true
			}
		}
		if !candidates[run] {
			return false
		}
		e, err := s.locate(ctx, run)
		return missing(err) || err == nil && !e.open()
	}
}
