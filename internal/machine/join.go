package machine

import (
	"slices"
	"time"

	"github.com/trellis-flow/trellis/internal/wire"
)

// within reports whether branch is outer itself or lies inside it.
func within(branch, outer []BranchIndex) bool {
	return len(branch) >= len(outer) && slices.Equal(branch[:len(outer)], outer)
}

func (m *Machine) countLive(branch []BranchIndex, delta int) {
	for _, s := range branch {
		if f := m.Frames[s.Frame]; f != nil {
			f.Live += delta
		}
	}
}

// arrive brings a branch to a join. A second arrival replaces the first, until the join has run.
func (m *Machine) arrive(from *Task, at BranchIndex, h wire.Hop) {
	var arrivals []wire.Arrival
	if f := m.Frames[at.Frame]; f != nil {
		arrivals, f.Joins[at.Index], f.Depth = f.Arrivals, h.To, max(f.Depth, from.Depth)
	} else if join := m.pendingJoin(at.Frame, h.To); join != nil {
		arrivals = join.Arrivals
	} else {
		from.Late = true
		return
	}
	arrivals[at.Index] = wire.Arrival{Key: arrivals[at.Index].Key, Value: h.Payload, Typing: h.Typing, From: TaskID(from.N)}
}

// pendingJoin returns the task that closed a frame, if it has yet to start or will need a retry.
func (m *Machine) pendingJoin(frame int, node string) *Task {
	for _, t := range slices.Backward(m.Tasks) {
		if t.Closes == frame && t.Node == node {
			if t.Status == TaskDone || (t.Status.Live() && !t.Started.IsZero()) {
				return nil
			}
			return t
		}
	}
	return nil
}

// settle looks at a branch's frames from the inside out, since an inner join keeps the outer frames live.
func (m *Machine) settle(branch []BranchIndex, now time.Time) {
	for _, s := range slices.Backward(branch) {
		m.settleFrame(s.Frame, now)
	}
}

// settleFrame runs a frame's join if it can. Deciding only once nothing inside
// the frame can move is what makes the result independent of the order of events.
func (m *Machine) settleFrame(id int, now time.Time) {
	f := m.Frames[id]
	if f == nil || f.Live > 0 {
		return
	}
	blamed := m.blame(id, f)
	join := m.joinOf(f, blamed)
	if join == nil {
		return
	}
	for i, t := range blamed {
		if t != nil {
			f.Arrivals[i] = wire.Arrival{Key: f.Arrivals[i].Key, From: TaskID(t.N), Error: t.Error}
			m.excuse(t.Branch[:len(f.Branch)+1])
		}
	}
	delete(m.Frames, id)
	m.spawn(&Task{Node: join.Name, Parent: id, Depth: f.Depth + 1, Branch: f.Branch, Arrivals: f.Arrivals, Closes: id}, now)
}

// blame returns, for each branch of a frame, the task at which it died, or nil.
func (m *Machine) blame(id int, f *Frame) []*Task {
	blamed := make([]*Task, len(f.Arrivals))
	depth := len(f.Branch)
	for t := range m.dead.all() {
		if len(t.Branch) > depth && t.Branch[depth].Frame == id {
			if i := t.Branch[depth].Index; blamed[i] == nil || blameOrder(t, blamed[i]) < 0 {
				blamed[i] = t
			}
		}
	}
	return blamed
}

// joinOf returns the join that a settled frame has filled, or nil.
func (m *Machine) joinOf(f *Frame, blamed []*Task) *wire.Node {
	name, died := "", false
	for i, reached := range f.Joins {
		switch {
		case blamed[i] != nil:
			died = true
		case reached == "" || (name != "" && reached != name):
			return nil
		default:
			name = reached
		}
	}
	if name == "" {
		name = expectedJoin(&m.Graph, blamed[0].Node, len(blamed[0].Branch), len(f.Branch)+1)
	}
	if join := m.node(name); !died || join.Tolerate {
		return join
	}
	return nil
}

// excuse stops what went wrong inside a branch from failing the run.
func (m *Machine) excuse(branch []BranchIndex) {
	m.dead.tasks = slices.DeleteFunc(m.dead.tasks, func(t *Task) bool {
		t.Excused = within(t.Branch, branch)
		return t.Excused
	})
	for _, id := range sortedKeys(m.Frames) {
		if within(m.Frames[id].Branch, branch) {
			delete(m.Frames, id)
		}
	}
}

// progress lists the joins that a frame's branches have reached.
func (f *Frame) progress() []JoinProgress {
	var joins []JoinProgress
	for _, name := range f.Joins {
		if name == "" {
			continue
		}
		i := slices.IndexFunc(joins, func(p JoinProgress) bool { return p.Node == name })
		if i < 0 {
			i, joins = len(joins), append(joins, JoinProgress{Node: name, Of: len(f.Joins)})
		}
		joins[i].Arrived++
	}
	return joins
}
