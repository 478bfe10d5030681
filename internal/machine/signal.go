package machine

import (
	"crypto/sha256"
	"encoding/base32"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/trellis-flow/trellis/internal/wire"
)

// Signal is a value from outside, for an Await of its key.
type Signal struct {
	Key   string     `json:"key"`
	Value wire.Value `json:"value,omitzero"`
}

const (
	maxUnread = 1000
	// keptSignalIDs is how many ids a run remembers.
	keptSignalIDs = 10_000
)

// signalEffect is graph.Await. Its record holds the signal's value, which may be zero, or nothing if the time ran out.
type signalEffect struct{ passive }

func (signalEffect) check(y *wire.Yield) error {
	if y.Await == nil {
		return errors.New("it has no key")
	}
	return wire.CheckKey(y.Await.Key)
}

func (signalEffect) begin(m *Machine, t *Task, y *wire.Yield, now time.Time) {
	w := t.wait(y, now)
	w.Key = y.Await.Key
	if y.Await.Within > 0 {
		w.Until = now.Add(y.Await.Within)
	}
	if y.Await.Again && !t.AwaitUntil.IsZero() && t.AwaitUntil.Before(w.Until) {
		w.Until = t.AwaitUntil
	}
	t.AwaitUntil = w.Until
	if i := slices.IndexFunc(m.Signals, func(s Signal) bool { return s.Key == w.Key }); i >= 0 {
		m.record(t, []wire.Value{m.Signals[i].Value})
		m.Signals = slices.Delete(m.Signals, i, i+1)
	} else {
		m.setStatus(t, TaskWaiting)
	}
}

// Signal hands s to the task that has waited longest for its key, or else keeps it. nonce and by are as in Command.
// id, unless it is empty, is the sender's name for the signal, which is dropped if it has come before.
func (m *Machine) Signal(s Signal, id, nonce, by string, now time.Time) Receipt {
	if r, ok := m.Receipt(nonce); ok {
		return r
	}
	r := m.signal(s, id)
	if r.Refusal == "" && !r.Duplicate {
		m.enter(&Entry{By: by, Signal: &s}, ParseTaskID(r.Task), now)
	}
	return m.keepReceipt(nonce, r)
}

func (m *Machine) signal(s Signal, id string) (r Receipt) {
	if m.Signalled(id) {
		return Receipt{Duplicate: true}
	}
	if err := wire.CheckKey(s.Key); err != nil {
		return refuse(Invalid, "%v", err)
	}
	var first *Task
	for t := range m.live.all() {
		if t.Wait != nil && t.Wait.Key == s.Key && (first == nil || t.Wait.Since.Before(first.Wait.Since)) {
			first = t
		}
	}
	switch {
	case m.Status().Ended():
		return refuse(Conflict, "cannot signal run %s: it has ended as %s", m.ID, m.Status())
	case first != nil:
		m.record(first, []wire.Value{s.Value})
		r.Task = TaskID(first.N)
	case len(m.Signals) >= maxUnread:
		return refuse(Conflict, "run %s holds %d signals that no task has taken, which is the limit; the oldest has the key %q", m.ID, maxUnread, m.Signals[0].Key)
	default:
		m.Signals = append(m.Signals, s)
	}
	if id != "" {
		m.SignalIDs = append(m.SignalIDs[max(0, len(m.SignalIDs)+1-keptSignalIDs):], digest(id, 16))
	}
	return r
}

// Signalled reports whether the run has had a signal with this id.
func (m *Machine) Signalled(id string) bool {
	return id != "" && slices.Contains(m.SignalIDs, digest(id, 16))
}

// digest returns n lower-case letters and digits, each of which holds five bits.
//
//workflowcheck:ignore
func digest(text string, n int) string {
	sum := sha256.Sum256([]byte(text))
	return strings.ToLower(base32.StdEncoding.EncodeToString(sum[:])[:n])
}
