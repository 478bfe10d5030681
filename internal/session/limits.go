package session

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/trellis-flow/trellis/internal/wire"
)

const (
	defaultTimeout = 3 * time.Hour
	defaultIdle    = 30 * time.Minute
	watchEvery     = 100 * time.Millisecond
)

// errLimit marks a stop that Trellis imposed on an agent that was working, whose prose so far is good.
var errLimit = errors.New("limit reached")

func limitf(reason wire.StopReason, format string, args ...any) error {
	return errors.Join(stopf(reason, format, args...), errLimit)
}

// stopwatch times an agent's process.
type stopwatch struct {
	// read is when time was last added to the progress; zero while there is no process.
	read time.Time
	// lastActive is when the agent last sent something; zero before its first prompt.
	lastActive time.Time
	// waiting counts open permission requests, and busy the updates that Trellis is slow to take.
	waiting, busy int
	// paused counts the waits for the blob store, whose time is not the session's.
	paused int
}

func (c *stopwatch) prompted() bool { return !c.lastActive.IsZero() }

func (c *stopwatch) advance(now time.Time, p *wire.Progress) {
	if c.read.IsZero() {
		return
	}
	if c.paused == 0 {
		p.Duration += now.Sub(c.read)
		if c.waiting > 0 {
			p.Waited += now.Sub(c.read)
		}
	}
	c.read = now
}

// watch keeps the time until ctx ends, and halts the agent when a limit is
// reached. The channel is closed when it has stopped.
func (j *job) watch(ctx context.Context) <-chan struct{} {
	j.mu.Lock()
	j.clock.read = time.Now()
	j.mu.Unlock()
	done := make(chan struct{})
	go func() {
		defer close(done)
		tick := time.NewTicker(watchEvery)
		defer tick.Stop()
		for ctx.Err() == nil {
			select {
			case <-ctx.Done():
			case <-tick.C:
			}
			j.mu.Lock()
			j.host.Note(j.snapshot())
			if err := j.checkTimeouts(); err != nil {
				j.halt(err)
			}
			if time.Since(j.clock.lastActive) >= handoffQuiet {
				j.stopIfFull()
			}
			j.mu.Unlock()
		}
		j.mu.Lock()
		defer j.mu.Unlock()
		j.clock.read = time.Time{}
	}()
	return done
}

// worked is the part of the job's time that counts against TimeLeft.
func (j *job) worked() time.Duration {
	return (j.progress.Duration - j.progress.Waited) - (j.Progress.Duration - j.Progress.Waited)
}

// checkTimeouts needs j.mu.
func (j *job) checkTimeouts() error {
	p, c := j.progress, j.clock
	timeout, idle := cmp.Or(j.req.Timeout, defaultTimeout), cmp.Or(j.req.IdleTimeout, defaultIdle)
	switch {
	case p.Duration >= timeout:
		return limitf(wire.StopTimeout, "the session reached its Timeout of %s", timeout)
	case j.TimeLeft != nil && j.worked() >= *j.TimeLeft:
		return limitf(wire.StopTimeout, "the session reached the node's Timeout, or the deadline of the call's context")
	case j.reply.live && c.waiting+c.busy+c.paused == 0 && time.Since(c.lastActive) >= idle:
		return limitf(wire.StopIdle, "the agent sent nothing for %s, which is its IdleTimeout", idle)
	}
	return nil
}

// checkLimits is the *stopError for a session that may take no further turn, or else nil. It needs j.mu.
func (j *job) checkLimits() error {
	switch p := j.progress; {
	case j.req.MaxTurns > 0 && p.Turns >= j.req.MaxTurns:
		return limitf(wire.StopMaxTurns, "the session reached its MaxTurns of %d", j.req.MaxTurns)
	case j.req.MaxCostUSD > 0 && p.CostUSD != nil && *p.CostUSD >= j.req.MaxCostUSD:
		return limitf(wire.StopMaxCost, "the session reached its MaxCostUSD of %g, having spent $%g", j.req.MaxCostUSD, *p.CostUSD)
	}
	return nil
}
