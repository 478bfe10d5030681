package api_test

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"

	"github.com/trellis-flow/trellis"
	"github.com/trellis-flow/trellis/api"
	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/internal/access"
	"github.com/trellis-flow/trellis/internal/blob"
	"github.com/trellis-flow/trellis/internal/catalog"
	"github.com/trellis-flow/trellis/internal/cli/apiclient"
	"github.com/trellis-flow/trellis/internal/costs"
	"github.com/trellis-flow/trellis/internal/events"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/protocol"
	"github.com/trellis-flow/trellis/internal/runs"
	"github.com/trellis-flow/trellis/internal/testkit/faketest"
	"github.com/trellis-flow/trellis/internal/testkit/temporaltest"
	"github.com/trellis-flow/trellis/internal/view"
	"github.com/trellis-flow/trellis/internal/workspace"
)

func TestMain(m *testing.M) {
	faketest.Main()
	os.Exit(m.Run())
}

const (
	token    = "the-token-of-these-tests"
	patience = 2 * time.Minute
)

// host is a real host on a namespace of its own. Its client goes through a
// proxy that holds every reply against the OpenAPI document.
type host struct {
	*apiclient.Client
	t        *testing.T
	ctx      context.Context
	temporal *temporaltest.Env
	dir      string
	server   *trellis.Server
	url      string
	log      *lockedBuffer
	stop     func()
}

// newHost serves workflows, with the given text as its settings file.
func newHost(t *testing.T, settings string, workflows ...*graph.Workflow) *host {
	t.Helper()
	return hostOn(t, temporaltest.New(t), settings, workflows...)
}

func hostOn(t *testing.T, temporal *temporaltest.Env, settings string, workflows ...*graph.Workflow) *host {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*patience)
	t.Cleanup(cancel)
	h := &host{t: t, ctx: ctx, temporal: temporal, dir: t.TempDir(), log: &lockedBuffer{}}
	require.NoError(t, os.WriteFile(filepath.Join(h.dir, "trellis.toml"), []byte(settings), 0o600))
	h.start(workflows...)
	return h
}

func (h *host) start(workflows ...*graph.Workflow) {
	h.t.Helper()
	log := zerolog.New(h.log).Level(zerolog.DebugLevel)
	s, err := trellis.New(trellis.Config{
		File: filepath.Join(h.dir, "trellis.toml"), Data: filepath.Join(h.dir, "data"), Listen: "127.0.0.1:0",
		Temporal: h.temporal.Address, Namespace: h.temporal.Namespace, Token: token, Log: &log,
	})
	require.NoError(h.t, err)
	for _, wf := range workflows {
		require.NoError(h.t, s.Register(wf))
	}
	ctx, cancel := context.WithCancel(context.Background())
	served := make(chan error, 1)
	go func() { served <- s.Serve(ctx) }()
	h.server, h.stop = s, sync.OnceFunc(func() {
		cancel()
		assert.NoError(h.t, <-served)
	})
	h.t.Cleanup(h.stop)
	info, err := s.Ready(h.ctx)
	require.NoError(h.t, err)
	h.url = info.URL
	h.Client = apiclient.New(h.audit(), token)
}

func (h *host) audit() string {
	target, err := url.Parse(h.url)
	require.NoError(h.t, err)
	doc := readDocument(h).closed()
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	proxy.ModifyResponse = func(r *http.Response) error {
		assert.NoError(h.t, doc.check(r), "%s %s", r.Request.Method, r.Request.URL.Path)
		return nil
	}
	return serve(h.t, proxy)
}

func serve(t *testing.T, handler http.Handler) string {
	front := httptest.NewServer(handler)
	t.Cleanup(func() {
		front.CloseClientConnections()
		front.Close()
	})
	return front.URL
}

func (h *host) blobs() string { return filepath.Join(h.dir, "data", "blobs") }

// noWorkflows is the registry of a host that serves none.
type noWorkflows struct{ api.Registry }

func (noWorkflows) LoadErrors() []view.LoadError             { return nil }
func (noWorkflows) Workflows() []catalog.Workflow            { return nil }
func (noWorkflows) Workflow(string) (catalog.Workflow, bool) { return catalog.Workflow{}, false }

