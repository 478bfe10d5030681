package machine

import (
	"slices"
	"time"

	"github.com/trellis-flow/trellis/internal/wire"
)

// LastCall is what a retry needs to go back to an attempt's last call for sessions, which are the last of the task's.
type LastCall struct {
	// Call is the call's digest, and At its place in the journal.
	Call     string `json:"call"`
	At       int    `json:"at"`
	Sessions int    `json:"sessions"`
	// Kept says that the journal no longer has the call. Journal then has the records before it, and Results one
	// for each session, which is zero if that did not end.
	Kept    bool          `json:"kept,omitempty"`
	Journal []wire.Record `json:"journal,omitempty"`
	Results []wire.Value  `json:"results,omitempty"`
	// Passed says that the body went on to some other durable call.
	Passed bool `json:"passed,omitempty"`
}

// Again is a retry's words, on their way to the session with the key Session. It has neither after a failure of set-up.
type Again struct {
	Session  string         `json:"session,omitempty"`
	Messages []wire.Message `json:"messages,omitempty"`
}

func (t *Task) lastSessions() []*Session { return t.Sessions[len(t.Sessions)-t.LastCall.Sessions:] }

// keepLastCall copies the call out of a journal that is about to lose it.
func (t *Task) keepLastCall() {
	l := t.LastCall
	if l == nil || l.Kept {
		return
	}
	l.Kept, l.Journal = true, slices.Clone(t.Journal[:min(l.At, len(t.Journal))])
	if l.At < len(t.Journal) {
		l.Results = t.Journal[l.At].Values
		return
	}
	for _, s := range t.lastSessions() {
		l.Results = append(l.Results, s.Result)
	}
}

// beforeDrop keeps a call whose graph.Once has failed. Any other drop means that a replay would not get to the
// call, or that the records before it have been replaced: an old answer must not pass for the new one.
func (t *Task) beforeDrop(y *wire.Yield) {
	switch l := t.LastCall; {
	case l == nil || y.DropFrom == y.DropTo:
	case l.Kept:
		if kindOf(y) != wire.EffectError && y.Once == nil {
			t.LastCall = nil
		}
	case y.DropFrom > l.At:
	case kindOf(y) == wire.EffectError && l.At < y.DropTo:
		t.keepLastCall()
	case l.At >= y.DropTo:
		l.At -= y.DropTo - y.DropFrom
	default:
		t.LastCall = nil
	}
}

// resetLastCall is for a retry, whose attempt has made the call only if it replays a journal that has it. A task that died
// of an agent's set-up, such as a missing key, goes back to that call: nothing before it was at fault, or need be paid for again.
func (t *Task) resetLastCall() {
	switch l := t.LastCall; {
	case l == nil:
		t.Again = nil
	case !l.Passed && slices.ContainsFunc(t.lastSessions(), func(s *Session) bool { return s.Setup }):
		t.Journal, t.Again = slices.Clone(l.Journal), &Again{}
	case l.At < len(t.Journal) && t.Journal[l.At].Call == l.Call:
		t.LastCall, t.Again = &LastCall{Call: l.Call, At: l.At, Sessions: l.Sessions, Passed: l.Passed}, nil
	default:
		t.LastCall, t.Again = nil, nil
	}
}

// retrySaying is retry from the last agent call, whose session goes on with the command's words.
func (m *Machine) retrySaying(t *Task, c Command, now time.Time) Receipt {
	l := t.LastCall
	switch {
	case t.Status.Live():
		return refuse(Conflict, "cannot retry task %s: its status is %s; to talk to a session under way: trellis steer %s %[1]s TEXT", c.Task, t.Status, m.ID)
	case t.Status == TaskDone:
		return refuse(Conflict, "cannot retry task %s: it is done; to do it again with other words: trellis fork %s %[1]s --say TEXT", c.Task, m.ID)
	case l == nil:
		return refuse(Conflict, "task %s has no agent call to go back to: its last attempt made none, made it in a graph.Once that has finished, "+
			"or ran under an older Trellis; retry it without --say", c.Task)
	}
	sessions := t.lastSessions()
	if failed := slices.DeleteFunc(slices.Clone(sessions), func(s *Session) bool { return s.Status == SessionOK }); c.Session == "" && len(failed) == 1 {
		sessions = failed
	}
	s, r := pick(sessions, c)
	if s == nil {
		return r
	}
	again := &Again{Session: s.Key}
	if t.Again != nil && t.Again.Session == s.Key { // the last retry failed on its way
		again.Messages = t.Again.Messages
	}
	again.Messages = append(again.Messages, wire.Message{Text: c.Text, Created: now})
	if r = m.retry(t, c, now); r.Refusal == "" {
		t.Journal, t.LastCall, t.Again, r.Session = slices.Clone(l.Journal), l, again, s.Key
	}
	return r
}

// goOnAgain fits the sessions that a task has just called for to those of the call that a retry goes back to.
func (t *Task) goOnAgain(call string) {
	again, l, sessions := t.Again, t.LastCall, t.awaited()
	if t.Again = nil; again == nil {
		return
	}
	if l == nil || call != l.Call || len(sessions) != l.Sessions {
		for _, s := range sessions {
			s.Messages, s.First = again.Messages, !t.Say.IsZero() && l != nil && t.Sessions[len(t.Sessions)-len(sessions)-1].First
		}
		return
	}
	before := t.Sessions[len(t.Sessions)-2*l.Sessions:]
	for i, s := range sessions {
		old, p := before[i], before[i].Progress
		if old.Key != again.Session && !old.Setup && i < len(l.Results) && !l.Results[i].IsZero() {
			s.Replayed, s.Status, s.Error, s.Result, s.Continues = true, old.Status, old.Error, l.Results[i], old.earlier()
			continue
		}
		if s.Continues = old.earlier(); s.Continues == nil {
			p.Delivered, s.First = 0, old.First
		}
		if s.Messages = slices.Clone(old.Messages[p.Delivered:]); old.Key == again.Session {
			s.Messages = append(s.Messages, again.Messages...)
		}
	}
}

// earlier returns the session for a later call to go on with, or nil if its agent did nothing in it.
func (s *Session) earlier() *wire.EarlierCall {
	if p := s.Progress; p.SessionID != "" && p.Turns+p.Work > 0 {
		return &wire.EarlierCall{Key: s.Key, Profile: p.Profile, SessionID: p.SessionID}
	}
	return s.Continues
}
