package machine

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/trellis-flow/trellis/internal/wire"
)

// sessionsEffect is a group of agent calls. Its record holds a wire.AgentResult for each.
type sessionsEffect struct{}

func (sessionsEffect) check(y *wire.Yield) error {
	if len(y.Sessions) == 0 || slices.ContainsFunc(y.Sessions, func(c wire.SessionCall) bool { return c.Request.IsZero() }) {
		return errors.New("it has no request for an agent")
	}
	return nil
}

// No request stays inline, since one may hold secrets.
func (sessionsEffect) values(y *wire.Yield) (values []*wire.Value, _ int) {
	for i := range y.Sessions {
		values = append(values, &y.Sessions[i].Request)
	}
	return values, 0
}

func (sessionsEffect) begin(m *Machine, t *Task, y *wire.Yield, now time.Time) {
	t.wait(y, now).Sessions = len(y.Sessions)
	if y.Timeout > 0 {
		t.Wait.TimeLeft = new(y.Timeout - y.Spent)
	}
	first := !t.Say.IsZero() && t.Again == nil && (len(t.Sessions) == 0 || t.Sessions[len(t.Sessions)-1].Attempt < t.Attempt)
	for i, call := range y.Sessions {
		t.Sessions = append(t.Sessions, &Session{
			SessionCall: call, Key: y.Token + "-" + strconv.Itoa(i), Attempt: t.Attempt, Status: SessionPending, Created: now, First: first,
		})
	}
	if m.Format > 2 {
		t.markSessions(y.Call)
	}
	m.reviewSessions(t)
}

func (sessionsEffect) due(m *Machine, t *Task, now time.Time) (due bool) {
	for _, s := range t.awaited() {
		due = m.sessionDue(s, now) || due
	}
	return due
}

func (sessionsEffect) start(m *Machine, t *Task, now time.Time, limit int) {
	for _, s := range t.awaited() {
		if len(m.activities) < limit && m.sessionDue(s, now) {
			if s.Limited {
				s.Limited, s.Error = false, ""
			}
			m.endLimitSpan(t, s, "done")
			s.Status, s.Told, s.Progress.Queued = SessionRunning, len(s.Messages), false
			m.schedule(t, &Activity{Job: m.job(t, s, now), session: s})
		}
	}
}

// A job that is still running asked for a permission. Any other asked a question, and starts again with the answer.
func (sessionsEffect) answer(m *Machine, t *Task, r *Request, value wire.Value, _ string) {
	s := t.session(r.Session)
	if m.jobActivity(s.Key) != nil {
		m.answerPermission(t, s, r, wire.Reply{Value: value})
		return
	}
	if s.Status, s.Reply = SessionPending, (&wire.Reply{Value: value}); m.Format > 2 {
		s.WorkAtReply = s.Progress.Work
	}
	m.reviewSessions(t)
}

func (sessionsEffect) cancel(m *Machine, t *Task) {
	for _, s := range t.awaited() {
		if s.Status.Open() {
			s.Status = SessionCancelled
			m.endSessionSpan(t, s)
		}
		s.Result, s.Permits, s.Limited = wire.Value{}, nil, false
	}
}

func (sessionsEffect) asks(_ *Machine, t *Task) bool { return t.LimitedUntil().IsZero() }

func (m *Machine) sessionDue(s *Session, now time.Time) bool {
	return s.Status == SessionPending && !m.held() && m.reached(s.NotBefore, now)
}

// awaited returns the sessions that a task's body waits for.
func (t *Task) awaited() []*Session { return t.Sessions[len(t.Sessions)-t.Wait.Sessions:] }

// session returns the awaited session that has a key.
func (t *Task) session(key string) *Session {
	sessions := t.awaited()
	return sessions[slices.IndexFunc(sessions, func(s *Session) bool { return s.Key == key })]
}

// unreadReply returns the answer to a session's question, unless its agent has worked since.
func (s *Session) unreadReply() *wire.Reply {
	if s.Progress.Work > s.WorkAtReply {
		return nil
	}
	return s.Reply
}

// worked is the part of a session's time that counts against the node's Timeout.
func (s *Session) worked() time.Duration { return s.Progress.Duration - s.Progress.Waited + s.Slept }

func (m *Machine) job(t *Task, s *Session, now time.Time) *wire.SessionJob {
	j := &wire.SessionJob{
		TaskRef: m.ref(t), SessionCall: s.SessionCall, Key: s.Key, Progress: s.Progress, Reply: s.Reply,
		Interruptions: s.Interruptions, Cause: s.Error, Budgeted: m.budgeted(), Messages: s.Messages, Continues: s.Continues,
		Created: s.Created, RunCreated: m.Created, Person: m.Person(),
	}
	j.Span = m.sessionSpan(t, s.Key)
	if s.First {
		j.Say = t.Say
	}
	if m.inherited().Budgeted {
		j.Ancestors = m.Parent.Ancestors
	}
	if !s.Stalled.IsZero() {
		j.Outage = now.Sub(s.Stalled)
	}
	if t.Wait.TimeLeft != nil {
		j.TimeLeft = new(*t.Wait.TimeLeft - s.worked())
	}
	return j
}

