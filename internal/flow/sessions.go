package flow

import (
	"context"
	"encoding/json"

	"github.com/trellis-flow/trellis/internal/wire"
)

// Sessions parks the body until every session has ended, and returns a wire.AgentResult for each.
// The digest is that of digested, which holds the same calls as the first release would have put them.
func Sessions(ctx context.Context, calls, digested []wire.SessionCall) ([]json.RawMessage, error) {
	s, err := enter(ctx, "an agent")
	if err != nil {
		return nil, err
	}
	defer s.leave()
	if len(calls) == 0 {
		return nil, nil
	}
	y := &wire.Yield{Kind: wire.EffectSessions, Call: digest("sessions", digested), Sessions: calls, Timeout: untilDeadline(ctx, 0)}
	r, err := s.effect(ctx, "an agent call", y, nil)
	if err != nil {
		return nil, err
	}
	results := make([]json.RawMessage, len(r.Values))
	for i, v := range r.Values {
		results[i] = v.JSON
	}
	return results, nil
}
