//go:build e2e

package e2e

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/pelletier/go-toml/v2"
	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis"
	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/graph/agent"
	"github.com/trellis-flow/trellis/internal/cli/apiclient"
	"github.com/trellis-flow/trellis/internal/datadir"
	"github.com/trellis-flow/trellis/internal/testkit/faketest"
	"github.com/trellis-flow/trellis/internal/view"
)

// hostRole is the argument that makes the test binary a host, as a user's own program would be.
const hostRole = "host"

func host() int {
	if trellis.Run(graph.New("work", graph.Node(work, graph.Start(), graph.Retries(0)))) != nil {
		return 1
	}
	return 0
}

func work(ctx context.Context) (agent.Result, error) {
	return agent.Run(ctx, agent.Spec{Permissions: agent.Allow}, "Find the aardvark.")
}

// startHost returns once the host in dir serves.
func startHost(t *testing.T, dir string) (*exec.Cmd, *apiclient.Client) {
	self, err := os.Executable()
	require.NoError(t, err)
	cmd := exec.Command(self, hostRole)
	cmd.Dir, cmd.Stderr, cmd.WaitDelay = dir, t.Output(), time.Second
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _, _ = cmd.Process.Signal(syscall.SIGTERM), cmd.Wait() })
	var contact datadir.Contact
	require.Eventually(t, func() bool {
		contact, err = datadir.Find(filepath.Join(dir, ".trellis"))
		return err == nil && contact.PID == cmd.Process.Pid
	}, 3*time.Minute, 50*time.Millisecond)
	return cmd, apiclient.New(contact.URL, contact.Token)
}

// project returns a directory whose settings make the rig's agent the default.
func (r *rig) project(heartbeat string) string {
	dir := r.t.TempDir()
	settings, err := toml.Marshal(object{
		"listen": "127.0.0.1:0", "log_level": "warn", "heartbeat": heartbeat, "default_agent": r.name,
		"agents": object{r.name: object{"command": r.profile.Command, "env": r.profile.Env}},
	})
	require.NoError(r.t, err)
	save(r.t, filepath.Join(dir, "trellis.toml"), string(settings))
	return dir
}

func TestHostKilledMidTurn(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		dir := r.project("4s")
		command, started := r.sleeper()
		r.api.play(r.shell("touch first"), command, move{hang: true})

		first, api := startHost(t, dir)
		run, err := api.Submit(t.Context(), "work", view.Submission{Workspace: r.workspace})
		require.NoError(t, err)
		pid := started()
		before, err := api.Manifest(t.Context(), run.ID)
		require.NoError(t, err)
		require.NoError(t, first.Process.Kill())
		require.Error(t, first.Wait())

		r.api.play(say("Found."))
		_, api = startHost(t, dir)
		require.False(t, faketest.Running(pid))
		for range 6 {
			run, err = api.Wait(t.Context(), run.ID, 30*time.Second)
			require.NoError(t, err)
		}
		require.Contains(t, string(run.Output), `"text":"Found."`, "%+v", run.Error)
		require.Contains(t, string(run.Output), `"session_id":"`+before.Sessions[0].SessionID+`"`)
		for _, text := range []string{"Find the aardvark.", "touch first", "You were interrupted. Carry on"} {
			require.True(t, strings.Contains(r.api.last(), text), text)
		}
	})
}
