package workflows

import (
	"go.temporal.io/sdk/workflow"

	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/protocol"
	"github.com/trellis-flow/trellis/internal/schema"
	"github.com/trellis-flow/trellis/internal/wire"
)

func (r *interpreter) listen() {
	onSignal(&r.loop, protocol.SignalSession, func(s protocol.SessionSignal) {
		if s.Nonce != "" {
			r.m.Permit(s.Key, s.Nonce, s.Host, s.Permit, r.now())
		} else {
			r.m.Checkpoint(s.Key, s.Progress)
		}
	})
	onSignal(&r.loop, protocol.SignalBlocked, func(b protocol.Blocked) {
		if r.m.Format > 1 {
			r.m.Block(b.Activity, b.Reason)
		}
	})
	onSignal(&r.loop, protocol.SignalAnswer, r.answer)
	onSignal(&r.loop, protocol.SignalCommand, r.command)
	onSignal(&r.loop, protocol.SignalGrant, r.granted)
}

func (r *interpreter) command(c protocol.Command) {
	// Recorded, because a replay after a reset runs under another id.
	var ours bool
	verdict := workflow.SideEffect(r.ctx, func(ctx workflow.Context) any { return c.Execution == workflow.GetInfo(ctx).WorkflowExecution.RunID })
	if verdict.Get(&ours) == nil && ours {
		r.m.Apply(c.Command, r.now())
	}
}

// answer checks the value itself, since anyone may send the signal.
func (r *interpreter) answer(a protocol.Answer) {
	reply := machine.Answer{Nonce: a.Nonce, Request: a.Request, Value: a.Stored}
	if a.Stored.IsZero() {
		reply.Value = wire.Inline(a.Value)
	}
	if request := r.m.Request(a.Request); request != nil && (a.Stored.IsZero() || r.m.Format > 1) {
		// The verdict is recorded, so that a replay under another version of the validator agrees.
		verdict := workflow.SideEffect(r.ctx, func(workflow.Context) any { return answerProblem(request, reply.Value) })
		if err := verdict.Get(&reply.Problem); err != nil {
			reply.Problem = err.Error()
		}
	}
	if receipt := r.m.Answer(reply); receipt.Refusal != "" && a.Nonce == "" {
		workflow.GetLogger(r.ctx).Warn("An answer sent by signal was refused.", "reason", receipt.Message)
	}
}

// answerProblem cannot read a stored value, but the API stores only long ones, which it has checked, and a body checks again.
func answerProblem(r *machine.Request, v wire.Value) string {
	if v.Blob == "" {
		return schema.Explain(schema.Check(r.Schema, v.JSON))
	}
	open := r.Mode == wire.ModeText || r.Mode == wire.ModeForm || len(r.Schema) > wire.InlineLimit
	if len(v.JSON) > 0 || v.Size <= wire.InlineLimit || !open {
		return "send it as the field value, not as stored"
	}
	return ""
}
