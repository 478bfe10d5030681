package session

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/trellis-flow/trellis/internal/wire"
)

// filtered passes the scripted agent's output through a script for awk.
func filtered(program string) func(*Options) {
	return func(o *Options) {
		script := `program=$1; shift; "$@" | while IFS= read -r line; do printf '%s\n' "$line" | awk "$program"; done`
		o.Agents["scripted"] = Agent{Command: append([]string{"sh", "-c", script, "sh", program}, o.Agents["scripted"].Command...)}
	}
}

func TestNoMessageIsLostInOtherOutput(t *testing.T) {
	t.Parallel()
	const script = `[[reply]]
steps = [{say = "It is "}, {say = "not "}, {say = "safe"}]`
	for name, program := range map[string]string{
		"before":     `{ printf "\033]0;title {\007%s\n", $0 }`,
		"after":      `{ print $0 " done {\"id\":" }`,
		"no newline": `/not / { printf "%s", $0; next } { print }`,
	} {
		assert.Equal(t, "It is not safe", newRig(t, script, filtered(program)).call(wire.AgentRequest{}).Text, name)
	}
	r := newRig(t, script, filtered(`{ sub(/not /, "n\nwarning\n"); print }`))
	o := r.step(r.job(wire.AgentRequest{}))
	assert.Equal(t, wire.SessionInterrupted, o.Kind)
	assert.Contains(t, o.Error, "damaged")
}

func TestATurnThatDidNothingIsNoSuccess(t *testing.T) {
	t.Parallel()
	r := newRig(t, `[[reply]]
steps = [{think = "Hm."}, {say = " \n"}, {cost = 0.5}]`)
	assert.Equal(t, wire.StopRefusal, r.call(wire.AgentRequest{}).StopReason)
}

func TestNoReminderIsPaidForToAnAgentThatHasNotConnected(t *testing.T) {
	t.Parallel()
	r := newRig(t, "lacks = ['connection']\n[[reply]]\nsay = 'Seven.'")
	res := r.call(wire.AgentRequest{Schema: json.RawMessage(`{"type":"integer"}`)})
	assert.Equal(t, wire.StopSetup, res.StopReason)
	assert.Contains(t, res.Error, "has not connected to Trellis's tools")
	assert.Len(t, r.agent.Seen(), 1)
}

func TestAPromptIsTextUnlessItIsACommand(t *testing.T) {
	t.Parallel()
	advertise := `{ print } /"sessionId"/ && /"result"/ {
		print "{\"jsonrpc\":\"2.0\",\"method\":\"session/update\",\"params\":{\"sessionId\":\"\",\"update\":{\"sessionUpdate\":\"available_commands_update\"," \
			"\"availableCommands\":[{\"name\":\"review\",\"description\":\"\"}]}}}" }`
	r := newRig(t, "lacks = ['restrictions']\n[[reply]]\nsay = '{{prompt}}'", filtered(advertise))
	for prompt, mark := range map[string]string{"/review": "", "/review is broken": textMark, " /logout": textMark, "$HOME is unset": textMark, "See /review": ""} {
		assert.Equal(t, mark+prompt, r.call(wire.AgentRequest{Prompt: prompt}).Text)
	}
	assert.Equal(t, "/review main", r.call(wire.AgentRequest{Prompt: "/review main", Command: true}).Text)
}
