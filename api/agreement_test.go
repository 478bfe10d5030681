package api_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/testkit/faketest"
)

// Every route is sent a good request, and then that request with each field and parameter changed in turn.
// Its handler must refuse as malformed exactly those that the document does not allow. They check that before they look for the run.
func TestHandlersRefuseWhatTheDocumentDoes(t *testing.T) {
	t.Parallel()
	h := newHost(t, "", echoFlow())
	doc := readDocument(h)
	// These have a meaning beyond their form, and so are only given a string that the host knows.
	known := map[string]string{"token": token, "target": "./absent.go", "workspace": faketest.Repository(t, nil), "page_token": "", "after": "", "path": "/absent", "pool": ""}
	known["since"], known["until"], known["timezone"] = "2026-03-01", "2026-03-01T09:00:00Z", "Europe/Berlin"
	good := map[string]any{"input": 1, "value": 1, "key": "k", "text": "x", "say": "x", "run": "absent", "node": "echo", "index": 0, "capacity": 1, "title": "x", "token": token, "target": known["target"]}
	good["name"], good["role"], good["workflow"], good["every"] = "ana", "viewer", "echo", "24h"
	good["older_than"] = "30d"
	good["workspace"] = known["workspace"] // the default is in this project's repository, which must get no worktree
	values := []any{
		nil, true, -1, 0, 1.5, 2000, []any{}, map[string]any{}, "", "x", "a b", "30s", "1h2.5m", "-1s", "done", "paused", "waiting",
		strings.Repeat("a", 128), strings.Repeat("a", 129), strings.Repeat("é", 500), strings.Repeat("é", 501),
	}
	valuesOf := func(name string) []any {
		text, special := known[name]
		if !special {
			return values
		}
		return append(slices.DeleteFunc(slices.Clone(values), func(v any) bool { s, _ := v.(string); return s != "" }), text)
	}

	for path, operations := range doc.Paths {
		for method, op := range operations {
			// A plugin has its own rules; events are endless and the sign-in link redirects, whatever is sent.
			if strings.Contains(path, "{path}") || path == "/events" || path == "/sign-in" {
				continue
			}
			name := map[string]string{"submitRun": "echo"}[op.OperationID]
			target := "/api" + strings.NewReplacer("{id}", "absent", "{task}", "t1", "{name}", cmp.Or(name, "other"), "{workflow}", "other").Replace(path)
			agree := func(query url.Values, body string, allowed bool) {
				got := h.send(strings.ToUpper(method), target+"?"+query.Encode(), body)
				malformed := slices.Contains([]int{http.StatusBadRequest, http.StatusUnauthorized, http.StatusUnprocessableEntity}, got.StatusCode) &&
					!strings.Contains(got.text, "absent.go") && !strings.Contains(got.text, `"invalid_input"`) &&
					!strings.Contains(got.text, " bytes") // which a schema cannot count
				assert.Equal(t, allowed, !malformed, "%s ?%.40s %.80s: %d %.200s", op.OperationID, query.Encode(), body, got.StatusCode, got.text)
				assert.Less(t, got.StatusCode, http.StatusInternalServerError, got.text)
			}

			query, body := url.Values{}, ""
			for _, p := range op.Parameters {
				if p.In == "query" && p.Required {
					query.Set(p.Name, known[p.Name])
				}
			}
			agree(nil, "", len(query) == 0 && (op.RequestBody == nil || !op.RequestBody.Required))
			if op.RequestBody != nil {
				schema := op.RequestBody.Content["application/json"].Schema
				fields := doc.Components.Schemas[strings.TrimPrefix(schema.Ref, "#/$defs/")].Properties
				base := maps.Clone(good)
				maps.DeleteFunc(base, func(name string, _ any) bool { return fields[name] == nil })
				try := func(change func(map[string]any)) {
					object := maps.Clone(base)
					change(object)
					text := must(json.Marshal(object))(t)
					agree(query, string(text), doc.validate(schema, text) == nil)
				}
				body = string(must(json.Marshal(base))(t))
				require.NoError(t, doc.validate(schema, []byte(body)), op.OperationID)
				try(func(object map[string]any) { object["unknown"] = 1 })
				if op.OperationID == "putSchedule" { // no schema can say what a cron expression or a zone is
					try(func(object map[string]any) { delete(object, "workflow") })
					continue
				}
				for name := range fields {
					try(func(object map[string]any) { delete(object, name) })
					for _, value := range valuesOf(name) {
						try(func(object map[string]any) { object[name] = value })
					}
				}
			}
			for _, p := range op.Parameters {
				schema := cmp.Or(p.Schema.Items, p.Schema)
				for _, value := range valuesOf(p.Name) {
					text := fmt.Sprint(value)
					if _, special := known[p.Name]; p.In != "query" || text == "" || special && text != known[p.Name] {
						continue // An empty parameter is an absent one.
					}
					if schema.Type == "string" {
						value = text
					} else if schema.Type == "boolean" && value == 0 {
						continue // Go's other spellings of a boolean are accepted, but not promised.
					}
					agree(url.Values{p.Name: {text}}, body, doc.validate(schema, must(json.Marshal(value))(t)) == nil)
				}
			}
		}
	}
}
