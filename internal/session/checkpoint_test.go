package session

import (
	"context"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/blob"
	"github.com/trellis-flow/trellis/internal/wire"
)

// movable is a store whose directory can be taken away. It counts the writes of blobs that fail.
type movable struct {
	blob.Store
	t       *testing.T
	dir     string
	refused atomic.Int32
	// waits gets what a job tells its run.
	waits chan error
}

func newMovable(t *testing.T) *movable {
	dir := filepath.Join(t.TempDir(), "blobs")
	require.NoError(t, os.MkdirAll(filepath.Join(dir, blob.IdentityDir), 0o700))
	return &movable{Store: blob.NewSpool(blob.Mounted{Dir: blob.Dir(dir)}, zerolog.Nop()), t: t, dir: dir, waits: make(chan error, 100)}
}

func (m *movable) use(o *Options) { o.Values.Store = m }
func (m *movable) leave()         { require.NoError(m.t, os.Rename(m.dir, m.dir+".away")) }
func (m *movable) comeBack()      { require.NoError(m.t, os.Rename(m.dir+".away", m.dir)) }

func (m *movable) observed(ctx context.Context) context.Context {
	return blob.Observe(ctx, func(err error) { m.waits <- err })
}

func (m *movable) Put(ctx context.Context, run string, data []byte) (string, error) {
	hash, err := m.Store.Put(ctx, run, data)
	if err != nil {
		m.refused.Add(1)
	}
	return hash, err
}

// awaitWait returns once the job has said that it waits.
func (m *movable) awaitWait(done <-chan wire.SessionOutcome, why string) {
	select {
	case err := <-m.waits:
		require.ErrorContains(m.t, err, why)
	case o := <-done:
		m.t.Fatalf("the job is %s: %s", o.Kind, o.Error)
	}
}

func TestAPromptWaitsForItsCheckpoint(t *testing.T) {
	t.Parallel()
	store := newMovable(t)
	r := newRig(t, echo, canned(":", "many 1 done"), store.use)
	store.leave()
	const limit = 3 * time.Second
	done := r.start(store.observed(t.Context()), r.job(wire.AgentRequest{Timeout: limit, IdleTimeout: limit}))
	store.awaitWait(done, "its directory is gone")
	// The pauses between so many tries add up to more than the limit.
	require.Eventually(t, func() bool { return store.refused.Load() >= 6 }, time.Minute, 10*time.Millisecond)
	store.comeBack()

	res := r.result(<-done)
	require.True(t, res.OK, res.Error)
	require.Equal(t, "done", res.Text)
	require.NoError(t, <-store.waits)
	require.Contains(t, r.shown(wire.ChunkNotice), "Started the session")
}

const submitter = `[[reply]]
turn = 1
steps = [{wait = "away"}, {say = "Before. "}, {log = "a note"}, {submit = 7}, {log = "submitted"}, {write = "submitted", text = "yes"}, {wait = "end"}]
say = "After."
[[reply]]
say = "Resumed."`

// submitWhileAway returns a job whose agent has submitted a value since the store left.
func submitWhileAway(ctx context.Context, t *testing.T) (*rig, *movable, wire.SessionJob, <-chan wire.SessionOutcome) {
	store := newMovable(t)
	r := newRig(t, submitter, store.use)
	job := r.job(wire.AgentRequest{Schema: json.RawMessage(`{"type":"integer"}`)})
	done := r.start(store.observed(ctx), job)
	r.agent.Await(1)
	store.leave()
	r.agent.Release("away")
	require.Eventually(t, func() bool {
		_, err := os.Stat(filepath.Join(r.workspace, "submitted"))
		return err == nil
	}, time.Minute, 10*time.Millisecond)
	return r, store, job, done
}

func TestAnAgentFinishesWhileTheStoreIsAway(t *testing.T) {
	t.Parallel()
	r, store, _, done := submitWhileAway(t.Context(), t)
	store.awaitWait(done, "its directory is gone")
	r.agent.Release("end")
	res := r.result(<-done)
	require.JSONEq(t, "7", string(res.Value))
	store.comeBack()
	require.Equal(t, "Before. After.", r.shown(wire.ChunkText))
	require.Equal(t, []string{"agent: a note", "agent: submitted"}, r.logged())
}

func TestAJobThatIsStoppedWhileTheStoreIsAwayKeepsItsState(t *testing.T) {
	t.Parallel()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	r, store, job, done := submitWhileAway(ctx, t)
	stop()
	job.Progress = (<-done).Progress
	store.comeBack()
	r.agent.Release("end")
	require.JSONEq(t, "7", string(r.finish(job).Value))
}

func TestACheckpointThatCannotBeReadBlocksItsSession(t *testing.T) {
	t.Parallel()
	store := newMovable(t)
	r := newRig(t, echo, store.use)
	job := r.job(wire.AgentRequest{})
	want := r.finish(job).Text
	job.Progress, job.Outage = r.lastSaved(), 100*time.Hour
	var saved runnerProgress
	require.NoError(t, json.Unmarshal(job.Progress.Runner, &saved))
	path := filepath.Join(store.dir, "run", saved.State.Blob)
	sound, err := os.ReadFile(path)
	require.NoError(t, err)
	blocked := func(why string) {
		o := r.step(job)
		require.Equal(t, wire.SessionBlocked, o.Kind)
		require.Equal(t, job.Progress, o.Progress)
		require.Contains(t, o.Error, why)
	}
	require.NoError(t, os.Remove(path))
	blocked("blob is missing: " + path)
	require.NoError(t, os.WriteFile(path, append([]byte("oops"), sound[4:]...), 0o600))
	blocked("blob is damaged: " + path)
	store.leave()
	blocked("its directory is gone")

	// RunToEnd says why it waits.
	ctx, cancel := context.WithCancel(t.Context())
	r.opts.Log = zerolog.New(io.Discard).Hook(zerolog.HookFunc(func(*zerolog.Event, zerolog.Level, string) { cancel() }))
	_, err = r.RunToEnd(ctx, job, r)
	require.ErrorIs(t, err, context.Canceled)

	store.comeBack()
	require.NoError(t, os.WriteFile(path, sound, 0o600))
	require.Equal(t, want, r.finish(job).Text)
	require.Len(t, r.agent.Seen(), 1)
}
