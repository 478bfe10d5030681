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

// deepen puts a frame's join below every task inside it, whether or not that arrives, so that Task.name is unique.
func (m *Machine) deepen(t *Task) {
	for _, s := range t.Branch {
		if f := m.Frames[s.Frame]; f != nil {
			f.Depth = max(f.Depth, t.Depth)
		}
	}
}

// frame returns a frame whose join is waited for, or nil.
func (m *Machine) frame(id int) *Frame {
	if f := m.Frames[id]; f != nil && f.ExcusedBy == 0 {
		return f
	}
	return nil
}

// indexIn returns the branch of a frame in which another branch lies, or -1.
func (f *Frame) indexIn(id int, branch []BranchIndex) int {
	if depth := len(f.Branch); len(branch) > depth && branch[depth].Frame == id {
		return branch[depth].Index
	}
	return -1
}

// arrive brings a branch to a join. A second arrival replaces the first, until the join has run.
func (m *Machine) arrive(from *Task, at BranchIndex, h wire.Hop) {
	var arrivals []wire.Arrival
	if f := m.frame(at.Frame); f != nil {
		arrivals, f.Joins[at.Index], f.Depth = f.Arrivals, h.To, max(f.Depth, from.Depth)
		f.Join, f.Changed = h.To, f.Prior > 0
	} else if join := m.pendingJoin(at.Frame, h.To); join != nil {
		arrivals = join.Arrivals
	} else {
		from.Late = true
		return
	}
	arrivals[at.Index] = wire.Arrival{Key: arrivals[at.Index].Key, Value: h.Payload, Typing: h.Typing, From: TaskID(from.N)}
}

// pendingJoin returns the task that closed a frame, if it has yet to start or will need a retry.
// Only a task that was set going under format 1 finds its frame closed.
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

// settleFrame runs a frame's join if it can. But for an early join, it decides only once nothing
// inside the frame can move, which makes the result independent of the order of events.
func (m *Machine) settleFrame(id int, now time.Time) {
	f := m.frame(id)
	if f == nil {
		return
	}
	if m.decideEarly(id, f, now); f.Live > 0 {
		return
	}
	blamed := m.blame(id, f)
	m.forgiveRedone(id, f, blamed)
	if f.Prior > 0 && !f.Changed {
		if !slices.ContainsFunc(blamed, isTask) {
			delete(m.Frames, id)
		}
		return
	}
	join := m.joinOf(f, blamed)
	if join == nil {
		return
	}
	for i, t := range blamed {
		if t != nil {
			f.without(i, t)
		}
		f.Arrivals[i].Absent = f.Arrivals[i].Error != "" && !join.Tolerate
	}
	if slices.ContainsFunc(blamed, isTask) {
		m.tolerate(id, f, func(i int) bool { return blamed[i] != nil })
	}
	delete(m.Frames, id)
	if f.Prior > 0 {
		m.supersede(f.Branch, f.Prior, now)
	}
	t := m.spawn(&Task{Node: join.Name, Parent: id, Depth: f.Depth + 1, Branch: f.Branch, Arrivals: f.Arrivals, Closes: id}, now)
	if m.Changed {
		t.Follows = wholeRun
	}
}

func isTask(t *Task) bool { return t != nil }

// without notes that the join is to do without a branch, which ended at t.
func (f *Frame) without(i int, t *Task) {
	f.Joins[i], f.Arrivals[i] = "", wire.Arrival{Key: f.Arrivals[i].Key, From: TaskID(t.N), Error: t.Error}
}

// blame returns, for each branch of a frame, the task at which it died, or nil.
func (m *Machine) blame(id int, f *Frame) []*Task {
	blamed := make([]*Task, len(f.Arrivals))
	for t := range m.dead.all() {
		if i := f.indexIn(id, t.Branch); i >= 0 && (blamed[i] == nil || blameOrder(t, blamed[i]) < 0) {
			blamed[i] = t
		}
	}
	return blamed
}

// joinOf returns the join that a settled frame has filled, or nil.
func (m *Machine) joinOf(f *Frame, blamed []*Task) *wire.Node {
	name, died, excused := "", false, false
	for i, reached := range f.Joins {
		switch {
		case blamed[i] != nil:
			died = true
		case f.Arrivals[i].Error != "":
			excused = true
		case reached == "" || (name != "" && reached != name):
			return nil
		default:
			name = reached
		}
	}
	if name == "" && excused {
		name = f.Join
	} else if name == "" {
		name = expectedJoin(&m.Graph, blamed[0].Node, len(blamed[0].Branch), len(f.Branch)+1)
	}
	if join := m.node(name); !died || join.Tolerate {
		return join
	}
	return nil
}

// tolerate stops what went wrong in some branches of a frame from failing the run, until they are done again.
func (m *Machine) tolerate(id int, f *Frame, chosen func(index int) bool) {
	inside := func(branch []BranchIndex) bool {
		i := f.indexIn(id, branch)
		return i >= 0 && chosen(i)
	}
	m.dead.removeFunc(func(t *Task) bool {
		if inside(t.Branch) {
			t.Excused, t.ExcusedBy = true, id
		}
		return t.Excused
	})
	for _, other := range sortedKeys(m.Frames) {
		if inner := m.frame(other); inner != nil && inside(inner.Branch) {
			inner.ExcusedBy = id
		}
	}
}

// progress lists the joins that a frame's branches have reached.
func (f *Frame) progress() []JoinProgress {
	var joins []JoinProgress
	for _, name := range f.Joins {
		if name == "" || f.ExcusedBy > 0 {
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
