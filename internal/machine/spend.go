package machine

import (
	"cmp"

	"github.com/trellis-flow/trellis/internal/wire"
)

// Spend is what sessions have cost. A figure that no agent reported is nil.
type Spend struct {
	CostUSD *float64    `json:"cost_usd,omitempty"`
	Usage   *wire.Usage `json:"usage,omitempty"`
}

func spendOf(p wire.Progress) Spend { return Spend{CostUSD: p.CostUSD, Usage: p.Usage} }

func (s Spend) cost() float64 { return *cmp.Or(s.CostUSD, new(0.0)) }

func (s Spend) usage() wire.Usage { return *cmp.Or(s.Usage, &wire.Usage{}) }

// exceeds reports whether s has some figure that o lacks, or a larger total.
func (s Spend) exceeds(o Spend) bool {
	tokens := func(u wire.Usage) int64 {
		return u.InputTokens + u.OutputTokens + u.CacheReadTokens + u.CacheWriteTokens
	}
	return s.cost() > o.cost() || (s.cost() == o.cost() && (tokens(s.usage()) > tokens(o.usage()) || (s.CostUSD != nil && o.CostUSD == nil)))
}

func (s *Spend) add(before, after Spend) {
	if after.CostUSD != nil {
		// Rounded to a nanodollar, so that sums do not gather binary noise.
		sum := s.cost() + after.cost() - before.cost()
		s.CostUSD = new(float64(int64(float64(sum*1e9)+0.5)) / 1e9)
	}
	if after.Usage != nil {
		s.Usage = new(s.usage().Plus(*after.Usage).Minus(before.usage()))
	}
}

// Spend totals the sessions and the children of all the task's attempts.
func (t *Task) Spend() Spend {
	total := t.ChildSpend
	for _, s := range t.Sessions {
		total.add(Spend{}, spendOf(s.Progress))
	}
	return total
}

// Person returns who the run's sessions are counted under: whoever started it, or its root.
func (s *Submission) Person() string {
	if s.Parent != nil {
		return s.RootBy
	}
	return s.By
}

// budgeted reports whether the run or one of its ancestors has a budget.
func (m *Machine) budgeted() bool { return m.BudgetUSD != nil || m.inherited().Budgeted }

// Budget is a run's account, as one of its children needs it.
type Budget struct {
	LimitUSD *float64 `json:"limit_usd,omitempty"`
	// CostUSD includes ChildUSD, which is what the run knows that child to have spent.
	CostUSD  float64 `json:"cost_usd"`
	ChildUSD float64 `json:"child_usd"`
}

// Budget returns the run's account for a child.
func (m *Machine) Budget(child string) Budget {
	return Budget{LimitUSD: m.BudgetUSD, CostUSD: m.Spend.cost(), ChildUSD: cmp.Or(m.Children[child], &Child{}).Spend.cost()}
}
