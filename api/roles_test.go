package api_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/internal/cli/apiclient"
	"github.com/trellis-flow/trellis/internal/testkit/temporaltest"
	"github.com/trellis-flow/trellis/internal/view"
)

// ranks lists who may call a route, from anyone to admins only.
var ranks = []string{"public", "viewer", "answerer", "operator", "admin"}

// lowest has the routes that each is the lowest to be allowed. It is written apart from the server's table, so that a mistake there shows.
var lowest = map[string]string{
	"public": `GET /health, GET /health/ready, GET /sign-in, POST /session, GET /oidc, GET /oidc/start, GET /oidc/callback`,
	"viewer": `GET /openapi.json, GET /session, DELETE /session, GET /caller, GET /events, GET /agents, GET /pools, GET /worktrees, GET /costs,
		GET /workflows, GET /workflows/{name}, GET /workflows/{name}/source, GET /requests, GET /requests/{id},
		GET /runs, GET /runs/{id}, GET /runs/{id}/graph, GET /runs/{id}/log, GET /runs/{id}/manifest, GET /runs/{id}/timeline, GET /runs/{id}/diff,
		GET /runs/{id}/tasks, GET /runs/{id}/tasks/{task}, GET /runs/{id}/tasks/{task}/stream,
		GET /schedules, GET /schedules/{name}, GET /deliveries, GET /deliveries/{id}, GET /notifications,
		GET /plugins, GET /plugins/{workflow}, GET /plugins/{workflow}/panels/{name},
		GET /plugins/{workflow}/assets/{version}/{path}, GET /plugins/{workflow}/routes/{path}`,
	"answerer": `POST /requests/{id}/answer`,
	"operator": `POST /workflows/{name}/runs, PATCH /runs/{id}, DELETE /runs/{id}, DELETE /reserve, POST /worktrees/remove,
		POST /runs/{id}/pause, POST /runs/{id}/resume, POST /runs/{id}/cancel, POST /runs/{id}/retry,
		POST /runs/{id}/signals, POST /runs/{id}/rerun, POST /runs/{id}/position,
		POST /runs/{id}/tasks/{task}/retry, POST /runs/{id}/tasks/{task}/messages, POST /runs/{id}/tasks/{task}/move,
		POST /runs/{id}/tasks/{task}/fork, POST /runs/{id}/tasks/{task}/cancel,
		POST /schedules/{name}/run, POST /schedules/{name}/pause, POST /schedules/{name}/resume,
		POST /deliveries/{id}/retry, POST /notifications/{channel}/test, POST /plugins/{workflow}/actions/{name},
		POST /plugins/{workflow}/routes/{path}, PUT /plugins/{workflow}/routes/{path},
		PATCH /plugins/{workflow}/routes/{path}, DELETE /plugins/{workflow}/routes/{path}`,
	"admin": `POST /prune, POST /workflows, PUT /workflows/{name}, DELETE /workflows/{name}, PUT /pools/{name}, DELETE /pools/{name},
		PUT /schedules/{name}, DELETE /schedules/{name}, GET /tokens, POST /tokens, DELETE /tokens/{name}`,
}

// twoHosts share a namespace, a blob store and the rest of their settings.
func twoHosts(t *testing.T, settings string, workflows ...*graph.Workflow) (a, b *host) {
	temporal, settings := temporaltest.New(t), fmt.Sprintf("blobs = %q\n%s", t.TempDir(), settings)
	return hostOn(t, temporal, settings, workflows...), hostOn(t, temporal, settings, workflows...)
}

func (h *host) addToken(name string, role view.Role) string {
	h.t.Helper()
	return must(h.AddToken(h.ctx, view.TokenSpec{Name: name, Role: role}))(h.t).Token
}

// open makes a call with no token but what headers give, and leaves the reply's body to be read.
func (h *host) open(method, path string, body io.Reader, headers ...string) *http.Response {
	h.t.Helper()
	req := must(http.NewRequestWithContext(h.ctx, method, h.url+path, body))(h.t)
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	resp := must(http.DefaultTransport.RoundTrip(req))(h.t)
	h.t.Cleanup(func() { _ = resp.Body.Close() })
	return resp
}

func bearer(secret string) []string { return []string{"Authorization", "Bearer " + secret} }

