package api_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/labstack/echo/v4"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/api"
)

type parameter struct {
	Name, In string
	Required bool
	Schema   *jsonschema.Schema
}

type message struct {
	Required bool
	Content  map[string]struct{ Schema *jsonschema.Schema }
}

type document struct {
	Paths map[string]map[string]struct {
		OperationID string
		Security    []map[string][]string
		Parameters  []parameter
		RequestBody *message
		Responses   map[string]message
	}
	Components struct{ Schemas map[string]*jsonschema.Schema }

	mu sync.Mutex
	// resolved is a cache: resolving a schema takes longer than most requests.
	resolved map[*jsonschema.Schema]*jsonschema.Resolved
}

func readDocument(h *host) *document {
	doc := document{resolved: map[*jsonschema.Schema]*jsonschema.Resolved{}}
	text := strings.ReplaceAll(h.send("GET", "/api/openapi.json", "").text, "#/components/schemas/", "#/$defs/")
	require.NoError(h.t, json.Unmarshal([]byte(text), &doc))
	return &doc
}

// closed makes the document stricter: no object may have a field that it does not list.
func (d *document) closed() *document {
	for _, s := range d.Components.Schemas {
		s.AdditionalProperties = &jsonschema.Schema{Not: &jsonschema.Schema{}}
	}
	return d
}

func (d *document) validate(s *jsonschema.Schema, text []byte) error {
	var value any
	if err := json.Unmarshal(text, &value); err != nil {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.resolved[s] == nil {
		root := *s
		root.Defs = d.Components.Schemas
		var err error
		if d.resolved[s], err = root.Resolve(nil); err != nil {
			return err
		}
	}
	return d.resolved[s].Validate(value)
}

var placeholder = regexp.MustCompile(`\{\w+\}`)

// check holds a reply against the document, and leaves its body to be read again.
func (d *document) check(r *http.Response) error {
	for path, operations := range d.Paths {
		op, ok := operations[strings.ToLower(r.Request.Method)]
		if matches, _ := filepath.Match("/api"+placeholder.ReplaceAllString(path, "*"), r.Request.URL.EscapedPath()); !ok || !matches {
			continue
		}
		for name := range r.Request.URL.Query() {
			if !slices.ContainsFunc(op.Parameters, func(p parameter) bool { return p.In == "query" && p.Name == name }) {
				return fmt.Errorf("the parameter %s is not documented", name)
			}
		}
		status := strconv.Itoa(r.StatusCode)
		if r.StatusCode >= http.StatusBadRequest {
			status = "default"
		}
		response, ok := op.Responses[status]
		media := r.Header.Get("Content-Type")
		content, typed := response.Content[media]
		if !ok || typed != (media != "") {
			return fmt.Errorf("a reply of %s with type %q is not documented", status, media)
		}
		if media != echo.MIMEApplicationJSON {
			return nil
		}
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return err
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		return d.validate(content.Schema, body)
	}
	return errors.New("the route is not documented")
}

func TestDocumentAndManualHaveEveryRoute(t *testing.T) {
	t.Parallel()
	h := newHost(t, "")
	manual := string(must(os.ReadFile("../docs/rest.md"))(t))

	var routed, documented, open []string
	router, ok := api.New(api.Options{}).(*echo.Echo)
	require.True(t, ok)
	for _, r := range router.Routes() {
		routed = append(routed, r.Method+" "+regexp.MustCompile(`:(\w+)`).ReplaceAllString(strings.NewReplacer("/api", "", "*", "{path}").Replace(r.Path), "{$1}"))
	}
	for path, operations := range readDocument(h).Paths {
		for method, op := range operations {
			method = strings.ToUpper(method)
			name := method + " " + path
			documented = append(documented, name)
			assert.True(t, strings.Contains(manual, "`"+name+"`"), "docs/rest.md lacks %s", name)
			if len(op.Security) == 0 {
				open = append(open, name)
				continue
			}
			for _, credentials := range []string{"", "Bearer ", "Bearer " + token + "x", "Basic " + token} {
				got := h.send(method, "/api"+placeholder.ReplaceAllString(path, "x"), "{}", "Authorization", credentials)
				assert.Equal(t, http.StatusUnauthorized, got.StatusCode, "%s with %q", name, credentials)
			}
		}
	}
	assert.ElementsMatch(t, routed, documented)
	assert.ElementsMatch(t, []string{"GET /health", "GET /health/ready", "GET /sign-in", "POST /session", "GET /oidc", "GET /oidc/start", "GET /oidc/callback"}, open)
}
