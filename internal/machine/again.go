package machine

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/trellis-flow/trellis/internal/wire"
)

// Mark is a durable call of an attempt, to which a retry can go back.
type Mark struct {
	// Call is the call's digest, and At its place in the journal.
	Call string `json:"call"`
	At   int    `json:"at"`
	// Sessions counts the call's, which are the last of the task's.
	Sessions int `json:"sessions,omitempty"`
	// Kept says that the journal no longer has the call. Journal then has the records before it, and Results one
	// for each session, which is zero if that did not end.
	Kept    bool          `json:"kept,omitempty"`
	Journal []wire.Record `json:"journal,omitempty"`
	Results []wire.Value  `json:"results,omitempty"`
	// Passed says that the body went on to some other durable call.
	Passed bool `json:"passed,omitempty"`
	// Onces names the first few that finished after it, and so would not run again. Merged is one of them that has merged a branch.
	Onces  []string `json:"onces,omitempty"`
	Merged string   `json:"merged,omitempty"`
}

// Again is a retry's words, on their way to the session with the key Session. It has neither after a failure of set-up.
type Again struct {
	Session  string         `json:"session,omitempty"`
	Messages []wire.Message `json:"messages,omitempty"`
}

func (t *Task) lastSessions() []*Session { return t.Sessions[len(t.Sessions)-t.LastCall.Sessions:] }

// passMarks notes a later durable call.
func (t *Task) passMarks(y *wire.Yield) {
	if kindOf(y) == wire.EffectError {
		return
	}
	t.FailedChild = nil
	l := t.LastCall
	if l == nil || t.Again != nil {
		return
	}
	if l.Passed = true; y.Once != nil && y.Once.Merged {
		l.Merged = y.Once.Name
	} else if y.Once != nil && !y.Once.Internal && len(l.Onces) < 5 {
		l.Onces = append(l.Onces, y.Once.Name)
	}
}

// keep copies a marked call out of a journal that is about to lose it.
func (t *Task) keep(l *Mark) {
	if l == nil || l.Kept {
		return
	}
	l.Kept, l.Journal = true, slices.Clone(t.Journal[:min(l.At, len(t.Journal))])
	if l.At < len(t.Journal) && l.Sessions > 0 {
		l.Results = t.Journal[l.At].Values
		return
	}
	for _, s := range t.Sessions[len(t.Sessions)-l.Sessions:] {
		l.Results = append(l.Results, s.Result)
	}
}

func (t *Task) keepMarks() {
	t.keep(t.LastCall)
	t.keep(t.FailedChild)
}

// afterDrop returns a mark as it stands once y has dropped records. That of a call whose graph.Once has failed is kept. Any other drop
// means that a replay would not get to the call, or that the records before it have been replaced: an old answer must not pass for the new one.
func (t *Task) afterDrop(l *Mark, y *wire.Yield) *Mark {
	switch failed := kindOf(y) == wire.EffectError; {
	case l == nil || y.DropFrom == y.DropTo:
	case l.Kept:
		if !failed && y.Once == nil {
			return nil
		}
	case y.DropFrom > l.At:
	case failed && l.At < y.DropTo:
		t.keep(l)
	default:
		return nil
	}
	return l
}

// failedOfSetup reports whether the attempt's last durable call failed for an agent's set-up, such as a missing key, here or in a child.
func (t *Task) failedOfSetup() bool {
	return t.FailedChild != nil || (t.LastCall != nil && !t.LastCall.Passed && slices.ContainsFunc(t.lastSessions(), func(s *Session) bool { return s.Setup }))
}

// resetMarks is for a new attempt, which has made a call only if it replays a journal that has it.
// After a failure of set-up it goes back to that call: nothing before it was at fault, or need be paid for again.
func (t *Task) resetMarks() {
	if t.Again = nil; t.FailedChild != nil {
		t.Journal, t.FailedChild = t.FailedChild.Journal, nil
	}
	switch l := t.LastCall; {
	case l == nil:
	case t.failedOfSetup():
		t.Journal, t.Again = slices.Clone(l.Journal), &Again{}
	case l.At < len(t.Journal) && t.Journal[l.At].Call == l.Call:
		l.Kept, l.Journal, l.Results = false, nil, nil
	default:
		t.LastCall = nil
	}
}

