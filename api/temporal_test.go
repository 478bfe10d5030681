package api_test

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/testkit/temporaltest"
	"github.com/trellis-flow/trellis/internal/view"
)

func (h *host) workflowCLI(verb, id string, args ...string) string {
	h.t.Helper()
	return h.temporal.CLI(h.t, append([]string{"workflow", verb, "--workflow-id", id}, args...)...)
}

func TestTemporalEndsARun(t *testing.T) {
	t.Parallel()
	for verb, status := range map[string]string{"cancel": "CANCELED", "terminate": "TERMINATED"} {
		t.Run(verb, func(t *testing.T) {
			t.Parallel()
			b := newBlocker()
			h := newHost(t, `heartbeat = "5s"`, pollFlow())
			require.NoError(t, h.server.Add(h.ctx, b.flow(), trellis.InPool("local", 1)))

			asking := h.submit("poll", `["a"]`)
			r := h.asks(asking, 1)[0]
			h.workflowCLI(verb, asking)
			h.ends(asking, machine.Cancelled)
			assert.Contains(t, h.workflowCLI("describe", asking, "-o", "json"), "WORKFLOW_EXECUTION_STATUS_"+status)
			assert.Empty(t, must(h.Requests(h.ctx, view.RequestQuery{}))(t).Requests)
			refused(h.Answer(h.ctx, r.ID, json.RawMessage(`"late"`)))(t, 409, "not open")
			assert.Equal(t, []string{asking}, h.listed(inState(machine.Cancelled)))
			assert.Empty(t, h.listed(inState(machine.Waiting)))

			cancelled := h.tasks(asking, view.TaskQuery{Status: machine.TaskCancelled})
			require.Len(t, cancelled, 1)
			must(h.RetryTask(h.ctx, asking, cancelled[0].ID))(t)
			h.answer(h.asks(asking, 1)[0], `"back"`)
			assert.JSONEq(t, `["a:back"]`, string(h.ends(asking, machine.Completed).Output))

			holder := h.submit("block", "")
			h.receive(b.began)
			next := h.submit("block", "")
			h.workflowCLI(verb, holder)
			assert.Equal(t, holder, h.receive(b.cancelled), "the body is stopped")
			assert.Equal(t, next, h.receive(b.began), "the slot is freed")
		})
	}
}

func TestARunTerminatedBeforeItBeganIsReadable(t *testing.T) {
	t.Parallel()
	h := newHost(t, "", echoFlow())
	h.stop()
	start := `{"submission": {"id": "early", "title": "unborn", "graph": {"name": "echo", "start": "echo", "nodes": [{"name": "echo"}]}}}`
	h.workflowCLI("start", "early", "--type", "trellis.Run", "--task-queue", "trellis", "--input", start)
	h.workflowCLI("terminate", "early")
	h.start(echoFlow())
	assert.Equal(t, "unborn", h.ends("early", machine.Cancelled).Title)

	h.workflowCLI("start", "foreign", "--type", "Other", "--task-queue", "other")
	refused(h.Run(h.ctx, "foreign"))(t, 404, "there is no run")
	refused(0, h.Delete(h.ctx, "foreign"))(t, 404, "there is no run")
	refused(h.Submit(h.ctx, "echo", view.Submission{ID: "foreign", Input: json.RawMessage("1")}))(t, 409, "another Temporal workflow")
}

func TestTemporalAnswersListsAndResets(t *testing.T) {
	t.Parallel()
	h := newHost(t, "", pollFlow())
	id := h.submit("poll", `["a"]`)
	first := h.asks(id, 1)[0]
	h.eventually("the run in Temporal's list", func() bool {
		found := h.temporal.CLI(t, "workflow", "list", "--query", "TrellisWorkflow = 'poll' AND TrellisStatus = 'waiting' AND TrellisAsking = true")
		return strings.Contains(found, id)
	})
	assert.Contains(t, h.workflowCLI("query", id, "--type", "requests"), first.ID)

	signal := func(r view.Request, value string) {
		h.workflowCLI("signal", id, "--name", "answer", "--input", fmt.Sprintf(`{"request": %q, "value": %s}`, r.ID, value))
	}
	signal(first, `42`)
	assert.Equal(t, first, must(h.Request(h.ctx, first.ID))(t), "an answer that does not fit leaves the question open")
	signal(first, `"once"`)
	assert.JSONEq(t, `["a:once"]`, string(h.ends(id, machine.Completed).Output))

	// Temporal sends the old signals again, and they must not pass for answers to the new question.
	h.workflowCLI("reset", id, "--type", "FirstWorkflowTask", "--reason", "from the top")
	second := h.asks(id, 1)[0]
	assert.NotEqual(t, first.ID, second.ID)
	assert.Equal(t, []string{id}, h.listed(inState(machine.Waiting)))
	assert.Empty(t, h.listed(inState(machine.Completed)))
	h.answer(second, `"twice"`)
	assert.JSONEq(t, `["a:twice"]`, string(h.ends(id, machine.Completed).Output))
}

func TestAPoolThatTemporalEndedComesBack(t *testing.T) {
	t.Parallel()
	h := newHost(t, "")
	require.NoError(t, h.server.Add(h.ctx, echoFlow(), trellis.InPool("local", 1)))
	h.workflowCLI("terminate", "trellis-pool:local")
	assert.Empty(t, must(h.Pools(h.ctx))(t))
	h.ends(h.submit("echo", "1"), machine.Completed)
}

// It sets the environment, so it runs before the parallel tests.
func TestARemoteTemporalIsReachedOverTLSWithItsKey(t *testing.T) {
	env := temporaltest.New(t)
	plain := &http.Transport{Protocols: new(http.Protocols)}
	plain.Protocols.SetUnencryptedHTTP2(true)
	defer plain.CloseIdleConnections()
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: env.Address})
	// FlushInterval must stay 0. A gRPC error is one frame of headers that also ends the stream, and a flush would split it.
	proxy.Transport, proxy.ErrorLog = plain, log.New(io.Discard, "", 0)
	front := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if assert.Equal(t, "Bearer the-key", r.Header.Get("Authorization"), r.URL.Path) {
			proxy.ServeHTTP(w, r)
		}
	}))
	front.EnableHTTP2 = true
	front.StartTLS()
	defer front.Close()
	defer front.CloseClientConnections()

	t.Setenv("TEMPORAL_ADDRESS", front.Listener.Addr().String())
	t.Setenv("TEMPORAL_NAMESPACE", env.Namespace)
	t.Setenv("TEMPORAL_API_KEY", "the-key")
	t.Setenv("TEMPORAL_TLS_SERVER_CA_CERT_DATA", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: front.Certificate().Raw})))
	h := hostOn(t, &temporaltest.Env{}, "", echoFlow())
	defer h.stop()
	assert.JSONEq(t, `"far"`, string(h.ends(h.submit("echo", `"far"`), machine.Completed).Output))
	assert.NotContains(t, h.log.String(), "the-key")
}
