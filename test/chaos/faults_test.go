package chaos

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/shirou/gopsutil/v4/process"
	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/view"
	"github.com/trellis-flow/trellis/test/chaos/internal/subject"
)

// witness is a run whose body and agent work until it is released, so that a fault is sure to meet live work.
type witness struct {
	run            string
	program, agent worker
}

// worker is a child of a host.
type worker struct {
	task, stretch string
	process       *os.Process
	host          *host
}

// summon starts a witness, and waits until it is at work.
func (c *cluster) summon(workflow string) witness {
	run := c.launch(workflow, subject.Plan{Shape: subject.Witness}, 0)
	return witness{run: run, program: c.find(run + "/stand"), agent: c.find(run + "/attend")}
}

// find waits for the process that ticks for a task. Only a child of the cluster's hosts will do, since it is to get signals.
func (c *cluster) find(task string) (w worker) {
	c.until(task+" is at work", func() bool {
		ticks := c.ledger().about("tick", task)
		if len(ticks) == 0 {
			return false
		}
		w = worker{task: task, stretch: ticks[len(ticks)-1].value}
		var pid int
		_, err := fmt.Sscan(strings.Split(w.stretch, "-")[1], &pid)
		require.NoError(c.t, err)
		w.process, err = os.FindProcess(pid)
		require.NoError(c.t, err)
		parent, _ := (&process.Process{Pid: int32(pid)}).Ppid() // zero if it has gone
		i := slices.IndexFunc(c.hosts[:], func(h *host) bool { return h.PID() == int(parent) })
		if i >= 0 {
			w.host = c.hosts[i]
		}
		return i >= 0
	})
	return w
}

// release waits until a witness has been at work again for long enough to expose a second attempt, and lets it end.
func (c *cluster) release(w witness) {
	since := len(c.ledger())
	c.until(w.run+" goes on", func() bool {
		news := c.ledger()[since:]
		return min(len(news.about("tick", w.program.task)), len(news.about("tick", w.agent.task))) > straggle+2
	})
	require.NoError(c.t, os.WriteFile(c.path(w.run+".release"), nil, 0o600))
}

// fault is one kind of trouble. strike aims at a witness or at one of its hosts, and returns the repair.
type fault struct {
	name string
	// lasting says that the repair comes only after the heartbeat timeout.
	lasting bool
	strike  func(c *cluster, w witness, target *host) (repair func())
}

var (
	killHost = fault{"kill-host", false, func(_ *cluster, _ witness, h *host) func() { return h.end(syscall.SIGKILL) }}
	loseHost = fault{"lose-host", true, killHost.strike}
	stopHost = fault{"stop-host", false, func(_ *cluster, _ witness, h *host) func() { return h.end(syscall.SIGTERM) }}

	killProgram  = fault{"kill-program", false, func(_ *cluster, w witness, _ *host) func() { return kill(w.program.process) }}
	killAgent    = fault{"kill-agent", false, func(_ *cluster, w witness, _ *host) func() { return kill(w.agent.process) }}
	killTemporal = fault{"kill-temporal", false, func(c *cluster, _ witness, _ *host) func() {
		pid := c.temporal.PID()
		kill(c.handle(pid))
		return func() { c.until("Temporal is back", func() bool { return c.temporal.PID() != pid }) }
	}}

	freezeHost     = fault{"freeze-host", true, func(c *cluster, _ witness, h *host) func() { return c.freeze(c.handle(h.PID())) }}
	freezeProgram  = fault{"freeze-program", true, func(c *cluster, w witness, _ *host) func() { return c.freeze(w.program.process) }}
	freezeAgent    = fault{"freeze-agent", true, func(c *cluster, w witness, _ *host) func() { return c.freeze(w.agent.process) }}
	freezeTemporal = fault{"freeze-temporal", true, func(c *cluster, _ witness, _ *host) func() { return c.freeze(c.handle(c.temporal.PID())) }}

	// strandHost thaws the host only when the other has done enough of its work to expose a second attempt.
	strandHost = fault{"strand-host", true, func(c *cluster, w witness, h *host) func() {
		thaw, since, lost := freezeHost.strike(c, w, h), len(c.ledger()), w.agent
		if w.program.host == h {
			lost = w.program
		}
		return func() {
			c.until("the other host has taken over "+lost.task, func() bool {
				ticks := c.ledger()[since:].about("tick", lost.task)
				return len(slices.DeleteFunc(ticks, func(l line) bool { return l.value == lost.stretch })) > straggle+2
			})
			thaw()
		}
	}}

	// reload leaves the hosts with different code until the repair.
	reload = fault{"reload", false, func(c *cluster, _ witness, h *host) func() {
		c.writeEdition()
		c.reload(h)
		return func() { c.reload(c.hosts[1-slices.Index(c.hosts[:], h)]) }
	}}
)

func (h *host) end(sig syscall.Signal) (restart func()) {
	h.Signal(sig)
	return func() {
		h.Restart()
		h.api.Store(h.API)
	}
}

func (c *cluster) handle(pid int) *os.Process {
	p, err := os.FindProcess(pid)
	require.NoError(c.t, err)
	return p
}

// kill leaves the repair to Trellis. Like freeze, it may find that another fault has got there first.
func kill(p *os.Process) func() {
	_ = p.Kill()
	return func() {}
}

func (c *cluster) freeze(p *os.Process) (thaw func()) {
	_ = p.Signal(syscall.SIGSTOP)
	thaw = sync.OnceFunc(func() { _ = p.Signal(syscall.SIGCONT) })
	c.t.Cleanup(thaw)
	return thaw
}

func (c *cluster) reload(h *host) {
	for _, name := range []string{"free", "capped"} {
		var wf view.Workflow
		c.until(h.name+" has reloaded "+name, func() bool {
			var err error
			wf, err = h.API.ReplaceWorkflow(c.t.Context(), name, view.Registration{})
			if refusal, ok := errors.AsType[*view.Error](err); ok && refusal.Code == view.CodeUnavailable {
				return false
			}
			require.NoError(c.t, err)
			return true
		})
		require.Equal(c.t, fmt.Sprint("edition ", c.edition), wf.Nodes[0].Description)
	}
}
