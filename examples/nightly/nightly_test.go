package nightly_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/examples/nightly"
	"github.com/trellis-flow/trellis/graph/graphtest"
	"github.com/trellis-flow/trellis/internal/testkit/faketest"
	"github.com/trellis-flow/trellis/internal/testkit/hosttest"
	"github.com/trellis-flow/trellis/internal/view"
)

func TestMain(m *testing.M) {
	faketest.Main()
	os.Exit(m.Run())
}

var job = nightly.Job{Goal: "Update the dependencies.", Check: "grep left-pad dependencies.txt"}

// workspace holds directories that pass for repositories.
func workspace(t *testing.T, names ...string) string {
	dir := t.TempDir()
	for _, name := range names {
		require.NoError(t, os.MkdirAll(filepath.Join(dir, name, ".git"), 0o755))
	}
	return dir
}

func read(t *testing.T, path ...string) string {
	text, err := os.ReadFile(filepath.Join(path...))
	require.NoError(t, err)
	return string(text)
}

func TestTheReportNamesWhatFailedOrWasLate(t *testing.T) {
	r := graphtest.Run(t, nightly.Workflow, job, graphtest.Workspace(workspace(t, "api", "docs", "web")), graphtest.Crashes(),
		graphtest.Child("mend", graphtest.Outcome{Output: nightly.Change{Branch: "update", Summary: "Done."}}),
		graphtest.Child("mend", graphtest.Outcome{Error: "the check fails"}),
		graphtest.Child("mend", graphtest.Outcome{After: 7 * time.Hour}),
	)
	require.Regexp(t, `^# 1 of 3 repositories mended

- docs FAILED: .*the check fails
- web FAILED: missed the deadline.*
- api, on branch update: Done.
$`, read(t, graphtest.Output[nightly.Report](t, r).Path))
}

func TestACancelledRunIsNotedToo(t *testing.T) {
	dir := workspace(t, "a", "b", "c", "d", "e")
	r := graphtest.Run(t, nightly.Workflow, job, graphtest.Workspace(dir), graphtest.CancelAfter(time.Minute),
		graphtest.Children(func(graphtest.Call) graphtest.Outcome { return graphtest.Outcome{After: time.Hour} }))
	require.Len(t, r.Calls, 4, "the fifth was waiting for its turn")
	require.Regexp(t, " cancelled\n$", read(t, dir, "nightly.log"))
}

func TestARetryPaysOnlyForTheRepositoryThatFailed(t *testing.T) {
	agent := faketest.New(t, read(t, "agent.toml"))
	host := hosttest.Start(t, agent.Settings(), nightly.Workflow, nightly.Mend)
	dir, sound := t.TempDir(), faketest.Repository(t, map[string]string{"dependencies.txt": "left-pad 1.0"})
	for n := 1; n <= 30; n++ {
		require.NoError(t, os.CopyFS(filepath.Join(dir, fmt.Sprint("repo", n)), os.DirFS(sound)))
	}
	broken := filepath.Join(dir, "repo17")
	require.NoError(t, os.Remove(filepath.Join(broken, "dependencies.txt")))

	input, err := json.Marshal(job)
	require.NoError(t, err)
	run, err := host.API.Submit(t.Context(), "nightly", view.Submission{Workspace: dir, Input: input})
	require.NoError(t, err)
	require.Contains(t, host.Output(run.ID), `"mended":29`)
	require.Regexp(t, "^# 29 of 30 .*\n\n- repo17 FAILED: .*dependencies.txt", read(t, dir, "nightly-report.md"))
	require.Len(t, agent.Seen(), 29)
	require.Equal(t, new(29*0.25), host.Run(run.ID).CostUSD)
	require.Equal(t, 4, mostAtOnce(host.Tasks(run.ID, view.TaskQuery{})))

	faketest.Git(t, broken, "restore", "dependencies.txt")
	_, err = host.API.Retry(t.Context(), run.ID, view.RetryRun{Tolerated: true})
	require.NoError(t, err)
	require.Contains(t, host.Output(run.ID), `"mended":30`)
	report := read(t, dir, "nightly-report.md")
	require.NotContains(t, report, "FAILED")
	require.Contains(t, report, "- repo17, on branch trellis/")
	require.Len(t, agent.Seen(), 30)
	run = host.Run(run.ID)
	require.Equal(t, new(30*0.25), run.CostUSD)
	require.Equal(t, 30, run.Children, "the child that failed was reopened")
	require.Regexp(t, "^(.* completed\n){2}$", read(t, dir, "nightly.log"))
}

// mostAtOnce returns how many tasks of the node each were ever under way together.
func mostAtOnce(tasks []view.Task) (most int) {
	for _, a := range tasks {
		n := 0
		for _, b := range tasks {
			if b.Node == "each" && !b.Started.After(a.Started) && b.Ended.After(a.Started) {
				n++
			}
		}
		most = max(most, n)
	}
	return most
}
