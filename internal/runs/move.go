package runs

import (
	"context"
	"slices"

	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/schema"
	"github.com/trellis-flow/trellis/internal/view"
	"github.com/trellis-flow/trellis/internal/wire"
)

// checkMove refuses a move to a node that cannot use the task's payload, before the task is stopped.
func (s *Service) checkMove(ctx context.Context, id string, d *wire.Description, c machine.Command) error {
	described, takesPayload := d.Payloads[c.Node]
	if node := d.Graph.Node(c.Node); !takesPayload || node == nil || node.Join {
		return nil // the run refuses the last two
	}
	t, _, err := s.task(ctx, id, c.Task, true)
	if err != nil {
		return err
	}
	value, arrivals := t.Payload, slices.Clone(t.Arrivals)
	values := []*wire.Value{&value}
	for i := range arrivals {
		values = append(values, &arrivals[i].Key, &arrivals[i].Value)
	}
	if err := s.o.Values.Expand(ctx, id, values...); err != nil {
		return err
	}
	payload := wire.Payload{JSON: value.JSON, Arrivals: arrivals}
	if len(arrivals) > 0 {
		if value.JSON, err = joined(arrivals); err != nil {
			return err
		}
	}

	fit := schema.ReadShape(described, nil).Fit(value.JSON)
	found, remedy := fit.Invalid, "choose another node"
	if found == nil && !c.AcceptLoss {
		found, remedy = fit.Lost, "choose another node, or drop that with --accept-loss (accept_loss in the API)"
	}
	problem := schema.Explain(found)
	if problem == "" { // a type that decodes itself may still refuse it
		remedy = "choose another node"
		if problem, err = s.o.Catalog.CheckPayload(ctx, d.Graph.Name, wire.Delivery{Node: c.Node, Payload: payload}); err != nil || problem == "" {
			return err
		}
	}
	invalid := view.Errorf(view.CodeInvalid, "the payload of task %s does not fit node %s, so nothing was moved: %s; %s", c.Task, c.Node, problem, remedy)
	invalid.Problems = problems(found)
	return invalid
}
