package api_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/view"
)

func TestUnknownQueryParametersAreLogged(t *testing.T) {
	t.Parallel()
	h := newHost(t, "")
	type line struct{ Level, Route, Parameter, Known, Message string }
	seen := 0
	// warnings makes a call, and returns what that adds to the log.
	warnings := func(target string, status int, headers ...string) (found []line) {
		require.Equal(t, status, h.send("GET", "/api"+target, "", headers...).StatusCode)
		for text := range strings.Lines(h.log.String()) {
			var l line
			if json.Unmarshal([]byte(text), &l) == nil && l.Level == "warn" && strings.Contains(l.Message, "query parameter") {
				found = append(found, l)
			}
		}
		found, seen = found[seen:], len(found)
		return found
	}

	assert.Empty(t, warnings("/runs?status=failed&limit=1", http.StatusOK))
	assert.Empty(t, warnings("/runs?state=failed", http.StatusUnauthorized, "Authorization", ""))
	got := warnings("/runs?state=a-private-value&limit=1", http.StatusOK)
	require.Len(t, got, 1)
	assert.Equal(t, []string{"GET /runs", "state"}, []string{got[0].Route, got[0].Parameter})
	assert.Contains(t, got[0].Known, "status, workflow")
	assert.Empty(t, warnings("/runs?state=again", http.StatusOK))
	assert.Len(t, warnings("/pools?state=1", http.StatusOK), 1, "another route")
	assert.Len(t, warnings("/agents?a=1;b=2", http.StatusOK), 1, "a query that does not parse")
	assert.Empty(t, warnings("/oidc/callback?iss=provider", http.StatusSeeOther), "a provider adds its own")
	assert.Empty(t, warnings("/plugins/absent/routes/x?mine=1", http.StatusNotFound), "a plugin has its own")

	named := must(h.AddToken(h.ctx, view.TokenSpec{Name: "ana", Role: view.RoleViewer}))(t).Token
	for _, name := range []string{token, named + "=1", "c0ffee4711c0ffee", "%1b%5b2Jwipe=1", "line%0Abreak=1", strings.Repeat("long", 1000)} {
		for _, l := range warnings("/workflows?"+name, http.StatusOK, "Authorization", "Bearer "+named) {
			assert.Empty(t, l.Parameter)
		}
	}
	for _, private := range []string{"a-private-value", token, named, "c0ffee", "wipe", "longlong"} {
		assert.NotContains(t, h.log.String(), private)
	}

	flood := 0
	for i := range 200 {
		flood += len(warnings(fmt.Sprintf("/health?a%c%c=1&b%[1]c%[2]c=1", 'a'+i/26, 'a'+i%26), http.StatusOK, "Authorization", ""))
	}
	assert.Equal(t, 10, flood)
	assert.Len(t, warnings("/runs?sort=1", http.StatusOK), 1, "a flood on one route silences no other")
}
