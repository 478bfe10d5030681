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

func (s *Spend) add(before, after wire.Progress) {
	if after.CostUSD != nil {
		// Rounded to a nanodollar, so that sums do not gather binary noise.
		sum := *cmp.Or(s.CostUSD, new(0.0)) + *after.CostUSD - *cmp.Or(before.CostUSD, new(0.0))
		s.CostUSD = new(float64(int64(float64(sum*1e9)+0.5)) / 1e9)
	}
	if after.Usage != nil {
		none := &wire.Usage{}
		s.Usage = new(cmp.Or(s.Usage, none).Plus(*after.Usage).Minus(*cmp.Or(before.Usage, none)))
	}
}

// Spend totals the sessions of all the task's attempts.
func (t *Task) Spend() (total Spend) {
	for _, s := range t.Sessions {
		total.add(wire.Progress{}, s.Progress)
	}
	return total
}
