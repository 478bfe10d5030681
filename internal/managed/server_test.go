package managed

import (
	"bytes"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"

	"github.com/trellis-flow/trellis/internal/logging"
)

func TestRunsSurviveADeathALeftoverAndANewVersion(t *testing.T) {
	if testing.Short() {
		t.Skip("it needs a Temporal server")
	}
	t.Parallel()
	ctx := t.Context()
	o := Options{Dir: filepath.Join(t.TempDir(), "my data"), CLI: os.Getenv("TRELLIS_TEMPORAL_CLI"), Namespace: "team", AnyPort: true}
	s, err := Start(ctx, o)
	require.NoError(t, err)
	defer s.Stop()
	c, err := client.NewLazyClient(client.Options{HostPort: s.Address(), Namespace: o.Namespace, Logger: logging.Temporal(zerolog.Nop())})
	require.NoError(t, err)
	defer c.Close()
	_, err = c.ExecuteWorkflow(ctx, client.StartWorkflowOptions{ID: "kept", TaskQueue: "nobody"}, "idle")
	require.NoError(t, err)
	kept := func() bool {
		_, err := c.DescribeWorkflow(ctx, "kept", "")
		return err == nil
	}

	found, err := c.WorkflowService().DescribeNamespace(ctx, &workflowservice.DescribeNamespaceRequest{Namespace: o.Namespace})
	require.NoError(t, err)
	assert.Equal(t, Retention, found.GetConfig().GetWorkflowExecutionRetentionTtl().AsDuration())
	page, err := http.Get(s.UI())
	require.NoError(t, err)
	defer page.Body.Close()
	assert.Equal(t, http.StatusOK, page.StatusCode)
	group, err := syscall.Getpgid(s.PID())
	require.NoError(t, err)
	assert.NotEqual(t, syscall.Getpgrp(), group, "a terminal's Ctrl-C would reach it")

	first := s.PID()
	other := o
	other.Dir = t.TempDir()
	for _, name := range []string{recordFile, lockFile} {
		require.NoError(t, copyFile(filepath.Join(o.Dir, name), filepath.Join(other.Dir, name)))
	}
	onCopy, err := Start(ctx, other)
	require.NoError(t, err)
	onCopy.Stop()
	require.NoError(t, syscall.Kill(first, 0), "a server on a copy of the directory has ended the original")

	require.NoError(t, syscall.Kill(first, syscall.SIGKILL))
	require.Eventually(t, func() bool { return s.PID() != first && kept() }, startTimeout, 50*time.Millisecond)
	s.Stop()
	require.ErrorIs(t, syscall.Kill(s.PID(), 0), syscall.ESRCH)

	r, err := readRecord(o.Dir)
	require.NoError(t, err)
	r.Version = "1.0.0"
	leftover, err := s.launch(ctx, r)
	require.NoError(t, err)
	defer leftover.stop()
	next, err := Start(ctx, o)
	require.NoError(t, err)
	defer next.Stop()
	<-leftover.exited
	assert.Equal(t, s.Address(), next.Address())
	require.Eventually(t, kept, startTimeout, 50*time.Millisecond)
	backups, err := filepath.Glob(filepath.Join(o.Dir, "backup-*", databaseFile))
	require.NoError(t, err)
	require.Len(t, backups, 1)
	assert.Contains(t, backups[0], "backup-1.0.0-")
}

// No call tells when a run is to be deleted, but the database has the date as text.
func TestTheFirstRunIsKeptAsLongAsAnyOther(t *testing.T) {
	if testing.Short() {
		t.Skip("it needs a Temporal server")
	}
	t.Parallel()
	o := Options{Dir: t.TempDir(), CLI: os.Getenv("TRELLIS_TEMPORAL_CLI"), AnyPort: true}
	assert.False(t, Prepared(o.Dir))
	s, err := Start(t.Context(), o)
	require.NoError(t, err)
	defer s.Stop()
	assert.True(t, Prepared(o.Dir))
	c, err := client.NewLazyClient(client.Options{HostPort: s.Address(), Logger: logging.Temporal(zerolog.Nop())})
	require.NoError(t, err)
	defer c.Close()
	_, err = c.ExecuteWorkflow(t.Context(), client.StartWorkflowOptions{ID: "first", TaskQueue: "nobody"}, "idle")
	require.NoError(t, err)
	require.NoError(t, c.TerminateWorkflow(t.Context(), "first", "", "test"))
	due := time.Now().UTC().Add(Retention)
	log, err := os.ReadFile(filepath.Join(o.Dir, databaseFile+"-wal"))
	require.NoError(t, err)
	has := func(at time.Time) bool { return bytes.Contains(log, []byte(at.Format(time.DateOnly))) }
	assert.True(t, has(due.Add(-time.Hour)) || has(due.Add(time.Hour)), "no timer is set for %s", due)
}

func TestTheWatchdogEndsItsGroupWhenTheHostIsGone(t *testing.T) {
	t.Parallel()
	watcher := exec.Command("/bin/sh", "-c", watchdog)
	watcher.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	stdin, err := watcher.StdinPipe()
	require.NoError(t, err)
	require.NoError(t, watcher.Start())
	server := exec.CommandContext(t.Context(), "sleep", "120")
	server.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: watcher.Process.Pid}
	require.NoError(t, server.Start())
	require.NoError(t, stdin.Close())
	require.ErrorContains(t, server.Wait(), "killed")
	require.ErrorContains(t, watcher.Wait(), "killed")
}

func script(t *testing.T, name, body string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte("#!/bin/sh\n"+body), 0o700))
	return path
}

func TestAServerThatCannotStartSaysWhy(t *testing.T) {
	t.Setenv("TRELLIS_TOKEN", "secret")
	for cli, want := range map[string]string{
		filepath.Join(t.TempDir(), "gone"): "TRELLIS_TEMPORAL_CLI",
		script(t, "other", "echo 3.1"):     "is not the Temporal CLI",
		script(t, "temporal", `[ "$1" = --version ] && exec echo "0.0.0-DEV (Server 1.31.0, UI 2)"; echo "disk is full <$TRELLIS_TOKEN>" >&2; exit 1`): "disk is full <>",
	} {
		_, err := Start(t.Context(), Options{Dir: t.TempDir(), CLI: cli, AnyPort: true})
		assert.ErrorContains(t, err, want)
	}
}

func TestTheCLIIsBuiltOnceIntoTheCache(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	t.Setenv("XDG_CACHE_HOME", "")
	t.Setenv("PATH", filepath.Dir(script(t, "go", "echo no network >&2; exit 1")))
	_, err := FindCLI(t.Context(), "", io.Discard)
	require.ErrorContains(t, err, "no network")
	require.ErrorContains(t, err, "brew install temporal")

	t.Setenv("PATH", filepath.Dir(script(t, "go", `/bin/mkdir -p "$GOBIN"; echo "$@" > "$GOBIN/temporal"`)))
	built, err := FindCLI(t.Context(), "", io.Discard)
	require.NoError(t, err)
	call, err := os.ReadFile(built)
	require.NoError(t, err)
	assert.Contains(t, string(call), cliPackage+"@"+cliVersion)

	t.Setenv("PATH", t.TempDir())
	again, err := FindCLI(t.Context(), "", io.Discard)
	require.NoError(t, err)
	assert.Equal(t, built, again)
}