// CompleteJob reports the end of an activity's Job. What an cancelled job has cost still counts.
func (m *Machine) CompleteJob(a *Activity, o wire.SessionOutcome, now time.Time) {
	defer m.conclude(now)
	t, s := a.task, a.session
	m.checkpoint(t, s, o.Progress)
	if !m.complete(a) {
		m.endCancelledJobSpan(a)
		return
	}
	if o.Kind == wire.SessionEnded && o.Error == "" && s.Progress.Delivered < len(s.Messages) {
		o = wire.SessionOutcome{Kind: wire.SessionHeld} // a message came as it ended
		if s.Progress.Delivered < len(a.Job.Messages) {
			o = wire.SessionOutcome{Kind: wire.SessionBlocked, Error: "a session has a message that its host is too old to deliver; upgrade Trellis there"}
		}
	}
	if o.Kind != wire.SessionBlocked {
		t.unblock()
	}
	m.withdrawRequests(func(r *Request) bool { return r.Session == s.Key }, now)
	s.Permits, s.Host = nil, ""
	switch o.Kind {
	case wire.SessionEnded:
		unread := s.unreadReply()
		s.Status, s.Result, s.Error, s.Reply, s.Progress.Runner = SessionOK, o.Result, o.Error, nil, nil
		if o.Error != "" {
			if s.Status, s.Setup = SessionFailed, o.Setup; m.Format > 2 {
				s.Reply = unread
			}
		}
		s.Phases.note(now, PhaseStopped)
		m.endSessionSpan(t, s)
		if o.Result.IsZero() { // the engine could not run it at all
			m.fail(t, o.Error, false, now)
			return
		}
	case wire.SessionAsked:
		s.Status, s.Reply, s.Error, s.Stalls, s.Stalled = SessionWaiting, nil, "", 0, time.Time{}
		m.openRequest(t, s.Key, o.Nonce, *o.Question, now)
	case wire.SessionHeld:
		s.Status, s.Stalled = SessionPending, time.Time{}
		if m.inherited().Budgeted { // word that an ancestor is over its budget may be on its way
			s.NotBefore = now.Add(time.Second)
		}
		if o.Until.After(now) {
			s.Limited, s.NotBefore, s.Error, s.Slept = true, o.Until, o.Error, s.Slept+o.Until.Sub(now)
			s.LimitedSince = now
		}
	case wire.SessionBlocked:
		s.Status, s.Stalled, s.NotBefore = SessionPending, time.Time{}, t.block(o.Error, now)
	default:
		if s.Stalled.IsZero() {
			s.Stalled = now
		}
		s.Status, s.Error, s.NotBefore = SessionPending, o.Error, now.Add(backoff(time.Second, 2*time.Minute, s.Stalls))
		s.Interruptions++
		s.Stalls++
	}
	m.reviewSessions(t)
}

// reviewSessions brings a task's status into line with its sessions, and wakes the body after the last.
func (m *Machine) reviewSessions(t *Task) {
	sessions := t.awaited()
	switch {
	case slices.ContainsFunc(sessions, func(s *Session) bool { return (s.Status == SessionPending && !s.Limited) || s.Status == SessionRunning }):
		m.wake(t)
	case slices.ContainsFunc(sessions, func(s *Session) bool { return s.Status.Open() }):
		m.setStatus(t, TaskWaiting)
	default:
		results := make([]wire.Value, len(sessions))
		var longest time.Duration
		for i, s := range sessions {
			results[i], s.Result = s.Result, wire.Value{}
			longest = max(longest, s.worked())
		}
		t.Spent += longest
		m.record(t, results)
	}
}

// checkpoint keeps a session's progress if it is newer, and counts what it adds to the bill.
func (m *Machine) checkpoint(t *Task, s *Session, p wire.Progress) {
	if p.Seq < s.Progress.Seq {
		return
	}
	if p.Work > s.Progress.Work {
		s.Stalls, s.Stalled = 0, time.Time{}
	}
	m.Spend.add(spendOf(s.Progress), spendOf(p))
	m.NodeStats[t.Node].Spend.add(spendOf(s.Progress), spendOf(p))
	p.CostUSD, p.Usage = cmp.Or(p.CostUSD, s.Progress.CostUSD), cmp.Or(p.Usage, s.Progress.Usage)
	p.Delivered = min(max(p.Delivered, s.Progress.Delivered), len(s.Messages))
	m.noteChanges(t, p.Changes...)
	s.Progress, s.Progress.Changes = p, nil
}

// jobActivity returns the activity of a session, or nil. A signal from a job that is
// not pending is stale, or was carried over by a reset.
func (m *Machine) jobActivity(key string) *Activity {
	if i := slices.IndexFunc(m.activities, func(a *Activity) bool { return a.session != nil && a.session.Key == key }); i >= 0 {
		return m.activities[i]
	}
	return nil
}

// Checkpoint takes a running job's progress, and notes its host, if it names one.
func (m *Machine) Checkpoint(key, host string, p wire.Progress) {
	if a := m.jobActivity(key); a != nil {
		a.session.Host = cmp.Or(host, a.session.Host)
		m.nudge(a.session)
		m.checkpoint(a.task, a.session, p)
		if a.session.Progress.Queued && !a.cancelled && !a.began.IsZero() { // it has been from its start
			a.session.Phases.note(a.began, PhaseSlot)
		}
	}
}
