package chaos

import (
	"bytes"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/shirou/gopsutil/v4/process"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"

	"github.com/trellis-flow/trellis/internal/cli/apiclient"
	"github.com/trellis-flow/trellis/internal/testkit/hosttest"
	"github.com/trellis-flow/trellis/internal/testkit/temporaltest"
	"github.com/trellis-flow/trellis/internal/view"
	"github.com/trellis-flow/trellis/test/chaos/internal/flows"
)

const (
	heartbeat = 4 * time.Second
	capacity  = 4
	// stuck is how long nothing may be handed on. A starved Temporal backs off for minutes.
	stuck = 5 * time.Minute
)

// The short history makes runs and the pool continue as new in the midst of the faults.
// An agent lifts the limit on files that it inherits while the store is full.
const settings = `heartbeat = "%s"
history_events = 25
default_agent = "scripted"

[agents.scripted]
command = ["sh", "-c", 'ulimit -S -f unlimited; exec "$@"', "sh", %q, "fake-agent", %q]

[pools.narrow]
capacity = %d

[workflows.free]
target = "../flows/graph.go:Free"

[workflows.capped]
target = "../flows/graph.go:Capped"
pool = "narrow"
`

// cluster is two hosts that share a Temporal server, a blob directory and a workspace.
type cluster struct {
	// steered has the messages that got a 200.
	steered []string
	t       *testing.T
	// dir is the workspace, and holds everything else. It is kept if the test fails.
	dir      string
	temporal temporaltest.Server
	// sdk reaches Temporal as its own CLI would.
	sdk   client.Client
	hosts [2]*host
	// deleted has the runs that a host has acknowledged deleting.
	deleted  []string
	revision int
	// lines is the first parsed bytes of the ledger.
	lines  ledger
	parsed int
	// checked is when until last looked for repeats.
	checked time.Time
	// chat is nil for a cluster without triggers.
	chat *hosttest.Chat
	clients
}

type host struct {
	*hosttest.Process
	name string
	down bool
	// api and url are for clients, which call it while the host restarts.
	api atomic.Pointer[apiclient.Client]
	url atomic.Pointer[string]
}

func (h *host) publish() {
	h.api.Store(h.API)
	h.url.Store(new(h.URL))
}

func newCluster(t *testing.T) *cluster {
	dir, err := os.MkdirTemp("", "chaos-")
	require.NoError(t, err)
	c := &cluster{t: t, dir: dir}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the ledger and the hosts' logs are in %s", dir)
		} else {
			require.NoError(t, os.RemoveAll(dir))
		}
	})
	require.NoError(t, os.CopyFS(dir, os.DirFS("testdata")))
	require.NoError(t, os.CopyFS(c.path("flows"), os.DirFS(filepath.Join("internal", "flows"))))
	c.writeRevision()
	c.note("fault", "none", "start")

	c.temporal = temporaltest.StartServer(t, c.path("temporal"), *full)
	namespace := c.temporal.Namespace()
	var triggers string
	if *full {
		c.chat = hosttest.NewChat(t)
		triggers = fmt.Sprintf(triggerSettings, triggerEvery, c.chat.URL)
		require.NoError(t, os.WriteFile(c.path("hook-secret"), []byte(hookSecret), 0o600))
	}
	for i, name := range []string{"east", "west"} {
		require.NoError(t, os.Mkdir(c.path(name), 0o700))
		text := fmt.Sprintf(settings, heartbeat, hosttest.Binary(t), c.path("agent.toml"), capacity) + triggers
		require.NoError(t, os.WriteFile(c.path(name, "trellis.toml"), []byte(text), 0o600))
		h := &host{name: name, Process: hosttest.Spawn(t, c.path(name), "--temporal", c.temporal.Address(), "--namespace", namespace, "--blobs", c.path("blobs"))}
		h.publish()
		c.hosts[i] = h
	}
	c.sdk, err = client.DialContext(t.Context(), client.Options{
		HostPort: c.temporal.Address(), Namespace: namespace, Logger: log.NewStructuredLogger(slog.New(slog.DiscardHandler)),
	})
	require.NoError(t, err)
	t.Cleanup(c.sdk.Close)
	t.Cleanup(c.running.Wait)
	return c
}

func (c *cluster) path(elems ...string) string { return filepath.Join(c.dir, filepath.Join(elems...)) }

func (c *cluster) note(kind, about, value string) { flows.Note(c.dir, kind, about, value) }

func (c *cluster) ledger() ledger {
	text, err := os.ReadFile(c.path(flows.Ledger))
	require.NoError(c.t, err)
	whole := bytes.LastIndexByte(text, '\n') + 1
	c.lines, c.parsed = c.lines.extend(string(text[c.parsed:whole])), whole
	return c.lines
}

