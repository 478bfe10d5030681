// Package ui serves the dashboard. Its bundle is committed in dist, so that building Trellis needs only Go.
package ui

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"net/http"
	"path"
	"strings"
	"time"

	"github.com/klauspost/compress/gzhttp"
)

//go:embed dist
var bundle embed.FS

// policy lets scripts come only from this server's files, and nothing from elsewhere.
// Inline styles are allowed, for dialogs and for the elements of plugins.
const policy = "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; " +
	"font-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"

// Handler serves the dashboard's files, and its page at every other path, where the page finds its own way.
func Handler() http.Handler { return gzhttp.GzipHandler(http.HandlerFunc(serve)) }

func serve(w http.ResponseWriter, r *http.Request) {
	h := w.Header()
	h.Set("Content-Security-Policy", policy)
	h.Set("Cross-Origin-Opener-Policy", "same-origin")
	h.Set("Cross-Origin-Resource-Policy", "same-origin")
	h.Set("Permissions-Policy", "camera=(), geolocation=(), microphone=()")
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Cache-Control", "no-cache")
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		h.Set("Allow", "GET, HEAD")
		http.Error(w, "This is the dashboard. The API is under /api.", http.StatusMethodNotAllowed)
		return
	}

	name := path.Clean("/" + r.URL.Path)
	content, err := bundle.ReadFile("dist" + name)
	switch hashed := strings.HasPrefix(name, "/assets/"); {
	case hashed && err == nil:
		h.Set("Cache-Control", "public, max-age=31536000, immutable")
	case !hashed && err != nil:
		name = "/index.html"
		content, err = bundle.ReadFile("dist" + name)
	}
	if err != nil {
		http.NotFound(w, r)
		return
	}
	h.Set("ETag", fmt.Sprintf(`W/"%x"`, sha256.Sum256(content)))
	http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(content))
}
