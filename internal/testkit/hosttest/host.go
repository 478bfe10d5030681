package hosttest

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	"github.com/rs/zerolog"

	"github.com/trellis-flow/trellis"
	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/internal/cli/apiclient"
	"github.com/trellis-flow/trellis/internal/testkit/temporaltest"
)

// Host is a host in this process, on a namespace of its own. It stops when its test ends.
type Host struct {
	*Client
	Server   *trellis.Server
	Info     trellis.Info
	Temporal *temporaltest.Env
	// Dir holds the settings file and the data directory, which is Dir/data.
	Dir string
}

// Start starts a host with the given text as its trellis.toml.
func Start(tb testing.TB, settings string, workflows ...*graph.Workflow) *Host {
	tb.Helper()
	return StartOn(tb, temporaltest.New(tb), settings, workflows...)
}

// StartOn is Start on a given namespace.
func StartOn(tb testing.TB, temporal *temporaltest.Env, settings string, workflows ...*graph.Workflow) *Host {
	tb.Helper()
	h := &Host{Client: &Client{tb: tb}, Temporal: temporal, Dir: tb.TempDir()}
	h.must(os.WriteFile(filepath.Join(h.Dir, "trellis.toml"), []byte(settings), 0o600))
	h.serve(workflows)
	return h
}

// Beside starts another host on the same namespace, with a data directory of its own. The settings must name the same blobs.
func (h *Host) Beside(settings string, workflows ...*graph.Workflow) *Host {
	h.tb.Helper()
	return StartOn(h.tb, h.Temporal, settings, workflows...)
}

// Restart stops the host, and starts another on its data with these workflows.
func (h *Host) Restart(workflows ...*graph.Workflow) {
	h.tb.Helper()
	h.must(h.Server.Close())
	h.serve(workflows)
}

func (h *Host) serve(workflows []*graph.Workflow) {
	h.tb.Helper()
	log := zerolog.New(os.Stderr).Level(zerolog.ErrorLevel).With().Str("test", h.tb.Name()).Logger()
	server, err := trellis.New(trellis.Config{
		File: filepath.Join(h.Dir, "trellis.toml"), Data: filepath.Join(h.Dir, "data"), Listen: "127.0.0.1:0",
		Temporal: h.Temporal.Address, Namespace: h.Temporal.Namespace, Log: &log,
	})
	h.must(err)
	h.tb.Cleanup(func() { _ = server.Close() })
	for _, wf := range workflows {
		h.must(server.Register(wf))
	}
	go func() { _ = server.Serve(context.WithoutCancel(h.tb.Context())) }() // Ready returns its error
	h.Server = server
	h.Info, err = server.Ready(h.tb.Context())
	h.must(err)
	h.API = apiclient.New(h.Info.URL, h.Info.Token)
}

// Add registers a workflow with the running host.
func (h *Host) Add(wf *graph.Workflow, options ...trellis.Option) {
	h.tb.Helper()
	h.must(h.Server.Add(h.tb.Context(), wf, options...))
}
