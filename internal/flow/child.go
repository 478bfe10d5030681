package flow

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/trellis-flow/trellis/internal/wire"
)

// Call parks the body until a child run has ended. The output is nil unless the child has completed.
func Call(ctx context.Context, c wire.ChildCall) (result wire.ChildResult, output json.RawMessage, _ error) {
	s, err := enterNewer(ctx, "graph.Call")
	if err != nil {
		return result, nil, err
	}
	defer s.leave()
	// It is the same child, whatever its title.
	call := digest("call", wire.ChildCall{Workflow: c.Workflow, Input: c.Input, Dir: c.Dir})
	c.Name, c.Place = digest("name", s.name+call+s.count(call)), digest("place", s.name+s.count("call"))
	c.Within = untilDeadline(ctx, 0)
	r, err := s.effect(ctx, "graph.Call", &wire.Yield{Kind: wire.EffectChild, Call: call, Child: &c}, nil)
	if err != nil {
		return result, nil, err
	}
	if len(r.Values) == 0 {
		Log(ctx, wire.FromEngine, fmt.Sprintf("the deadline of the call of %s has passed, so its run is cancelled", c.Workflow))
		return result, nil, context.DeadlineExceeded
	}
	if err := json.Unmarshal(r.Values[0].JSON, &result); err != nil || result.Code != "" {
		return result, nil, err
	}
	return result, wire.Output(r.Values[1:]), nil
}
