package session

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/blob"
	"github.com/trellis-flow/trellis/internal/testkit/faketest"
	"github.com/trellis-flow/trellis/internal/wire"
)

func TestMain(m *testing.M) {
	faketest.Main()
	os.Exit(m.Run())
}

// rig is a Runner with a scripted agent, and the Host of its jobs.
type rig struct {
	*Runner
	t         *testing.T
	agent     *faketest.Agent
	workspace string
	// permit answers permission requests, and broke is a budget that has run out.
	permit     func(ctx context.Context, q wire.Question) (wire.Reply, error)
	overBudget bool

	mu    sync.Mutex
	saved []wire.Progress
	noted wire.Progress
	// inbox brings messages to a running job.
	inbox chan wire.Message
}

func newRig(t *testing.T, script string, adjust ...func(*Options)) *rig {
	t.Helper()
	r := &rig{t: t, agent: faketest.New(t, script), workspace: t.TempDir(), inbox: make(chan wire.Message)}
	o := Options{
		Values: blob.Values{Store: blob.Dir(t.TempDir())}, DataDir: t.TempDir(), DefaultAgent: "scripted",
		Agents: map[string]Agent{"scripted": {Command: r.agent.Command}},
	}
	for _, f := range adjust {
		f(&o)
	}
	var err error
	r.Runner, err = New(o)
	require.NoError(t, err)
	return r
}

func (r *rig) Save(_ context.Context, p wire.Progress) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.saved = append(r.saved, p)
	return nil
}

func (r *rig) lastSaved() wire.Progress {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.saved[len(r.saved)-1]
}

func (r *rig) Note(p wire.Progress) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.noted = p
}

func (r *rig) Messages(ctx context.Context, _ int) ([]wire.Message, error) {
	select {
	case m := <-r.inbox:
		return []wire.Message{m}, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (r *rig) Admit(context.Context) (bool, error) { return !r.overBudget, nil }
func (r *rig) Permit(ctx context.Context, q wire.Question) (wire.Reply, error) {
	return r.permit(ctx, q)
}

func (r *rig) job(req wire.AgentRequest) wire.SessionJob {
	if req.Prompt == "" {
		req.Prompt = "work"
	}
	raw, err := json.Marshal(req)
	require.NoError(r.t, err)
	return wire.SessionJob{
		TaskRef:     wire.TaskRef{Run: "run", Task: "t1", Node: "node", Attempt: 1, Workspace: r.workspace},
		SessionCall: wire.SessionCall{Agent: "worker", Request: wire.Inline(raw)}, Key: rand.Text(),
	}
}

func (r *rig) step(job wire.SessionJob) wire.SessionOutcome { return r.Run(r.t.Context(), job, r) }

// start runs a job in the background.
func (r *rig) start(ctx context.Context, job wire.SessionJob) <-chan wire.SessionOutcome {
	done := make(chan wire.SessionOutcome, 1)
	go func() { done <- r.Run(ctx, job, r) }()
	return done
}

// finish runs a session to its end, with no back-off.
func (r *rig) finish(job wire.SessionJob) wire.AgentResult {
	r.t.Helper()
	for {
		o := r.step(job)
		switch job.Progress = o.Progress; {
		case o.Kind == wire.SessionHeld && o.Until.IsZero() && !r.overBudget:
		case o.Kind == wire.SessionInterrupted && job.Interruptions < 10:
			job.Interruptions++
		default:
			return r.result(o)
		}
	}
}

func (r *rig) call(req wire.AgentRequest) wire.AgentResult {
	r.t.Helper()
	return r.finish(r.job(req))
}

func (r *rig) result(o wire.SessionOutcome) (result wire.AgentResult) {
	r.t.Helper()
	require.Equal(r.t, wire.SessionEnded, o.Kind, o.Error)
	require.NoError(r.t, json.Unmarshal(o.Result.JSON, &result))
	require.Equal(r.t, result.Error, o.Error)
	return result
}

func stream[T any](r *rig, name string) (all []T) {
	for cursor := ""; ; {
		lines, err := r.opts.Values.Read(r.t.Context(), "run", name, cursor, 1000)
		require.NoError(r.t, err)
		if len(lines) == 0 {
			return all
		}
		for _, line := range lines {
			var v T
			require.NoError(r.t, json.Unmarshal(line.Data, &v))
			all, cursor = append(all, v), line.Cursor
		}
	}
}

// shown joins the transcript's chunks of one kind.
func (r *rig) shown(kind wire.ChunkKind) string {
	var text strings.Builder
	for _, c := range stream[wire.Chunk](r, wire.TranscriptStream("t1")) {
		if c.Kind == kind {
			text.WriteString(c.Text)
		}
	}
	return text.String()
}

func (r *rig) logged() (lines []string) {
	for _, e := range stream[wire.LogEntry](r, wire.LogStream) {
		lines = append(lines, string(e.Source)+": "+e.Text)
	}
	return lines
}
