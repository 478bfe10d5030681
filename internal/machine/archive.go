package machine

import (
	"slices"

	"github.com/trellis-flow/trellis/internal/wire"
)

// pageSize bounds what a reader loads in order to see one task.
const pageSize = 1000

// Archivable returns, a page at a time, the tasks that the rules will never need again.
func (m *Machine) Archivable() [][]*Task {
	spent := func(t *Task) bool { return t.Status == TaskDone && t.N != m.NodeStats[t.Node].Last }
	// A branch that can be done again needs the arrivals of its joins.
	needed := map[int]bool{}
	for _, t := range m.Tasks {
		for _, s := range t.Branch {
			needed[s.Frame] = needed[s.Frame] || (!spent(t) && m.Format > 1)
		}
	}
	var tasks []*Task
	for _, t := range m.Tasks {
		if spent(t) && !needed[t.Closes] {
			tasks = append(tasks, t)
		}
	}
	return slices.Collect(slices.Chunk(tasks, pageSize))
}

// Archive replaces one page from Archivable by the stored JSON array of its tasks.
func (m *Machine) Archive(tasks []*Task, stored wire.Value) {
	page := Page{Tasks: stored, First: tasks[0].N, Last: tasks[len(tasks)-1].N}
	for _, t := range tasks {
		page.Sessions += len(t.Sessions)
	}
	m.Pages = append(m.Pages, page)
	m.Tasks = slices.DeleteFunc(m.Tasks, func(t *Task) bool {
		_, archived := slices.BinarySearchFunc(tasks, t, byNumber)
		return archived
	})
}
