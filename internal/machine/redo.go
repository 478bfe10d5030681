package machine

import (
	"cmp"
	"slices"
	"time"

	"github.com/trellis-flow/trellis/internal/wire"
)

// apart reports whether two branches run side by side, as opposed to one holding or following the other.
func apart(a, b []BranchIndex) bool {
	for i := range min(len(a), len(b)) {
		if a[i] != b[i] {
			return a[i].Frame == b[i].Frame
		}
	}
	return false
}

// unstartedJoinOf reports whether the task is a join of one of the branch's frames that has yet to start.
func (t *Task) unstartedJoinOf(branch []BranchIndex) bool {
	return t.Started.IsZero() && len(t.Branch) < len(branch) && branch[len(t.Branch)].Frame == t.Closes
}

// busy refuses to do a branch again while it, or anything after its join, is under way.
func (m *Machine) busy(branch []BranchIndex, c Command) (Receipt, bool) {
	if m.ending() {
		return m.refuseWhileEnding("do that now"), true
	}
	for t := range m.live.all() {
		if within(t.Branch, branch) {
			return refuse(Conflict, "this branch is still under way: task %s of node %s is %s; wait until it is done, or cancel it",
				TaskID(t.N), t.Node, t.Status), true
		}
		if m.Format > 1 && !apart(t.Branch, branch) && !t.unstartedJoinOf(branch) {
			return refuse(Conflict, "this branch's join would have to run again, and what follows the fan-out is still under way: "+
				"task %s of node %s is %s; wait until the run has ended, or cancel it", TaskID(t.N), t.Node, t.Status), true
		}
	}
	return m.joinGone(branch, cmp.Or(c.Graph, &m.Graph))
}

// joinGone refuses a branch of which some frame is closed and cannot be rebuilt.
func (m *Machine) joinGone(branch []BranchIndex, g *wire.Graph) (Receipt, bool) {
	for _, s := range branch {
		if m.Format > 1 && m.Frames[s.Frame] == nil && m.joinTask(s.Frame, g) == nil {
			return refuse(Conflict, "this branch has no join to go to: the fan-out of task %s has been replaced or given up, "+
				"or its join is no longer in the workflow; rerun the node that fans out", TaskID(s.Frame)), true
		}
	}
	return Receipt{}, false
}

// joinTask returns the newest task of the join that closed a frame, or nil.
func (m *Machine) joinTask(frame int, g *wire.Graph) *Task {
	for _, t := range slices.Backward(m.Tasks) {
		if t.Closes == frame {
			if node := g.Node(t.Node); node != nil && node.Join {
				return t
			}
		}
	}
	return nil
}

// reopenFrames makes the joins of a branch that is not busy wait for it again. A task in it must become live next.
func (m *Machine) reopenFrames(branch []BranchIndex, now time.Time) {
	if m.Format == 1 {
		return
	}
	for depth, s := range branch {
		f := m.Frames[s.Frame]
		if f == nil {
			f = m.reopenFrame(s.Frame, branch, now)
		}
		if at := m.deadline(f); !at.IsZero() && !at.After(now) && !slices.Contains(f.Exempt, s.Index) {
			f.Exempt = append(f.Exempt, s.Index)
		}
		for _, t := range m.Tasks {
			if t.ExcusedBy == s.Frame && within(t.Branch, branch[:depth+1]) {
				t.Excused, t.ExcusedBy = false, 0
				m.dead.add(t)
			}
		}
		if f.Prior == 0 && f.Arrivals[s.Index].Error == "" {
			continue // it has excused nothing in this branch
		}
		for _, id := range sortedKeys(m.Frames) {
			if inner := m.Frames[id]; inner.ExcusedBy == s.Frame && within(inner.Branch, branch[:depth+1]) {
				inner.ExcusedBy = 0
			}
		}
	}
}

func (m *Machine) reopenFrame(id int, branch []BranchIndex, now time.Time) *Frame {
	join := m.joinTask(id, &m.Graph)
	f := &Frame{
		Branch: join.Branch, Arrivals: slices.Clone(join.Arrivals), Joins: make([]string, len(join.Arrivals)),
		Depth: join.Depth - 1, Join: join.Node, Prior: join.N,
	}
	for i, a := range f.Arrivals {
		if a.Error == "" {
			f.Joins[i] = join.Node
		}
	}
	for _, t := range slices.Collect(m.live.all()) {
		if t.Closes == id && t.unstartedJoinOf(branch) {
			t.Excused, f.Changed = true, true
			m.end(t, TaskCancelled, "put off until a branch has been done again", now)
		} else if f.indexIn(id, t.Branch) >= 0 { // set going under format 1
			f.Live++
		}
	}
	m.Frames[id] = f
	m.nextEpoch(now)
	return f
}

// forgiveRedone takes the blame from the branches that were done again and died, if the join has done without them or would.
func (m *Machine) forgiveRedone(id int, f *Frame, blamed []*Task) {
	forgiven := make([]bool, len(blamed))
	for i, t := range blamed {
		switch {
		case t == nil:
		case f.Arrivals[i].Error != "":
			f.without(i, t)
			forgiven[i], blamed[i] = true, nil
		case f.Prior > 0 && m.node(f.Join).Tolerate && f.Joins[i] != "": // its earlier arrival stands
			forgiven[i], blamed[i] = true, nil
		}
	}
	if slices.Contains(forgiven, true) {
		m.tolerate(id, f, func(i int) bool { return forgiven[i] })
	}
}

// supersede forgets how a branch went on from a task, since it is about to do so anew.
func (m *Machine) supersede(branch []BranchIndex, from int, now time.Time) {
	m.nextEpoch(now)
	m.dead.removeFunc(func(t *Task) bool {
		t.Excused = within(t.Branch, branch)
		return t.Excused
	})
	for _, t := range m.Tasks {
		if t.ExcusedBy >= from && within(t.Branch, branch) {
			t.ExcusedBy = 0
		}
	}
	for _, id := range sortedKeys(m.Frames) {
		if f := m.Frames[id]; within(f.Branch, branch) && (f.ExcusedBy == 0 || f.ExcusedBy >= from) {
			delete(m.Frames, id)
		}
	}
	m.BranchEnds = slices.DeleteFunc(m.BranchEnds, func(e BranchEnd) bool { return within(e.Branch, branch) })
}

// nextEpoch takes the time, so that an epoch does not come twice even if the run is reset.
func (m *Machine) nextEpoch(now time.Time) { m.Epoch = max(m.Epoch+1, now.UnixMilli()) }
