package compat

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/cli/apiclient"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/testkit/temporaltest"
	"github.com/trellis-flow/trellis/internal/view"
)

// A recording holds the paths of its data directory and its repository. So those are the same on
// every machine, and lie below a directory that is mounted anew for the process which uses them.
const (
	private = "/dev/shm"
	stage   = private + "/trellis-recording"
	project = private + "/trellis-project"
)

// since020 runs a test on the data directory of each release that has an outside.zip, with that unpacked.
func since020(t *testing.T, test func(t *testing.T, h *host, outside string)) {
	for _, archive := range recordings(t, "outside.zip") {
		t.Run(filepath.Dir(archive), func(t *testing.T) {
			test(t, serve(t, unpack(t, filepath.Join(filepath.Dir(archive), "data.zip")), ""), unpack(t, archive))
		})
	}
}

func TestWhatWasStoredCanBeUsed(t *testing.T) {
	t.Parallel()
	since020(t, func(t *testing.T, h *host, outside string) {
		secret, err := os.ReadFile(filepath.Join(outside, "ana.token"))
		require.NoError(t, err)
		ana := apiclient.New(h.info.URL, string(secret))
		t.Run("token", func(t *testing.T) { useToken(t, ana) })
		t.Run("child", func(t *testing.T) { finishChild(t, h.in(t), ana) })
		t.Run("signal", func(t *testing.T) { takeSignals(t, h.in(t)) })
		t.Run("schedule", func(t *testing.T) { useSchedules(t, h.in(t)) })
		t.Run("cost", func(t *testing.T) { readCosts(t, h.in(t)) })
	})
}

func useToken(t *testing.T, ana *apiclient.Client) {
	caller, err := ana.Caller(t.Context())
	require.NoError(t, err)
	assert.Equal(t, view.Caller{Name: "ana", Role: view.RoleAnswerer}, caller)
	_, err = ana.Submit(t.Context(), "errand", view.Submission{Input: []byte(`"more"`)})
	assert.Equal(t, view.CodeForbidden, view.CodeOf(err))
}

func finishChild(t *testing.T, h *host, ana *apiclient.Client) {
	assert.Equal(t, machine.Waiting, h.Run("parent").Status)
	question := h.Questions("parent", 1)[0]
	_, err := h.API.Answer(t.Context(), question.ID, []byte(`"red"`))
	assert.Equal(t, view.CodeForbidden, view.CodeOf(err), "only ana may answer")
	_, err = ana.Answer(t.Context(), question.ID, []byte(`"blue"`))
	require.NoError(t, err)
	assert.Equal(t, `"the child says: blue, by ana"`, h.Output("parent"))
	assert.Equal(t, `"blue, by ana"`, h.Output(question.RunID))
	assert.Equal(t, []string{question.RunID}, h.Tasks("parent", view.TaskQuery{})[0].Children)
	h.replayOwn(t, "parent")
	h.replayOwn(t, question.RunID)
}

func takeSignals(t *testing.T, h *host) {
	again, err := h.API.Signal(t.Context(), "signalled", view.Signal{Key: "word", ID: "1", Value: []byte(`"again"`)})
	require.NoError(t, err)
	assert.True(t, again.Duplicate)
	h.Answer(h.Questions("signalled", 1)[0], true)
	assert.Equal(t, `"first second true"`, h.Output("signalled"))
	h.replayOwn(t, "signalled")
}

