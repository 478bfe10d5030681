package mcpserver

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/trellis-flow/trellis/internal/cli/apiclient"
	"github.com/trellis-flow/trellis/internal/view"
)

type costInput struct {
	By    []string `json:"by,omitempty" jsonschema:"Any of workflow, agent, profile, model, person, run, day, week and month"`
	Since string   `json:"since,omitempty" jsonschema:"The first date in UTC, such as 2026-03-01"`
	Until string   `json:"until,omitempty" jsonschema:"The last date"`
}

// costRows is the most rows in a reply.
const costRows = 40

func cost(ctx context.Context, c *apiclient.Client, in costInput) (string, error) {
	report, err := c.Costs(ctx, view.CostQuery{By: in.By, Since: in.Since, Until: in.Until, Limit: costRows})
	if err != nil {
		return "", err
	}
	lines := []string{"total: " + describeCost(report.Total)}
	if report.Warning != "" {
		lines = append(lines, "warning: "+report.Warning)
	}
	if report.Omitted > 0 {
		lines = append(lines, fmt.Sprintf("cheaper rows left out: %d", report.Omitted))
	}
	for _, row := range report.Rows {
		var names []string
		for _, name := range in.By {
			names = append(names, cmp.Or(row.Value(name), "-"))
		}
		if len(names) > 0 {
			lines = append(lines, strings.Join(names, ", ")+": "+describeCost(row.CostSum))
		}
	}
	return strings.Join(lines, "\n"), nil
}

func describeCost(s view.CostSum) string {
	text := fmt.Sprintf("$%.2f, sessions: %d", s.CostUSD, s.Sessions)
	if s.Unreported > 0 {
		text += fmt.Sprintf(", of which %d reported no cost", s.Unreported)
	}
	return text
}
