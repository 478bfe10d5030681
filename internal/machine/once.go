package machine

import (
	"errors"
	"time"

	"github.com/trellis-flow/trellis/internal/wire"
)

// onceEffect is the end of a graph.Once. It does not wait: the body goes on as soon as its value is in the state.
type onceEffect struct{ passive }

func (onceEffect) check(y *wire.Yield) error {
	if y.Once == nil || y.Once.Value.IsZero() {
		return errors.New("it has no value")
	}
	return nil
}

// A task may record thousands of values.
func (onceEffect) values(y *wire.Yield) ([]*wire.Value, int) {
	return []*wire.Value{&y.Once.Value}, wire.SmallValue
}

func (onceEffect) begin(*Machine, *Task, *wire.Yield, time.Time) {}

// keepOnce records the value that y brings, if any. It does so even for an attempt that has ended, so that a retry does not repeat the work.
func (t *Task) keepOnce(y *wire.Yield) {
	if y.Once == nil {
		return
	}
	if t.Once == nil {
		t.Once = map[string]wire.Value{}
	}
	t.Once[y.Once.Name] = y.Once.Value
}
