package apiclient

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/view"
)

func TestAServerThatIgnoresReplaceIsAskedByName(t *testing.T) {
	const refusal = `{"error":"a workflow called grüße is already registered, from /a.go:Workflow; reload it, remove it, or give this one another name","code":"conflict"}`
	released := http.NewServeMux()
	released.HandleFunc("POST /api/workflows", func(w http.ResponseWriter, _ *http.Request) { http.Error(w, refusal, http.StatusConflict) })
	released.HandleFunc("PUT /api/workflows/grüße", func(w http.ResponseWriter, r *http.Request) { _, _ = io.Copy(w, r.Body) })
	server := httptest.NewServer(released)
	defer server.Close()

	w, err := New(server.URL, "").AddOrReplaceWorkflow(t.Context(), view.Registration{Target: "/b.go:Workflow"})
	require.NoError(t, err)
	require.Equal(t, "/b.go:Workflow", w.Target)
}
