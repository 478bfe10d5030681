package machine_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/wire"
)

var malformed = map[string]string{
	`{"kind":"paused"}`:   `unknown outcome "paused"`,
	`{"kind":"returned"}`: "missing or left over",
	`{"kind":"yielded"}`:  "missing or left over",
	`{"kind":"missed"}`:   "told to start",
	`{"kind":"failed","yield":{"token":"x","sleep":1}}`:                            "missing or left over",
	`{"kind":"failed","salvage":{"sleep":1}}`:                                      "late record",
	`{"kind":"returned","route":{"hops":[{"to":"join"},{"to":"join"}]}}`:           "not a fan-out",
	`{"kind":"returned","route":{"hops":[{}]}}`:                                    "names no node",
	`{"kind":"yielded","yield":{"token":"x","kind":"teleport"}}`:                   `unknown durable call "teleport"; if it was built with a newer`,
	`{"kind":"yielded","yield":{"token":"x"}}`:                                     "no request for an agent",
	`{"kind":"yielded","yield":{"token":"x","kind":"question"}}`:                   "no prompt",
	`{"kind":"yielded","yield":{"token":"x","kind":"sleep"}}`:                      "no duration",
	`{"kind":"yielded","yield":{"token":"x","kind":"once"}}`:                       "no value",
	`{"kind":"yielded","yield":{"token":"x.y","sleep":1}}`:                         "invalid token",
	`{"kind":"yielded","yield":{"token":"x","sleep":1,"drop_from":-1}}`:            "drops records -1 to 0",
	`{"kind":"yielded","yield":{"token":"x","sleep":1,"drop_from":2,"drop_to":1}}`: "drops records 2 to 1",
}

func TestMalformedOutcomeIsAGraphError(t *testing.T) {
	for text, want := range malformed {
		var o wire.Outcome
		if err := json.Unmarshal([]byte(text), &o); err != nil {
			t.Fatal(err)
		}
		r := newRig(t, false)
		r.complete("t2", o)
		if task := r.Tasks[1]; task.Status != machine.TaskDeadLetter || !strings.HasPrefix(task.Error, "graph error: ") || !strings.Contains(task.Error, want) {
			t.Errorf("after %s the task is %s with the error %q, want %q", text, task.Status, task.Error, want)
		}
	}
}

// Whatever a program returns, the run goes on to a state that can be saved, restored and cancelled.
func FuzzOutcome(f *testing.F) {
	for text := range malformed {
		f.Add(text)
	}
	f.Add(`{"kind":"returned","route":{"fanout":true,"hops":[{"to":"join"},{"to":"gone"}]}}`)
	f.Add(`{"kind":"yielded","yield":{"token":"x","drop_to":9,"sessions":[{"request":{"json":{}}}]}}`)
	f.Add(`{"kind":"yielded","attempt":7,"yield":{"token":"x","question":{"prompt":{"json":"?"},"within":1}}}`)
	f.Fuzz(func(t *testing.T, text string) {
		var o wire.Outcome
		if json.Unmarshal([]byte(text), &o) != nil {
			return
		}
		r := newRig(t, true)
		r.complete("t2", o)
		r.Dispatch(r.now, machine.Capacity{})
		r.restore()
		r.Terminate(r.now, 0)
		r.is(machine.Cancelled)
	})
}
