package runs

import (
	"context"
	"crypto/rand"
	"errors"

	"github.com/trellis-flow/trellis/internal/protocol"
	"github.com/trellis-flow/trellis/internal/view"
	"github.com/trellis-flow/trellis/internal/wire"
)

var errDuplicate = errors.New("the run has had this signal")

// Signal returns once the run has stored a signal, or has dropped it for its id.
func (s *Service) Signal(ctx context.Context, id string, in view.Signal) (view.Signalled, error) {
	if err := wire.CheckKey(in.Key); err != nil {
		return view.Signalled{}, view.Errorf(view.CodeInvalid, "the signal was not sent: %v", err)
	}
	if len(in.ID) > wire.MaxKey {
		return view.Signalled{}, view.Errorf(view.CodeInvalid, "the signal was not sent: its id has %d bytes, and the limit is %d", len(in.ID), wire.MaxKey)
	}
	e, err := s.locate(ctx, id)
	if err != nil {
		return view.Signalled{}, err
	}
	signal := protocol.Signal{Key: in.Key, ID: in.ID, Nonce: rand.Text(), By: actor(ctx)}
	if len(in.Value) > 0 {
		if signal.Value, err = s.compact("value", in.Value); err != nil {
			return view.Signalled{}, err
		}
	}
	if value := wire.Inline(signal.Value); e.open() { // a run may hold a thousand
		if err := s.o.Values.Shrink(ctx, id, wire.SmallValue, &value); err != nil {
			return view.Signalled{}, err
		}
		if value.Blob != "" {
			signal.Value, signal.Stored = nil, value
		}
	}
	receipt, err := s.deliver(ctx, e, message{
		signal: protocol.SignalSignal, body: func(*execution) any { return signal }, nonce: signal.Nonce,
		closed: func(e *execution) error {
			f, err := s.final(ctx, e)
			if err != nil {
				return err
			}
			if f.Signalled(in.ID) {
				return errDuplicate
			}
			return view.Errorf(view.CodeConflict, "cannot signal run %s: it has ended as %s", id, e.summary.Status)
		},
	})
	if errors.Is(err, errDuplicate) {
		receipt.Duplicate = true
	} else if err != nil {
		return view.Signalled{}, err
	}
	return view.Signalled{RunID: id, Key: in.Key, TaskID: receipt.Task, Duplicate: receipt.Duplicate}, refusal(receipt, view.CodeInvalid)
}
