package machine

import (
	"cmp"
	"iter"
	"slices"
)

// taskSet is a set of tasks that is always walked in the same order.
type taskSet struct {
	order func(a, b *Task) int
	tasks []*Task
}

func (s *taskSet) len() int             { return len(s.tasks) }
func (s *taskSet) all() iter.Seq[*Task] { return slices.Values(s.tasks) }
func (s *taskSet) sort()                { slices.SortFunc(s.tasks, s.order) }

func (s *taskSet) add(t *Task) {
	if i, found := slices.BinarySearchFunc(s.tasks, t, s.order); !found {
		s.tasks = slices.Insert(s.tasks, i, t)
	}
}

func (s *taskSet) remove(t *Task) {
	if i, found := slices.BinarySearchFunc(s.tasks, t, s.order); found {
		s.tasks = slices.Delete(s.tasks, i, i+1)
	}
}

func byNumber(a, b *Task) int { return a.N - b.N }

// slotOrder puts explicit priorities first, smallest first; then the deepest task; then the oldest.
func slotOrder(a, b *Task) int {
	switch {
	case a.priority != nil && b.priority == nil:
		return -1
	case a.priority == nil && b.priority != nil:
		return +1
	case a.priority != nil && *a.priority != *b.priority:
		return cmp.Compare(*a.priority, *b.priority)
	}
	return cmp.Or(b.Depth-a.Depth, a.N-b.N)
}
