package machine

import "slices"

// Misfiled returns a live task of which a change would not reach Dispatch, or nil.
func (m *Machine) Misfiled() *Task {
	for t := range m.live.all() {
		if t.filed.active {
			if !slices.Contains(m.agenda.active, t) {
				return t
			}
			continue
		}
		again, anew := *t, newAgenda()
		at := t.NotBefore
		if t.filed.set == &m.agenda.backOffs {
			at = at.Add(-1)
		}
		if !anew.file(&again, at) || !again.filed.alarm.Equal(t.filed.alarm) || again.filed.counted != t.filed.counted {
			return t
		}
		for _, q := range anew.queues {
			if !slices.ContainsFunc(m.agenda.queues, func(old *queue) bool { return old.queueKind == q.queueKind && slices.Contains(old.tasks(), t) }) {
				return t
			}
		}
	}
	return nil
}
