package ui_test

import (
	"net/http"
	"net/http/httptest"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/ui"
)

func ask(t *testing.T, method, path string, header ...string) *httptest.ResponseRecorder {
	t.Helper()
	r, w := httptest.NewRequestWithContext(t.Context(), method, path, nil), httptest.NewRecorder()
	if len(header) > 0 {
		r.Header.Set(header[0], header[1])
	}
	ui.Handler().ServeHTTP(w, r)
	return w
}

func TestThePageIsAtEveryPathOfItsOwn(t *testing.T) {
	page := ask(t, http.MethodGet, "/").Body.String()
	require.Contains(t, page, "<title>Trellis</title>")
	for _, path := range []string{"/inbox", "/runs/v1.2.js", "/library/%E5%90%8D", "/assets", "/../ui.go"} {
		w := ask(t, http.MethodGet, path)
		assert.Equal(t, page, w.Body.String(), path)
		assert.Equal(t, "text/html; charset=utf-8", w.Header().Get("Content-Type"), path)
		assert.Equal(t, "no-cache", w.Header().Get("Cache-Control"), path)
		assert.Contains(t, w.Header().Get("Content-Security-Policy"), "default-src 'none'; script-src 'self';", path)
	}
	etag := ask(t, http.MethodGet, "/").Header().Get("ETag")
	assert.Equal(t, http.StatusNotModified, ask(t, http.MethodGet, "/", "If-None-Match", etag).Code)
	assert.Equal(t, http.StatusMethodNotAllowed, ask(t, http.MethodPost, "/runs").Code)
}

func TestAssetsAreCachedForGood(t *testing.T) {
	assets := regexp.MustCompile(`/assets/[^"]+`).FindAllString(ask(t, http.MethodGet, "/").Body.String(), -1)
	require.NotEmpty(t, assets)
	for _, path := range assets {
		w := ask(t, http.MethodGet, path, "Accept-Encoding", "gzip")
		assert.Equal(t, http.StatusOK, w.Code, path)
		assert.Regexp(t, `^text/(javascript|css)`, w.Header().Get("Content-Type"), path)
		assert.Contains(t, w.Header().Get("Cache-Control"), "immutable", path)
		if w.Body.Len() > 1024 {
			assert.Equal(t, "gzip", w.Header().Get("Content-Encoding"), path)
		}
	}
	stale := ask(t, http.MethodGet, "/assets/index-of-an-older-release.js")
	assert.Equal(t, http.StatusNotFound, stale.Code)
	assert.NotContains(t, stale.Header().Get("Cache-Control"), "immutable")
}

func TestLicencesAreShipped(t *testing.T) {
	licences := ask(t, http.MethodGet, "/licenses.txt").Body.String()
	for _, name := range []string{"react-dom", "react-diff-view", "diff-match-patch"} {
		assert.Contains(t, licences, "## "+name)
	}
}
