package machine

import (
	"errors"
	"time"

	"github.com/trellis-flow/trellis/internal/wire"
)

// sleepEffect is graph.Sleep. Its record is empty.
type sleepEffect struct{ passive }

func (sleepEffect) check(y *wire.Yield) error {
	if y.Sleep == nil {
		return errors.New("it has no duration")
	}
	return nil
}

func (sleepEffect) begin(m *Machine, t *Task, y *wire.Yield, now time.Time) {
	t.wait(y, now).Until = now.Add(*y.Sleep)
	m.setStatus(t, TaskWaiting)
}
