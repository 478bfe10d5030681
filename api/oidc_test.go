package api_test

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/oauth2-proxy/mockoidc"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/view"
)

// publicURL is only ever named in requests to the hosts, as a proxy would name it.
const publicURL = "https://trellis.example"

// newProvider returns a provider on loopback, and the settings of a host that uses it.
func newProvider(t *testing.T) (*mockoidc.MockOIDC, string) {
	m := must(mockoidc.NewServer(nil))(t)
	require.NoError(t, m.Start(must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))(t), nil))
	t.Cleanup(func() { _ = m.Shutdown() })
	secret := filepath.Join(t.TempDir(), "secret")
	require.NoError(t, os.WriteFile(secret, []byte(m.ClientSecret), 0o600))
	return m, fmt.Sprintf(`public_url = %q
[secrets]
sso = { file = %q }
[oidc]
issuer = %q
client_id = %q
client_secret = "sso"
[oidc.roles]
viewer = ["group:staff"]
answerer = ["Kim@example.com"]
operator = ["group:ops"]
`, publicURL, secret, m.Issuer(), m.ClientID)
}

func user(address string, groups ...string) *mockoidc.MockUser {
	return &mockoidc.MockUser{Subject: "1", Email: address, EmailVerified: true, PreferredUsername: "admin", Groups: groups}
}

// callback is a browser on its way back from the provider.
type callback struct {
	query  url.Values
	cookie string
}

// visitProvider begins single sign-on at h. A change, in pairs, is made to the query that the provider gets.
func (h *host) visitProvider(m *mockoidc.MockOIDC, who mockoidc.User, change ...string) callback {
	t := h.t
	t.Helper()
	start := h.send("GET", "/api/oidc/start", "", "Host", "trellis.example", "X-Forwarded-Proto", "https")
	there := must(start.Location())(t)
	require.Equal(t, m.Addr(), "http://"+there.Host)
	cookie, query := start.Cookies()[0], there.Query()
	assert.True(t, cookie.Secure && cookie.HttpOnly)
	assert.Equal(t, "S256", query.Get("code_challenge_method"))
	for i := 0; i < len(change); i += 2 {
		query.Set(change[i], change[i+1])
	}
	there.RawQuery = query.Encode()

	m.QueueUser(who)
	sent := must(http.DefaultTransport.RoundTrip(must(http.NewRequestWithContext(h.ctx, http.MethodGet, there.String(), nil))(t)))(t)
	defer sent.Body.Close()
	back := must(sent.Location())(t)
	require.True(t, strings.HasPrefix(back.String(), publicURL+"/api/oidc/callback?"), back)
	return callback{back.Query(), cookie.Name + "=" + cookie.Value}
}

func (h *host) finish(c callback) reply {
	return h.send("GET", "/api/oidc/callback?"+c.query.Encode(), "", "Authorization", "", "Host", "trellis.example", "Cookie", c.cookie)
}

func (h *host) callerOf(b browser) (who view.Caller) {
	require.NoError(h.t, json.Unmarshal([]byte(h.send("GET", "/api/caller", "", b.headers()...).text), &who))
	return who
}

func TestSingleSignOnThroughTwoHosts(t *testing.T) {
	t.Parallel()
	m, settings := newProvider(t)
	a, b := twoHosts(t, settings)
	assert.JSONEq(t, `{"url": "`+publicURL+`/api/oidc/start"}`, a.send("GET", "/api/oidc", "").text)

	kim := arrive(t, b.finish(a.visitProvider(m, user("KIM@example.com", "staff"))))
	assert.Equal(t, view.Caller{Name: "kim@example.com", Role: view.RoleAnswerer}, a.callerOf(kim))
	bo := arrive(t, a.finish(b.visitProvider(m, user("bo@example.com", "other", "ops", "staff", "more"))))
	assert.Equal(t, view.Caller{Name: "bo@example.com", Role: view.RoleOperator}, b.callerOf(bo))
	assert.Equal(t, 403, a.send("GET", "/api/tokens", "", bo.headers()...).StatusCode)

	restart := func(pairs ...string) {
		a.stop()
		file := filepath.Join(a.dir, "trellis.toml")
		require.NoError(t, os.WriteFile(file, []byte(strings.NewReplacer(pairs...).Replace(string(must(os.ReadFile(file))(t)))), 0o600))
		a.start()
	}
	require.NoError(t, m.Shutdown())
	restart(`viewer = ["group:staff"]`, "", `answerer = ["Kim@example.com"]`, "", "operator =", "admin =")
	assert.Equal(t, view.RoleAdmin, a.callerOf(bo).Role, "a session has the role that the settings give now")
	assert.False(t, a.admits(kim))
	assert.Equal(t, "/?refused=provider", a.send("GET", "/api/oidc/start", "").Header.Get("Location"))

	restart(m.ClientID, "another-client")
	assert.False(t, a.admits(bo))
}

