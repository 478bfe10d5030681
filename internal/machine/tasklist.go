package machine

import "github.com/trellis-flow/trellis/internal/wire"

// TaskQuery selects tasks.
type TaskQuery struct {
	// After is the number of the last task already seen.
	After int `json:"after,omitempty"`
	// Limit bounds the number of tasks; zero is no bound.
	Limit  int        `json:"limit,omitempty"`
	Node   string     `json:"node,omitempty"`
	Status TaskStatus `json:"status,omitempty"`
	// WithSessions leaves out the tasks that have no manifest row.
	WithSessions bool `json:"with_sessions,omitempty"`
	// WithChanges leaves out those that have no checkpoint.
	WithChanges bool `json:"with_changes,omitempty"`
	// WithValues keeps Payload, Arrivals and Result.
	WithValues bool `json:"with_values,omitempty"`
	// WithPreviews puts the Preview of each Payload in its place.
	WithPreviews bool `json:"with_previews,omitempty"`
}

// Matches reports whether q selects t, whatever its Limit.
func (q TaskQuery) Matches(t *Task) bool {
	return t.N > q.After && (q.Node == "" || t.Node == q.Node) && (q.Status == "" || t.Status == q.Status) &&
		(!q.WithSessions || len(t.Sessions) > 0) && (!q.WithChanges || len(t.Changes) > 0)
}

// TaskList answers a TaskQuery. The reader merges Tasks with what matches in Pages, whose ranges may overlap.
type TaskList struct {
	Tasks []*Task `json:"tasks"`
	Pages []Page  `json:"pages,omitempty"`
}

// ListTasks returns copies of the tasks that q selects, without their journals.
func (m *Machine) ListTasks(q TaskQuery) TaskList {
	var list TaskList
	for _, t := range m.Tasks {
		if q.Limit > 0 && len(list.Tasks) == q.Limit {
			break
		}
		if !q.Matches(t) {
			continue
		}
		c := *t
		c.Journal, c.Once, c.Parked, c.LastCall, c.Again, c.FailedChild, c.Words = nil, nil, nil, nil, nil, nil, nil
		if !q.WithValues {
			c.Payload, c.Arrivals, c.Result = wire.Value{}, nil, wire.Value{}
		}
		if q.WithPreviews {
			c.Payload = t.Payload.Preview()
		}
		list.Tasks = append(list.Tasks, &c)
	}
	for _, p := range m.Pages {
		if p.Last > q.After && (q.Status == "" || q.Status == TaskDone) && (!q.WithSessions || p.Sessions > 0) {
			list.Pages = append(list.Pages, p)
		}
	}
	return list
}
