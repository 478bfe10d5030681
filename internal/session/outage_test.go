package session

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/testkit/faketest"
	"github.com/trellis-flow/trellis/internal/wire"
)

func TestTheEndOfALimitIsReadFromAProvidersWords(t *testing.T) {
	t.Parallel()
	now := time.Date(2026, 12, 29, 14, 0, 0, 0, time.FixedZone("", 3600))
	for text, want := range map[string]string{
		"You've hit your 5-hour limit · resets 1:32pm (UTC)":                "2026-12-29T13:32:00Z",
		"You've hit your limit · resets 3am (Europe/Lisbon)":                "2026-12-30T03:00:00Z",
		"You've hit your weekly limit · resets Jan 2, 9am (Asia/Kolkata)":   "2027-01-02T03:30:00Z",
		"Claude AI usage limit reached|1798570800":                          "2026-12-29T19:00:00Z",
		"You've hit your usage limit. Try again at 5:10 PM.":                "2026-12-29T16:10:00Z",
		"Upgrade to Pro, or try again at Jan 3rd, 2027 11:05 AM.":           "2027-01-03T10:05:00Z",
		"You've hit your usage limit. Try again in 1 day 2 hours 5 minutes": "2026-12-30T15:05:00Z",
		"Your quota will reset after 2h3m4s.":                               "2026-12-29T15:03:04Z",
		"resets 12:58pm (UTC)":                                              "2026-12-29T12:58:00Z", // a moment ago, and not tomorrow
		"Rate limit reached. Please try again in 1.2s.":                     "0001-01-01T00:00:00Z",
		"Please retry in 800ms":                                             "0001-01-01T00:00:00Z",
		"resets 3pm (Nowhere/Else)":                                         "0001-01-01T00:00:00Z",
		"resets 31:99pm":                                                    "0001-01-01T00:00:00Z",
	} {
		assert.Equal(t, want, resetIn(text, now).UTC().Format(time.RFC3339), text)
	}
}

const limited = `
[[reply]]
match = "down"
steps = [{fail = "503", repeat = 100}]
[[reply]]
match = "plan"
say = "The plan is to dig."
[[reply]]
steps = [{write = "hole", text = "x"}, {cost = 1.0}, {limit = "5h"}]
say = "Finished."`

func TestAUsageLimitIsWaitedForWhereThereIsTime(t *testing.T) {
	t.Parallel()
	r := newRig(t, limited)
	job := r.job(wire.AgentRequest{})
	o := r.step(job)
	require.Equal(t, wire.SessionHeld, o.Kind, o.Error)
	assert.WithinDuration(t, time.Now().Add(5*time.Hour), o.Until, 10*time.Minute)
	job.Progress = o.Progress
	res := r.finish(job)
	assert.Equal(t, []any{"Finished.", o.Progress.SessionID, 1}, []any{res.Text, res.SessionID, res.Attempts})

	job = r.job(wire.AgentRequest{})
	job.TimeLeft = new(4 * time.Hour)
	assert.Contains(t, r.finish(job).Error, "past the node's Timeout")
	res, err := r.RunToEnd(t.Context(), r.job(wire.AgentRequest{}), r)
	require.NoError(t, err)
	assert.Equal(t, wire.StopUnavailable, res.StopReason)
	assert.Contains(t, newRig(t, limited, func(o *Options) { o.OutageLimit = time.Hour }).call(wire.AgentRequest{}).Error, "agent_outage")
}

func TestAFallbackTakesOver(t *testing.T) {
	t.Parallel()
	other := faketest.New(t, "[[reply]]\nsteps = [{cost = 0.5}]\nsay = 'Taken over.'")
	r := newRig(t, limited, func(o *Options) { o.Agents["other"] = Agent{Command: other.Command} })
	req := wire.AgentRequest{Prompt: "plan", Model: "large", Fallback: []string{"other"}}
	req.Prompt, req.Resume = "Do it.", r.call(req).SessionID
	res := r.call(req)
	assert.Equal(t, []any{"Taken over.", "other", []string{req.Resume}, 1.5}, []any{res.Text, res.Profile, res.Retired, *res.CostUSD})
	seen := other.Seen()[0]
	assert.Regexp(t, `(?s)^Do it\..*earlier prompt. plan.*The plan is to dig.*Write hole`, seen.Prompt)
	assert.Equal(t, []string{"", r.workspace}, []string{seen.Model, seen.Dir})

	req.Resume = res.SessionID
	assert.Equal(t, "other", r.call(req).Profile)
	assert.Equal(t, []string{"resume", ""}, []string{other.Seen()[1].Opened, other.Seen()[1].Model})

	job := r.job(wire.AgentRequest{Prompt: "down", Fallback: []string{"other"}})
	job.Outage = fallbackAfter - time.Second
	assert.Equal(t, wire.SessionInterrupted, r.step(job).Kind)
	job.Outage = fallbackAfter
	assert.Equal(t, "other", r.finish(job).Profile)
}

func TestAFallbackThatCannotHonourTheSpecFailsAtOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t, limited)
	for want, req := range map[string]wire.AgentRequest{
		"Spec.Fallback: agent profile codex: Tools is not supported": {Tools: []wire.AgentTool{}, Fallback: []string{"codex"}},
		`Spec.Fallback: there is no agent profile "codx"`:            {Fallback: []string{"codx"}},
	} {
		res := r.call(req)
		assert.Equal(t, wire.StopSetup, res.StopReason)
		assert.Contains(t, res.Error, want)
	}
	assert.Empty(t, r.agent.Seen())
}

func TestACostThatALostHostNeverPassedOnIsCountedOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t, "[[reply]]\nsteps = [{cost = 0.25}]\nsay = 'Done.'")
	job := r.job(wire.AgentRequest{})
	first := r.step(job)
	require.InDelta(t, 0.25, *r.result(first).CostUSD, 1e-9)

	job.Progress, job.Interruptions = r.saved[0], 1
	require.Nil(t, job.Progress.CostUSD)
	for _, known := range []*float64{nil, first.Progress.CostUSD} {
		if job.Progress.CostUSD = known; known != nil {
			var saved runnerProgress
			require.NoError(t, json.Unmarshal(job.Progress.Runner, &saved))
			saved.Reported = *known
			job.Progress.Runner = encode(saved)
		}
		assert.Equal(t, new(0.25), r.finish(job).CostUSD)
	}
}
