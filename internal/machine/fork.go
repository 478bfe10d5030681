package machine

import (
	"maps"
	"slices"
	"time"

	"github.com/trellis-flow/trellis/internal/wire"
)

// Origin is the point at which a run was forked.
type Origin struct {
	Run  string `json:"run"`
	Task string `json:"task"`
	// Checkpoint is the files with which the fork began, unless it is in place. Its time is the fork's.
	Checkpoint wire.Checkpoint `json:"checkpoint,omitzero"`
	// Gaps counts the numbers that the fork's tasks skip.
	Gaps int `json:"gaps,omitempty"`
	// Span is the original's.
	Span wire.SpanRef `json:"span,omitzero"`
}

// ForkPoint says where and how a fork begins.
type ForkPoint struct {
	Task string
	// Payload, if set, replaces the task's. Say is a JSON string for its first prompt.
	Payload, Say wire.Value
}

// StartOf returns the workspace's files as they were when a task began, as a Change with only a Before, or else the
// newest before that. It is false if there are none. s must hold its archived tasks too.
func (s *State) StartOf(t *Task) (wire.Change, bool) {
	if s.Change == nil {
		return wire.Change{}, false
	}
	found := wire.Change{Repository: s.Change.Repository, Top: s.Change.Top, Prefix: s.Change.Prefix, Workspace: true}
	consider := func(c wire.Checkpoint) {
		if c.At.After(found.Before.At) && (t.Started.IsZero() || !c.At.After(t.Started)) {
			found.Before = c
		}
	}
	for _, other := range s.Tasks {
		for _, c := range other.Changes {
			if c.Workspace && other == t {
				found.Before = c.Before
				return found, true
			} else if c.Workspace {
				consider(c.Before)
				consider(c.After)
			}
		}
	}
	if s.Origin != nil {
		consider(s.Origin.Checkpoint)
	}
	return found, found.Before.Tree != ""
}

// Fork turns the state of a run, with its archived tasks, into that of a new run that goes on from the beginning of
// one task. The values in it are still the original's, and its files are for MoveTo to set.
func Fork(s *State, sub Submission, at ForkPoint, now time.Time) (*Machine, Receipt) {
	sub.Origin = &Origin{Run: s.ID, Task: at.Task, Span: s.firstSpan()}
	sub.Input, sub.Fork = s.Input, &wire.Fork{Run: sub.ID, Workspace: sub.Workspace, Origins: []string{s.Workspace}}
	if s.Fork != nil {
		sub.Fork.Origins = append(append(sub.Fork.Origins, s.Fork.Workspace), s.Fork.Origins...)
	}
	m, err := Restore(s)
	if err != nil {
		return nil, refuse(Conflict, "%v", err)
	}
	m.Upgrade(Format)
	m.Graph = sub.Graph
	t := m.task(ParseTaskID(at.Task))
	if r := m.checkFork(t, at); r.Refusal != "" {
		return nil, r
	}
	anew := m.rewind(t, now)

	if !at.Say.IsZero() {
		t.Say = at.Say
	}
	if !at.Payload.IsZero() {
		t.Payload, t.Typing = at.Payload, wire.Typed
		if t.Parent == 0 {
			sub.Input = at.Payload
		} else if n := len(t.Branch); n > 0 && t.Branch[n-1].Frame == t.Parent {
			m.Frames[t.Parent].Arrivals[t.Branch[n-1].Index].Key = at.Payload
		}
	}
	fork := attach(&State{
		Format: Format, Submission: sub, Created: now, Timed: now, Position: float64(now.UnixMilli()), Epoch: m.Epoch,
		Frames: m.Frames, BranchEnds: m.BranchEnds, Change: m.Change,
	})
	for _, old := range m.Tasks {
		fork.inherit(old, anew[old], now)
	}
	fork.Origin.Gaps = fork.LastTask - len(fork.Tasks)
	return fork, Receipt{}
}

func (m *Machine) checkFork(t *Task, at ForkPoint) Receipt {
	if t == nil {
		return refuse(NotFound, "run %s has no task %q; `trellis show %s` lists its tasks", m.ID, at.Task, m.ID)
	}
	switch node := m.Graph.Node(t.Node); {
	case t.Finally:
		return refuse(Invalid, "task %s is of the Finally node, which runs only when a run ends; rerun that node instead", at.Task)
	case node == nil:
		return refuse(Invalid, "workflow %s no longer has the node %s; fork from an earlier task", m.Graph.Name, t.Node)
	case len(t.Arrivals) > 0 && !at.Payload.IsZero():
		return refuse(Invalid, "the payload of task %s is the branches that arrived at its join, and cannot be replaced; fork from a task in one of them", at.Task)
	case !at.Say.IsZero() && t.Status == TaskDone && !t.Inherited && len(t.Sessions) == 0:
		return refuse(Invalid, "task %s of node %s started no agent session, so it has no prompt to add to; choose a task that did", at.Task, t.Node)
	}
	r, _ := m.joinGone(t.Branch, &m.Graph)
	return r
}

