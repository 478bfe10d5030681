package machine

import (
	"strconv"
	"time"

	"github.com/trellis-flow/trellis/internal/wire"
)

// SpanKind says what a Span covers.
type SpanKind string

// The kinds of Span. All after the first three are waits.
const (
	SpanRun        SpanKind = "run"
	SpanAttempt    SpanKind = "attempt"
	SpanSession    SpanKind = "session"
	SpanQuestion   SpanKind = "question"
	SpanPermission SpanKind = "permission"
	SpanSleep      SpanKind = "sleep"
	SpanSignal     SpanKind = "signal"
	SpanChild      SpanKind = "child"
	SpanUsageLimit SpanKind = "usage_limit"
)

// Span is a part of a run that has just ended. It holds no prompt, value or error message.
type Span struct {
	Kind SpanKind
	// Parent has no span for the root of a trace. Link is set for a fork, to its original.
	ID, Parent, Link wire.SpanRef
	Start            time.Time
	// Outcome is one word for how it ended. Failure, another, is empty unless that was in an error.
	Outcome, Failure string

	Run, Workflow string
	// Task, Node and Attempt are set for all but a run.
	Task, Node string
	Attempt    int
	// Subject is a session's agent, a request's id, a signal's key or a child's id.
	Subject string
	// Session and Progress are a session's key and its last checkpoint.
	Session  string
	Progress wire.Progress
}

// OnSpan has ended told of each span as it ends. No rule depends on that, and
// the state is the same without it, so hosts that trace and hosts that do not can share a run.
func (m *Machine) OnSpan(ended func(Span)) { m.spanEnded = ended }

func stamp(t time.Time) string { return strconv.FormatInt(t.UnixNano(), 10) }

// firstSpan covers the run until it first ends. The time sets it apart from a deleted run that had its id.
func (s *State) firstSpan() wire.SpanRef {
	if s.Parent != nil && s.Parent.Span.Trace != "" {
		return s.Parent.Span.Derive(s.ID, stamp(s.Created))
	}
	return wire.NewTrace(s.ID, stamp(s.Created)).Derive()
}

// runSpan covers the run since it was created or last reopened.
func (m *Machine) runSpan() wire.SpanRef {
	if m.Reopened.IsZero() {
		return m.firstSpan()
	}
	return m.firstSpan().Derive("reopened", stamp(m.Reopened))
}

func (m *Machine) attemptSpan(t *Task) wire.SpanRef {
	return m.runSpan().Derive(TaskID(t.N), strconv.Itoa(t.Attempt), stamp(t.AttemptStarted))
}

// waitSpan is that of the wait which the task's body is parked for.
func (m *Machine) waitSpan(t *Task) wire.SpanRef {
	return m.attemptSpan(t).Derive("wait", t.Parked.Token)
}

func (m *Machine) sessionSpan(t *Task, key string) wire.SpanRef {
	return m.attemptSpan(t).Derive("session", key)
}

// callerSpan is the parent of a child's span, should the child be started now.
func (m *Machine) callerSpan(c *Child) wire.SpanRef {
	if t := m.waiter(c); t != nil {
		return m.waitSpan(t)
	}
	return m.runSpan()
}

// taskSpan returns what the spans within an attempt have in common.
func (m *Machine) taskSpan(t *Task, kind SpanKind, start time.Time, outcome string) Span {
	return Span{
		Kind: kind, Parent: m.attemptSpan(t), Start: start, Outcome: outcome,
		Run: m.ID, Workflow: m.Graph.Name, Task: TaskID(t.N), Node: t.Node, Attempt: t.Attempt,
	}
}

