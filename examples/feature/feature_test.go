package feature_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/examples/feature"
	"github.com/trellis-flow/trellis/internal/testkit/faketest"
	"github.com/trellis-flow/trellis/internal/testkit/hosttest"
	"github.com/trellis-flow/trellis/internal/view"
)

func TestMain(m *testing.M) {
	faketest.Main()
	os.Exit(m.Run())
}

// Of four features, one passes in its second round, one in its first, one
// conflicts with that one, and one never satisfies the reviewer.
const script = `
[[reply]]
agent = "planner"
steps = [{submit = [
  {name = "greeting", brief = "Greet."}, {name = "north", brief = "Go north."},
  {name = "south", brief = "Go south."}, {name = "hopeless", brief = "Try."},
]}]

[[reply]]
match = "^Build greeting"
steps = [{write = "greeting.txt", text = "BUG"}]

[[reply]]
match = "(?s)^The tests fail.*greeting.txt"
steps = [{write = "greeting.txt", text = "hello"}]

[[reply]]
agent = "coder"
opening = '^Build (\w+)'
steps = [{write = "heading.txt", text = "{{1}}"}]

[[reply]]
match = "^Review hopeless"
steps = [{submit = {approved = false, notes = "No."}}]

[[reply]]
match = '(?s)^Review.*\n\+(\w+)'
steps = [{submit = {approved = true, notes = "Adds {{1}}."}}]
`

func TestFeaturesAreMerged(t *testing.T) {
	repo := faketest.Repository(t, map[string]string{"heading.txt": "none"})
	host := hosttest.Start(t, faketest.New(t, script).Settings(), feature.Workflow)
	run, err := host.API.Submit(t.Context(), "feature", view.Submission{
		Workspace: repo, Input: json.RawMessage(`{"goal": "Four things.", "test": "! grep -l BUG *.txt"}`),
	})
	require.NoError(t, err)

	question := host.Questions(run.ID, 1)[0]
	require.Contains(t, question.Prompt, "3 of 4 features passed")
	require.Contains(t, question.Prompt, "Adds hello.")
	require.NoFileExists(t, filepath.Join(repo, "greeting.txt"))
	host.Answer(question, true)

	var report feature.Report
	require.NoError(t, json.Unmarshal([]byte(host.Output(run.ID)), &report))
	require.Equal(t, []string{"greeting", "north"}, report.Merged)
	require.Len(t, report.Left, 2)
	require.Contains(t, report.Left[0], "hopeless: not accepted after 3 rounds")
	require.Contains(t, report.Left[1], "south: conflicts in heading.txt")
	for file, text := range map[string]string{"greeting.txt": "hello", "heading.txt": "north"} {
		require.Equal(t, text, faketest.Git(t, repo, "show", "main:"+file))
	}
	require.Empty(t, faketest.Git(t, repo, "status", "--porcelain"))

	require.NoError(t, host.API.Delete(t.Context(), run.ID))
	branches := strings.Fields(faketest.Git(t, repo, "branch", "--list", "--format=%(refname:short)", "trellis/*"))
	require.Len(t, branches, 2, "deleting the run keeps only what is unmerged")
	for _, branch := range branches {
		require.Contains(t, fmt.Sprint(report.Left), branch)
	}
}