// retrySaying is retry from the last agent call, whose session goes on with the command's words.
func (m *Machine) retrySaying(t *Task, c Command, now time.Time) Receipt {
	l, fork := t.LastCall, fmt.Sprintf("trellis fork %s %s --say TEXT", m.ID, c.Task)
	switch {
	case t.Status.Live():
		return refuse(Conflict, "cannot retry task %s: its status is %s; to talk to a session under way: trellis steer %s %[1]s TEXT", c.Task, t.Status, m.ID)
	case t.Status == TaskDone:
		return refuse(Conflict, "cannot retry task %s: it is done; to do it again with other words: %s", c.Task, fork)
	case l == nil:
		return refuse(Conflict, "task %s has no agent call to go back to: its last attempt made none, made it in a graph.Once that has finished, "+
			"or ran under an older Trellis; to start the task from the top with these words: %s", c.Task, fork)
	case l.Merged != "":
		return refuse(Conflict, "task %s has merged in graph.Once(%q), which does not run again, so the session's new work would be left out; "+
			"to start the task from the top with these words: %s", c.Task, l.Merged, fork)
	}
	sessions := t.lastSessions()
	if failed := slices.DeleteFunc(slices.Clone(sessions), func(s *Session) bool { return s.Status == SessionOK }); c.Session == "" && len(failed) == 1 {
		sessions = failed
	}
	s, r := pick(sessions, c)
	if s == nil {
		return r
	}
	message, again, kept := wire.Message{Text: c.Text, Created: now, By: c.By}, &Again{Session: s.Key}, *l
	if t.Again != nil && t.Again.Session == s.Key { // the last retry failed on its way
		again.Messages = t.Again.Messages
	}
	again.Messages = append(again.Messages, message)
	if r = m.retry(t, c, now); r.Refusal != "" {
		return r
	}
	t.Journal, t.LastCall, t.Again, r.Session = slices.Clone(kept.Journal), &kept, again, s.Key
	t.remember(l.Call, slices.Index(t.lastSessions(), s), message)
	if len(l.Onces) > 0 {
		r.Message = "these graph.Once calls came after the session and keep their values, so they will not see its new work: " + strings.Join(l.Onces, ", ")
	}
	return r
}

// markSessions follows a call for sessions. It gives them what people have said to that call in
// earlier attempts, or fits them to those of the call that a retry goes back to.
func (t *Task) markSessions(call string) {
	again, l, sessions := t.Again, t.LastCall, t.awaited()
	t.Again, t.LastCall = nil, &Mark{Call: call, At: len(t.Journal), Sessions: len(sessions)}
	for i, s := range sessions {
		s.Messages = t.remembered(call, i)
	}
	if again == nil {
		return
	}
	before := t.Sessions[:len(t.Sessions)-len(sessions)]
	if l == nil || call != l.Call || len(sessions) != l.Sessions {
		for _, s := range sessions {
			s.Messages, s.First = append(s.Messages, again.Messages...), l != nil && before[len(before)-1].First
		}
		return
	}
	t.LastCall.Onces = l.Onces
	for i, s := range sessions {
		old := before[len(before)-len(sessions)+i]
		if s.Continues, s.First = old.earlier(), old.First; old.Key != again.Session && !old.Setup && i < len(l.Results) && !l.Results[i].IsZero() {
			s.Replayed, s.Status, s.Error, s.Result, s.Messages = true, old.Status, old.Error, l.Results[i], nil
			continue
		}
		if s.Messages = slices.Clone(old.Messages); s.Continues != nil {
			s.Messages, s.Reply = s.Messages[old.Progress.Delivered:], old.unreadReply()
		}
		if old.Key == again.Session {
			s.Messages = append(s.Messages, again.Messages...)
		}
	}
}

// earlier returns the session for a later call to go on with, or nil if its agent has done nothing in it.
func (s *Session) earlier() *wire.EarlierCall {
	if p := s.Progress; p.SessionID != "" && (p.Replied || s.Continues != nil) {
		return &wire.EarlierCall{Key: s.Key, Profile: p.Profile, SessionID: p.SessionID}
	}
	return s.Continues
}