func (m *Machine) endRunSpan() {
	if m.spanEnded == nil {
		return
	}
	s := Span{Kind: SpanRun, ID: m.runSpan(), Start: m.Created, Outcome: string(m.Status()), Run: m.ID, Workflow: m.Graph.Name}
	switch {
	case !m.Reopened.IsZero():
		s.Start, s.Parent = m.Reopened, m.firstSpan()
	case m.Parent != nil:
		s.Parent = m.Parent.Span
	case m.Origin != nil:
		s.Link = m.Origin.Span
	}
	if m.Status() == Failed {
		s.Failure = m.failure().Code
	}
	m.spanEnded(s)
}

// endAttemptSpan follows endAttempt, which ends the spans within it. A task that has yet to start has none.
func (m *Machine) endAttemptSpan(t *Task, status TaskStatus) {
	if m.spanEnded != nil && !t.AttemptStarted.IsZero() {
		s := m.taskSpan(t, SpanAttempt, t.AttemptStarted, string(status))
		if s.ID, s.Parent = s.Parent, m.runSpan(); status == TaskDeadLetter {
			s.Outcome, s.Failure = "failed", "failed"
		}
		m.spanEnded(s)
	}
	t.AttemptStarted = time.Time{}
}

// endWaitSpan is for the waits that are neither requests nor sessions. One that an earlier release began has no start, and so no span.
func (m *Machine) endWaitSpan(t *Task, outcome string) {
	w := t.Wait
	if m.spanEnded == nil || w.Since.IsZero() {
		return
	}
	s := m.taskSpan(t, "", w.Since, outcome)
	switch w.Kind {
	case wire.EffectSleep:
		s.Kind = SpanSleep
	case wire.EffectSignal:
		s.Kind, s.Subject = SpanSignal, w.Key
	case wire.EffectChild:
		s.Kind, s.Subject = SpanChild, w.Child
	default:
		return
	}
	s.ID = m.waitSpan(t)
	m.spanEnded(s)
}

// outcome is that of a wait which ends with these values.
func (w *Wait) outcome(values []wire.Value) string {
	if len(values) == 0 && w.Kind != wire.EffectSleep {
		return string(wire.TimedOut)
	}
	return "done"
}

func (m *Machine) endRequestSpan(r *Request, how wire.Closure) {
	if m.spanEnded == nil {
		return
	}
	t := m.task(r.Task)
	s := m.taskSpan(t, SpanQuestion, r.Created, string(how))
	if r.Mode == wire.ModePermission {
		s.Kind = SpanPermission
	}
	if r.Session != "" {
		s.Parent = m.sessionSpan(t, r.Session)
	}
	s.ID, s.Subject = s.Parent.Derive("request", r.ID, stamp(r.Created)), r.ID
	m.spanEnded(s)
}

func (m *Machine) endLimitSpan(t *Task, session *Session, outcome string) {
	if m.spanEnded != nil && !session.LimitedSince.IsZero() {
		s := m.taskSpan(t, SpanUsageLimit, session.LimitedSince, outcome)
		s.Parent = m.sessionSpan(t, session.Key)
		s.ID = s.Parent.Derive("limit", stamp(s.Start))
		m.spanEnded(s)
	}
	session.LimitedSince = time.Time{}
}

// endSessionSpan is for a session that has just ended. If its job has yet to stop, the span waits for that, to have the whole cost.
func (m *Machine) endSessionSpan(t *Task, session *Session) {
	m.endLimitSpan(t, session, string(TaskCancelled))
	if m.spanEnded == nil {
		return
	}
	s := m.taskSpan(t, SpanSession, session.Created, string(session.Status))
	s.ID, s.Subject, s.Session, s.Progress = m.sessionSpan(t, session.Key), session.Agent, session.Key, session.Progress
	if session.Status == SessionFailed {
		s.Failure = s.Outcome
	}
	if a := m.jobActivity(session.Key); a != nil {
		a.span = &s
	} else {
		m.spanEnded(s)
	}
}

func (m *Machine) endCancelledJobSpan(a *Activity) {
	if a.span != nil {
		a.span.Progress = a.session.Progress
		m.spanEnded(*a.span)
	}
}
