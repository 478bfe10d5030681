package chaos

import (
	"cmp"
	"context"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/cli/apiclient"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/view"
)

// checkCosts compares the cost report with every manifest, once all runs have ended. The report may know more of a session
// that was cut off, whose run never heard its last figures.
func (c *cluster) checkCosts() {
	ctx := c.t.Context()
	runs, err := callAny(ctx, c, func(ctx context.Context, api *apiclient.Client) (view.RunList, error) {
		return api.AllRuns(ctx, view.RunQuery{Status: []machine.RunStatus{machine.Completed, machine.Failed, machine.Cancelled}}, 0)
	})
	require.NoError(c.t, err)
	want, cutOff := map[string]float64{}, map[string]bool{}
	for _, run := range runs.Runs {
		manifest, err := callAny(ctx, c, func(ctx context.Context, api *apiclient.Client) (view.Manifest, error) {
			return api.Manifest(ctx, run.ID)
		})
		require.NoError(c.t, err)
		for _, s := range manifest.Sessions {
			want[run.ID] += *cmp.Or(s.CostUSD, new(0.0))
			cutOff[run.ID] = cutOff[run.ID] || s.Outcome == machine.SessionCancelled
		}
	}
	for _, h := range c.hosts {
		got := map[string]float64{}
		c.until("the cost report has all that the manifests have", func() bool {
			report, err := h.API.Costs(ctx, view.CostQuery{By: []string{"run"}})
			for _, row := range report.Rows {
				got[row.Run] = row.CostUSD
			}
			for run, usd := range want {
				if got[run] < usd-1e-9 {
					return false
				}
			}
			return err == nil && report.Warning == ""
		})
		for run, usd := range want {
			if !cutOff[run] {
				assert.InDelta(c.t, usd, got[run], 1e-9, "what %s reports as the cost of %s", h.name, run)
			}
		}
	}
	c.t.Logf("the cost report agrees with %d manifests", len(want))
}
