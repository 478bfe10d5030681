//go:build record

package compat

import (
	"cmp"
	"flag"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/fstest"

	"github.com/gofrs/flock"
	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/testkit/hosttest"
	"github.com/trellis-flow/trellis/internal/view"
)

var program = flag.String("program", "", "the trellis command that records killed.zip; this checkout's by default")

func TestRecordKilled(t *testing.T) {
	claimStage(t)
	t.Setenv("COMPAT_RECORDING", "1")
	source, err := os.ReadFile(filepath.Join("testdata", "midflight.go"))
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(stage, "flows.go"), source, 0o600))
	p := serveProject(t, cmp.Or(*program, hosttest.Binary(t)), stage)
	r := &recorder{host: &host{Client: p.Client}, t: t}

	r.submit("free", "session", "session")
	r.submit("pooled", "holding", "body")
	r.submit("free", "fan", "fan")
	for _, id := range []string{"session", "holding", "fan"} {
		r.Until(id+" is at work", func() bool { return strings.Contains(r.Log(id), "at work") })
	}
	r.Questions("fan", 1)
	r.awaitTasks("fan", machine.TaskDone, 2)
	r.Questions(r.submit("free", "question", "question"), 1)
	r.submit("pooled", "queued", "done")
	r.Until("a run is in the pool's queue", func() bool {
		_, err := r.API.Position(t.Context(), "queued", 0)
		return err == nil
	})
	r.Until("the list has the questions", func() bool {
		list, err := r.API.Requests(t.Context(), view.RequestQuery{})
		return err == nil && len(list.Requests) == 2
	})
	r.awaitTask(r.submit("free", "sleep", "sleep"), machine.TaskWaiting)
	p.Signal(syscall.SIGKILL)

	database := flock.New(filepath.Join(stage, ".trellis", "temporal", "server.lock"))
	defer database.Close()
	r.Until("Temporal has followed its host", func() bool {
		free, err := database.TryLock()
		require.NoError(t, err)
		return free
	})
	require.NoError(t, os.RemoveAll(filepath.Join(stage, ".trellis", "programs"))) // which a host clears at its start
	files := snapshot(t, stage)
	maps.DeleteFunc(files, func(name string, _ *fstest.MapFile) bool {
		inData, _ := strings.CutPrefix(name, ".trellis/")
		return ofThisMachine(inData) || name == "host.log" || strings.HasSuffix(name, ".toml")
	})
	r.save("killed.zip", files)
}
