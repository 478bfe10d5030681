package workflows

import (
	"bytes"
	"cmp"
	"encoding/json"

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
			r.m.Checkpoint(s.Key, s.Host, s.Progress)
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
	onSignal(&r.loop, protocol.SignalSignal, r.signal)
	onSignal(&r.loop, protocol.SignalOrders, func(o protocol.Orders) { r.m.Obey(o.Parent, o.Host, r.now()) })
	onSignal(&r.loop, protocol.SignalReport, func(news machine.Report) { r.m.Hear(news) })
}

// sender names who is behind a signal. Only a host sends a nonce, and one of the first release, which had one token, sends no name.
func sender(nonce, by string) string {
	if nonce == "" {
		return wire.ByTemporal
	}
	return cmp.Or(by, "admin")
}

// signal takes a reference only from the API, which has stored the value: one that leads nowhere would block the task.
func (r *interpreter) signal(s protocol.Signal) {
	value := wire.Inline(s.Value)
	if s.Nonce != "" && !s.Stored.IsZero() {
		value = wire.Value{Blob: s.Stored.Blob, Offset: s.Stored.Offset, Size: s.Stored.Size}
	}
	receipt := r.m.Signal(machine.Signal{Key: s.Key, Value: value}, s.ID, s.Nonce, sender(s.Nonce, s.By), r.now())
	if receipt.Refusal != "" && s.Nonce == "" {
		workflow.GetLogger(r.ctx).Warn("A signal was refused.", "reason", receipt.Message)
	}
}

func (r *interpreter) command(c protocol.Command) {
	// Recorded, because a replay after a reset runs under another id.
	var ours bool
	verdict := workflow.SideEffect(r.ctx, func(ctx workflow.Context) any { return c.Execution == workflow.GetInfo(ctx).WorkflowExecution.RunID })
	if verdict.Get(&ours) == nil && ours {
		c.By = sender(c.Nonce, c.By)
		r.m.Apply(c.Command, r.now())
	}
}

// cancel takes a cancellation by Temporal's own tools.
func (r *interpreter) cancel() {
	if receipt := r.m.Apply(machine.Command{Verb: machine.Cancel, By: wire.ByTemporal}, r.now()); receipt.Refusal != "" {
		workflow.GetLogger(r.ctx).Warn("A cancellation was refused.", "reason", receipt.Message)
	}
}

// answer checks the value itself, since anyone may send the signal.
func (r *interpreter) answer(a protocol.Answer) {
	reply := machine.Answer{Nonce: a.Nonce, By: sender(a.Nonce, a.By), Request: a.Request, Value: a.Stored}
	if a.Stored.IsZero() {
		reply.Value = wire.Inline(a.Value)
	}
	if request := r.m.Request(a.Request); request != nil && (a.Stored.IsZero() || r.m.Format > 1) {
		// The verdict is recorded, so that a replay under another version of the validator agrees.
		var v verdict
		var recorded any = &v
		if r.m.Format == 1 {
			recorded = &v.Problem
		}
		err := workflow.SideEffect(r.ctx, func(workflow.Context) any {
			v = checkAnswer(request, reply.Value)
			return recorded
		}).Get(recorded)
		if reply.Problem = v.Problem; err != nil {
			reply.Problem = err.Error()
		} else if v.Respelt != nil && r.m.Format > 1 {
			reply.Value = wire.Inline(v.Respelt)
		}
	}
	if receipt := r.m.Answer(reply, r.now()); receipt.Refusal != "" && a.Nonce == "" {
		workflow.GetLogger(r.ctx).Warn("An answer sent by signal was refused.", "reason", receipt.Message)
	}
}

// verdict is what checking an answer found.
type verdict struct {
	Problem string `json:"problem,omitempty"`
	// Respelt is the answer as its reader is to get it, if that differs.
	Respelt json.RawMessage `json:"respelt,omitempty"`
}

// checkAnswer cannot read a stored value, but the API stores only long ones, which it has checked, and a body checks again.
func checkAnswer(r *machine.Request, v wire.Value) verdict {
	if v.Blob == "" {
		value, problems := schema.Accept(r.Schema, r.Shape, v.JSON)
		if bytes.Equal(value, v.JSON) {
			value = nil
		}
		return verdict{Problem: schema.Explain(problems), Respelt: value}
	}
	open := r.Mode == wire.ModeText || r.Mode == wire.ModeForm || len(r.Schema) > wire.InlineLimit
	if len(v.JSON) > 0 || v.Size <= wire.InlineLimit || !open {
		return verdict{Problem: "send it as the field value, not as stored"}
	}
	return verdict{}
}
