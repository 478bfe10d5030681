package machine_test

import (
	"testing"

	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/wire"
)

func TestALateWithdrawalDoesNotDivertAnAnswer(t *testing.T) {
	r := newRig(t, false)
	r.complete("t2", wire.Outcome{Kind: wire.Yielded, Yield: &wire.Yield{
		Kind: wire.EffectSessions, Token: "token", Call: "call", Sessions: []wire.SessionCall{{Request: wire.Text("work")}},
	}})
	r.dispatch()
	key := r.activities["t2"].Job.Key

	r.Permit(key, "new", "successor", &wire.Question{}, r.now)
	r.Permit(key, "old", "thawed", nil, r.now)
	r.Answer(machine.Answer{Request: r.Requests[0].ID, Value: wire.Text("allow")}, r.now)

	if sent := r.dispatch().Permissions; len(sent) != 1 || sent[0].Host != "successor" {
		t.Errorf("the answer is sent as %+v, want it at the host that asked", sent)
	}
}
