package machine

import (
	"slices"

	"github.com/trellis-flow/trellis/internal/wire"
)

// Carried is an activity whose work goes on in its host while the run continues as new.
type Carried struct {
	ID   int `json:"id"`
	Task int `json:"task"`
	// Session is the session's key, if it is a job.
	Session string `json:"session,omitempty"`
	Host    string `json:"host,omitempty"`
}

// CanCarry reports whether the next execution could take over every pending activity.
func (m *Machine) CanCarry() bool {
	return m.batch == nil && !slices.ContainsFunc(m.activities, func(a *Activity) bool { return a.cancelled || a.Ref().Format < 2 })
}

// Carry returns the state with which the next execution starts. CanCarry must hold.
func (m *Machine) Carry() *State {
	s := *m.State
	for _, a := range m.activities {
		c := Carried{ID: a.ID, Task: a.task.N, Host: a.Host}
		if a.session != nil {
			c.Session = a.session.Key
		}
		s.Carried = append(s.Carried, c)
	}
	return &s
}

// Reattach makes the carried activities of a restored state pending again, and returns them. The driver completes each.
func (m *Machine) Reattach() []*Activity {
	for _, c := range m.Carried {
		t := m.task(c.Task)
		a := &Activity{ID: c.ID, Host: c.Host, Carried: true, task: t, woken: true}
		if c.Session == "" {
			a.Step = &wire.Step{TaskRef: m.ref(t)}
		} else {
			a.session = t.session(c.Session)
			a.Job = &wire.SessionJob{TaskRef: m.ref(t), SessionCall: a.session.SessionCall, Key: c.Session}
		}
		m.takeSlot(t)
		t.activities++
		m.activities = append(m.activities, a)
	}
	m.Carried = nil
	return slices.Clone(m.activities)
}
