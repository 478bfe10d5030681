package machine

import (
	"errors"
	"slices"
	"time"

	"github.com/trellis-flow/trellis/internal/wire"
)

// errorEffect records the error that a call has returned, in place of the records that its yield drops. It does not wait.
type errorEffect struct{ passive }

func (errorEffect) check(y *wire.Yield) error {
	if y.End == "" {
		return errors.New("it names no error")
	}
	return nil
}

func (errorEffect) values(y *wire.Yield) ([]*wire.Value, int) {
	return []*wire.Value{&y.Error}, wire.SmallValue
}

func (errorEffect) begin(_ *Machine, t *Task, y *wire.Yield, _ time.Time) {
	r := wire.Record{Call: y.Call, Scope: y.Scope, End: y.End}
	if !y.Error.IsZero() {
		r.Values = []wire.Value{y.Error}
	}
	t.Journal = slices.Insert(t.Journal, min(y.DropFrom, len(t.Journal)), r)
}
