package activities

import (
	"context"
	"fmt"

	"github.com/trellis-flow/trellis/internal/blob"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/protocol"
	"github.com/trellis-flow/trellis/internal/wire"
)

// expandStep makes a step's values inline, all but the run's input.
func expandStep(ctx context.Context, store blob.Values, step *wire.Step) error {
	var values []*wire.Value
	add := func(list []wire.Value) {
		for i := range list {
			values = append(values, &list[i])
		}
	}
	if step.Resume != nil {
		add(step.Resume.Values)
	}
	if r := step.Replay; r != nil {
		values = append(values, &r.Payload)
		for i := range r.Arrivals {
			values = append(values, &r.Arrivals[i].Key, &r.Arrivals[i].Value)
		}
		for _, record := range r.Journal {
			add(record.Values)
		}
		for name, v := range r.Once {
			if err := store.Expand(ctx, step.Run, &v); err != nil {
				return err
			}
			r.Once[name] = v
		}
	}
	return store.Expand(ctx, step.Run, values...)
}

// accept checks a program's outcome and stores its large values, or else returns another in its place.
func (h *Host) accept(ctx context.Context, step *wire.Step, o wire.Outcome, options protocol.CallOptions) wire.Outcome {
	if err := machine.CheckOutcome(step, o); err != nil {
		return machine.GraphError(err)
	}
	values, inline := machine.OutcomeValues(&o)
	for _, v := range values {
		if size := int64(len(v.JSON)); h.MaxPayload > 0 && size > h.MaxPayload {
			return wire.Outcome{Kind: wire.Failed, Final: true, KeepJournal: true, Error: fmt.Sprintf("it produced a value of %d bytes, and the setting "+
				"max_payload allows %d; write the data to a file and pass its path", size, h.MaxPayload)}
		}
	}
	// If the work can wait no longer, its values go inline; but not those that must never be, which the body makes again.
	if h.shrink(ctx, step.Run, min(inline, inlineBudget(options)), values...) != nil && inline == 0 {
		return wire.Outcome{Kind: wire.Interrupted}
	}
	return o
}

// shrink waits for the store until ctx ends. Work that is done is worth one try even then.
func (h *Host) shrink(ctx context.Context, run string, budget int, values ...*wire.Value) error {
	return blob.Wait(ctx, func() error { return h.Values.Shrink(context.WithoutCancel(ctx), run, budget, values...) })
}
