package cluster_test

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"

	"github.com/trellis-flow/trellis/internal/cli/apiclient"
	"github.com/trellis-flow/trellis/internal/datadir"
	"github.com/trellis-flow/trellis/internal/testkit/hosttest"
	"github.com/trellis-flow/trellis/internal/testkit/temporaltest"
	"github.com/trellis-flow/trellis/internal/view"
)

const (
	token        = "test-secret-token"
	metricsToken = "test-secret-metrics"

	script = `
[[reply]]
match = "^work"
steps = [{ run = "env > agent.env" }, { cost = 0.25 }]
say = "Done."

[[reply]]
match = "^wait"
steps = [{ say = "Before. " }, { log = "the agent waits" }, { wait = "go-on" }]
say = "After."
`
)

// cluster is hosts, each a process with a data directory of its own, on one namespace.
type cluster struct {
	t        *testing.T
	temporal *temporaltest.Env
	client   client.Client
	// dir is every host's working directory, and holds the flow program errand.
	dir string
	env []string
}

// newCluster takes the variables that name the blob store.
func newCluster(t *testing.T, env ...string) *cluster {
	c := &cluster{t: t, temporal: temporaltest.New(t), dir: t.TempDir(), env: env}
	c.client = c.temporal.Dial(t, client.Options{})
	c.env = append(c.env, "HOME="+c.dir, "PATH="+os.Getenv("PATH"), "TRELLIS_TOKEN="+token, "TRELLIS_METRICS_TOKEN="+metricsToken,
		"TRELLIS_TEMPORAL="+c.temporal.Address, "TRELLIS_NAMESPACE="+c.temporal.Namespace, "TRELLIS_LISTEN=127.0.0.1:0")
	require.NoError(t, os.WriteFile(filepath.Join(c.dir, "trellis.toml"), []byte(hosttest.ScriptedAgent(t, c.dir, script)), 0o600))
	build := exec.CommandContext(t.Context(), hosttest.Binary(t), "build", "testdata/errand/errand.go", "--data", t.TempDir(), "-o", c.path("errand"))
	out, err := build.CombinedOutput()
	require.NoError(t, err, "%s", out)
	return c
}

func (c *cluster) path(name string) string { return filepath.Join(c.dir, name) }

type host struct {
	*hosttest.Client
	cmd    *exec.Cmd
	url    string
	data   string
	exited chan struct{}

	mu     sync.Mutex
	output bytes.Buffer
}

func (h *host) Write(p []byte) (int, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.output.Write(p)
}

func (h *host) printed() string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.output.String()
}

// launch starts the trellis command, and does not wait for it.
func (c *cluster) launch(args ...string) *host {
	h := &host{Client: new(hosttest.Client).For(c.t), data: c.t.TempDir(), exited: make(chan struct{})}
	h.cmd = exec.Command(hosttest.Binary(c.t), append(args, "--data", h.data)...)
	h.cmd.Dir, h.cmd.Env, h.cmd.Stdout, h.cmd.Stderr = c.dir, c.env, h, h
	require.NoError(c.t, h.cmd.Start())
	go func() {
		_ = h.cmd.Wait() // tests read ProcessState
		close(h.exited)
	}()
	c.t.Cleanup(func() {
		if h.stop(); c.t.Failed() {
			c.t.Logf("%v printed:\n%s", args, h.printed())
		}
	})
	return h
}

// start launches a host, and waits until it is ready.
func (c *cluster) start(args ...string) *host {
	h := c.launch(args...)
	h.Until("the host is ready", func() bool {
		select {
		case <-h.exited:
			c.t.Fatal("the host has exited")
		default:
		}
		contact, err := datadir.Find(h.data)
		if h.url, h.API = contact.URL, apiclient.New(contact.URL, token); err == nil {
			_, err = h.API.Ready(c.t.Context())
		}
		return err == nil
	})
	return h
}

// stop returns the exit code.
func (h *host) stop() int {
	_ = h.cmd.Process.Signal(syscall.SIGTERM) // it may have exited
	<-h.exited
	return h.cmd.ProcessState.ExitCode()
}

func get(t *testing.T, url, bearer string) (status int, body string) {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	require.NoError(t, err)
	req.Header.Set("Authorization", "Bearer "+bearer)
	resp, err := http.DefaultClient.Do(req)
	require.NoError(t, err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	require.NoError(t, err)
	return resp.StatusCode, string(text)
}

// logged waits for a line of the host's log that has a message, and returns its fields.
func (h *host) logged(message string) (fields map[string]any) {
	h.Until("the host logs "+message, func() bool {
		return slices.ContainsFunc(strings.Split(h.printed(), "\n"), func(line string) bool {
			return strings.Contains(line, message) && json.Unmarshal([]byte(line), &fields) == nil
		})
	})
	return fields
}

// listener gathers a host's events.
type listener struct {
	host   *host
	mu     sync.Mutex
	events map[view.Event]bool
}

func (h *host) listen(t *testing.T) *listener {
	stream, err := h.API.Events(t.Context(), "", "")
	require.NoError(t, err)
	l := &listener{host: h, events: map[view.Event]bool{}}
	go func() {
		defer stream.Close()
		for e, err := stream.Next(); err == nil; e, err = stream.Next() {
			l.mu.Lock()
			e.ID = ""
			l.events[e] = true
			l.mu.Unlock()
		}
	}()
	return l
}

func (l *listener) expect(e view.Event) {
	text, _ := json.Marshal(e)
	l.host.Until("the event "+string(text)+" comes", func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		return l.events[e]
	})
}

// order and report are the errand's input and output.
type (
	order  map[string]any
	report struct {
		Host, Cargo int
		Said, Pad   string
		Inherited   []string
	}
)

func (h *host) report(t *testing.T, id string) (r report) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(h.Output(id)), &r))
	return r
}

// transcript returns the text of the errand's transcript.
func (h *host) transcript(t *testing.T, id string) (text string) {
	t.Helper()
	stream, err := h.API.Transcript(t.Context(), id, "t1", "", true)
	require.NoError(t, err)
	defer stream.Close()
	for {
		chunk, err := stream.Next()
		if err != nil {
			require.ErrorIs(t, err, io.EOF)
			return text
		}
		text += chunk.Text + "\n"
	}
}
