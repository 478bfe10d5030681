package compat

import (
	"archive/zip"
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis"
	"github.com/trellis-flow/trellis/internal/cli/apiclient"
	"github.com/trellis-flow/trellis/internal/testkit/hosttest"
	"github.com/trellis-flow/trellis/internal/testkit/temporaltest"
)

// host runs a Temporal of its own on a data directory.
type host struct {
	*hosttest.Client
	server *trellis.Server
	info   trellis.Info
	data   string
}

func start(t *testing.T, data, settings string) (*host, error) {
	t.Helper()
	temporaltest.CLIPath(t) // which the host runs
	file := filepath.Join(t.TempDir(), "trellis.toml")
	require.NoError(t, os.WriteFile(file, []byte(settings), 0o600))
	log := zerolog.New(os.Stderr).Level(zerolog.ErrorLevel)
	server, err := trellis.New(trellis.Config{File: file, Data: data, Listen: "127.0.0.1:0", Log: &log})
	require.NoError(t, err)
	t.Cleanup(func() { _ = server.Close() })
	if err := server.Register(review, trellis.InPool("desk", 1)); err != nil {
		return nil, err
	}
	if err := errors.Join(server.Register(errand), server.Register(notes)); err != nil {
		return nil, err
	}
	go func() { _ = server.Serve(context.WithoutCancel(t.Context())) }() // Ready returns its error
	info, err := server.Ready(t.Context())
	return &host{(&hosttest.Client{API: apiclient.New(info.URL, info.Token)}).For(t), server, info, data}, err
}

func serve(t *testing.T, data, settings string) *host {
	t.Helper()
	h, err := start(t, data, settings)
	require.NoError(t, err)
	return h
}

// in returns the host for a subtest.
func (h *host) in(t *testing.T) *host { return &host{h.For(t), h.server, h.info, h.data} }

func (h *host) temporalCLI(t *testing.T, args ...string) string {
	t.Helper()
	temporal := temporaltest.Env{Address: h.info.Temporal, Namespace: h.info.Namespace}
	return temporal.CLI(t, args...)
}

// replayOwn replays a history that a release has begun and this version has gone on with.
func (h *host) replayOwn(t *testing.T, id string) {
	t.Helper()
	path := filepath.Join(h.data, id+".json") // beside the blobs
	require.NoError(t, os.WriteFile(path, []byte(h.temporalCLI(t, "workflow", "show", "-w", id, "-o", "json")), 0o600))
	require.NoError(t, replay(t, path))
}

// recordings returns the path of a file in each release's directory.
func recordings(t *testing.T, name string) []string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join("testdata", "*", name))
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	return paths
}

func unpack(t *testing.T, archive string) (dir string) {
	t.Helper()
	files, err := zip.OpenReader(archive)
	require.NoError(t, err)
	defer files.Close()
	dir = filepath.Join(t.TempDir(), "unpacked")
	require.NoError(t, os.CopyFS(dir, files))
	return dir
}
