package audit_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/trellis-flow/trellis/examples/audit"
	"github.com/trellis-flow/trellis/graph/graphtest"
)

func repository(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	err := os.CopyFS(dir, fstest.MapFS{
		"go.mod":         {Data: []byte("module shop\n\ngo 1.26\n")},
		"clean/clean.go": {Data: []byte("package clean\n")},
		"messy/messy.go": {Data: []byte("package messy\n\nfunc F(a int) int {\n  a = a\n  return a\n}\n")},
	})
	if err != nil {
		t.Fatal(err)
	}
	return dir
}

func TestAuditReportsWhatEachCheckFinds(t *testing.T) {
	t.Parallel()
	r := graphtest.Run(t, audit.Workflow, audit.Options{MaxLines: 5}, graphtest.Workspace(repository(t)),
		graphtest.Agent("Packages: 2. Lines: 7. Findings: 3.", graphtest.Reply{Text: "One package needs care."}),
		graphtest.Answer("Write the report", true),
	)
	report, err := os.ReadFile(graphtest.Output[audit.Outcome](t, r).Report)
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{
		"One package needs care.",
		"| vet | messy/messy.go:4:3 | self-assignment of a",
		"| format | messy/messy.go |",
		"| size | messy/messy.go | has 6 lines",
	} {
		if !strings.Contains(string(report), want) {
			t.Errorf("the report lacks %q:\n%s", want, report)
		}
	}
}

func TestAuditWritesNothingUnlessToldTo(t *testing.T) {
	t.Parallel()
	dir := repository(t)
	r := graphtest.Run(t, audit.Workflow, nil, graphtest.Workspace(dir),
		graphtest.Agent("summariser", graphtest.Reply{Text: "Fine."}), graphtest.Answer("Write the report", false))
	if _, err := os.Stat(filepath.Join(dir, "audit-report.md")); !os.IsNotExist(err) || graphtest.Output[audit.Outcome](t, r).Report != "" {
		t.Errorf("output %s; the report: %v", r.Output, err)
	}
}

func TestAuditOutsideAModuleSaysSo(t *testing.T) {
	t.Parallel()
	if r := graphtest.Run(t, audit.Workflow, nil); r.Err == nil || !strings.Contains(r.Err.Error(), "module") {
		t.Errorf("got %v", r.Err)
	}
}
