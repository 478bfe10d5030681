package machine

import (
	"errors"
	"time"

	"github.com/trellis-flow/trellis/internal/wire"
)

// questionEffect is graph.Ask. Its record holds the answer, or nothing if the time ran out.
type questionEffect struct{ passive }

func (questionEffect) check(y *wire.Yield) error {
	if y.Question == nil || y.Question.Prompt.IsZero() {
		return errors.New("it has no prompt")
	}
	return nil
}

func (questionEffect) values(y *wire.Yield) ([]*wire.Value, int) {
	return []*wire.Value{&y.Question.Prompt}, wire.InlineLimit
}

func (questionEffect) begin(m *Machine, t *Task, y *wire.Yield, now time.Time) {
	t.wait(y)
	m.openRequest(t, "", y.Token, *y.Question, now)
	m.setStatus(t, TaskWaiting)
}

func (questionEffect) answer(m *Machine, t *Task, _ *Request, value wire.Value) {
	if value.IsZero() {
		m.record(t, nil)
	} else {
		m.record(t, []wire.Value{value})
	}
}

func (questionEffect) asks(*Machine, *Task) bool { return true }
