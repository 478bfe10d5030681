package machine

// limited reports whether the task has yet to find room under its node's Limit.
func (t *Task) limited() bool { return t.limit > 0 && (t.Started.IsZero() || t.Revived) }

// underWay counts, for each node that has a Limit, the tasks that have started and not ended.
// A cancelled one counts for as long as its work may still be running.
func (m *Machine) underWay() map[string]int {
	counts := map[string]int{}
	for t := range m.live.all() {
		if t.limit > 0 && !t.limited() {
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
