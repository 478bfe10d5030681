package main

import (
	"cmp"
	"context"
	"encoding/csv"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/trellis-flow/trellis/internal/cli/apiclient"
	"github.com/trellis-flow/trellis/internal/cli/console"
	"github.com/trellis-flow/trellis/internal/cli/follow"
	"github.com/trellis-flow/trellis/internal/costs"
	"github.com/trellis-flow/trellis/internal/view"
)

func (a *app) newCostCommand() *cobra.Command {
	var (
		query view.CostQuery
		limit uint
		asCSV bool
	)
	cmd := &cobra.Command{
		Use:   "cost",
		Short: "Sum up what agent sessions have cost",
		Long: `Sum up what agent sessions have cost, those of deleted runs included. Each counts once,
under the run that made it and on the day that it began. A week is named by its Monday.`,
		Example: `  trellis cost --by workflow,week --since 2026-03-01
  trellis cost --by run,workflow -n 10
  trellis cost --by month,person,model --timezone Europe/Berlin --csv > costs.csv`,
		Args: func(cmd *cobra.Command, args []string) error {
			if asCSV && a.json {
				return errors.New("give either --csv or --json")
			}
			if _, err := costs.Parse(query); err != nil { // before a server is started for it
				return err
			}
			return takes()(cmd, args)
		},
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.online(func(ctx context.Context, c *apiclient.Client, _ []string) error {
			query.Limit = int(limit)
			report, err := c.Costs(ctx, query)
			if err != nil {
				return err
			}
			defer a.explainCosts(report)
			if asCSV {
				return csv.NewWriter(a.stdout).WriteAll(costCells(query.By, report.Rows))
			}
			return a.result(report, costTable(query.By, report))
		}),
	}
	flags := cmd.Flags()
	flags.StringSliceVar(&query.By, "by", []string{"workflow"}, "group by these `FIELDS`: "+strings.Join(view.CostGroups, ", "))
	flags.StringVar(&query.Since, "since", "", "the first `DATE`, such as 2026-03-01, or a time in RFC 3339")
	flags.StringVar(&query.Until, "until", "", "the last `DATE`, or the first time to leave out")
	flags.StringVar(&query.Timezone, "timezone", "", "the time `ZONE` of all dates, such as Europe/Berlin (default UTC)")
	flags.UintVarP(&limit, "limit", "n", 0, "list only the `N` dearest rows")
	flags.BoolVar(&asCSV, "csv", false, "print CSV")
	_ = cmd.RegisterFlagCompletionFunc("by", cobra.FixedCompletions(view.CostGroups, cobra.ShellCompDirectiveNoFileComp)) // Fails only for a flag that does not exist.
	return a.withJSON(cmd)
}

// explainCosts says what the figures lack.
func (a *app) explainCosts(report view.Costs) {
	if report.Warning != "" {
		a.Console.Print(console.Yellow.Of("Warning: %s", oneLine(report.Warning)))
	}
	if a.json {
		return
	}
	if report.Omitted > 0 {
		a.Console.Print(console.Faint.Of("Left out: %s.", english.Plural(report.Omitted, "cheaper row", "")))
	}
	if n := report.Total.Unreported; n > 0 {
		a.Console.Print(console.Faint.Of("%s reported no cost, so the real total may be higher.", english.Plural(n, "session", "")))
	}
}

func costTable(by []string, report view.Costs) string {
	t := table{strings.Fields(strings.ToUpper(strings.Join(by, " ")) + " COST SESSIONS UNREPORTED")}
	add := func(value func(name string) string, sum view.CostSum) {
		var cells []any
		for _, name := range by {
			cells = append(cells, value(name))
		}
		t.add(append(cells, follow.Dollars(sum.Reported()), sum.Sessions, sum.Unreported)...)
	}
	for _, row := range report.Rows {
		add(func(name string) string { return cmp.Or(row.Value(name), "-") }, row.CostSum)
	}
	if len(report.Rows)+report.Omitted != 1 {
		add(func(name string) string { return map[string]string{by[0]: "Total"}[name] }, report.Total)
	}
	if report.Total.Unreported == 0 {
		for i, row := range t {
			t[i] = row[:len(row)-1]
		}
	}
	return t.String()
}

// costCells has the JSON's names as its first row, and no total.
func costCells(by []string, rows []view.CostRow) [][]string {
	head := slices.Clone(by)
	if at := slices.Index(by, "run"); at >= 0 {
		head = slices.Insert(head, at+1, "run_created_at")
	}
	cells := [][]string{append(head, "cost_usd", "sessions", "unreported")}
	for _, row := range rows {
		var line []string
		for _, name := range by {
			switch value := row.Value(name); name {
			case "day", "week", "month":
				line = append(line, value)
			case "run":
				line = append(line, asText(value), row.RunCreated.Format(time.RFC3339))
			default:
				line = append(line, asText(value))
			}
		}
		cells = append(cells, append(line, strconv.FormatFloat(row.CostUSD, 'f', -1, 64), strconv.Itoa(row.Sessions), strconv.Itoa(row.Unreported)))
	}
	return cells
}

var (
	// notText matches what a spreadsheet would take for a formula, a number, a date or a truth value.
	notText = regexp.MustCompile(`(?i)^\s*([=+\-@'＝＋－＠]|[\d.,:/%$()\s-]+(e[+-]?\d+)?$|(true|false)$|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[-/ ]?\d+$)`)
	// innerFormula matches the start of one in a spreadsheet that splits cells at semicolons.
	innerFormula = regexp.MustCompile(`;([\s"]*[=+\-@])`)
)

// asText puts an apostrophe before a name that a spreadsheet would not leave as it is.
func asText(name string) string {
	if name = innerFormula.ReplaceAllString(oneLine(name), ";'$1"); notText.MatchString(name) {
		return "'" + name
	}
	return name
}
