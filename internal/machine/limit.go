package machine

import "maps"

// limited reports whether the task has yet to find room under its node's Limit.
func (t *Task) limited() bool { return t.limit > 0 && (t.Started.IsZero() || t.Revived) }

// underWay reports whether the task has found room under its node's Limit, and not ended.
func (t *Task) underWay() bool { return t.Status.Live() && t.limit > 0 && !t.limited() }

// underWay counts, for each node that has a Limit, the tasks that have started and not ended.
// A cancelled one counts for as long as its work may still be running.
func (m *Machine) underWay() map[string]int {
	counts := maps.Clone(m.agenda.underWay)
	for _, t := range m.agenda.active {
		if t.underWay() {
			counts[t.Node]++
		}
	}
	counted := map[*Task]bool{}
	for _, a := range m.activities {
		if t := a.task; a.cancelled && !counted[t] && (!t.Status.Live() || t.limited()) {
			counts[t.Node]++
			counted[t] = true
		}
	}
	return counts
}
