package machine

import (
	"errors"
	"time"

	"github.com/trellis-flow/trellis/internal/wire"
)

// questionEffect is graph.Ask. Its record holds the answer and who gave it, or nothing if the time ran out.
type questionEffect struct{ passive }

func (questionEffect) check(y *wire.Yield) error {
	if y.Question == nil || y.Question.Prompt.IsZero() {
		return errors.New("it has no prompt")
	}
	if y.Question.Approvers != nil {
		return y.Question.Approvers.Check()
	}
	return nil
}

func (questionEffect) values(y *wire.Yield) ([]*wire.Value, int) {
	return []*wire.Value{&y.Question.Prompt}, wire.InlineLimit
}

func (questionEffect) begin(m *Machine, t *Task, y *wire.Yield, now time.Time) {
	t.wait(y, now)
	m.openRequest(t, "", y.Token, *y.Question, now)
	m.setStatus(t, TaskWaiting)
}

func (questionEffect) answer(m *Machine, t *Task, _ *Request, value wire.Value, by string) {
	switch {
	case value.IsZero():
		m.record(t, nil)
	case m.Format < 3:
		m.record(t, []wire.Value{value})
	default:
		m.record(t, []wire.Value{value, inline(by)})
	}
}

func (questionEffect) asks(*Machine, *Task) bool { return true }
