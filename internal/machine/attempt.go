package machine

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/trellis-flow/trellis/internal/wire"
)

// The back-off between attempts doubles from RetryDelay up to MaxRetryDelay.
const (
	RetryDelay    = time.Second
	MaxRetryDelay = time.Minute
)

// maxLosses is the number of lost processes, with no progress between them, that dead-letter a task.
const maxLosses = 10

// CompleteStep reports the end of an activity's Step.
func (m *Machine) CompleteStep(f *Activity, o wire.Outcome, now time.Time) {
	defer m.conclude(now)
	t := f.task
	if y := cmp.Or(o.Yield, o.LateOnce); y != nil {
		t.amend(y) // even if the step was cancelled: a retry must not repeat a Once
	}
	if !m.complete(f) {
		if o.Yield != nil {
			m.plan.Release = append(m.plan.Release, Parked{Token: o.Yield.Token, Host: o.Yield.Host})
		}
		return
	}
	m.adopt(o.Graph)
	if repeats := o.Attempt - t.Attempt; repeats > 0 {
		t.Attempt, t.Retried, t.Spent, t.Losses = o.Attempt, t.Retried+repeats, 0, 0
	}
	if o.Kind == wire.Interrupted {
		m.requeue(t)
		return
	}
	t.Parked = nil
	switch o.Kind {
	case wire.Returned:
		m.route(t, o.Route, now)
	case wire.Yielded:
		m.yield(t, o.Yield, now)
	case wire.Lost:
		m.lose(t, o.Error, now)
	case wire.Missed: // the next step starts from the top
	default:
		m.fail(t, o.Error, o.Final, now)
	}
}

// requeue offers a step again, to any host.
func (m *Machine) requeue(t *Task) {
	if t.Parked != nil {
		t.Parked.Host = ""
	}
	t.Woken = true
	m.setStatus(t, TaskReady)
}

func (m *Machine) lose(t *Task, cause string, now time.Time) {
	if t.Losses++; t.Losses >= maxLosses {
		m.stop(t, TaskDeadLetter, fmt.Sprintf("its process was lost %d times with no progress; the last time: %s", t.Losses, cause), now)
		return
	}
	m.requeue(t)
	if t.Losses > 1 {
		t.NotBefore = now.Add(backoff(50*time.Millisecond, 2*time.Second, t.Losses-2))
	}
}

// fail ends an attempt, and starts the next if the node has retries left.
func (m *Machine) fail(t *Task, cause string, final bool, now time.Time) {
	if final || t.Retried >= m.node(t.Node).Retries {
		m.stop(t, TaskDeadLetter, cause, now)
		return
	}
	m.endAttempt(t)
	t.NotBefore = now.Add(backoff(RetryDelay, MaxRetryDelay, t.Retried))
	t.Attempt, t.Retried, t.Losses, t.Error = t.Attempt+1, t.Retried+1, 0, cause
	m.setStatus(t, TaskReady)
}

func backoff(first, limit time.Duration, doublings int) time.Duration {
	return min(first<<min(doublings, 16), limit)
}

// amend brings a task's records into line with what its body says of them.
func (t *Task) amend(y *wire.Yield) {
	t.Journal = slices.Delete(t.Journal, min(y.DropFrom, len(t.Journal)), min(y.DropTo, len(t.Journal)))
	if y.Once != nil {
		if t.Once == nil {
			t.Once = map[string]wire.Value{}
		}
		t.Once[y.Once.Name] = y.Once.Value
	}
}

func (m *Machine) yield(t *Task, y *wire.Yield, now time.Time) {
	// Making a dropped record again is no progress: a body that then crashes would ask, or pay, for ever.
	if reach := len(t.Journal) + len(t.Once) + 1; reach > t.Furthest {
		t.Furthest, t.Losses = reach, 0
	}
	t.Spent, t.Parked = y.Spent, &Parked{Token: y.Token, Host: y.Host}
	if y.Once != nil {
		return
	}
	t.Wait = &Wait{Call: y.Call}
	switch {
	case y.Question != nil:
		m.openRequest(t, "", y.Token, *y.Question, now)
		m.setStatus(t, TaskWaiting)
	case y.Sleep != nil:
		t.Wait.Until = now.Add(*y.Sleep)
		m.setStatus(t, TaskWaiting)
	default:
		m.openSessions(t, y, now)
	}
}

// record ends a task's wait with the values that its body is to get.
func (m *Machine) record(t *Task, values []wire.Value) {
	t.Journal = append(t.Journal, wire.Record{Call: t.Wait.Call, Values: values})
	t.Wait = nil
	if t.Parked != nil {
		t.Parked.Values = values
	}
	m.wake(t)
}

func (m *Machine) wake(t *Task) {
	switch {
	case t.Status != TaskWaiting:
	case t.slot:
		m.setStatus(t, TaskRunning)
	default:
		t.Woken = true
		m.setStatus(t, TaskReady)
	}
}
