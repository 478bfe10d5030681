package machine

import (
	"slices"
	"time"

	"github.com/trellis-flow/trellis/internal/wire"
)

// wholeRun stands for a task's number where changes are those of several branches.
const wholeRun = -1

// CodeNotCommitted is the code of a Failure to put a run's work on its branch.
const CodeNotCommitted = "not_committed"

// noteChanges takes a task's checkpoints, which may be ones that it has.
func (m *Machine) noteChanges(t *Task, changes ...wire.Change) {
	if m.Format == 1 {
		return
	}
	for _, c := range changes {
		if i := slices.IndexFunc(t.Changes, func(old wire.Change) bool { return old.Top == c.Top }); i >= 0 {
			t.Changes[i] = t.Changes[i].Span(c)
		} else {
			t.Changes = append(t.Changes, c)
		}
		m.Changed = m.Changed || c.Changed()
		m.noteWorkspace(c)
	}
}

func (m *Machine) noteWorkspace(c wire.Change) {
	if !c.Workspace {
		return
	}
	if c.Aside, c.After = false, c.Last(); m.Change != nil {
		c = m.Change.Span(c)
	}
	m.Change = &c
}

// Changed reports whether the task is known to have changed files.
func (t *Task) Changed() bool { return slices.ContainsFunc(t.Changes, wire.Change.Changed) }

// lastChange returns the task whose changes come before whatever t does next; zero for none.
func (t *Task) lastChange() int {
	if t.Changed() {
		return t.N
	}
	return t.Follows
}

// beginClosing reports whether a run that has no live task has the last work on its files to wait for.
func (m *Machine) beginClosing() bool {
	if !m.Closed && m.Finally == 0 && (m.Worktree != "" || m.Change != nil) && m.outcome() == Completed {
		m.Closing, m.Paused = true, false
	}
	return m.Closing
}

// dispatchClosing waits for cancelled work, which could still be writing what is about to be committed.
func (m *Machine) dispatchClosing(room Capacity) {
	if m.Closing && !m.closing && room.Syncs > 0 && (m.Worktree == "" || !m.windingDown()) {
		m.closing = true
		m.plan.Closing = &wire.Closing{TaskRef: m.runRef(), Title: m.Title, Commit: m.Worktree != "", Checkpoint: m.Change != nil}
	}
}

// CompleteClosing reports the end of a plan's Closing. With no result, it is offered again.
func (m *Machine) CompleteClosing(result *wire.Closed, now time.Time) {
	if m.closing = false; result == nil || !m.Closing {
		return
	}
	if result.Change != nil {
		m.noteWorkspace(*result.Change)
	}
	m.Closing, m.Closed, m.CloseError = false, true, result.Error
	m.conclude(now)
}

// Losers returns the ids of the tasks, of all that a run has had, whose branches an early join went on without while they were alive.
func Losers(tasks []*Task) (ids []string) {
	lost := map[BranchIndex]bool{}
	byID := map[string]*Task{}
	for _, t := range tasks {
		byID[TaskID(t.N)] = t
		for i, a := range t.Arrivals { // a later task of the join overrides an earlier one
			from := byID[a.From]
			lost[BranchIndex{t.Closes, i}] = a.Error != "" && from != nil && from.Lost
		}
	}
	for _, t := range tasks {
		if slices.ContainsFunc(t.Branch, func(s BranchIndex) bool { return lost[s] }) {
			ids = append(ids, TaskID(t.N))
		}
	}
	return ids
}
