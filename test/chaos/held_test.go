package chaos

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/shirou/gopsutil/v4/process"
	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/test/chaos/internal/flows"
)

// heldRun is a run whose body and agent work until it is released, so that a fault is sure to meet live work.
type heldRun struct {
	run            string
	program, agent worker
}

// worker is a child of a host.
type worker struct {
	task, span string
	process    *os.Process
	host       *host
}

// hold starts a held run, and waits until it is at work.
func (c *cluster) hold(workflow string) heldRun {
	return c.findHeld(c.launch(workflow, flows.Plan{Shape: flows.Held, Hold: true}))
}

func (c *cluster) findHeld(run string) heldRun {
	return heldRun{run: run, program: c.findBody(run), agent: c.find(run + "/holdAgent")}
}

// findBody waits until a run's body works until its release.
func (c *cluster) findBody(run string) worker {
	var held ledger
	c.until(run+" is held", func() bool {
		held = c.ledger().about("held", run)
		return len(held) > 0 && len(c.lines[held[len(held)-1].n:].about("tick", held[0].value)) > 0
	})
	return c.find(held[0].value)
}

// find waits for the process that ticks for a task. Only a child of the cluster's hosts will do, since it is to get signals.
func (c *cluster) find(task string) (w worker) {
	c.until(task+" is at work", func() bool {
		ticks := c.ledger().about("tick", task)
		if len(ticks) == 0 {
			return false
		}
		w = worker{task: task, span: ticks[len(ticks)-1].value}
		var pid int
		_, err := fmt.Sscan(strings.Split(w.span, "-")[1], &pid)
		require.NoError(c.t, err)
		w.process, err = os.FindProcess(pid)
		require.NoError(c.t, err)
		parent, _ := (&process.Process{Pid: int32(pid)}).Ppid() // zero if it has gone
		i := slices.IndexFunc(c.hosts[:], func(h *host) bool { return !h.down && h.PID() == int(parent) })
		if i >= 0 {
			w.host = c.hosts[i]
		}
		return i >= 0
	})
	return w
}

// untilReplaced waits until another attempt has done enough of a worker's task to expose an overlap.
func (c *cluster) untilReplaced(old worker) {
	since := len(c.ledger())
	c.until(old.task+" is taken over", func() bool {
		ticks := c.ledger()[since:].about("tick", old.task)
		return len(slices.DeleteFunc(ticks, func(l line) bool { return l.value == old.span })) > graceTicks+2
	})
}

// endHeld lets a held run end, once it has been at work again for long enough to expose a second attempt.
func (c *cluster) endHeld(h heldRun) {
	since := len(c.ledger())
	c.until(h.run+" goes on", func() bool {
		news := c.ledger()[since:]
		return min(len(news.about("tick", h.program.task)), len(news.about("tick", h.agent.task))) > graceTicks+2
	})
	c.release(h.run)
}

func (c *cluster) release(runs ...string) {
	for _, run := range runs {
		require.NoError(c.t, os.WriteFile(c.path(run+".release"), nil, 0o600))
	}
}
