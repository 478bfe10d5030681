package session

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/testkit/faketest"
	"github.com/trellis-flow/trellis/internal/wire"
	"github.com/trellis-flow/trellis/internal/workspace/checkpoint"
)

func newRecordingRig(t *testing.T, script string) *rig {
	t.Helper()
	r := newRig(t, script, func(o *Options) { o.Checkpoints = &checkpoint.Recorder{Values: o.Values} })
	r.workspace = faketest.Repository(t, map[string]string{"old": "1\n2\n"})
	return r
}

func (r *rig) counted() []string {
	return slices.DeleteFunc(r.logged(), func(line string) bool { return !strings.HasPrefix(line, "engine: changed") })
}

func TestASessionsChangeSpansItsJobs(t *testing.T) {
	t.Parallel()
	r := newRecordingRig(t, `reply = [
  { turn = 1, steps = [{ write = "first", text = "x\n" }, { crash = "gone" }, { write = "second", text = "x\n" }, { ask = "More?" }] },
  { steps = [{ run = "rm old" }] },
]`)
	job := r.job(wire.AgentRequest{CanAsk: true})
	var changes []wire.Change
	for _, want := range []wire.SessionOutcomeKind{wire.SessionInterrupted, wire.SessionAsked, wire.SessionEnded} {
		o := r.step(job)
		require.Equal(t, want, o.Kind, o.Error)
		require.Len(t, o.Progress.Changes, 1)
		c := o.Progress.Changes[0]
		if changes = append(changes, c); len(changes) > 1 {
			require.Equal(t, changes[0].Before, c.Before)
			require.NotEqual(t, changes[len(changes)-2].After.Tree, c.After.Tree)
		}
		require.True(t, c.Changed() && c.Workspace)
		if job.Progress, job.Progress.Changes = o.Progress, nil; want == wire.SessionAsked {
			job.Reply = &wire.Reply{Value: wire.Text("yes")}
		}
	}

	// A job that only reports the end does not take in what was changed since.
	require.NoError(t, os.WriteFile(filepath.Join(r.workspace, "later"), nil, 0o600))
	require.Equal(t, changes[2:], r.step(job).Progress.Changes)
	require.Equal(t, []string{"engine: changed 3 files, +2 -2"}, r.counted())
}

func TestTheFirstCheckpointIsSavedBeforeThePromptAndTheLastOnCancellation(t *testing.T) {
	t.Parallel()
	r := newRecordingRig(t, `reply = [{ steps = [{ wait = "never" }] }]`)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	done := r.start(ctx, r.job(wire.AgentRequest{}))
	r.agent.Await(1)
	require.Len(t, r.lastSaved().Changes, 1)
	require.NoError(t, os.WriteFile(filepath.Join(r.workspace, "new"), nil, 0o600))
	cancel()
	require.True(t, (<-done).Progress.Changes[0].Changed())
}

func TestASessionElsewhereAlsoRecordsTheWorkspace(t *testing.T) {
	t.Parallel()
	r := newRecordingRig(t, writer)
	o := r.step(r.job(wire.AgentRequest{Isolate: true}))
	require.Len(t, o.Progress.Changes, 2)
	aside, own := o.Progress.Changes[0], o.Progress.Changes[1]
	require.True(t, aside.Aside && aside.Workspace && aside.After.Tree == "", "%+v", aside)
	require.True(t, own.Changed() && !own.Aside && !own.Workspace, "%+v", own)
	require.Equal(t, []string{"engine: changed 1 file, +1 -0"}, r.counted())

	o = r.step(r.job(wire.AgentRequest{Dir: t.TempDir()}))
	require.Len(t, o.Progress.Changes, 1)
	require.True(t, o.Progress.Changes[0].Aside)
}
