package machine

import (
	"cmp"
	"iter"
	"slices"
)

// taskSet is a set of tasks that is always walked in the same order. A change near either end is cheap.
type taskSet struct {
	order func(a, b *Task) int
	// The tasks are those from start on. The places before it are free.
	places []*Task
	start  int
}

func (s *taskSet) tasks() []*Task       { return s.places[s.start:] }
func (s *taskSet) len() int             { return len(s.tasks()) }
func (s *taskSet) first() *Task         { return s.places[s.start] }
func (s *taskSet) all() iter.Seq[*Task] { return slices.Values(s.tasks()) }
func (s *taskSet) sort()                { slices.SortFunc(s.tasks(), s.order) }

func (s *taskSet) add(t *Task) {
	i, found := slices.BinarySearchFunc(s.tasks(), t, s.order)
	switch {
	case found:
	case s.start > 0 && i < s.len()/2:
		s.start--
		copy(s.tasks(), s.tasks()[1:i+1])
		s.tasks()[i] = t
	default:
		if len(s.places) == cap(s.places) { // growing would keep the free places for ever
			s.places, s.start = s.tasks(), 0
		}
		s.places = slices.Insert(s.places, s.start+i, t)
	}
}

func (s *taskSet) remove(t *Task) {
	i, found := slices.BinarySearchFunc(s.tasks(), t, s.order)
	switch {
	case !found:
	case i < s.len()/2:
		copy(s.tasks()[1:], s.tasks()[:i])
		s.places[s.start] = nil
		s.start++
	default:
		s.places = slices.Delete(s.places, s.start+i, s.start+i+1)
	}
}

func (s *taskSet) removeFunc(gone func(*Task) bool) {
	s.places, s.start = slices.DeleteFunc(s.tasks(), gone), 0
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