// until waits for a condition for as long as runs make progress, and no check has failed.
func (c *cluster) until(what string, holds func() bool) {
	c.t.Helper()
	for seen, moved := len(c.lines), time.Now(); !holds(); time.Sleep(100 * time.Millisecond) {
		if slices.ContainsFunc(c.ledger()[seen:], func(l line) bool { return l.kind == "used" }) {
			moved = time.Now()
		}
		if time.Since(c.checked) > 5*time.Second { // work that is repeated without end would look like progress
			c.checked = time.Now()
			if len(c.lines.repeats()) > 0 {
				c.t.Fail()
			}
		}
		if seen = len(c.lines); c.t.Failed() || time.Since(moved) > stuck {
			c.checkLedger()
			c.t.Fatalf("gave up waiting until %s; these runs are open: %s", what, c.openRuns())
		}
	}
}

// untilReady waits until both hosts say that they are ready.
func (c *cluster) untilReady() {
	for _, h := range c.hosts {
		c.until(h.name+" is ready", func() bool {
			_, err := h.API.Ready(c.t.Context())
			return err == nil
		})
	}
}

// untilRun waits until either host shows a run in some state.
func (c *cluster) untilRun(id, what string, holds func(view.Run) bool) {
	c.t.Helper()
	c.until(id+" "+what, func() bool {
		run, err := c.nextAPI().Run(c.t.Context(), id)
		if err == nil && run.Status.Ended() && !holds(run) {
			c.t.Errorf("run %s is %s: %+v", id, run.Status, run.Error)
		}
		return err == nil && holds(run)
	})
}

// untilRequest waits until a run has an open request whose key has a suffix.
func (c *cluster) untilRequest(id, suffix string) (q view.Request) {
	c.t.Helper()
	c.until(id+" asks "+suffix, func() bool {
		if open, err := c.nextAPI().AllRequests(c.t.Context(), id); err == nil && len(open) > 0 {
			q = open[0]
		}
		return strings.HasSuffix(questionKey(q), suffix)
	})
	c.note("asked", questionKey(q), q.ID)
	return q
}

// nextAPI returns the hosts' APIs in turn.
func (c *cluster) nextAPI() *apiclient.Client { return c.hosts[c.calls.Add(1)%2].api.Load() }

// writeRevision writes the workflows' source, with another graph each time.
func (c *cluster) writeRevision() {
	source, err := os.ReadFile(filepath.Join("internal", "flows", "graph.go"))
	require.NoError(c.t, err)
	text := string(source)
	if c.revision++; c.revision > 1 {
		text = strings.Replace(text, "first revision", fmt.Sprint("revision ", c.revision), 1)
	}
	require.NoError(c.t, os.WriteFile(c.path("flows", "graph.go"), []byte(text), 0o600))
}

// processes returns the command lines of the live processes that work in the cluster's directory or name it.
func (c *cluster) processes() (lines []string) {
	all, err := process.Processes()
	require.NoError(c.t, err)
	for _, p := range all {
		// These are empty for a process that has exited, or is another user's.
		cwd, _ := p.Cwd()
		command, _ := p.Cmdline()
		if command != "" && strings.Contains(cwd+" "+command, filepath.Base(c.dir)) {
			lines = append(lines, command)
		}
	}
	return lines
}

// check waits for every run, checks every promise, and stops the cluster.
func (c *cluster) check() {
	c.until("every run has ended", func() bool { return len(c.openRuns()) == 0 })
	c.checkTrees()
	c.checkLedger()
	c.checkDeleted()
	c.checkCosts()
	if c.t.Failed() {
		return
	}
	c.until("the pool has every lease back", func() bool {
		pools, err := c.hosts[0].API.Pools(c.t.Context())
		return err == nil && len(pools) == 1 && pools[0].InUse == 0 && len(pools[0].Queue) == 0
	})
	c.until("no agent is left", func() bool {
		return !slices.ContainsFunc(c.processes(), func(command string) bool {
			return strings.Contains(command, "fake-agent") || strings.Contains(command, "work.sh")
		})
	})
	for _, h := range c.hosts {
		h.Signal(syscall.SIGTERM)
		records, err := filepath.Glob(c.path(h.name, ".trellis", "procs", "*.tree"))
		require.NoError(c.t, err)
		require.Empty(c.t, records, "%s has processes on record after it has stopped", h.name)
	}
	c.temporal.Stop()
	c.until("no process is left", func() bool { return len(c.processes()) == 0 })
}

func (c *cluster) checkLedger() {
	all := c.ledger()
	found, peak := all.violations(capacity)
	for _, violation := range found[:min(len(found), 20)] {
		c.t.Error(violation)
	}
	tasks, repeats := all.quickRepeats()
	c.t.Logf("%d Quick tasks, %d repeats", tasks, repeats)
	c.t.Logf("%d runs, %d lines of evidence, at most %d of %d slots at work, %d violations", c.runs, len(all), peak, capacity, len(found))
}
