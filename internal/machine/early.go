package machine

import (
	"fmt"
	"slices"
	"time"

	"github.com/trellis-flow/trellis/internal/wire"
)

func hasDeadlines(g *wire.Graph) bool {
	return slices.ContainsFunc(g.Nodes, func(n wire.Node) bool { return n.Deadline > 0 })
}

// decideEarly leaves out the branches that a frame's join no longer waits for:
// all but the first n to arrive, or those that have ended elsewhere and so would miss its deadline.
func (m *Machine) decideEarly(id int, f *Frame, now time.Time) {
	if f.Join == "" || f.Prior > 0 {
		return
	}
	join := m.node(f.Join)
	if !join.Early() {
		return
	}
	reached := 0
	for _, name := range f.Joins {
		if name == join.Name {
			reached++
		}
	}
	if f.Live > 0 && (join.First == 0 || reached < join.First) {
		return
	}
	live, blamed := m.liveBranches(id, f), m.blame(id, f)
	losers, ended, winners := make([]bool, len(live)), make([]bool, len(live)), 0
	for i, name := range f.Joins {
		quiet := !live[i] && blamed[i] == nil // an operator may have set it going again
		ended[i] = quiet && name == "" && f.Arrivals[i].Error == ""
		if losers[i] = !quiet || name != join.Name || winners == join.First; !losers[i] {
			winners++
		}
	}
	switch {
	case join.First > 0 && winners == join.First:
		m.leaveOut(id, f, losers, fmt.Sprintf("lost the race: join %s took the first %d of %d branches", join.Name, join.First, len(losers)), now)
	case join.Deadline > 0 && f.Live == 0 && slices.Contains(ended, false):
		m.leaveOut(id, f, ended, "ended without reaching join "+join.Name, now)
	}
}

func (m *Machine) liveBranches(id int, f *Frame) []bool {
	live := make([]bool, len(f.Joins))
	for t := range m.live.all() {
		if i := f.indexIn(id, t.Branch); i >= 0 {
			live[i] = true
		}
	}
	return live
}

// leaveOut cancels some branches of a frame with all that is in them, which is no failure.
func (m *Machine) leaveOut(id int, f *Frame, out []bool, why string, now time.Time) {
	for i, t := range m.blame(id, f) {
		if out[i] && t != nil {
			f.without(i, t)
		} else if out[i] && f.Arrivals[i].Error == "" {
			f.Joins[i], f.Arrivals[i] = "", wire.Arrival{Key: f.Arrivals[i].Key, From: f.Arrivals[i].From, Error: why}
		}
	}
	for _, t := range slices.Backward(slices.Collect(m.live.all())) {
		if i := f.indexIn(id, t.Branch); i >= 0 && out[i] {
			t.Lost, t.Excused, t.ExcusedBy = true, true, id
			m.end(t, TaskCancelled, why, now)
			f.without(i, t)
		}
	}
	m.tolerate(id, f, func(i int) bool { return out[i] })
	m.BranchEnds = slices.DeleteFunc(m.BranchEnds, func(e BranchEnd) bool {
		i := f.indexIn(id, e.Branch)
		return i >= 0 && out[i]
	})
}

// deadline returns when a frame's late branches are to be cancelled; zero for never.
func (m *Machine) deadline(f *Frame) time.Time {
	if d := m.node(f.Join).Deadline; d > 0 && !f.Began.IsZero() && !f.Expired && f.Prior == 0 {
		return f.Began.Add(d)
	}
	return time.Time{}
}

// deliveryTime is how long after a hold a branch has to bring its join a result that came in time.
const deliveryTime = time.Minute

// spare notes the branches that only a hold keeps from going on with an answer, a signal or a child's output.
func (m *Machine) spare(id int, f *Frame) {
	for t := range m.live.all() {
		if i := f.indexIn(id, t.Branch); i >= 0 && t.Woken {
			if f.Spared == nil {
				f.Spared = make([]bool, len(f.Joins))
			}
			f.Spared[i] = true
		}
	}
}

