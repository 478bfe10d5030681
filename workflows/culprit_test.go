package workflows_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/trellis-flow/trellis/internal/testkit/hosttest"
	"github.com/trellis-flow/trellis/internal/view"
)

func TestOnlyTheBodyThatEndsItsProcessFails(t *testing.T) {
	t.Parallel()
	h, dir := hosttest.Start(t, ""), t.TempDir()
	target := filepath.Join(hosttest.Root(), "workflows", "testdata", "culprit") + ":Workflow"
	must[view.Workflow](t)(h.API.AddWorkflow(t.Context(), view.Registration{Target: target}))
	runs := map[string]string{}
	for _, what := range []string{"work", "exit", "panic"} {
		runs[what] = must[view.Run](t)(h.API.Submit(t.Context(), "culprit", view.Submission{Input: []byte(`"` + what + `"`), Workspace: dir})).ID
		h.Answer(h.Questions(runs[what], 1)[0], what)
	}
	for what, want := range map[string]string{"exit": "exit status 3", "panic": "in a goroutine"} {
		if e := h.Ended(runs[what]).Error; e == nil || !strings.Contains(e.Message, want) {
			t.Errorf("the body that should %s ended with %+v", what, e)
		}
	}
	check(t, os.WriteFile(filepath.Join(dir, "released"), nil, 0o600))
	if got := h.Output(runs["work"]); got != `"work"` {
		t.Errorf("output %s", got)
	}
	// A crash is no reason to ask again.
	must[view.Acted](t)(h.API.RetryTask(t.Context(), runs["exit"], "t1"))
	if got := h.Output(runs["exit"]); got != `"exit"` {
		t.Errorf("output %s", got)
	}
}
