package backup

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis"
	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/graph/agent"
	"github.com/trellis-flow/trellis/internal/cli/apiclient"
	"github.com/trellis-flow/trellis/internal/testkit/faketest"
	"github.com/trellis-flow/trellis/internal/testkit/hosttest"
	"github.com/trellis-flow/trellis/internal/testkit/temporaltest"
	"github.com/trellis-flow/trellis/internal/view"
)

func TestMain(m *testing.M) {
	faketest.Main()
	os.Exit(m.Run())
}

func TestADataDirectoryIsRestoredElsewhere(t *testing.T) {
	t.Parallel()
	temporaltest.CLIPath(t) // which the hosts run
	s, here, there := newScene(t), t.TempDir(), t.TempDir()

	h := s.serve(trellis.Config{Data: filepath.Join(here, ".trellis")})
	s.begin(h)
	require.NoError(t, h.Close())
	sh(t, here, manual(t, "tar -czf backup.tar.gz"))

	require.NoError(t, os.Rename(filepath.Join(here, "backup.tar.gz"), filepath.Join(there, "backup.tar.gz")))
	require.NoError(t, os.RemoveAll(here))

	sh(t, there, manual(t, "tar -xzf backup.tar.gz"))
	s.finish(s.serve(trellis.Config{Data: filepath.Join(there, ".trellis")}))
}

// manual returns the one block of commands in the manual that contains some text.
func manual(t *testing.T, text string) string {
	t.Helper()
	page, err := os.ReadFile(filepath.Join(hosttest.Root(), "docs", "deployment.md"))
	require.NoError(t, err)
	var found []string
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(string(page), -1) {
		if strings.Contains(block[1], text) {
			found = append(found, block[1])
		}
	}
	require.Len(t, found, 1, "blocks with %q", text)
	return found[0]
}

func sh(t *testing.T, dir, script string, variables ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "sh", "-euc", script)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), variables...)
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s%s", script, out)
}

// The input is large enough to be kept as a blob.
var input = strings.Repeat("brief ", 5000)

var article = graph.New("article", graph.Node(func(ctx context.Context, brief string) (string, error) {
	draft, err := agent.Run(ctx, agent.Spec{}, "Write it.")
	if err != nil {
		return "", err
	}
	if brief != input {
		return "", errors.New("the input has changed")
	}
	title, err := graph.Ask[string](ctx, "Which title?")
	return title + ": " + draft.Text, err
}, graph.Start(), graph.Name("write")))

// scene is a run that waits at a question after a session, and what was seen of it before the backup.
type scene struct {
	t     *testing.T
	agent *faketest.Agent
	run   string
	// token is a named one, which is kept in the blob store.
	token  string
	before record
}

// record is what a restore must bring back of the session.
type record struct {
	Transcript []view.Chunk
	Sessions   []view.Session
	Costs      []view.CostRow
}

type host struct {
	*trellis.Server
	*hosttest.Client
	url string
}

func newScene(t *testing.T) *scene {
	return &scene{t: t, agent: faketest.New(t, `reply = [{ steps = [{ cost = 1.25 }, { tokens = [700, 80] }], say = "A draft." }]`)}
}

func (s *scene) serve(c trellis.Config, settings ...string) host {
	t := s.t
	t.Helper()
	c.File, c.Listen, c.Log = filepath.Join(t.TempDir(), "trellis.toml"), "127.0.0.1:0", new(zerolog.New(os.Stderr).Level(zerolog.ErrorLevel))
	require.NoError(t, os.WriteFile(c.File, []byte(strings.Join(append(settings, s.agent.Settings()), "\n")), 0o600))
	server, err := trellis.New(c)
	require.NoError(t, err)
	t.Cleanup(func() { _ = server.Close() })
	require.NoError(t, server.Register(article))
	go func() { _ = server.Serve(context.WithoutCancel(t.Context())) }() // Ready returns its error
	info, err := server.Ready(t.Context())
	require.NoError(t, err)
	return host{server, (&hosttest.Client{API: apiclient.New(info.URL, info.Token)}).For(t), info.URL}
}

func (s *scene) begin(h host) {
	t := s.t
	token, err := h.API.AddToken(t.Context(), view.TokenSpec{Name: "editor", Role: view.RoleOperator})
	require.NoError(t, err)
	run, err := h.API.Submit(t.Context(), "article", view.Submission{Input: []byte(`"` + input + `"`), Workspace: t.TempDir()})
	require.NoError(t, err)
	s.token, s.run = token.Token, run.ID
	h.Questions(s.run, 1)

	s.before = s.read(h)
	require.Contains(t, s.before.texts(), "A draft.")
	require.Len(t, s.before.Sessions, 1)
	require.Equal(t, &view.Usage{InputTokens: 700, OutputTokens: 80}, s.before.Sessions[0].Usage)
	require.Len(t, s.before.Costs, 1)
	require.Equal(t, view.CostSum{CostUSD: 1.25, Sessions: 1}, s.before.Costs[0].CostSum)
}

// finish finds the question in the inbox, which needs Temporal's lists, and answers it with the token from before.
func (s *scene) finish(h host) {
	t := s.t
	require.Equal(t, s.before, s.read(h), "after the restore")
	editor := (&hosttest.Client{API: apiclient.New(h.url, s.token)}).For(t)
	var inbox []view.Request
	editor.Until("the inbox has the question", func() bool {
		var err error
		inbox, err = editor.API.AllRequests(t.Context(), "")
		require.NoError(t, err)
		return len(inbox) > 0
	})
	editor.Answer(inbox[0], "Dawn")
	require.Equal(t, `"Dawn: A draft."`, h.Output(s.run))
	require.Len(t, s.agent.Seen(), 1, "prompts that were paid for")
	require.Equal(t, s.before, s.read(h), "after the run's end")
}

func (s *scene) read(h host) (r record) {
	t := s.t
	t.Helper()
	stream, err := h.API.Transcript(t.Context(), s.run, "t1", "", false)
	require.NoError(t, err)
	defer stream.Close()
	for chunk, err := stream.Next(); !errors.Is(err, io.EOF); chunk, err = stream.Next() {
		require.NoError(t, err)
		r.Transcript = append(r.Transcript, chunk)
	}
	manifest, err := h.API.Manifest(t.Context(), s.run)
	require.NoError(t, err)
	costs, err := h.API.Costs(t.Context(), view.CostQuery{By: []string{"run"}})
	require.NoError(t, err)
	r.Sessions, r.Costs = manifest.Sessions, costs.Rows
	return r
}

func (r record) texts() (all string) {
	for _, chunk := range r.Transcript {
		all += chunk.Text
	}
	return all
}
