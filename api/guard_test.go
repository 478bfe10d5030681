package api_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"

	"github.com/trellis-flow/trellis/api"
	"github.com/trellis-flow/trellis/internal/access"
	"github.com/trellis-flow/trellis/internal/cli/apiclient"
	"github.com/trellis-flow/trellis/internal/runs"
	"github.com/trellis-flow/trellis/internal/view"
)

func TestOtherSitesAreKeptOut(t *testing.T) {
	t.Parallel()
	h := newHost(t, `allowed_hosts = ["trellis.example"]`)
	for _, c := range []struct {
		header, value string
		status        int
	}{
		{"Host", "localhost:7420", 200},
		{"Host", "[::1]:7420", 200},
		{"Host", "Trellis.example:8443", 200},
		{"Host", "other.example", 403},
		{"Host", "localhost.other.example", 403},
		{"Origin", h.url, 200},
		{"Origin", "https://trellis.example", 200},
		{"Origin", "https://trellis.example:8443", 403},
		{"Origin", "http://127.0.0.1:1", 403},
		{"Origin", "null", 403},
	} {
		assert.Equal(t, c.status, h.send("GET", "/api/workflows", "", c.header, c.value).StatusCode, "%s: %s", c.header, c.value)
	}
}

func TestBadRequestsSayWhatIsWrong(t *testing.T) {
	t.Parallel()
	h := newHost(t, "", echoFlow())
	const submit = "POST /api/workflows/echo/runs"
	for _, c := range []struct {
		route, body string
		status      int
		words       string
	}{
		{submit, "{\n\"input\": [1,\n]}", 400, "not JSON: line 3"},
		{submit, `{"input": 1} {}`, 400, "not JSON"},
		{submit, `{"input": `, 400, "not JSON"},
		{submit, "{\"title\": \"caf\xe9\"}", 400, "UTF-8"},
		{submit, `{"input":` + strings.Repeat("[", 1e6), 400, "nested more than 200"},
		{submit, `{"item": "tea"}`, 422, "takes an object with input, title"},
		{submit, `[1]`, 422, "must be an object"},
		{submit, `{"title": 1}`, 422, "title must be a string"},
		{submit, `{"title": "` + strings.Repeat("é", 501) + `"}`, 422, "the limit is 500"},
		{submit, `{"budget_usd": -1}`, 422, "cannot be negative"},
		{submit, `{"id": "../x"}`, 422, "letters, digits"},
		{submit, `{"id": "trellis-pool:x"}`, 422, "letters, digits"},
		{submit, `{"workspace": "no/such/place"}`, 422, "a directory that exists"},
		{submit, `{"workspace": "api.go"}`, 422, "is a file"},
		{"POST /api/workflows/ecko/runs", "", 404, "choose from echo"},
		{"POST /api/session", strings.Repeat(" ", 5000), 413, "limit of 4096"},
		{"GET /api/runs/nope", "", 404, "there is no run"},
		{"GET /api/runs/nope?wait=1m", "", 404, "there is no run"},
		{"GET /api/runs/..%2Fx/log", "", 404, "there is no run"},
		{"GET /api/runs/x?wait=30", "", 400, "such as 30s"},
		{"GET /api/runs?status=done", "", 400, "unknown run status"},
		{"GET /api/runs?limit=0", "", 400, "1 or more"},
		{"GET /api/runs?page_token=x", "", 400, "page token"},
		{"GET /api/requests?run=nope", "", 404, "there is no run"},
		{"POST /api/requests/nope/answer", `{"value": 1}`, 404, "there is no request"},
		{"POST /api/requests/a.b/answer", `{}`, 422, "no value"},
		{"POST /api/runs/x/rerun", "", 422, "no node"},
		{"POST /api/runs/x/position", "", 422, "no index"},
		{"PATCH /api/runs/x", "{}", 422, "no title"},
		{"PUT /api/pools/p", "{}", 422, "no capacity"},
		{"PUT /api/pools/p", `{"capacity": -1}`, 422, "cannot be negative"},
		{"PUT /api/pools/a%20b", `{"capacity": 1}`, 422, "invalid pool name"},
		{"PUT /api/pools/echo", `{"capacity": 1}`, 409, "name of a workflow"},
		{"DELETE /api/workflows/echo?persist=maybe", "", 400, "true or false"},
		{"POST /api/tokens", `{"name": "ana"}`, 422, "no role"},
		{"POST /api/tokens", `{"name": "ana", "role": "root"}`, 422, "expected viewer, answerer, operator or admin"},
		{"POST /api/tokens", `{"name": "Ana", "role": "viewer"}`, 422, "lower-case"},
		{"POST /api/tokens", `{"name": "temporal", "role": "viewer"}`, 422, "reserved"},
		{"DELETE /api/tokens/..%2Fx", "", 404, "there is no token"},
		{"DELETE /api/tokens/admin", "", 409, "the host's own token"},
		{"DELETE /api/pools", "", 405, "GET"},
		{"GET /api/nothing", "", 404, "openapi.json"},
	} {
		method, path, _ := strings.Cut(c.route, " ")
		got := h.send(method, path, c.body)
		assert.Equal(t, c.status, got.StatusCode, "%s %.40s: %s", c.route, c.body, got.text)
		assert.Contains(t, got.text, c.words, c.route)
		assert.Contains(t, got.text, `"code":`, c.route)
	}
	assert.Empty(t, h.listed(view.RunQuery{}), "nothing was started")

	saved := h.send("POST", "/api/workflows/echo/runs", "\ufeff{\r\n\r\n\"id\": \"saved\", \"input\": [\r\n\"é\\\""+strings.Repeat("[", 300)+"\"]}\r\n")
	require.Equal(t, 201, saved.StatusCode, saved.text)
	assert.Equal(t, `["é\"`+strings.Repeat("[", 300)+`"]`, string(h.ends("saved", "completed").Output))
}

