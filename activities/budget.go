package activities

import (
	"cmp"
	"context"
	"slices"

	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/protocol"
	"github.com/trellis-flow/trellis/internal/wire"
)

// budgetSteps is how often a session tells its run of its cost while it spends a whole budget.
const budgetSteps = 20

func costOf(p wire.Progress) float64 { return *cmp.Or(p.CostUSD, new(0.0)) }

// noteBudget has the job's cost reported in steps of the smallest budget that it comes under.
func (l *jobLink) noteBudget(usd *float64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if usd != nil && *usd > 0 && (l.step == 0 || *usd/budgetSteps < l.step) {
		l.step, l.tells = *usd/budgetSteps, budgetSteps
	}
}

// Admit asks the run's ancestors too, and adds what has yet to be reported to each.
func (l *jobLink) Admit(ctx context.Context) (bool, error) {
	var s machine.Summary
	if err := l.query(ctx, &s, protocol.QuerySummary); err != nil || s.Status == machine.Paused || s.Status.Ended() {
		return false, err
	}
	l.noteBudget(s.BudgetUSD)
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
		l.noteBudget(b.LimitUSD)
		if child, spent = run, b.CostUSD+max(0, spent-b.ChildUSD); b.LimitUSD != nil && spent >= *b.LimitUSD {
			return false, nil
		}
	}
	return true, nil
}
