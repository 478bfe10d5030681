package machine

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/trellis-flow/trellis/internal/wire"
)

// ending reports whether the run would have ended but for its Closing or its Finally node.
func (m *Machine) ending() bool { return m.Closing || m.inFinally() }

// inFinally reports whether the Finally node has a live task, which is then the only one.
func (m *Machine) inFinally() bool { return m.live.len() == 1 && m.live.first().Finally }

// beginFinally gives a run that has no live task one of its Finally node, unless it has had that.
func (m *Machine) beginFinally(now time.Time) {
	i := slices.IndexFunc(m.Graph.Nodes, func(n wire.Node) bool { return n.Finally })
	if i < 0 || m.Finally > 0 || m.SkipFinally {
		return
	}
	end := wire.Ending{Status: string(m.outcome())}
	if f := m.failure(); f != nil && !m.Cancelled {
		end.Code, end.Message = f.Code, f.Message
		if t := m.task(ParseTaskID(f.Task)); t != nil {
			end.Node = t.Node
		}
	}
	m.Finally = m.spawn(&Task{Node: m.Graph.Nodes[i].Name, Finally: true, Payload: inline(end), Typing: wire.Loose}, now).N
}

// inline encodes a struct of plain data.
//
//workflowcheck:ignore
func inline(v any) wire.Value {
	raw, _ := json.Marshal(v) //nolint:errchkjson // plain data
	return wire.Inline(raw)
}

// windingDown reports whether cancelled work, which the Finally node may be about to clear away, could still be running.
func (m *Machine) windingDown() bool {
	return m.Pending() > 0 || slices.ContainsFunc(m.children, func(c *Child) bool { return c.Cancel })
}

func (m *Machine) finallyError() string {
	if t := m.task(m.Finally); t != nil && !t.Status.Live() {
		return t.Error
	}
	return ""
}

// refuseSessions ends the sessions that a Finally node, or a run that it has called, has no budget to start.
func (m *Machine) refuseSessions(t *Task, now time.Time) {
	const reason = "the budget is spent, and a Finally node does not wait for it to be raised"
	own := m.inherited()
	if t.Wait == nil || t.Wait.Kind != wire.EffectSessions || (!t.Finally && !own.Finally) || (!m.OverBudget() && !own.OverBudget) {
		return
	}
	for _, s := range t.awaited() {
		if s.Status == SessionPending {
			s.Status, s.Error, s.Limited = SessionFailed, reason, false
			s.Result = inline(wire.AgentResult{StopReason: wire.StopMaxCost, Error: reason, SessionID: s.Progress.SessionID, CostUSD: s.Progress.CostUSD})
			s.Phases.note(now, PhaseStopped)
			m.endSessionSpan(t, s)
		}
	}
	m.reviewSessions(t)
}

func (m *Machine) refuseWhileEnding(action string) Receipt {
	if m.Closing {
		return refuse(Conflict, "cannot %s: run %s is recording its files before it completes; wait until it has", action, m.ID)
	}
	return refuse(Conflict, "cannot %s: run %s is ending as %s, and waits only for its Finally node; wait for that, or cut it short with `trellis cancel --force`",
		action, m.ID, m.outcome())
}

// repeatFinally runs the Finally node again, which changes no outcome. t is the task to retry, or nil for a new one.
func (m *Machine) repeatFinally(t *Task, c Command, now time.Time) Receipt {
	switch {
	case !m.Status().Ended():
		return refuse(Conflict, "the Finally node runs when its run ends, and run %s is %s", m.ID, m.Status())
	case t != nil && t.N != m.Finally:
		return refuse(Conflict, "task %s is from an earlier end of run %s; rerun its node instead", TaskID(t.N), m.ID)
	}
	m.refresh(c)
	if t != nil {
		m.revive(t, c, now)
	} else {
		m.Finally, m.SkipFinally = 0, false
		m.nextEpoch(now)
		m.beginFinally(now)
	}
	return Receipt{Task: TaskID(m.Finally)}
}
