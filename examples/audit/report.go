package audit

import (
	"fmt"
	"strings"
)

// cell keeps text from ending a table's cell or row, or from being read as markup.
var cell = strings.NewReplacer("|", `\|`, "\n", " ", "<", `\<`, "*", `\*`, "_", `\_`, "`", "\\`", "[", `\[`, `\`, `\\`)

func (a Audit) table() string {
	if len(a.Findings) == 0 {
		return "No check found anything.\n"
	}
	var b strings.Builder
	b.WriteString("| Check | Where | Finding |\n|---|---|---|\n")
	for _, f := range a.Findings {
		fmt.Fprintf(&b, "| %s | %s | %s |\n", f.Check, cell.Replace(f.Where), cell.Replace(f.Message))
	}
	return b.String()
}

func (a Audit) markdown() string {
	return fmt.Sprintf("# Audit\n\nPackages: %d. Lines: %d. Findings: %d.\n\n## Summary\n\n%s\n\n## Findings\n\n%s",
		a.Packages, a.Lines, len(a.Findings), a.Summary, a.table())
}