// expireFrames applies the deadlines that have passed, unless the run is held.
func (m *Machine) expireFrames(now time.Time) {
	if !m.deadlines {
		return
	}
	for _, id := range sortedKeys(m.Frames) {
		f := m.frame(id)
		if f == nil || f.Live == 0 {
			continue
		}
		at := m.deadline(f)
		if m.held() {
			if f.SparedUntil = (time.Time{}); at.After(now) {
				m.spare(id, f)
			}
			continue
		}
		if f.Spared != nil && f.SparedUntil.IsZero() {
			f.SparedUntil = now.Add(deliveryTime)
		}
		if at.IsZero() || !m.reached(at, now) {
			continue
		}
		late := m.liveBranches(id, f)
		for _, i := range f.Exempt {
			late[i] = false
		}
		if m.reached(f.SparedUntil, now) {
			f.Expired, f.Exempt, f.Spared, f.SparedUntil = true, nil, nil, time.Time{}
		}
		for i, spared := range f.Spared {
			late[i] = late[i] && !spared
		}
		if !f.Expired && !slices.Contains(late, true) {
			continue
		}
		m.leaveOut(id, f, late, fmt.Sprintf("missed the deadline of join %s, %s after the fan-out", f.Join, m.node(f.Join).Deadline), now)
		m.settleFrame(id, now)
		m.settle(f.Branch, now)
	}
	m.conclude(now)
}

// expectDeadline finds the join whose deadline holds for a new frame, which must be known before any branch arrives.
func (m *Machine) expectDeadline(f *Frame, hops []wire.Hop) {
	depth, tried := len(f.Branch)+1, map[string]bool{}
	for _, h := range hops {
		if tried[h.To] {
			continue
		}
		tried[h.To] = true
		join := m.node(h.To)
		if !join.Join {
			join = m.node(expectedJoin(&m.Graph, h.To, depth, depth))
		}
		if join.Deadline > 0 {
			f.Join = join.Name
			break
		}
	}
	if f.Join == "" || loops(&m.Graph, f.Join) {
		return
	}
	// An outer frame that expected this join did so on the guess that no node would fan out on the way.
	for _, s := range f.Branch {
		if outer := m.frame(s.Frame); outer != nil && outer.Join == f.Join && !outer.Expired && outer.Prior == 0 && !slices.Contains(outer.Joins, f.Join) {
			outer.Join = ""
		}
	}
}

// loops reports whether some path of edges leads from a node back to it.
func loops(g *wire.Graph, name string) bool {
	seen := map[string]bool{}
	for queue := []string{name}; len(queue) > 0 && !seen[name]; queue = queue[1:] {
		if node := g.Node(queue[0]); node != nil {
			for _, to := range node.Edges {
				if !seen[to] {
					queue, seen[to] = append(queue, to), true
				}
			}
		}
	}
	return seen[name]
}

// rivalJoin returns two joins, one of them early, that one fan-out would have reached if the route were followed; or none.
func (m *Machine) rivalJoin(t *Task, r *wire.Route) (rival, join string) {
	var f *Frame
	if !r.Fanout && len(t.Branch) > 0 {
		if f = m.frame(t.Branch[len(t.Branch)-1].Frame); f != nil {
			rival = f.Join
		}
	}
	for _, h := range r.Hops {
		switch to := m.node(h.To); {
		case !to.Join || h.To == rival:
		case rival == "":
			rival = h.To
		case (to.Early() || m.node(rival).Early()) && (f == nil || f.reachedByOthers(t.Branch[len(t.Branch)-1].Index)):
			return rival, h.To
		}
	}
	return "", ""
}

func (f *Frame) reachedByOthers(index int) bool {
	return slices.Contains(f.Joins[:index], f.Join) || slices.Contains(f.Joins[index+1:], f.Join)
}