func useSchedules(t *testing.T, h *host) {
	listed, err := h.API.Schedules(t.Context())
	require.NoError(t, err)
	require.Len(t, listed, 2)
	leap, nightly := listed[0], listed[1]
	assert.Equal(t, []any{"leap", "30 4 29 2 *", false}, []any{leap.Name, leap.Cron, leap.Paused})
	assert.Len(t, leap.Next, 3)
	assert.Equal(t, []any{"nightly", "0 2 * * *", "Europe/Berlin", true}, []any{nightly.Name, nightly.Cron, nightly.Timezone, nightly.Paused})
	require.NotEmpty(t, nightly.Runs)
	past := nightly.Runs[0]
	assert.Equal(t, []any{view.TickStarted, machine.Completed}, []any{past.Outcome, past.Status})

	for _, s := range listed {
		tick, err := h.API.RunSchedule(t.Context(), s.Name)
		require.NoError(t, err)
		require.Equal(t, view.TickStarted, tick.Outcome, tick.Reason)
		assert.Equal(t, `"`+s.Name+`"`, h.Output(tick.RunID))
		assert.Equal(t, s.Name, h.Run(tick.RunID).Schedule)
	}
	nightly, err = h.API.ResumeSchedule(t.Context(), "nightly")
	require.NoError(t, err)
	assert.Len(t, nightly.Next, 3)
	assert.True(t, slices.ContainsFunc(nightly.Runs, func(tick view.Tick) bool { return tick.RunID == past.RunID }), "the old tick is still listed")
}

// The run has been deleted, so that the figure can come only from its cost record.
func readCosts(t *testing.T, h *host) {
	_, err := h.API.Run(t.Context(), "paid")
	require.Equal(t, view.CodeNotFound, view.CodeOf(err))
	report, err := h.API.Costs(t.Context(), view.CostQuery{By: []string{"run", "workflow", "agent", "person"}})
	require.NoError(t, err)
	at := slices.IndexFunc(report.Rows, func(row view.CostRow) bool { return row.Run == "paid" })
	require.GreaterOrEqual(t, at, 0, "%+v", report)
	row := report.Rows[at]
	assert.Equal(t, []any{"errand", "writer", "admin", view.CostSum{CostUSD: 0.5, Sessions: 1}}, []any{row.Workflow, row.Agent, row.Person, row.CostSum})
}

func TestRecordedCheckpointsAreReadAndRestored(t *testing.T) {
	t.Parallel()
	if !inPrivate(t) {
		return
	}
	since020(t, func(t *testing.T, h *host, outside string) {
		require.NoError(t, os.RemoveAll(project))
		require.NoError(t, os.CopyFS(project, os.DirFS(filepath.Join(outside, "project"))))
		task := h.Tasks("edited", view.TaskQuery{})[0].ID
		for _, q := range []view.DiffQuery{{}, {Task: task}} {
			diff, err := h.API.Diff(t.Context(), "edited", q)
			require.NoError(t, err)
			require.Len(t, diff.Files, 1, diff.Note)
			assert.Equal(t, "notes.txt", diff.Files[0].Path)
			assert.Contains(t, diff.Files[0].Patch, " committed\n uncommitted\n+by the run\n")
		}
		fork, err := h.API.Fork(t.Context(), "edited", task, view.Fork{Payload: []byte(`"by the fork"`)})
		require.NoError(t, err)
		assert.Equal(t, `"committed\nuncommitted\nby the fork\n"`, h.Output(fork.ID))
	})
}

// inPrivate reports whether this process has the directory private to itself. If not, it runs the test in one that has.
func inPrivate(t *testing.T) bool {
	t.Helper()
	if os.Getenv("COMPAT_PRIVATE") != "" {
		return true
	}
	temporaltest.CLIPath(t) // which skips under -short
	if runtime.GOOS != "linux" {
		t.Skip("it needs bubblewrap")
	}
	self, err := os.Executable()
	require.NoError(t, err)
	out, err := exec.CommandContext(t.Context(), "bwrap", "--die-with-parent", "--dev-bind", "/", "/", "--tmpfs", private,
		"--setenv", "COMPAT_PRIVATE", "1", self, "-test.v", "-test.run", "^"+t.Name()+"$").CombinedOutput()
	require.NoError(t, err, "%s", out)
	require.Contains(t, string(out), "--- PASS: "+t.Name())
	return false
}
