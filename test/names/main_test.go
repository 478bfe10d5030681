package names

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/internal/cli/apiclient"
	"github.com/trellis-flow/trellis/internal/testkit/faketest"
	"github.com/trellis-flow/trellis/internal/testkit/hosttest"
	"github.com/trellis-flow/trellis/internal/view"
	"github.com/trellis-flow/trellis/internal/wire"
)

func TestMain(m *testing.M) {
	faketest.Main()
	os.Exit(m.Run())
}

type ctx = context.Context

// single is a workflow whose one node is called "a".
func single(name string, body any, parts ...graph.Part) *graph.Workflow {
	return graph.New(name, append(parts, graph.Node(body, graph.Name("a"), graph.Start(), graph.Retries(0)))...)
}

// host is a real one, with people who each have a token.
type host struct {
	*hosttest.Host
	t      *testing.T
	tokens map[string]string
}

var roles = map[string]view.Role{"ana": view.RoleOperator, "bo": view.RoleOperator, "cy": view.RoleAnswerer, "vi": view.RoleViewer}

func start(t *testing.T, settings string, workflows ...*graph.Workflow) *host {
	t.Helper()
	h := &host{Host: hosttest.Start(t, settings, workflows...), t: t, tokens: map[string]string{}}
	for name, role := range roles {
		body := strings.NewReader(fmt.Sprintf(`{"name": %q, "role": %q}`, name, role))
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, h.Info.URL+"/api/tokens", body)
		require.NoError(t, err)
		request.Header.Set("Authorization", "Bearer "+h.Info.Token)
		reply, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		var made struct{ Token string }
		require.NoError(t, json.NewDecoder(reply.Body).Decode(&made))
		require.NoError(t, reply.Body.Close())
		require.Equal(t, http.StatusCreated, reply.StatusCode)
		h.tokens[name] = made.Token
	}
	return h
}

func (h *host) as(name string) *apiclient.Client { return apiclient.New(h.Info.URL, h.tokens[name]) }

func (h *host) ok(_ any, err error) {
	h.t.Helper()
	require.NoError(h.t, err)
}

func (h *host) submit(name, workflow string) string {
	h.t.Helper()
	run, err := h.as(name).Submit(h.t.Context(), workflow, view.Submission{Workspace: h.t.TempDir()})
	require.NoError(h.t, err)
	return run.ID
}

func (h *host) answer(name string, q view.Request, value string) error {
	_, err := h.as(name).Answer(h.t.Context(), q.ID, json.RawMessage(value))
	return err
}

func (h *host) temporal(verb, id string, args ...string) {
	h.t.Helper()
	h.Temporal.CLI(h.t, append([]string{"workflow", verb, "--workflow-id", id}, args...)...)
}

// log reads a work log in pages of a size.
func (h *host) log(id string, size int) (all []view.LogEntry) {
	h.t.Helper()
	for page := (view.Page{Limit: size}); ; {
		log, err := h.as("vi").Log(h.t.Context(), id, page)
		require.NoError(h.t, err)
		require.LessOrEqual(h.t, len(log.Entries), size)
		if all, page.Token = append(all, log.Entries...), log.NextPageToken; page.Token == "" {
			return all
		}
	}
}

// acts returns what people did to a run, each after the name.
func (h *host) acts(id string) (lines []string) {
	h.t.Helper()
	whole := h.log(id, 1000)
	require.Equal(h.t, whole, h.log(id, 1+len(whole)/7), "the size of the pages changes the log")
	for _, e := range whole {
		if e.Source == wire.FromPerson {
			lines = append(lines, e.By+" "+e.Text)
		}
	}
	return lines
}

// closed reads the closed requests of a run in pages of a size.
func (h *host) closed(id string, size int) (all []view.Request) {
	h.t.Helper()
	for q := (view.RequestQuery{Run: id, Closed: true, Page: view.Page{Limit: size}}); ; {
		list, err := h.as("vi").Requests(h.t.Context(), q)
		require.NoError(h.t, err)
		require.LessOrEqual(h.t, len(list.Requests), size)
		if all, q.Token = append(all, list.Requests...), list.NextPageToken; q.Token == "" {
			return all
		}
	}
}

func outcomes(requests []view.Request) (lines []string) {
	for _, r := range requests {
		lines = append(lines, strings.TrimSpace(fmt.Sprintf("%s %s %s %s", r.Prompt, r.Outcome, r.By, r.Value)))
	}
	return lines
}

// refusal requires one, and returns what it says of a closed request.
func refusal(t *testing.T, err error, status int, words string) view.Closed {
	t.Helper()
	var e *view.Error
	require.ErrorAs(t, err, &e)
	require.Equal(t, status, e.Status, e.Message)
	require.Contains(t, e.Message, words)
	return e.Closed
}
