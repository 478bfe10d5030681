package activities

import (
	"context"
	"slices"

	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/protocol"
)

// Admit asks the run's ancestors too, and adds what has yet to be reported to each.
func (l *jobLink) Admit(ctx context.Context) (bool, error) {
	var s machine.Summary
	if err := l.query(ctx, &s, protocol.QuerySummary); err != nil || s.Status == machine.Paused || s.Status.Ended() {
		return false, err
	}
	child, spent := s.ID, 0.0
	if s.CostUSD != nil {
		spent = *s.CostUSD
	}
	for _, run := range slices.Backward(l.job.Ancestors) {
		var b machine.Budget
		reply, err := l.client.QueryWorkflow(ctx, run, "", protocol.QueryBudget, child)
		if gone(err) {
			break
		} else if err == nil {
			err = reply.Get(&b)
		}
		if err != nil {
			return false, err
		}
		if child, spent = run, b.CostUSD+max(0, spent-b.ChildUSD); b.LimitUSD != nil && spent >= *b.LimitUSD {
			return false, nil
		}
	}
	return true, nil
}
