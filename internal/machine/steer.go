package machine

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/trellis-flow/trellis/internal/wire"
)

// MaxMessages bounds those of one agent call.
const MaxMessages = 200

// Nudge tells a running job to ask for its session's messages.
type Nudge struct {
	Host string `json:"host"`
	Key  string `json:"key"`
}

// steer stores a message. CompleteJob keeps the session from ending well before its agent has had it.
func (m *Machine) steer(t *Task, c Command, now time.Time) Receipt {
	open := t.openSessions()
	if len(open) == 0 {
		hint := ""
		if t.LastCall != nil && !t.Status.Live() {
			hint = fmt.Sprintf("; to go on with its last one: trellis retry %s %s --say TEXT", m.ID, c.Task)
		}
		return refuse(Conflict, "task %s (%s) has no agent session under way%s", c.Task, t.Status, hint)
	}
	s, r := pick(open, c)
	if s == nil {
		return r
	}
	if len(s.Messages) >= MaxMessages {
		return refuse(Conflict, "the session %s has had %d messages, which is the limit", s.Key, MaxMessages)
	}
	message := wire.Message{Text: c.Text, Interrupt: c.Interrupt, Created: now, By: c.By}
	s.Messages = append(slices.Clip(s.Messages), message)
	t.remember(t.Wait.Call, slices.Index(t.awaited(), s), message)
	m.nudge(s)
	return Receipt{Task: c.Task, Session: s.Key}
}

// Word is a message, with the call that got it and the session's place in that.
type Word struct {
	wire.Message
	Call    string `json:"call"`
	Index   int    `json:"index,omitempty"`
	Attempt int    `json:"attempt"`
}

func (t *Task) remember(call string, index int, m wire.Message) {
	m.Earlier = true
	t.Words = append(t.Words, Word{m, call, index, t.Attempt})
}

// remembered returns what earlier attempts were told at the same call, since a person's word stands through a retry.
func (t *Task) remembered(call string, index int) (messages []wire.Message) {
	for _, w := range t.Words {
		if w.Call == call && w.Index == index && w.Attempt < t.Attempt {
			messages = append(messages, w.Message)
		}
	}
	return messages
}

// pick returns the session that a command names, or the only one.
func pick(sessions []*Session, c Command) (*Session, Receipt) {
	var named []*Session
	var names []string
	for _, s := range sessions {
		if slices.Contains([]string{"", s.Key, s.Progress.SessionID, s.Label, s.Agent}, c.Session) {
			named = append(named, s)
		}
		names = append(names, fmt.Sprintf("%s (%s)", cmp.Or(s.Progress.SessionID, s.Key), cmp.Or(s.Label, s.Agent)))
	}
	choices := strings.Join(names[:min(len(names), 20)], ", ")
	switch len(named) {
	case 0:
		return nil, refuse(Conflict, "task %s has no session %q that could take the message; it has %s", c.Task, c.Session, choices)
	case 1:
		return named[0], Receipt{}
	}
	return nil, refuse(Invalid, "task %s has several sessions; name one with --session (session in the API): %s", c.Task, choices)
}

// nudge has a running job told of new messages, as soon as its host is known.
func (m *Machine) nudge(s *Session) {
	if s.Host != "" && s.Told < len(s.Messages) {
		s.Told = len(s.Messages)
		m.plan.Nudges = append(m.plan.Nudges, Nudge{Host: s.Host, Key: s.Key})
	}
}

// Messages returns those of a session that has a job under way.
func (m *Machine) Messages(key string) []wire.Message {
	if a := m.jobActivity(key); a != nil {
		return a.session.Messages
	}
	return nil
}
