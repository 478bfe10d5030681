package trellis

import (
	"encoding/json"
	"net/http"

	"github.com/trellis-flow/trellis/internal/view"
)

// route returns all that a host serves over HTTP. Of the API, a worker keeps only the probes.
func (s *Server) route(api http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch path := r.URL.Path; {
		case !s.worker || path == "/api/health" || path == "/api/health/ready":
			api.ServeHTTP(w, r)
		default:
			refuse(w, view.Errorf(view.CodeNotFound, "this host is a worker, which has no API; name a host that runs `trellis serve` with --server URL"))
		}
	})
}

func refuse(w http.ResponseWriter, e *view.Error) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(e.Code.Status())
	_ = json.NewEncoder(w).Encode(e) //nolint:errchkjson // the caller has gone
}
