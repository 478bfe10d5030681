package main

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/trellis-flow/trellis/graph/agent"
	"github.com/trellis-flow/trellis/internal/schema"
	"github.com/trellis-flow/trellis/internal/view"
)

// chainState is what a chain of package steps passes from node to node.
type chainState struct {
	Woke  int `json:"woke"`
	Names map[string]struct {
		Value  json.RawMessage `json:"value"`
		Result json.RawMessage `json:"result"`
	} `json:"names"`
}

func readChainState(raw json.RawMessage, step string) (state chainState, ok bool) {
	if schema.DecodeStrict(raw, &state) != nil {
		return state, false
	}
	_, ok = state.Names[step]
	return state, ok && state.Woke > 0
}

// taskValues returns pairs for keyValues: a task's payload and result or, in a chain, what they say about its step.
func taskValues(t view.Task) []string {
	const limit = 2000
	before, follows := readChainState(t.Payload, t.Node)
	after, leads := readChainState(t.Result, t.Node)
	if !follows && !leads {
		return []string{"Payload", clip(string(t.Payload), limit), "Result", clip(string(t.Result), limit)}
	}
	var earlier []string
	for _, name := range slices.Sorted(maps.Keys(before.Names)) {
		if before.Names[name].Value != nil {
			earlier = append(earlier, name)
		}
	}
	pairs := []string{"Given", strings.Join(earlier, ", ")}
	if !follows {
		pairs = []string{"Input", clip(string(t.Payload), limit)}
	}
	value := after.Names[t.Node].Value
	var output map[string]json.RawMessage
	if !leads && json.Unmarshal(t.Result, &output) == nil {
		value = output[t.Node]
	}
	var session agent.Result
	_ = json.Unmarshal(after.Names[t.Node].Result, &session) // the last step, and one that was passed over, have none
	return append(pairs, "Value", clip(string(value), limit), "Session's error", session.Error)
}
