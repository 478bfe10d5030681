package session

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/testkit/faketest"
	"github.com/trellis-flow/trellis/internal/wire"
)

func TestAnAgentThatCannotStartOnAFullDiskIsBlocked(t *testing.T) {
	t.Parallel()
	r := newRig(t, echo, func(o *Options) {
		o.Agents["scripted"] = Agent{Command: []string{"sh", "-c", "echo 'mkdir: No space left on device' >&2; exit 1"}}
	})
	o := r.step(r.job(wire.AgentRequest{}))
	require.Equal(t, wire.SessionBlocked, o.Kind)
	require.Contains(t, o.Error, "No space left on device")
}

func TestFinishedWorkWaitsForRoomToBeCommitted(t *testing.T) {
	t.Parallel()
	store, room := newMovable(t), filepath.Join(t.TempDir(), "room")
	r := newRig(t, "[[reply]]\nsteps = [{write = 'new.big', text = 'A'}]\nsay = 'Done.'")
	r.workspace = faketest.Repository(t, map[string]string{".gitattributes": "*.big filter=big\n"})
	for name, value := range map[string]string{
		"filter.big.clean": "test -e '" + room + "' && cat || { echo No space left on device >&2; exit 1; }", "filter.big.required": "true",
	} {
		require.NoError(t, exec.CommandContext(t.Context(), "git", "-C", r.workspace, "config", name, value).Run())
	}
	done := r.start(store.observed(t.Context()), r.job(wire.AgentRequest{Isolate: true}))
	store.awaitWait(done, "No space left on device")
	require.NoError(t, os.WriteFile(room, nil, 0o600))
	res := r.result(<-done)
	require.True(t, res.OK, res.Error)
	require.NoError(t, exec.CommandContext(t.Context(), "git", "-C", r.workspace, "cat-file", "-e", res.Branch+":new.big").Run())
	require.Len(t, r.agent.Seen(), 1)
}
