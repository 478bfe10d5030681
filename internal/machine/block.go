package machine

import (
	"time"

	"github.com/trellis-flow/trellis/internal/clip"
)

// unblockAfter is how long a blocked task's next try must last before it counts as going on, so that the reason does not flicker.
const unblockAfter = 3 * time.Second

// block notes why a task's host could not run it, and returns when to try again.
func (t *Task) block(reason string, now time.Time) time.Time {
	t.Blocked, t.Blocks, t.Unblock = reason, t.Blocks+1, time.Time{}
	return now.Add(backoff(time.Second, 30*time.Second, t.Blocks-1))
}

func (t *Task) unblock() { t.Blocked, t.Blocks, t.Unblock = "", 0, time.Time{} }

// Block notes why a pending activity waits, or with "" that it no longer does.
func (m *Machine) Block(activity, reason string) {
	for _, a := range m.activities {
		if !a.cancelled && a.Name() == activity {
			a.task.Blocked, a.task.Unblock = reason, time.Time{}
		}
	}
}

func (m *Machine) blocked() string {
	if m.live.len() > 0 && !m.NotBefore.IsZero() {
		return "it was terminated, and waits until " + m.NotBefore.UTC().Format(time.TimeOnly) + " UTC for its bodies and agents to stop"
	}
	var first *Task
	for _, t := range m.agenda.active {
		if t.Status.Live() && t.Blocked != "" && (first == nil || slotOrder(t, first) < 0) {
			first = t
		}
	}
	if first == nil {
		return ""
	}
	return clip.Head(first.Blocked, 500)
}
