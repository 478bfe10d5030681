package machine

import (
	"time"

	"github.com/trellis-flow/trellis/internal/wire"
)

// effects holds every kind of durable call that a host can perform.
var effects = map[wire.Effect]effect{
	wire.EffectQuestion: questionEffect{},
	wire.EffectSleep:    sleepEffect{},
	wire.EffectOnce:     onceEffect{},
	wire.EffectSessions: sessionsEffect{},
	wire.EffectError:    errorEffect{},
	wire.EffectSignal:   signalEffect{},
	wire.EffectChild:    childEffect{},
}

// effect is the rules of one kind of durable call. One that has to wait calls
// Task.wait in begin, and Machine.record when it has the body's values.
type effect interface {
	// check says what is wrong with a yield's arguments. The other methods get only yields that have passed.
	check(y *wire.Yield) error
	// values returns the arguments that may go to the blob store, and how many bytes of them may stay inline.
	values(y *wire.Yield) (values []*wire.Value, inline int)
	begin(m *Machine, t *Task, y *wire.Yield, now time.Time)

	// due reports whether the wait has an activity to start, and start starts some, up to limit pending in all.
	due(m *Machine, t *Task, now time.Time) bool
	start(m *Machine, t *Task, now time.Time, limit int)
	// answer takes the answer to a request that the wait opened, and who gave it; a zero value if the time ran out.
	answer(m *Machine, t *Task, r *Request, value wire.Value, by string)
	// cancel gives the wait up, as its attempt or its time ends. The machine cancels an attempt's activities and closes its requests.
	cancel(m *Machine, t *Task)
	// asks reports whether a task that is waiting for this effect waits for a person.
	asks(m *Machine, t *Task) bool
}

// passive gives an effect the methods of one that has no values, activities or requests.
type passive struct{}

func (passive) values(*wire.Yield) ([]*wire.Value, int)              { return nil, 0 }
func (passive) due(*Machine, *Task, time.Time) bool                  { return false }
func (passive) start(*Machine, *Task, time.Time, int)                {}
func (passive) answer(*Machine, *Task, *Request, wire.Value, string) {}
func (passive) cancel(*Machine, *Task)                               {}
func (passive) asks(*Machine, *Task) bool                            { return false }

func (w *Wait) effect() effect { return effects[w.Kind] }

func (t *Task) wait(y *wire.Yield, now time.Time) *Wait {
	t.Wait = &Wait{Kind: kindOf(y), Call: y.Call, Scope: y.Scope, End: y.End, Since: now}
	return t.Wait
}

func (m *Machine) yield(t *Task, y *wire.Yield, now time.Time) {
	// Making a dropped record again is no progress: a body that then crashes would ask, or pay, for ever.
	if calls := len(t.Journal) + len(t.Once) + 1; calls > t.Furthest {
		t.Furthest, t.Losses = calls, 0
	}
	t.Spent, t.Parked = y.Spent, &Parked{Token: y.Token, Host: y.Host}
	t.passMarks(y)
	effects[kindOf(y)].begin(m, t, y, now)
}

// record ends a task's wait with the values that its body is to get.
func (m *Machine) record(t *Task, values []wire.Value) {
	t.Journal = append(t.Journal, wire.Record{Call: t.Wait.Call, Scope: t.Wait.Scope, End: t.Wait.End, Values: values})
	m.endWaitSpan(t, t.Wait.outcome(values))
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
