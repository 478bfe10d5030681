package compat

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/datadir"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/view"
)

func TestRecordedDataOpensAndFinishes(t *testing.T) {
	t.Parallel()
	for _, archive := range recordings(t, "data.zip") {
		t.Run(archive, func(t *testing.T) {
			h := serve(t, unpack(t, archive), "")
			finish(t, h)
			h.replayOwn(t, "waiting")
			state := h.temporalCLI(t, "workflow", "query", "-w", "waiting", "--type", "state")
			assert.Contains(t, state, fmt.Sprintf(`"format":%d`, machine.Format))
		})
	}
}

// finish checks that the three runs are as they were left, and completes them.
func finish(t *testing.T, h *host) {
	t.Helper()
	list, err := h.API.Runs(t.Context(), view.RunQuery{Workflow: "review"})
	require.NoError(t, err)
	statuses := map[string]machine.RunStatus{}
	for _, run := range list.Runs {
		statuses[run.ID] = run.Status
	}
	assert.Equal(t, map[string]machine.RunStatus{"finished": machine.Completed, "failed": machine.Failed, "waiting": machine.Waiting}, statuses)

	assert.Equal(t, `"true true"`, h.Output("finished"))
	assert.Contains(t, h.Log("finished"), "published")
	assert.Len(t, h.Tasks("finished", view.TaskQuery{}), 4)

	failure := h.Run("failed").Error
	require.NotNil(t, failure)
	assert.Contains(t, failure.Message, "the printer is on fire")
	_, err = h.API.RetryTask(t.Context(), "failed", failure.TaskID)
	require.NoError(t, err)
	assert.Equal(t, `"true true"`, h.Output("failed"))

	question := h.Questions("waiting", 1)[0]
	assert.Equal(t, "Which title?", question.Prompt)
	h.Answer(question, "Dawn")
	assert.Equal(t, `"true Drafted. true Dawn true"`, h.Output("waiting"))
	assert.Equal(t, new(0.5), h.Run("waiting").CostUSD)

	// Each answer is logged once, whether the release took it or this version.
	closed, err := h.API.ClosedRequests(t.Context(), "waiting")
	require.NoError(t, err)
	require.NotEmpty(t, closed)
	assert.Equal(t, "admin", closed[len(closed)-1].By)
	for _, r := range closed {
		assert.Equal(t, 1, strings.Count(h.Log("waiting"), "answered "+strconv.Quote(r.Prompt)), h.Log("waiting"))
	}
}

func TestRecordedCostsAreBroughtIn(t *testing.T) {
	t.Parallel()
	h := serve(t, unpack(t, recordings(t, "data.zip")[0]), "")
	check := func(when string) {
		var report view.Costs
		h.Until("the report is whole", func() bool {
			var err error
			report, err = h.API.Costs(t.Context(), view.CostQuery{By: []string{"run"}})
			require.NoError(t, err)
			return report.Warning == ""
		})
		require.Len(t, report.Rows, 1, when)
		assert.Equal(t, []any{"waiting", view.CostSum{CostUSD: 0.5, Sessions: 1}}, []any{report.Rows[0].Run, report.Rows[0].CostSum}, when)
	}
	check("while the run is open")
	h.Answer(h.Questions("waiting", 1)[0], "Dawn")
	h.Output("waiting")
	require.NoError(t, h.API.Delete(t.Context(), "waiting"))
	check("once it has been deleted")
}

// The steps are those of the manual.
func TestBackups(t *testing.T) {
	t.Parallel()
	data := unpack(t, recordings(t, "data.zip")[0])
	require.NoError(t, os.WriteFile(filepath.Join(data, "temporal", "server.json"), []byte(`{"version": "1.0.0"}`), 0o600))
	h := serve(t, data, "")
	id := h.Submit("review", "finished")
	output := h.Output(id)
	require.NoError(t, h.server.Close())

	restored := t.TempDir()
	sh(t, data, `tar -czf "$1/backup.tar.gz" . && cd "$1" && mkdir data && tar -xzf backup.tar.gz -C data`, restored)
	require.NoError(t, os.RemoveAll(data))
	data = filepath.Join(restored, "data")
	again := serve(t, data, "")
	assert.Equal(t, h.info.Token, again.info.Token)
	assert.Equal(t, output, again.Output(id))
	again.Answer(again.Questions("waiting", 1)[0], "Dusk")
	assert.Contains(t, again.Output("waiting"), "Dusk")
	require.NoError(t, again.server.Close())

	// The database as it was before this Temporal first opened it.
	sh(t, filepath.Join(data, "temporal"), `rm temporal.db* && cp backup-1.0.0-*/* .`)
	finish(t, serve(t, data, ""))
}

func sh(t *testing.T, dir, script string, args ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "sh", append([]string{"-c", script, "sh"}, args...)...)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
}

func TestANewerFormatIsRefusedUntouched(t *testing.T) {
	t.Parallel()
	data := unpack(t, recordings(t, "data.zip")[0])
	require.NoError(t, os.WriteFile(filepath.Join(data, "format"), fmt.Append(nil, datadir.Format+1), 0o600))
	before := snapshot(t, data)
	_, err := start(t, data, "")
	require.ErrorContains(t, err, "upgrade Trellis")
	assert.True(t, assert.ObjectsAreEqual(before, snapshot(t, data)), "the directory has changed")
}

func snapshot(t *testing.T, dir string) fstest.MapFS {
	t.Helper()
	files := fstest.MapFS{}
	require.NoError(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, d fs.DirEntry, err error) error {
		if err == nil && !d.IsDir() {
			files[name] = &fstest.MapFile{Mode: 0o644}
			files[name].Data, err = os.ReadFile(filepath.Join(dir, name))
		}
		return err
	}))
	return files
}
