package apiclient

import (
	"context"
	"strings"

	"github.com/trellis-flow/trellis/internal/view"
)

// Costs sums up what agent sessions have cost.
func (c *Client) Costs(ctx context.Context, q view.CostQuery) (view.Costs, error) {
	return get[view.Costs](ctx, c, "/costs"+query(view.Page{Limit: q.Limit}, "by", strings.Join(q.By, ","), "since", q.Since, "until", q.Until, "timezone", q.Timezone))
}
