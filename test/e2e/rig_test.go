//go:build e2e

package e2e

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/blob"
	"github.com/trellis-flow/trellis/internal/session"
	"github.com/trellis-flow/trellis/internal/testkit/faketest"
	"github.com/trellis-flow/trellis/internal/wire"
)

func TestMain(m *testing.M) {
	// Agents inherit the environment, and must not find a real key or login in it.
	if os.Getenv("E2E_TOOLS") == "" {
		fmt.Fprintln(os.Stderr, "Run these tests with test/e2e/run.sh, or make e2e.")
		os.Exit(2)
	}
	if os.Args[len(os.Args)-1] == hostRole {
		os.Exit(host())
	}
	os.Exit(m.Run())
}

// rig is one agent with a scratch HOME, a workspace and a model. It is the Host of its jobs.
type rig struct {
	subject
	t         *testing.T
	api       *model
	profile   session.Agent
	agents    map[string]session.Agent
	runner    *session.Runner
	store     blob.Dir
	workspace string
	home      string
	inbox     chan wire.Message

	mu      sync.Mutex
	answers []string
	asked   []wire.Question
	noted   wire.Progress
}

func chosen() []subject {
	return slices.DeleteFunc([]subject{claude(), opencode(), gemini(), codex()}, func(s subject) bool {
		return !slices.Contains(strings.Fields(os.Getenv("E2E_AGENTS")), s.name)
	})
}

// each runs a case on the chosen agents, one at a time.
func each(t *testing.T, run func(t *testing.T, r *rig)) {
	for _, s := range chosen() {
		t.Run(s.name, func(t *testing.T) { run(t, newRig(t, s)) })
	}
}

func newRig(t *testing.T, s subject) *rig {
	r := &rig{subject: s, t: t, api: newModel(t), store: blob.Dir(t.TempDir()), workspace: faketest.Repository(t, nil)}
	r.home, r.inbox, r.profile = t.TempDir(), make(chan wire.Message, 1), s.configure(t, r.api.url)
	// The user is behind a proxy, which lets nothing out, and must never see a request for Trellis's tools.
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		assert.NotContains(t, req.Host, "127.0.0.1", "a request for loopback went to the proxy")
		w.WriteHeader(http.StatusForbidden)
	}))
	t.Cleanup(proxy.Close)
	maps.Copy(r.profile.Env, map[string]string{"HOME": r.home, "HTTP_PROXY": proxy.URL, "HTTPS_PROXY": proxy.URL, "http_proxy": proxy.URL, "https_proxy": proxy.URL})
	var err error
	r.agents = map[string]session.Agent{s.name: r.profile}
	r.runner, err = session.New(session.Options{Values: blob.Values{Store: r.store}, DataDir: t.TempDir(), DefaultAgent: s.name, Agents: r.agents})
	require.NoError(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			for _, c := range r.transcript() {
				t.Logf("%s %.400s %.200s", c.Kind, c.Text, c.Input)
			}
		}
	})
	return r
}

func (r *rig) Save(context.Context, wire.Progress) error { return nil }
func (r *rig) Admit(context.Context) (bool, error)       { return true, nil }

func (r *rig) Note(p wire.Progress) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.noted = p
}

// gauges is what a heartbeat would carry now.
func (r *rig) gauges() wire.Progress {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.noted
}

func (r *rig) Messages(ctx context.Context, _ int) ([]wire.Message, error) {
	select {
	case m := <-r.inbox:
		return []wire.Message{m}, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (r *rig) Permit(_ context.Context, q wire.Question) (wire.Reply, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.asked = append(r.asked, q); len(r.asked) > len(r.answers) {
		r.t.Errorf("unexpected question: %s %s", q.Prompt.JSON, q.Detail.JSON)
		return wire.Reply{}, nil
	}
	return wire.Reply{Value: wire.Text(r.answers[len(r.asked)-1])}, nil
}

func (r *rig) path(name string) string { return filepath.Join(r.workspace, name) }

func (r *rig) job(req wire.AgentRequest) wire.SessionJob {
	return wire.SessionJob{
		TaskRef:     wire.TaskRef{Run: "run", Task: "t1", Attempt: 1, Workspace: r.workspace},
		SessionCall: wire.SessionCall{Agent: r.name, Request: wire.Inline([]byte(encode(req)))}, Key: rand.Text(),
	}
}

func (r *rig) finish(job wire.SessionJob) wire.AgentResult {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.t.Context(), 3*time.Minute)
	defer cancel()
	res, err := r.runner.RunToEnd(ctx, job, r)
	require.NoError(r.t, err)
	return res
}

// call has the model make the moves, and requires that the session ends for the reason.
func (r *rig) call(reason wire.StopReason, req wire.AgentRequest, moves ...move) wire.AgentResult {
	r.t.Helper()
	r.api.play(moves...)
	res := r.finish(r.job(req))
	require.Equal(r.t, reason, res.StopReason, res.Error)
	return res
}

func (r *rig) transcript() (chunks []wire.Chunk) {
	lines, err := r.store.Read(context.Background(), "run", wire.TranscriptStream("t1"), "", 1000)
	require.NoError(r.t, err)
	for _, line := range lines {
		var c wire.Chunk
		require.NoError(r.t, json.Unmarshal(line.Data, &c))
		chunks = append(chunks, c)
	}
	return chunks
}