func TestStaticFilesNeedNoTokenAndBodiesAreBounded(t *testing.T) {
	t.Parallel()
	page := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, "page") })
	h := newHost(t, "").neighbour(api.Options{Static: page, MaxBody: 100})
	for _, path := range []string{"/", "/runs/x", "/apiary"} {
		assert.Equal(t, "page", h.send("GET", path, "", "Authorization", "").text, path)
	}
	assert.Equal(t, 401, h.send("GET", "/api/nothing", "", "Authorization", "").StatusCode)
	assert.Equal(t, 403, h.send("GET", "/", "", "Host", "other.example").StatusCode)

	unsized := must(http.NewRequestWithContext(h.ctx, http.MethodPut, h.url+"/api/pools/p", io.MultiReader(strings.NewReader(strings.Repeat(" ", 101)))))(t)
	unsized.Header.Set("Authorization", "Bearer "+token)
	resp, err := http.DefaultClient.Do(unsized)
	require.NoError(t, err)
	defer resp.Body.Close()
	assert.Equal(t, http.StatusRequestEntityTooLarge, resp.StatusCode)
}

func TestAHostWithoutTemporalIsAliveButNotReady(t *testing.T) {
	t.Parallel()
	// A server of the test's own that speaks no gRPC stands where Temporal should be.
	address := strings.TrimPrefix(serve(t, http.NotFoundHandler()), "http://")
	temporal := must(client.NewLazyClient(client.Options{HostPort: address}))(t)
	defer temporal.Close()
	service := runs.New(runs.Options{Client: temporal, Temporal: view.Temporal{Address: address}})
	c := apiclient.New(serve(t, api.New(api.Options{Runs: service, Access: access.New(access.Options{})})), "")

	assert.True(t, must(c.Health(t.Context()))(t).OK)
	refused(c.Ready(t.Context()))(t, 503, address)
	refused(c.Workflows(t.Context()))(t, 401, "token") // an empty token admits nobody
}

func TestATokenAloneGuardsTheHandler(t *testing.T) {
	t.Parallel()
	base := serve(t, api.New(api.Options{Token: token}))
	assert.Equal(t, view.Admin, must(apiclient.New(base, token).Caller(t.Context()))(t))
	for _, wrong := range []string{"wrong", "trellis_ana_" + strings.Repeat("A", 26)} {
		refused(apiclient.New(base, wrong).Caller(t.Context()))(t, 401, "token")
	}
}
