package activities

import (
	"cmp"
	"context"
	"fmt"

	"github.com/trellis-flow/trellis/internal/blob"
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

// shrinkOutcome stores an outcome's large values. final says that trying again would not help.
func (h *Host) shrinkOutcome(ctx context.Context, run string, o *wire.Outcome, options protocol.CallOptions) (final bool, err error) {
	var values []*wire.Value
	budget := inlineBudget(options)
	switch y := cmp.Or(o.Yield, o.LateOnce); {
	case o.Route != nil:
		values = append(values, &o.Route.Value)
		for i := range o.Route.Hops {
			values = append(values, &o.Route.Hops[i].Payload)
		}
	case y == nil:
	case y.Question != nil:
		values = append(values, &y.Question.Prompt)
	case y.Once != nil:
		budget = smallValue // a task may make thousands
		values = append(values, &y.Once.Value)
	default:
		budget = 0 // a request may hold secrets
		for i := range y.Sessions {
			values = append(values, &y.Sessions[i].Request)
		}
	}
	for _, v := range values {
		if size := int64(len(v.JSON)); h.MaxPayload > 0 && size > h.MaxPayload {
			return true, fmt.Errorf("it produced a value of %d bytes, and the setting max_payload allows %d; "+
				"write the data to a file and pass its path", size, h.MaxPayload)
		}
	}
	return false, h.Values.Shrink(ctx, run, budget, values...)
}
