package graphtest

import (
	"cmp"
	"slices"
	"time"

	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/schema"
	"github.com/trellis-flow/trellis/internal/wire"
)

// Signal sends a signal as the run begins. It is kept for the first Await of
// its key, in the run or in a child. value, nil for none, travels as JSON.
func Signal(key string, value any) Option { return SignalAfter(0, key, value) }

// SignalAfter is [Signal], once d of simulated time has passed. If the run has ended by then, it is not sent.
func SignalAfter(d time.Duration, key string, value any) Option {
	return Option{func(dr *driver) {
		s := signal{after: d, key: key}
		err := wire.CheckKey(key)
		if err == nil && value != nil {
			s.value.JSON, err = schema.Encode(value)
		}
		if err != nil {
			dr.tb.Fatalf("graphtest: the signal %.50q cannot be sent: %v", key, err)
		}
		dr.script.signals = append(dr.script.signals, s)
		slices.SortStableFunc(dr.script.signals, func(a, b signal) int { return cmp.Compare(a.after, b.after) })
	}}
}

type signal struct {
	after time.Duration
	key   string
	value wire.Value
}

// awaiting yields the tasks that wait for a signal.
func (d *driver) awaiting(yield func(*run, *machine.Task) bool) {
	for _, r := range d.open {
		for _, t := range r.m.Tasks {
			if t.Wait != nil && t.Wait.Key != "" && !yield(r, t) {
				return
			}
		}
	}
}

// deliverSignal sends one signal whose time has come to a run that awaits it, and reports whether there was one.
// Until then the script keeps it, since nobody knows which run that will be.
func (d *driver) deliverSignal() bool {
	for i, s := range d.script.signals {
		if s.after > d.now.Sub(d.began) {
			break
		}
		for r, t := range d.awaiting {
			if t.Wait.Key == s.key {
				d.script.signals = slices.Delete(d.script.signals, i, i+1)
				r.m.Signal(machine.Signal{Key: s.key, Value: s.value}, "", "", admin, d.now)
				d.touch(r)
				return true
			}
		}
	}
	return false
}
