package chaos

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/testkit/temporaltest"
	"github.com/trellis-flow/trellis/internal/view"
	"github.com/trellis-flow/trellis/test/chaos/internal/flows"
)

// target is what the faults of a round are aimed at. A fault may choose the host for those after it.
type target struct {
	heldRun
	host   *host
	random *rand.Rand
}

// fault is one kind of trouble.
type fault struct {
	// lasting says that the repair comes only after the heartbeat timeout.
	lasting bool
	inject  func(c *cluster, at *target) (repair func())
}

var faults = map[string]fault{
	"kill-host": {false, func(c *cluster, at *target) func() { return c.endHost(at.host, syscall.SIGKILL) }},
	"lose-host": {true, func(c *cluster, at *target) func() { return c.endHost(at.host, syscall.SIGKILL) }},
	"stop-host": {false, func(c *cluster, at *target) func() { return c.endHost(at.host, syscall.SIGTERM) }},

	"kill-program":  {false, func(_ *cluster, at *target) func() { return kill(at.program.process) }},
	"kill-agent":    {false, func(_ *cluster, at *target) func() { return kill(at.agent.process) }},
	"kill-temporal": {false, killTemporal},
	"kill-database": {false, killDatabase},

	"freeze-host":     {true, func(c *cluster, at *target) func() { return c.freezeHost(at.host) }},
	"freeze-program":  {true, func(c *cluster, at *target) func() { return c.freeze(at.program.process) }},
	"freeze-agent":    {true, func(c *cluster, at *target) func() { return c.freeze(at.agent.process) }},
	"freeze-temporal": {true, func(c *cluster, _ *target) func() { return c.freezeTemporal() }},
	"takeover":        {true, takeover},

	"reload":          {false, reload},
	"steer":           {false, steer},
	"crash":           {false, crash},
	"replay":          {false, replay},
	"continue-as-new": {true, continueAsNew},

	"descend":      {false, descend},
	"ascend":       {false, ascend},
	"keep-signals": {false, keepSignals},

	"store-full":     {false, storeFull},
	"store-renamed":  {false, storeRenamed},
	"store-replaced": {false, storeReplaced},
	"blob-damaged":   {false, blobDamaged},

	"race-pause":  {false, racePause},
	"race-answer": {false, raceAnswer},
	"race-rm":     {false, raceDelete},
	"terminate":   {false, terminate},
}

func noRepair() {}

// waive lets the work that some hosts have in hand begin again.
func (c *cluster) waive(hosts ...*host) {
	for _, h := range hosts {
		c.note("waive", h.name, "")
	}
}

// endHost leaves the restart to the end of the round, since a host does not start without Temporal and the store.
func (c *cluster) endHost(h *host, sig syscall.Signal) func() {
	if sig == syscall.SIGKILL {
		c.waive(h)
	}
	h.Signal(sig)
	h.down = true
	return noRepair
}

func (c *cluster) restartHosts() {
	for _, h := range c.hosts {
		if h.down {
			h.Restart()
			h.publish()
			h.down = false
		}
	}
}

func killTemporal(c *cluster, _ *target) func() {
	c.waive(c.hosts[:]...)
	pid := c.temporal.PID()
	kill(c.handle(pid))
	return func() { c.until("Temporal is back", func() bool { return c.temporal.PID() != pid }) }
}

func killDatabase(c *cluster, _ *target) func() {
	stack, ok := c.temporal.(*temporaltest.Stack)
	require.True(c.t, ok, "kill-database needs PostgreSQL; see test/postgres/run.sh")
	c.waive(c.hosts[:]...)
	pid := stack.DatabasePID()
	kill(c.handle(pid))
	return func() { c.until("PostgreSQL is started again", func() bool { return stack.DatabasePID() != pid }) }
}

func (c *cluster) freezeTemporal() (thaw func()) {
	c.waive(c.hosts[:]...)
	return c.freeze(c.handle(c.temporal.PID()))
}

func (c *cluster) freezeHost(h *host) (thaw func()) {
	c.waive(h)
	return c.freeze(c.handle(h.PID()))
}

// takeover freezes a host until the other is doing its work.
func takeover(c *cluster, at *target) func() {
	thaw, lost := c.freezeHost(at.host), at.agent
	if at.program.host == at.host {
		lost = at.program
	}
	return func() {
		c.untilReplaced(lost)
		thaw()
	}
}

// reload leaves the hosts with different code until the repair.
func reload(c *cluster, at *target) func() {
	c.writeRevision()
	c.reload(at.host)
	return func() { c.reload(c.hosts[1-slices.Index(c.hosts[:], at.host)]) }
}

// maxSharedLosses allows for the two losses after which a body gets a process of its own, and for the round's other faults.
const maxSharedLosses = 4

// crash runs bodies that kill their flow program, in the held run's workflow. Their clients expect them to fail.
func crash(c *cluster, at *target) func() {
	workflow, _, _ := strings.Cut(at.run, "-")
	exits, panics := c.launch(workflow, flows.Plan{Shape: flows.Exit}), c.launch(workflow, flows.Plan{Shape: flows.Panic})
	return func() {
		c.await(exits, panics)
		lost := c.ledger().about("made", at.program.task)[1:]
		require.LessOrEqual(c.t, len(lost), maxSharedLosses, "%s keeps losing its process to the crashes of others", at.program.task)
	}
}

// replay kills the programs of bodies that have errors on record, and a deadline behind them.
func replay(c *cluster, _ *target) func() {
	runs := []string{c.launch("free", flows.Plan{Shape: flows.Rebuild, Hold: true}), c.launch("free", flows.Plan{Shape: flows.Deadline, Hold: true})}
	for _, w := range []worker{c.findBody(runs[0]), c.findBody(runs[1])} {
		kill(w.process)
	}
	return func() { c.release(runs...) }
}

func (c *cluster) handle(pid int) *os.Process {
	p, err := os.FindProcess(pid)
	require.NoError(c.t, err)
	return p
}

// kill leaves the repair to Trellis. Like freeze, it may find that another fault has got there first.
func kill(p *os.Process) func() {
	_ = p.Kill()
	return noRepair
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
		require.Equal(c.t, fmt.Sprint("revision ", c.revision), wf.Nodes[0].Description)
	}
}