// neighbour is a second API on h's namespace and blobs. It has no workers, so all that it sees happens elsewhere.
func (h *host) neighbour(o api.Options) *host {
	store := blob.Dir(h.blobs())
	o.Events, o.Registry, o.Access = events.NewHub(), noWorkflows{}, access.New(access.Options{Token: token, Store: store})
	o.Runs = runs.New(runs.Options{
		Client:   h.temporal.Dial(h.t, client.Options{DataConverter: protocol.Converter(), ExternalStorage: blob.Payloads(store)}),
		Temporal: view.Temporal{Namespace: h.temporal.Namespace, UI: "http://localhost:8233"}, Identity: "neighbour",
		Costs: costs.New(costs.Options{Store: store}), Values: blob.Values{Store: store}, Catalog: o.Registry, Events: o.Events, Tuning: protocol.Tuning{Heartbeat: time.Minute},
		Worktrees: &workspace.Worktrees{Sessions: workspace.Store(h.t.TempDir()), Values: blob.Values{Store: store}},
	})
	var watching sync.WaitGroup
	watching.Go(func() { runs.NewWatcher(o.Runs).Run(h.ctx) })
	h.t.Cleanup(watching.Wait)
	base := serve(h.t, api.New(o))
	return &host{Client: apiclient.New(base, token), t: h.t, ctx: h.ctx, url: base}
}

type reply struct {
	*http.Response
	text string
}

// send makes a call by hand, with the token unless headers, in pairs, say otherwise.
func (h *host) send(method, path, body string, headers ...string) reply {
	h.t.Helper()
	req, err := http.NewRequestWithContext(h.ctx, method, h.url+path, strings.NewReader(body))
	require.NoError(h.t, err)
	req.Header.Set("Authorization", "Bearer "+token)
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	req.Host = req.Header.Get("Host")
	resp, err := http.DefaultTransport.RoundTrip(req)
	require.NoError(h.t, err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	require.NoError(h.t, err)
	return reply{resp, string(text)}
}

func (h *host) submit(workflow, input string) string {
	h.t.Helper()
	run, err := h.Submit(h.ctx, workflow, view.Submission{Input: json.RawMessage(input)})
	require.NoError(h.t, err)
	return run.ID
}

func (h *host) eventually(what string, holds func() bool) {
	h.t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(20 * time.Millisecond) {
		require.True(h.t, time.Now().Before(deadline), "timed out waiting for %s", what)
	}
}

// ends waits for a run to end, and requires that it does so with this status.
func (h *host) ends(id string, status machine.RunStatus) view.Run {
	h.t.Helper()
	run, err := h.Wait(h.ctx, id, patience)
	require.NoError(h.t, err)
	require.Equal(h.t, status, run.Status, "%+v", run.Error)
	return run
}

// asks waits for a run to have n open requests.
func (h *host) asks(id string, n int) []view.Request {
	h.t.Helper()
	var list view.RequestList
	h.eventually("the run's requests", func() bool {
		list = must(h.Requests(h.ctx, view.RequestQuery{Run: id}))(h.t)
		return len(list.Requests) == n
	})
	return list.Requests
}

func (h *host) answer(r view.Request, value string) {
	h.t.Helper()
	must(h.Answer(h.ctx, r.ID, json.RawMessage(value)))(h.t)
}

func (h *host) tasks(id string, q view.TaskQuery) (all []view.Task) {
	h.t.Helper()
	for {
		list := must(h.Tasks(h.ctx, id, q))(h.t)
		if all, q.Token = append(all, list.Tasks...), list.NextPageToken; q.Token == "" {
			return all
		}
	}
}

// listed returns the ids on all pages.
func (h *host) listed(q view.RunQuery) (ids []string) {
	h.t.Helper()
	for {
		list := must(h.Runs(h.ctx, q))(h.t)
		for _, run := range list.Runs {
			ids = append(ids, run.ID)
		}
		if q.Token = list.NextPageToken; q.Token == "" {
			return ids
		}
	}
}

func inState(states ...machine.RunStatus) view.RunQuery { return view.RunQuery{Status: states} }

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		require.NoError(t, err)
		return value
	}
}

// refused requires a refusal with this status, whose message has these words.
func refused[T any](_ T, err error) func(t *testing.T, status int, words string) view.Error {
	return func(t *testing.T, status int, words string) view.Error {
		t.Helper()
		var e *view.Error
		require.ErrorAs(t, err, &e)
		require.Equal(t, status, e.Status, e.Message)
		require.Contains(t, e.Message, words)
		return *e
	}
}

type lockedBuffer struct {
	mu sync.Mutex
	b  bytes.Buffer
}

func (l *lockedBuffer) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.b.Write(p)
}

func (l *lockedBuffer) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.b.String()
}