func TestEachRouteAdmitsItsRolesOnTwoHosts(t *testing.T) {
	t.Parallel()
	a, b := twoHosts(t, "")
	needs := map[string]string{}
	for role, routes := range lowest {
		for route := range strings.SplitSeq(routes, ",") {
			needs[strings.TrimSpace(route)] = role
		}
	}
	documented := map[string]string{}
	for path, operations := range readDocument(a).Paths {
		for method, op := range operations {
			role := "public"
			if len(op.Security) > 0 {
				role = op.Security[0]["token"][0]
			}
			documented[strings.ToUpper(method)+" "+path] = role
		}
	}
	require.Equal(t, needs, documented)

	callers := map[string][]string{"nobody": nil, "deleted": bearer(a.addToken("deleted", view.RoleAdmin))}
	require.Equal(t, 200, b.open("GET", "/api/tokens", nil, callers["deleted"]...).StatusCode, "another host honours a token at once")
	require.NoError(t, a.DeleteToken(a.ctx, "deleted"))
	b.eventually("the deletion", func() bool {
		return b.open("GET", "/api/tokens", nil, callers["deleted"]...).StatusCode == http.StatusUnauthorized
	})
	for _, role := range ranks[1:] {
		callers[role] = bearer(a.addToken("the-"+role, view.Role(role)))
	}

	for _, h := range []*host{a, b} {
		for _, route := range slices.Sorted(maps.Keys(needs)) {
			method, path, _ := strings.Cut(route, " ")
			for who, headers := range callers {
				// The body is no JSON, so nothing is changed, and no token is offered for signing in.
				got := h.open(method, "/api"+placeholder.ReplaceAllString(path, "x"), strings.NewReader("?"), headers...)
				switch rank := max(0, slices.Index(ranks, who)); {
				case rank >= slices.Index(ranks, needs[route]):
					assert.NotContains(t, []int{401, 403, 429}, got.StatusCode, "%s as %s", route, who)
				case rank == 0:
					assert.Equal(t, 401, got.StatusCode, "%s as %s", route, who)
				default:
					require.Equal(t, 403, got.StatusCode, "%s as %s", route, who)
					assert.JSONEq(t, fmt.Sprintf(`{"code": "forbidden", "error": "the-%s has the role %[1]s, and this needs %s"}`, who, needs[route]),
						string(must(io.ReadAll(got.Body))(t)))
				}
				_ = got.Body.Close()
			}
		}
		for who, headers := range callers {
			assert.Equal(t, slices.Contains(ranks, who), h.open("GET", "/api/metrics", nil, headers...).StatusCode == http.StatusOK, "metrics as %s", who)
		}
	}
}

func TestATokenIsShownOnceAndNamesItsHolder(t *testing.T) {
	t.Parallel()
	h := newHost(t, "")
	secret := h.addToken("ana", view.RoleAdmin)
	ana := apiclient.New(h.url, secret)
	assert.Equal(t, view.Caller{Name: "ana", Role: view.RoleAdmin}, must(ana.Caller(h.ctx))(t))
	assert.Equal(t, view.Admin, must(h.Caller(h.ctx))(t))
	must(ana.AddToken(h.ctx, view.TokenSpec{Name: "ci", Role: view.RoleOperator}))(t)
	refused(h.AddToken(h.ctx, view.TokenSpec{Name: "ana", Role: view.RoleViewer}))(t, 409, "already a token called ana")

	list := must(h.Tokens(h.ctx))(t).Tokens
	require.Len(t, list, 2)
	assert.Equal(t, view.Token{Name: "ci", Role: view.RoleOperator, CreatedBy: "ana", CreatedAt: list[1].CreatedAt}, list[1])
	random := secret[strings.LastIndex(secret, "_")+1:]
	refused(apiclient.New(h.url, "trellis_ci_"+random).Caller(h.ctx))(t, 401, "the token ci is wrong")
	assert.NotContains(t, h.log.String(), random)
	assert.NotContains(t, string(must(os.ReadFile(filepath.Join(h.blobs(), ".tokens", "ana.json")))(t)), random)
}

func TestDeletingATokenEndsWhatIsUnderWay(t *testing.T) {
	t.Parallel()
	a, b := twoHosts(t, "", pollFlow())
	id := a.submit("poll", `["x"]`)
	task := a.asks(id, 1)[0].TaskID
	secret := a.addToken("ana", view.RoleAdmin)
	streams := []*http.Response{
		b.open("GET", "/api/events", nil, bearer(secret)...),
		b.open("GET", "/api/runs/"+id+"/tasks/"+task+"/stream", nil, bearer(secret)...),
		b.open("GET", "/api/events", nil, a.signIn(secret).headers()...),
	}
	kept := b.open("GET", "/api/events", nil, bearer(a.addToken("bo", view.RoleViewer))...)
	poll := b.dial("GET /api/runs/"+id+"?wait=1h", secret, "\r\n")
	late := `{"name": "late", "role": "admin"}`
	slow := b.dial("POST /api/tokens", secret, fmt.Sprintf("Content-Length: %d\r\nExpect: 100-continue\r\n\r\n", len(late)))
	require.Equal(t, 100, slow.status(), "the host has admitted the caller, and waits for the body")

	require.NoError(t, a.DeleteToken(a.ctx, "ana"))
	for _, stream := range streams {
		require.Equal(t, 200, stream.StatusCode)
		must(io.ReadAll(stream.Body))(t)
	}
	assert.Equal(t, 401, poll.status())
	must(io.WriteString(slow, late))(t)
	assert.Equal(t, 401, slow.status())

	a.answer(a.asks(id, 1)[0], `"yes"`)
	lines := bufio.NewReader(kept.Body)
	for !strings.Contains(must(lines.ReadString('\n'))(t), "event: ") { // the stream of another token goes on
	}
}

// connection is a request that is written by hand, so that it can be left half sent.
type connection struct {
	net.Conn
	t       *testing.T
	replies *bufio.Reader
}

func (h *host) dial(route, secret, rest string) connection {
	conn := must(new(net.Dialer).DialContext(h.ctx, "tcp", strings.TrimPrefix(h.url, "http://")))(h.t)
	context.AfterFunc(h.ctx, func() { _ = conn.Close() })
	must(fmt.Fprintf(conn, "%s HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer %s\r\n%s", route, secret, rest))(h.t)
	return connection{conn, h.t, bufio.NewReader(conn)}
}

func (c connection) status() int { return must(http.ReadResponse(c.replies, nil))(c.t).StatusCode }
