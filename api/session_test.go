package api_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/api"
	"github.com/trellis-flow/trellis/internal/view"
)

const keyHeader = "Trellis-Session-Key"

// browser is what one keeps of a session.
type browser struct {
	cookie *http.Cookie
	key    string
}

// headers are those of the dashboard's requests, followed by any others.
func (b browser) headers(more ...string) []string {
	return append([]string{"Authorization", "", "Cookie", b.cookie.Name + "=" + b.cookie.Value, keyHeader, b.key, "Sec-Fetch-Site", "same-origin"}, more...)
}

// arrive takes the session from the redirect that ends a sign-in.
func arrive(t *testing.T, got reply) browser {
	t.Helper()
	key, ok := strings.CutPrefix(got.Header.Get("Location"), "/#key=")
	require.True(t, ok, "the browser is sent to %s", got.Header.Get("Location"))
	cookies := got.Cookies()
	return browser{cookies[len(cookies)-1], key}
}

func (h *host) signIn(secret string) browser {
	h.t.Helper()
	return arrive(h.t, h.send("GET", api.SignInURL("", secret), "", "Authorization", ""))
}

func (h *host) admits(b browser) bool {
	return h.send("GET", "/api/session", "", b.headers()...).StatusCode == http.StatusNoContent
}

func TestASessionIsSharedAndSigningOutEndsItEverywhere(t *testing.T) {
	t.Parallel()
	a, b := twoHosts(t, "")
	one := a.signIn(token)
	assert.True(t, one.cookie.HttpOnly)
	assert.Equal(t, http.SameSiteStrictMode, one.cookie.SameSite)
	posted := a.send("POST", "/api/session", `{"token":"`+token+`"}`, "Authorization", "")
	require.Equal(t, 204, posted.StatusCode)
	other := browser{posted.Cookies()[0], posted.Header.Get(keyHeader)}

	a.stop()
	a.start()
	assert.True(t, a.admits(one), "a session outlives a restart")
	stream := b.open("GET", "/api/events", nil, one.headers()...)
	require.Equal(t, 200, stream.StatusCode)

	out := a.send("DELETE", "/api/session", "", one.headers(keyHeader, "")...)
	require.Equal(t, 204, out.StatusCode)
	assert.Negative(t, out.Cookies()[0].MaxAge)
	assert.False(t, a.admits(one))
	must(io.ReadAll(stream.Body))(t)
	assert.False(t, b.admits(one))
	assert.True(t, b.admits(other))

	replaced := b.signIn(token)
	next := arrive(t, b.send("GET", api.SignInURL("", token), "", replaced.headers()...))
	assert.True(t, b.admits(next))
	assert.False(t, b.admits(replaced), "its browser can no longer sign out of it")

	assert.Contains(t, a.log.String(), "/api/sign-in")
	for _, secret := range []string{token, one.cookie.Value, one.key} {
		assert.NotContains(t, a.log.String(), secret)
	}
}

func TestACookieAloneOnlyReads(t *testing.T) {
	t.Parallel()
	h := newHost(t, "")
	b, another := h.signIn(token), h.signIn(token)
	for _, c := range []struct {
		why, method string
		headers     []string
		status      int
	}{
		{"with no key", "GET", b.headers(keyHeader, ""), 200},
		{"with no key", "POST", b.headers(keyHeader, "", "Origin", h.url), 403},
		{"with another session's key", "POST", b.headers(keyHeader, another.key), 401},
		{"with the cookie as the key", "POST", b.headers(keyHeader, b.cookie.Value), 401},
		{"with the cookie as a token", "GET", bearer(b.cookie.Value), 401},
		{"with the key as the cookie", "GET", b.headers("Cookie", b.cookie.Name+"="+b.key), 401},
		{"from another port's page", "GET", b.headers("Sec-Fetch-Site", "same-site"), 403},
		{"with no word of its page", "POST", b.headers("Sec-Fetch-Site", ""), 403},
		{"with its key among others", "POST", b.headers(keyHeader, another.key+" "+b.key), 201},
	} {
		assert.Equal(t, c.status, h.send(c.method, "/api/tokens", `{"name": "ana", "role": "admin"}`, c.headers...).StatusCode, "%s %s", c.method, c.why)
	}
	assert.Equal(t, 401, h.send("POST", "/api/session", `{"token": "`+b.cookie.Value+`"}`, b.headers()...).StatusCode, "a session begets no other")
}

