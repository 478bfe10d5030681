package session

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/wire"
)

func TestAFullSessionHandsOff(t *testing.T) {
	t.Parallel()
	r := newRig(t, `
[[reply]]
match = '^Your context'
steps = [{crash = "oh"}, {cost = 0.25}]
say = "The badger is next."
times = 1
[[reply]]
match = '^Your context'
steps = [{cost = 0.25}]
say = "The badger is next."
[[reply]]
match = '(?s)^dig.*Its note:\s+The badger is next'
steps = [{context = [10, 100]}, {cost = 0.5}, {submit = 7}]
say = "Finished."
[[reply]]
match = '^dig'
steps = [{say = "Digging."}, {cost = 1.0}, {context = [80, 100]}, {run = "sleep 3; touch hole"}, {wait = "never"}]`)
	job := r.job(wire.AgentRequest{Prompt: "dig", HandoffAt: 0.75, Schema: json.RawMessage(`{"type":"integer"}`)})
	job.Messages = []wire.Message{message("deep")}
	res := r.finish(job)
	require.True(t, res.OK, res.Error)
	seen := r.agent.Seen()
	last := seen[len(seen)-1]
	assert.FileExists(t, r.workspace+"/hole", "a running tool is let finish")
	assert.Equal(t, []any{[]string{seen[0].Session}, last.Session, "new", "The person says: deep"}, []any{res.Retired, res.SessionID, last.Opened, last.Message})
	assert.Equal(t, []any{1.75, wire.Context{Used: 10, Size: 100}}, []any{*res.CostUSD, res.Context})
	assert.NotContains(t, res.Text, "badger")
}

func TestTheNinthHandoffFails(t *testing.T) {
	t.Parallel()
	r := newRig(t, "[[reply]]\nsteps = [{context = [80, 100]}, {tool = 'look'}, {wait = 'never'}]")
	res := r.call(wire.AgentRequest{HandoffAt: 0.5})
	assert.Equal(t, wire.StopMaxTokens, res.StopReason, res.Error)
	assert.Len(t, res.Retired, 8)
}

func TestAContextThatOverflowsHandsOffItsTranscript(t *testing.T) {
	t.Parallel()
	r := newRig(t, `
[[reply]]
match = '(?s)said and done so far.*Halfway.*look'
say = "Finished."
[[reply]]
steps = [{say = "Halfway."}, {tool = "look"}, {fail = "Prompt is too long", kind = "invalid_request"}]`)
	assert.Equal(t, wire.StopMaxTokens, r.call(wire.AgentRequest{}).StopReason)
	assert.Equal(t, "Halfway.\n\nFinished.", r.call(wire.AgentRequest{HandoffAt: 0.9}).Text)
}
