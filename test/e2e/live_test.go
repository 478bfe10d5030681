//go:build e2e

package e2e

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/testkit/faketest"
	"github.com/trellis-flow/trellis/internal/wire"
)

// drive runs a call's jobs as a run would, with the messages that are sent meanwhile, until it ends or waits.
func (r *rig) drive(job *wire.SessionJob, sent ...wire.Message) (o wire.SessionOutcome, res wire.AgentResult) {
	for again := true; again; again = o.Kind == wire.SessionHeld && o.Until.IsZero() {
		o = r.runner.Run(r.t.Context(), *job, r)
		job.Progress, job.Messages = o.Progress, sent
	}
	if o.Kind == wire.SessionEnded {
		assert.NoError(r.t, json.Unmarshal(o.Result.JSON, &res))
	}
	return o, res
}

func (r *rig) await(what string, holds func() bool) {
	assert.Eventually(r.t, holds, time.Minute, 20*time.Millisecond, what)
}

func TestAMessageInMidTurn(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		message := wire.Message{Text: wire.Text("Mind the badger.")}
		second := r.shell("touch second")
		second.before = func() {
			if r.inbox <- message; r.steers {
				r.await("it is delivered during the turn", func() bool { return r.gauges().Delivered == 1 })
			}
		}
		r.api.play(r.shell("touch first"), second, say("Done."), say("Minded."))
		job := r.job(wire.AgentRequest{Prompt: "Find the aardvark.", Permissions: wire.PermitAllow})
		o, res := r.drive(&job, message)
		require.True(t, res.OK, o.Error)
		require.Equal(t, 1, o.Progress.Delivered)
		require.Equal(t, !r.steers, strings.Contains(res.Text, "Minded."), "only an agent that cannot be steered needs another turn")
		for _, text := range []string{"Find the aardvark.", "touch first", "The person says: Mind the badger."} {
			require.True(t, strings.Contains(r.api.last(), text), text)
		}
	})
}

func TestAnInterruptStopsATool(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		command, started := r.sleeper()
		message, pid := wire.Message{Text: wire.Text("Wake up."), Interrupt: true}, make(chan int, 1)
		go func() {
			pid <- started()
			r.inbox <- message
		}()
		awake := say("Awake.")
		awake.before = func() {
			sleeper := <-pid
			r.await("the command has ended while its session goes on", func() bool { return !faketest.Running(sleeper) })
		}
		r.api.play(command, awake)
		job := r.job(wire.AgentRequest{Prompt: "Sleep like an aardvark.", Permissions: wire.PermitAllow})
		o, res := r.drive(&job, message)
		require.Equal(t, "Awake.", res.Text, o.Error)
		require.True(t, strings.Contains(r.api.last(), "aardvark") && strings.Contains(r.api.last(), "Wake up."))
		require.Equal(t, 1, res.Attempts)
	})
}

func TestGaugesWhileTheTurnRuns(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		first, last := r.shell("touch first"), say("Done.")
		first.tokens, last.tokens = 5000, 7000
		last.before = func() { r.await("the context is read", func() bool { return r.gauges().Context.Used >= 5000 }) }
		res := r.call(done, wire.AgentRequest{Prompt: "Go.", Permissions: wire.PermitAllow}, first, last)
		require.InDelta(t, 7050, res.Context.Used, 60)
		require.Greater(t, res.Context.Size, res.Context.Used)
	})
}

func TestHandoff(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		work := r.shell("touch burrow")
		work.tokens = 110_000
		r.api.play(work)
		steps := 0
		r.api.otherwise(func(body string) move {
			switch steps++; {
			case strings.Contains(body, "Its note:"):
				return say("Finished.")
			case strings.Contains(body, "Your context is nearly full"):
				return say("The badger is next.")
			}
			more := r.shell("touch more" + strconv.Itoa(steps))
			more.tokens = work.tokens
			return more
		})
		res := r.finish(r.job(wire.AgentRequest{Prompt: "Find the aardvark.", Permissions: wire.PermitAllow, HandoffAt: 0.1, MaxTurns: 10}))
		require.Equal(t, "Finished.", res.Text, res.Error)
		require.Len(t, res.Retired, 1)
		require.NotEqual(t, res.Retired[0], res.SessionID)
		require.FileExists(t, r.path("burrow"))
		last := r.api.last()
		require.True(t, strings.Contains(last, "Find the aardvark.") && strings.Contains(last, "The badger is next.") && !strings.Contains(last, "touch burrow"))
	})
}

// limited is a piece of work, after which the provider refuses all until reset.
func (r *rig) limited(reset time.Time) move {
	if r.name == "claude" { // only a subscription has such limits
		delete(r.profile.Env, "ANTHROPIC_API_KEY")
		r.profile.Env["CLAUDE_CODE_OAUTH_TOKEN"] = "dummy"
	}
	work := r.shell("touch burrow")
	work.thenRefuse = new(r.limit(reset))
	return work
}

func TestAUsageLimitIsWaitedOut(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		reset := time.Now().Add(3 * time.Hour)
		r.api.play(r.limited(reset), say("Found."))
		job := r.job(wire.AgentRequest{Prompt: "Find the aardvark.", Permissions: wire.PermitAllow, IdleTimeout: time.Minute})
		o, _ := r.drive(&job)
		require.Equal(t, wire.SessionHeld, o.Kind, o.Error)
		require.WithinDuration(t, reset, o.Until, 2*time.Minute)

		r.api.refuse(nil) // as it would by then
		_, res := r.drive(&job)
		require.Equal(t, []string{"Found.", o.Progress.SessionID}, []string{res.Text, res.SessionID}, res.Error)
		require.True(t, strings.Contains(r.api.last(), "touch burrow"))
	})
}

// Each agent hands over to the next that is installed.
func TestOneAgentTakesOverFromAnother(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		all := chosen()
		next := newRig(t, all[(1+slices.IndexFunc(all, func(s subject) bool { return s.name == r.name }))%len(all)])
		next.profile.Kind = next.name
		r.agents["other"] = next.profile
		r.api.play(r.limited(time.Now().Add(3 * time.Hour)))
		next.api.play(next.shell("cp burrow den"), say("Found."), say("Still found."))

		req := wire.AgentRequest{Prompt: "Find the aardvark.", Permissions: wire.PermitAllow, Model: r.model, Fallback: []string{"other"}, IdleTimeout: time.Minute}
		job := r.job(req)
		o, res := r.drive(&job)
		require.Equal(t, []string{"Found.", "other"}, []string{res.Text, res.Profile}, o.Error)
		require.FileExists(t, r.path("den"))
		last := next.api.last()
		require.True(t, strings.Contains(last, "Find the aardvark.") && strings.Contains(last, "touch burrow") && !strings.Contains(last, r.modelID))

		req.Prompt, req.Resume = "And now?", res.SessionID
		require.Equal(t, "Still found.", r.finish(r.job(req)).Text)
	})
}