func TestAWrongLinkLeadsToTheSignInScreen(t *testing.T) {
	t.Parallel()
	h := newHost(t, "")
	for path, reason := range map[string]string{api.SignInURL("", "<guess>"): "unauthorized", "/api/sign-in": "unauthorized", "/api/oidc/start": "no_oidc"} {
		got := h.send("GET", path, "", "Authorization", "")
		assert.Equal(t, http.StatusSeeOther, got.StatusCode, path)
		assert.Equal(t, "/?refused="+reason, got.Header.Get("Location"), path)
		assert.Empty(t, got.Cookies(), path)
	}
}

func TestGuessesAreThrottledAndLockOutOnlyWhatCouldBeGuessed(t *testing.T) {
	t.Parallel()
	h := newHost(t, "")
	named, deleted, signedIn := h.addToken("ana", view.RoleViewer), h.addToken("bo", view.RoleViewer), h.signIn(token)
	require.NoError(t, h.DeleteToken(h.ctx, "bo"))
	for range 200 {
		require.Equal(t, 401, h.send("GET", "/api/caller", "", bearer(deleted)...).StatusCode, "a script with a stale token guesses nothing")
	}
	require.Equal(t, 200, h.send("GET", "/api/caller", "").StatusCode)

	for way, try := range map[string]func(guess string) reply{
		"the API": func(guess string) reply { return h.send("GET", "/api/caller", "", bearer(guess)...) },
		"metrics": func(guess string) reply { return h.send("GET", "/api/metrics", "", bearer(guess)...) },
		"no route": func(guess string) reply {
			return h.send("GET", "/api/nothing", "", append(bearer(guess), "X-Forwarded-For", guess)...)
		},
		"signing in": func(guess string) reply { return h.send("POST", "/api/session", `{"token": "`+guess+`"}`) },
	} {
		var got reply
		for i := 0; i == 0 || got.StatusCode == http.StatusUnauthorized; i++ {
			require.Less(t, i, 100, way)
			got = try(fmt.Sprint(way, i))
		}
		assert.Equal(t, 429, got.StatusCode, way)
		assert.Contains(t, got.text, `"code":"throttled"`, way)
		assert.Positive(t, must(strconv.Atoi(got.Header.Get("Retry-After")))(t), way)
	}
	// The throttle lets one through now and then, which a guess takes.
	h.eventually("the host's own token, which is short, to be refused like a guess", func() bool {
		h.send("POST", "/api/session", `{"token": "guess"}`)
		return h.send("GET", api.SignInURL("", token), "").Header.Get("Location") == "/?refused=throttled"
	})
	assert.Equal(t, 200, h.send("GET", "/api/caller", "", bearer(named)...).StatusCode)
	assert.True(t, h.admits(signedIn))
	assert.True(t, h.admits(h.signIn(named)))
}

func TestWithoutTheStoreOnlyTheHostsOwnTokenWorks(t *testing.T) {
	t.Parallel()
	h := newHost(t, "")
	named, signedIn := h.addToken("ana", view.RoleViewer), h.signIn(token)
	stream := h.open("GET", "/api/events", nil, bearer(named)...)
	require.NoError(t, os.Rename(h.blobs(), h.blobs()+".away"))

	must(io.ReadAll(stream.Body))(t)
	for _, headers := range [][]string{bearer(named), signedIn.headers()} {
		got := h.send("GET", "/api/caller", "", headers...)
		assert.Equal(t, 503, got.StatusCode)
		assert.Contains(t, got.text, "its directory is gone")
		assert.NotContains(t, got.text, h.blobs())
	}
	assert.Equal(t, "/?refused=unavailable", h.send("GET", api.SignInURL("", token), "").Header.Get("Location"))
	assert.Equal(t, view.Admin, must(h.Caller(h.ctx))(t))

	require.NoError(t, os.Rename(h.blobs()+".away", h.blobs()))
	assert.True(t, h.admits(signedIn))
}