// rewind drops what follows the beginning of t, and returns the tasks that start anew: t, and the unfinished ones beside it.
func (m *Machine) rewind(t *Task, now time.Time) map[*Task]bool {
	m.Children, m.children = nil, nil
	for _, live := range slices.Collect(m.live.all()) {
		live.Wait = nil
		m.end(live, TaskCancelled, "it was under way in the original", now)
	}
	m.reopenFrames(t.Branch, now)
	// A race that has been decided is not run again: its join waits for t alone, as when a branch is done again.
	waits := map[int]bool{}
	for _, s := range t.Branch {
		f := m.Frames[s.Frame]
		if f.Changed = f.Prior > 0 && m.node(f.Join).First > 0; !f.Changed {
			f.Prior, waits[s.Frame] = 0, true
		} else if f.Joins[s.Index] == "" {
			m.makeRoom(f)
		}
	}
	anew := map[*Task]bool{t: true}
	for _, other := range m.Tasks {
		if other.Status != TaskDone && apart(other.Branch, t.Branch) && (!other.Excused || waits[other.ExcusedBy]) && !m.leaveToJoin(other, waits) {
			if _, gone := m.joinGone(other.Branch, &m.Graph); !gone {
				m.reopenFrames(other.Branch, now)
				anew[other] = true
			}
		}
	}
	m.Tasks = slices.DeleteFunc(m.Tasks, func(other *Task) bool { return other.Finally || (other.N > t.N && !apart(other.Branch, t.Branch)) })
	m.BranchEnds = slices.DeleteFunc(m.BranchEnds, func(e BranchEnd) bool { return !apart(e.Branch, t.Branch) })
	maps.DeleteFunc(m.Frames, func(id int, f *Frame) bool {
		inside := append(slices.Clip(f.Branch), BranchIndex{Frame: id, Index: -1})
		return !apart(inside, t.Branch) && (f.ExcusedBy == 0 || f.ExcusedBy >= t.N)
	})
	for _, other := range m.Tasks {
		for _, s := range other.Branch {
			if f := m.Frames[s.Frame]; anew[other] && (waits[s.Frame] || other == t) {
				f.ExcusedBy, f.Joins[s.Index], f.Arrivals[s.Index] = 0, "", wire.Arrival{Key: f.Arrivals[s.Index].Key}
			}
		}
	}
	for _, id := range sortedKeys(m.Frames) {
		f := m.Frames[id]
		f.Live, f.Began, f.Expired, f.Exempt, f.Spared, f.SparedUntil = 0, now, false, nil, nil, time.Time{}
	}
	return anew
}

// makeRoom takes the last winner out of a race, so that a branch that lost can have its place.
func (m *Machine) makeRoom(f *Frame) {
	var winners []int
	for i, join := range f.Joins {
		if join != "" {
			winners = append(winners, i)
		}
	}
	if len(winners) < m.node(f.Join).First {
		return
	}
	arrived := func(i int) (at time.Time) {
		if from := m.task(ParseTaskID(f.Arrivals[i].From)); from != nil {
			at = from.Ended
		}
		return at
	}
	last := slices.MaxFunc(winners, func(a, b int) int { return arrived(a).Compare(arrived(b)) })
	a := f.Arrivals[last]
	f.Joins[last], f.Arrivals[last] = "", wire.Arrival{Key: a.Key, From: a.From, Error: "lost its place in the race to the branch that was forked"}
}

// leaveToJoin reports whether an unfinished task comes after a fan-out of which a branch is being done again. That join must then run anew.
// waits has the frames whose excused branches start again.
func (m *Machine) leaveToJoin(t *Task, waits map[int]bool) (later bool) {
	for _, id := range sortedKeys(m.Frames) {
		f := m.Frames[id]
		if f.Prior > 0 && (f.ExcusedBy == 0 || waits[f.ExcusedBy]) && t.N >= f.Prior && within(t.Branch, f.Branch) && f.indexIn(id, t.Branch) < 0 {
			f.Changed, later = true, true
		}
	}
	return later
}

// inherit gives a fork one of the original's tasks, to start anew or as a record.
func (m *Machine) inherit(old *Task, anew bool, now time.Time) {
	t := &Task{
		N: old.N, Node: old.Node, Parent: old.Parent, Depth: old.Depth, Branch: old.Branch, Epoch: old.Epoch, Follows: old.Follows,
		Payload: old.Payload, Typing: old.Typing, AcceptLoss: old.AcceptLoss, Arrivals: old.Arrivals, Closes: old.Closes, Say: old.Say, Attempt: 1, Created: now,
	}
	m.Tasks, m.LastTask = append(m.Tasks, t), t.N
	if anew {
		m.setStatus(t, TaskReady)
		m.activate(t)
		return
	}
	t.Inherited, t.Attempt, t.Result, t.Next, t.Error, t.Changes = true, old.Attempt, old.Result, old.Next, old.Error, old.Changes
	t.Excused, t.ExcusedBy, t.Lost = old.Status != TaskDone, old.ExcusedBy, old.Lost
	t.Created, t.Started, t.Ended, t.Dead = old.Created, old.Started, old.Ended, old.Dead
	m.setStatus(t, old.Status)
	m.Changed = m.Changed || t.Changed()
}

// MoveTo gives a fork that has yet to start the worktree that has been made for it, with the files of a checkpoint.
func (m *Machine) MoveTo(worktree, workspace, branch string, files wire.Checkpoint) {
	files.At = m.Created
	m.Worktree, m.Workspace, m.Branch, m.Fork.Workspace, m.Origin.Checkpoint = worktree, workspace, branch, workspace, files
	m.Change.Top, m.Change.After = worktree, files
}

// Values returns every value in the state of a fork that has yet to start.
func (m *Machine) Values() []*wire.Value {
	values := []*wire.Value{&m.Input}
	arrived := func(arrivals []wire.Arrival) {
		for i := range arrivals {
			values = append(values, &arrivals[i].Key, &arrivals[i].Value)
		}
	}
	for _, t := range m.Tasks {
		values = append(values, &t.Payload, &t.Result, &t.Say)
		arrived(t.Arrivals)
	}
	for _, id := range sortedKeys(m.Frames) {
		arrived(m.Frames[id].Arrivals)
	}
	for i := range m.BranchEnds {
		values = append(values, &m.BranchEnds[i].Value)
	}
	return values
}