func TestSingleSignOnRefuses(t *testing.T) {
	t.Parallel()
	m, settings := newProvider(t)
	h, kim := newHost(t, settings), user("kim@example.com")
	changed := func(change func(*callback)) callback {
		c := h.visitProvider(m, kim)
		change(&c)
		return c
	}
	for _, c := range []struct {
		what           string
		back           callback
		reason, logged string
	}{
		{"another state", changed(func(c *callback) { c.query.Set("state", "x") }), "expired", "the state is not"},
		{"no cookie and no state", changed(func(c *callback) { c.cookie, c.query["state"] = "", nil }), "expired", "the state is not"},
		{"another nonce", h.visitProvider(m, kim, "nonce", "x"), "provider", "nonce is not"},
		{"another challenge", h.visitProvider(m, kim, "code_challenge", "x"), "expired", "Invalid code verifier"},
		{"no ID token", h.visitProvider(m, kim, "scope", "email"), "provider", "checking the ID token"},
		{"a replay", changed(func(c *callback) { arrive(t, h.finish(*c)) }), "expired", "Invalid code:"},
		{"a refusal", changed(func(c *callback) { c.query.Set("error", "access_denied") }), "denied", "access_denied"},
		{"an unverified address", h.visitProvider(m, &mockoidc.MockUser{Subject: "1", Email: kim.Email, Groups: []string{"ops"}}), "unverified", "does not say that it has verified"},
		{"a Kelvin sign for K", h.visitProvider(m, user("\u212aim@example.com")), "unverified", "not a plain e-mail address"},
		{"a token's name", h.visitProvider(m, user("admin", "ops")), "unverified", "not a plain e-mail address"},
		{"no role", h.visitProvider(m, user("eve@example.com", "Ops", "kim@example.com")), "no_role", "neither eve@example.com nor"},
	} {
		before := len(h.log.String())
		got := h.finish(c.back)
		assert.Equal(t, "/?refused="+c.reason, got.Header.Get("Location"), c.what)
		assert.Contains(t, h.log.String()[before:], c.logged, c.what)
		require.Len(t, got.Cookies(), 1, c.what)
		assert.Negative(t, got.Cookies()[0].MaxAge, c.what)
	}
	assert.NotContains(t, h.log.String(), m.ClientSecret)
}

// thinUser is in an ID token by subject only, as at some providers.
type thinUser struct {
	*mockoidc.MockUser
	details string
}

func (u thinUser) Userinfo([]string) ([]byte, error) { return []byte(u.details), nil }

func TestWhatAnIDTokenLacksIsAskedFor(t *testing.T) {
	t.Parallel()
	m, settings := newProvider(t)
	h := newHost(t, settings)
	finish := func(inToken, details string) reply {
		return h.finish(h.visitProvider(m, thinUser{&mockoidc.MockUser{Subject: "1", Email: inToken}, details}))
	}
	const bo = `"email": "bo@example.com", "email_verified": "true", "groups": "ops"}`
	assert.Equal(t, view.Caller{Name: "bo@example.com", Role: view.RoleOperator}, h.callerOf(arrive(t, finish("", `{"sub": "1", `+bo))))
	assert.Equal(t, "/?refused=provider", finish("", `{"sub": "2", `+bo).Header.Get("Location"))
	assert.Equal(t, "/?refused=unverified", finish("kim@example.com", `{"sub": "1", "email_verified": true}`).Header.Get("Location"))
}
