package cluster_test

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"

	"github.com/trellis-flow/trellis/internal/logging"
	"github.com/trellis-flow/trellis/internal/testkit/hosttest"
	"github.com/trellis-flow/trellis/internal/testkit/temporaltest"
	"github.com/trellis-flow/trellis/internal/view"
)

// smallDisk returns a directory on a small file system of its own, which takes no privilege.
// To mount that, it runs the test again in new namespaces; afterwards it returns "".
func smallDisk(t *testing.T) string {
	const variable = "TEST_SMALL_DISK"
	if dir := os.Getenv(variable); dir != "" {
		require.NoError(t, syscall.Mount("none", dir, "tmpfs", 0, "size=160m"))
		return dir
	}
	hosttest.Binary(t)
	if out, err := exec.CommandContext(t.Context(), "unshare", "-Urmpf", "--mount-proc", "mount", "-t", "tmpfs", "none", t.TempDir()).CombinedOutput(); err != nil {
		t.Skipf("it needs unshare and user namespaces: %v: %s", err, out)
	}
	again := exec.CommandContext(t.Context(), "unshare", "-Urmpf", "--mount-proc", "--kill-child", os.Args[0], "-test.run=^"+t.Name()+"$", "-test.timeout=90s")
	again.Env = append(os.Environ(), variable+"="+t.TempDir(), "TRELLIS_TEMPORAL_CLI="+temporaltest.CLIPath(t))
	out, err := again.CombinedOutput()
	require.NoError(t, err, "%s", out)
	return ""
}

func TestAFullDataDirectoryIsNamedAndHasAWayOut(t *testing.T) {
	t.Parallel()
	disk := smallDisk(t)
	if disk == "" {
		return
	}
	ctx, dir, data := t.Context(), t.TempDir(), filepath.Join(disk, "data")
	require.NoError(t, os.Mkdir(data, 0o700))
	require.NoError(t, os.Symlink(data, filepath.Join(dir, ".trellis")))
	out, err := exec.CommandContext(ctx, hosttest.Binary(t), "build", "testdata/errand/errand.go", "--data", t.TempDir(), "-o", filepath.Join(dir, "errand")).CombinedOutput()
	require.NoError(t, err, "%s", out)
	h := hosttest.Spawn(t, dir, "./errand")
	large := h.Submit("errand", order{"cargo": strings.Repeat("y", 4<<20)})
	h.Output(large)
	waiting := h.Submit("errand", order{"asks": 1})
	question := h.Questions(waiting, 1)[0]
	busy := h.Submit("errand", order{"until": filepath.Join(dir, "go-on"), "pad": 100_000})
	h.Until("the body runs", func() bool { return strings.Count(h.Log(busy), "\n") > 1 }) // the first line is of its start

	h.Until("the reserve is held", func() bool {
		info, err := os.Stat(filepath.Join(data, "reserve"))
		return err == nil && info.Size() == 32<<20
	})
	filler, err := os.Create(filepath.Join(disk, "filler"))
	require.NoError(t, err)
	defer filler.Close()
	_, err = io.Copy(filler, rand.Reader)
	require.ErrorIs(t, err, syscall.ENOSPC)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "go-on"), nil, 0o600))

	_, err = h.API.Ready(ctx)
	require.ErrorContains(t, err, "the disk of the data directory is full")
	_, err = h.API.Submit(ctx, "errand", view.Submission{Input: json.RawMessage("{}")})
	require.ErrorContains(t, err, ".trellis is full")
	assert.Equal(t, view.CodeUnavailable, view.CodeOf(err))
	_, err = h.API.Answer(ctx, question.ID, json.RawMessage("true"))
	require.ErrorContains(t, err, ".trellis is full")
	// Temporal's database has some room of its own.
	health, err := h.API.Health(ctx)
	require.NoError(t, err)
	temporal, err := client.DialContext(ctx, client.Options{HostPort: health.Temporal.Address, Logger: logging.Temporal(zerolog.Nop())})
	require.NoError(t, err)
	defer temporal.Close()
	for err == nil {
		call, cancel := context.WithTimeout(ctx, 5*time.Second)
		_, err = temporal.ExecuteWorkflow(call, client.StartWorkflowOptions{TaskQueue: "nobody"}, "ballast", strings.Repeat("z", 100_000))
		cancel()
	}

	rm := exec.CommandContext(ctx, hosttest.Binary(t), "rm", large)
	rm.Dir, rm.Env = dir, []string{"HOME=" + dir}
	out, err = rm.CombinedOutput()
	require.NoError(t, err, "%s", out)
	_, err = h.API.Ready(ctx)
	require.NoError(t, err)
	require.NoDirExists(t, filepath.Join(data, "blobs", large))
	h.Answer(question, true)
	h.Output(waiting)
	h.Output(busy)
}
