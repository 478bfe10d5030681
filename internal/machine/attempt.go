package machine

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/trellis-flow/trellis/internal/wire"
)

// The back-off between attempts doubles from retryDelay up to maxRetryDelay.
const (
	retryDelay    = time.Second
	maxRetryDelay = time.Minute
)

// A task that keeps losing its process with no progress is a suspect, which its host runs apart from the
// others. Losses past SuspectLosses count only if no other suspect shared them, and maxLosses dead-letter it.
const (
	SuspectLosses = 4
	maxLosses     = 10
)

// CompleteStep reports the end of an activity's Step.
func (m *Machine) CompleteStep(a *Activity, o wire.Outcome, now time.Time) {
	defer m.conclude(now)
	o = m.keepRecords(a.task, a.Step, o)
	if m.complete(a) {
		m.endStep(a.task, o, a.woken || !a.declined, now)
	} else {
		m.releaseYield(o)
	}
}

// keepRecords takes from an outcome what counts even if its task has been cancelled, and returns it as the rules read it.
func (m *Machine) keepRecords(t *Task, step *wire.Step, o wire.Outcome) wire.Outcome {
	if err := CheckOutcome(step, o); err != nil { // an older host may have passed it on
		o = GraphError(err)
	}
	if y := cmp.Or(o.Yield, o.LateOnce); y != nil {
		t.LastCall, t.FailedChild = t.afterDrop(t.LastCall, y), t.afterDrop(t.FailedChild, y)
		t.Journal = slices.Delete(t.Journal, min(y.DropFrom, len(t.Journal)), min(y.DropTo, len(t.Journal)))
		t.keepOnce(y)
	}
	if o.Change != nil {
		m.noteChanges(t, *o.Change)
	}
	return o
}

func (m *Machine) releaseYield(o wire.Outcome) {
	if o.Yield != nil {
		m.plan.Release = append(m.plan.Release, Parked{Token: o.Yield.Token, Host: o.Yield.Host})
	}
}

// endStep moves a task on. woken is as in requeue, should the step have been interrupted.
func (m *Machine) endStep(t *Task, o wire.Outcome, woken bool, now time.Time) {
	m.adopt(o.Graph)
	if repeats := o.Attempt - t.Attempt; repeats > 0 {
		t.Attempt, t.Retried, t.Spent, t.Losses = o.Attempt, t.Retried+repeats, 0, 0
	}
	if o.Kind == wire.Blocked {
		m.requeue(t, true)
		t.NotBefore = t.block(o.Error, now)
		return
	}
	t.unblock()
	if o.Kind == wire.Interrupted {
		m.requeue(t, woken)
		return
	}
	t.Parked = nil
	switch o.Kind {
	case wire.Returned:
		m.route(t, o.Route, now)
	case wire.Yielded:
		m.yield(t, o.Yield, now)
	case wire.Lost:
		m.lose(t, o, now)
	case wire.Missed: // the next step starts from the top
	case wire.Failed:
		if o.Final && o.KeepJournal {
			m.halt(t, o.Error, now)
		} else {
			m.fail(t, o.Error, o.Final, now)
		}
	}
}

// requeue offers a step again, to any host. woken puts it first in line for a slot.
func (m *Machine) requeue(t *Task, woken bool) {
	if t.Parked != nil {
		t.Parked.Host = ""
	}
	t.Woken = woken
	m.setStatus(t, TaskReady)
}

// Decline notes, before an activity is completed, that no host began it. Its task keeps its place in line.
func (m *Machine) Decline(a *Activity) { a.declined = m.Format > 1 }

func (m *Machine) lose(t *Task, o wire.Outcome, now time.Time) {
	if o.Crashed || t.Losses < SuspectLosses || m.Format == 1 {
		t.Losses++
	}
	if t.Losses >= maxLosses {
		m.halt(t, fmt.Sprintf("its process was lost %d times with no progress; the last time: %s", t.Losses, o.Error), now)
		return
	}
	m.requeue(t, true)
	if t.Losses > 1 {
		t.NotBefore = now.Add(backoff(50*time.Millisecond, 2*time.Second, t.Losses-2))
	}
}

// WillRetry reports whether an attempt at a node that has failed, after retried retries, is followed by another.
// A nil node, which is one that the graph has lost, has no retries.
func WillRetry(node *wire.Node, retried int, final bool) bool {
	return !final && node != nil && retried < node.Retries
}

// fail ends an attempt, and starts the next if the node has retries left.
func (m *Machine) fail(t *Task, cause string, final bool, now time.Time) {
	if !WillRetry(m.Graph.Node(t.Node), t.Retried, final) {
		m.stop(t, TaskDeadLetter, cause, now)
		return
	}
	t.keepMarks()
	m.endAttempt(t, now)
	m.endAttemptSpan(t, TaskDeadLetter)
	t.resetMarks()
	t.NotBefore = now.Add(backoff(retryDelay, maxRetryDelay, t.Retried))
	t.Attempt, t.Retried, t.Losses, t.Error = t.Attempt+1, t.Retried+1, 0, cause
	m.setStatus(t, TaskReady)
}

// GiveUp dead-letters a task that is being retried, with its last error, and reports whether it was.
// It is for graphtest, whose script may cover one attempt.
func (m *Machine) GiveUp(task string, now time.Time) bool {
	t := m.task(ParseTaskID(task))
	if t.Retried == 0 {
		return false
	}
	t.Attempt--
	m.stop(t, TaskDeadLetter, t.Error, now)
	m.conclude(now)
	return true
}

func backoff(first, limit time.Duration, doublings int) time.Duration {
	return min(first<<min(doublings, 16), limit)
}
