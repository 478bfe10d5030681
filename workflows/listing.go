package workflows

import (
	"strings"

	"go.temporal.io/sdk/workflow"

	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/protocol"
)

// listing is the part of a run's summary that is worth a write to Temporal's visibility store.
type listing struct {
	status                 machine.RunStatus
	title, nodes, blocked  string
	cost, budget, position float64
	requests               int

	ending               machine.RunStatus
	heldBy, finallyError string
	childRequests        int
	// calls says only whether there are children, since thousands may be called.
	calls        bool
	limitedUntil int64
	lastEntry    int64
}

func listingOf(s machine.Summary) listing {
	l := listing{status: s.Status, title: s.Title, blocked: s.Blocked, position: s.Position, requests: s.Requests}
	l.ending, l.heldBy, l.finallyError, l.childRequests, l.calls = s.Ending, s.HeldBy, s.FinallyError, s.ChildRequests, s.Children > 0
	l.limitedUntil, l.lastEntry = s.LimitedUntil.Unix(), s.Entered.Last
	if s.CostUSD != nil {
		l.cost = *s.CostUSD
	}
	if s.BudgetUSD != nil {
		l.budget = *s.BudgetUSD
	}
	if s.Status != machine.Running { // when they change with every task
		l.nodes = strings.Join(s.Nodes, "\n")
	}
	return l
}

// publish keeps the run's memo and search attributes up to date.
func (r *interpreter) publish() error {
	summary := r.m.Summary()
	was, is := r.published, listingOf(summary)
	if is == was {
		return nil
	}
	r.published = is
	if is.status != was.status || (is.requests > 0) != (was.requests > 0) {
		if err := workflow.UpsertTypedSearchAttributes(r.ctx, protocol.Attributes(summary)...); err != nil {
			return err
		}
	}
	return workflow.UpsertMemo(r.ctx, map[string]any{protocol.MemoSummary: summary})
}
