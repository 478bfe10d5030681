package flow

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/trellis-flow/trellis/internal/clip"
	"github.com/trellis-flow/trellis/internal/wire"
)

// Ask parks the body until a question is answered. The answer is nil if the time ran out.
// The digest covers digestSchema in place of the question's schema and shape, which can thus be improved.
func Ask(ctx context.Context, prompt string, q wire.Question, digestSchema json.RawMessage) (json.RawMessage, error) {
	s, err := enter(ctx, "graph.Ask")
	if err != nil {
		return nil, err
	}
	defer s.leave()
	q.Prompt, q.Within = wire.Text(prompt), untilDeadline(ctx, q.Within)
	// It is the same question, however long it may take.
	call := digest("ask", wire.Question{Prompt: q.Prompt, Mode: q.Mode, Options: q.Options, Schema: digestSchema})
	r, err := s.effect(ctx, "graph.Ask", &wire.Yield{Kind: wire.EffectQuestion, Call: call, Question: &q}, nil)
	if err != nil {
		return nil, err
	}
	if len(r.Values) == 0 {
		Log(ctx, wire.FromEngine, fmt.Sprintf("nobody answered %q in time", clip.Head(prompt, 200)))
		return nil, nil
	}
	Log(ctx, wire.FromPerson, fmt.Sprintf("answered %q with %s", clip.Head(prompt, 200), clip.Head(string(r.Values[0].JSON), 1000)))
	return r.Values[0].JSON, nil
}
