package main

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"
	"github.com/spf13/cobra"

	"github.com/trellis-flow/trellis/internal/cli/follow"
	"github.com/trellis-flow/trellis/internal/logging"
)

// withJSON gives a command the flag that result obeys.
func (a *app) withJSON(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().BoolVar(&a.json, "json", false, "print JSON")
	return cmd
}

// result prints v if JSON was asked for, and otherwise text.
func (a *app) result(v any, text string) error {
	if a.json {
		return a.printJSON(v, "  ")
	}
	return a.printf("%s", text)
}

func (a *app) printf(format string, args ...any) error {
	_, err := io.WriteString(a.stdout, logging.Clean(fmt.Sprintf(format, args...)))
	return err
}

func (a *app) printJSON(v any, indent string) error {
	var b strings.Builder
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	if err := encoder.Encode(v); err != nil {
		return err
	}
	_, err := io.WriteString(a.stdout, logging.CleanJSON(b.String()))
	return err
}

// table aligns rows, each on one line whatever its cells hold.
type table [][]string

func (t *table) add(cells ...any) {
	row := make([]string, len(cells))
	for i, c := range cells {
		row[i] = oneLine(fmt.Sprint(c))
	}
	*t = append(*t, row)
}

func (t *table) String() string {
	widths := map[int]int{}
	for _, row := range *t {
		for i, cell := range row {
			widths[i] = max(widths[i], ansi.StringWidth(cell))
		}
	}
	var b strings.Builder
	for _, row := range *t {
		line := ""
		for i, cell := range row {
			line += cell + strings.Repeat(" ", widths[i]-ansi.StringWidth(cell)+2)
		}
		b.WriteString(strings.TrimRight(line, " ") + "\n")
	}
	return b.String()
}

func oneLine(text string) string {
	return strings.NewReplacer("\n", " ", "\t", " ").Replace(logging.Clean(text))
}

func clip(text string, width int) string { return ansi.Truncate(oneLine(text), width, "…") }

// span formats the time from start to end, or to now if end is zero.
func span(start, end time.Time) string {
	if start.IsZero() {
		return "-"
	}
	if end.IsZero() {
		end = time.Now()
	}
	d := end.Sub(start)
	if d < 10*time.Second {
		return d.Round(10 * time.Millisecond).String()
	}
	return d.Round(time.Second).String()
}

// spent says what agents have cost, if they reported it.
func spent(usd *float64) string {
	if usd == nil {
		return "cost not reported"
	}
	return "cost " + follow.Dollars(usd)
}
