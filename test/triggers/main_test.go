package triggers

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/internal/testkit/faketest"
	"github.com/trellis-flow/trellis/internal/testkit/hosttest"
	"github.com/trellis-flow/trellis/internal/view"
)

const (
	hookSecret = "the-secret-of-the-hook"
	// signingKey is base64.
	signingKey = "whsec_c2lnbmluZy1rZXktb2YtdGhlLXRlc3Rz"
	token      = "ghp_Zq81xW7vLk20PmNc5RtY9bHs"
	// secrets is a table of the settings, which names the three.
	secrets = "[secrets]\nHOOK.env = 'TEST_HOOK'\nSIGN.env = 'TEST_SIGN'\nTOKEN.env = 'TEST_TOKEN'\n"
)

// zones is where hosts and Temporal servers look for time zones first.
var zones string

func TestMain(m *testing.M) {
	faketest.Main()
	var err error
	zones, err = os.MkdirTemp("", "zones-")
	if errors.Join(err, os.Setenv("ZONEINFO", zones), os.Setenv("TEST_HOOK", hookSecret), os.Setenv("TEST_SIGN", signingKey), os.Setenv("TEST_TOKEN", token)) != nil {
		os.Exit(1)
	}
	defer os.RemoveAll(zones)
	m.Run()
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		require.NoError(t, err)
		return value
	}
}

func write(t *testing.T, dir, name, text string) {
	t.Helper()
	require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
}

// target names a workflow of testdata/flows.
func target(name string) string {
	return filepath.Join(hosttest.Root(), "test", "triggers", "testdata", "flows") + ":" + name
}

func allRuns(t *testing.T, c *hosttest.Client, workflow string) []view.Run {
	t.Helper()
	return must(c.API.AllRuns(t.Context(), view.RunQuery{Workflow: workflow}, 0))(t).Runs
}

func single[In, Out any](name string, body func(context.Context, In) (Out, error), parts ...graph.Part) *graph.Workflow {
	return graph.New(name, append(parts, graph.Node(body, graph.Name("only"), graph.Start(), graph.Retries(0)))...)
}

func echo(parts ...graph.Part) *graph.Workflow {
	return single("echo", func(_ context.Context, n int) (int, error) { return n, nil }, parts...)
}

// asking fails unless it is answered with yes.
func asking(parts ...graph.Part) *graph.Workflow {
	return single("asking", func(ctx context.Context, prompt string) (string, error) {
		if yes, err := graph.Ask[bool](ctx, prompt); err != nil || !yes {
			return "", errors.Join(err, errors.New("it was refused"))
		}
		return "done", nil
	}, parts...)
}
