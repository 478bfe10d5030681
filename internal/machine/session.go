package machine

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/trellis-flow/trellis/internal/wire"
)

// awaited returns the sessions that a task's body waits for.
func (t *Task) awaited() []*Session {
	if t.Wait == nil {
		return nil
	}
	return t.Sessions[len(t.Sessions)-t.Wait.Sessions:]
}

func (m *Machine) openSessions(t *Task, y *wire.Yield, now time.Time) {
	t.Wait.Sessions = len(y.Sessions)
	if y.Timeout > 0 {
		t.Wait.TimeLeft = new(y.Timeout - y.Spent)
	}
	for i, call := range y.Sessions {
		t.Sessions = append(t.Sessions, &Session{
			SessionCall: call, Key: y.Token + "-" + strconv.Itoa(i), Attempt: t.Attempt, Status: SessionPending, Created: now,
		})
	}
	m.reviewSessions(t)
}

// worked is the part of a session's time that counts against the node's Timeout.
func (s *Session) worked() time.Duration { return s.Progress.Duration - s.Progress.Waited }

func (m *Machine) job(t *Task, s *Session, now time.Time) *wire.SessionJob {
	j := &wire.SessionJob{
		TaskRef: m.ref(t), SessionCall: s.SessionCall, Key: s.Key, Progress: s.Progress, Reply: s.Reply,
		Interruptions: s.Interruptions, Cause: s.Error, Budgeted: m.BudgetUSD != nil,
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
func (m *Machine) CompleteJob(f *Activity, o wire.SessionOutcome, now time.Time) {
	defer m.conclude(now)
	t, s := f.task, f.session
	m.checkpoint(t, s, o.Progress)
	if !m.complete(f) {
		return
	}
	m.closeRequests(func(r *Request) bool { return r.Session == s.Key })
	s.permits = nil
	switch o.Kind {
	case wire.SessionEnded:
		s.Status, s.Result, s.Error, s.Reply, s.Progress.Runner = SessionOK, o.Result, o.Error, nil, nil
		if o.Error != "" {
			s.Status = SessionFailed
		}
		if o.Result.IsZero() { // the engine could not run it at all
			m.fail(t, o.Error, false, now)
			return
		}
	case wire.SessionAsked:
		s.Status, s.Reply, s.Error, s.Stalls, s.Stalled = SessionWaiting, nil, "", 0, time.Time{}
		m.openRequest(t, s.Key, o.Nonce, *o.Question, now)
	case wire.SessionHeld:
		s.Status, s.Stalled = SessionPending, time.Time{}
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

// Unpin notes that an activity's Host did not take it, so that the task's later activities go to any host.
func (m *Machine) Unpin(f *Activity) {
	if p := f.task.Parked; p != nil && p.Host == f.Host {
		p.Host = ""
	}
}

// reviewSessions brings a task's status into line with its sessions, and wakes the body after the last.
func (m *Machine) reviewSessions(t *Task) {
	sessions := t.awaited()
	switch {
	case slices.ContainsFunc(sessions, func(s *Session) bool { return s.Status == SessionPending || s.Status == SessionRunning }):
		m.wake(t)
	case slices.ContainsFunc(sessions, func(s *Session) bool { return s.Status == SessionWaiting }):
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
	m.Spend.add(s.Progress, p)
	m.NodeStats[t.Node].Spend.add(s.Progress, p)
	p.CostUSD, p.Usage = cmp.Or(p.CostUSD, s.Progress.CostUSD), cmp.Or(p.Usage, s.Progress.Usage)
	s.Progress = p
}

func (s *Spend) add(before, after wire.Progress) {
	if after.CostUSD != nil {
		// Rounded to a nanodollar, so that sums do not gather binary noise.
		sum := *cmp.Or(s.CostUSD, new(0.0)) + *after.CostUSD - *cmp.Or(before.CostUSD, new(0.0))
		s.CostUSD = new(float64(int64(float64(sum*1e9)+0.5)) / 1e9)
	}
	if after.Usage != nil {
		none := &wire.Usage{}
		s.Usage = new(cmp.Or(s.Usage, none).Plus(*after.Usage).Minus(*cmp.Or(before.Usage, none)))
	}
}

// Spend totals the sessions of all the task's attempts.
func (t *Task) Spend() (total Spend) {
	for _, s := range t.Sessions {
		total.add(wire.Progress{}, s.Progress)
	}
	return total
}

// jobActivity returns the activity of a session, or nil. Word from a job that is
// not pending is stale, or was carried over by a reset.
func (m *Machine) jobActivity(key string) *Activity {
	if i := slices.IndexFunc(m.activities, func(f *Activity) bool { return f.session != nil && f.session.Key == key }); i >= 0 {
		return m.activities[i]
	}
	return nil
}

// Checkpoint takes word of a running job's progress.
func (m *Machine) Checkpoint(key string, p wire.Progress) {
	if f := m.jobActivity(key); f != nil {
		m.checkpoint(f.task, f.session, p)
	}
}

// Permit opens a running job's permission request, or with a nil q withdraws it.
func (m *Machine) Permit(key, nonce string, q *wire.Question, now time.Time) {
	f := m.jobActivity(key)
	if f == nil || f.cancelled {
		return
	}
	id := m.requestID(nonce)
	_, answered := f.session.permits[id]
	if q == nil {
		m.closeRequests(func(r *Request) bool { return r.ID == id })
	} else if !answered && m.Request(id) == nil {
		m.openRequest(f.task, key, nonce, *q, now)
	}
	m.reviewPermits(f.task, f.session)
}

// PermitReply returns the answer to a running job's permission request, or nil if it has none yet.
func (m *Machine) PermitReply(nonce string) *wire.Reply {
	for _, f := range m.activities {
		if f.session == nil {
			continue
		}
		if reply, ok := f.session.permits[m.requestID(nonce)]; ok {
			return &reply
		}
	}
	return nil
}

func (m *Machine) reviewPermits(t *Task, s *Session) {
	s.Status = SessionRunning
	if slices.ContainsFunc(m.Requests, func(r *Request) bool { return r.Session == s.Key }) {
		s.Status = SessionWaiting
	}
	m.reviewSessions(t)
}

func (m *Machine) replyToSession(t *Task, r *Request, reply wire.Reply) {
	sessions := t.awaited()
	s := sessions[slices.IndexFunc(sessions, func(s *Session) bool { return s.Key == r.Session })]
	if m.jobActivity(s.Key) == nil {
		s.Status, s.Reply = SessionPending, &reply
		m.reviewSessions(t)
		return
	}
	if s.permits == nil {
		s.permits = map[string]wire.Reply{}
	}
	s.permits[r.ID] = reply
	m.reviewPermits(t, s)
}
