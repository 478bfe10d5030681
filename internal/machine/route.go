package machine

import (
	"fmt"
	"slices"
	"time"

	"github.com/trellis-flow/trellis/internal/wire"
)

// route finishes a task and moves its branch on.
func (m *Machine) route(t *Task, r *wire.Route, now time.Time) {
	if problem := m.routeProblem(t, r); problem != "" {
		m.halt(t, problem, now)
		return
	}
	switch {
	case t.Finally:
		t.Result = r.Value
	case len(r.Hops) == 0:
		t.Result = r.Value
		m.BranchEnds = append(m.BranchEnds, BranchEnd{Branch: t.Branch, Value: r.Value})
	case r.Fanout:
		m.fanOut(t, r.Hops, now)
	default:
		t.Result = r.Hops[0].Payload
		m.hop(t, t.Branch, r.Hops[0], now)
	}
	m.stop(t, TaskDone, "", now)
}

// routeProblem says why a route cannot be followed, or "" if it can.
func (m *Machine) routeProblem(t *Task, r *wire.Route) string {
	over := func(n, limit int) bool { return limit > 0 && n > limit }
	switch n := len(r.Hops); {
	case n == 0 || t.Finally:
		return ""
	case r.Fanout && over(n, m.Limits.Fanout):
		return fmt.Sprintf("it fans out to %d branches, and the setting max_fanout allows %d", n, m.Limits.Fanout)
	case r.Fanout && over(len(t.Branch)+1, m.Limits.Nesting):
		return fmt.Sprintf("it fans out inside %d other fan-outs, and the setting max_nesting allows %d in all; "+
			"a loop that fans out needs a join", len(t.Branch), m.Limits.Nesting)
	case over(m.LastTask+n, m.Limits.Tasks):
		return fmt.Sprintf("it would take the run past %d tasks, the setting max_tasks; is a loop running away?", m.Limits.Tasks)
	case !r.Fanout && len(t.Branch) == 0 && m.node(r.Hops[0].To).Join:
		return fmt.Sprintf("it reached the join %s outside any fan-out; return a graph.Fanout, even of one branch", r.Hops[0].To)
	}
	if rival, join := m.rivalJoin(t, r); join != "" {
		return fmt.Sprintf("it reached the join %s, and another branch of the same fan-out the join %s; "+
			"a join with First or Deadline must be the only one of its fan-out", join, rival)
	}
	return ""
}

func (m *Machine) fanOut(t *Task, hops []wire.Hop, now time.Time) {
	f := &Frame{Branch: t.Branch, Depth: t.Depth, Arrivals: make([]wire.Arrival, len(hops)), Joins: make([]string, len(hops))}
	m.Frames[t.N], f.Began = f, now
	if m.deadlines {
		m.expectDeadline(f, hops)
	}
	for i, h := range hops {
		f.Arrivals[i].Key = h.Payload
		m.hop(t, append(slices.Clip(t.Branch), BranchIndex{Frame: t.N, Index: i}), h, now)
	}
	m.settleFrame(t.N, now) // every branch may have gone straight to the join
}

func (m *Machine) hop(from *Task, branch []BranchIndex, h wire.Hop, now time.Time) {
	if !slices.Contains(from.Next, h.To) {
		from.Next = append(from.Next, h.To)
	}
	if m.node(h.To).Join {
		m.arrive(from, branch[len(branch)-1], h)
		return
	}
	m.spawn(&Task{Node: h.To, Parent: from.N, Depth: from.Depth + 1, Branch: branch, Payload: h.Payload, Typing: h.Typing, Follows: from.lastChange()}, now)
}
