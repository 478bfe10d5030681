package flow

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"

	"github.com/trellis-flow/trellis/internal/clip"
	"github.com/trellis-flow/trellis/internal/wire"
)

// Ask parks the body until a question is answered, and says by whom, unless the first release took the answer.
// The answer is nil if the time ran out.
// The digest covers digestSchema in place of the question's schema and shape, which can thus be improved.
func Ask(ctx context.Context, prompt string, q wire.Question, digestSchema json.RawMessage) (answer json.RawMessage, by string, _ error) {
	s, err := enter(ctx, "graph.Ask")
	if err != nil {
		return nil, "", err
	}
	defer s.leave()
	q.Prompt = wire.Text(prompt)
	// It is the same question, however long it may take. An answer also stands through a change of approvers, if its giver is still one.
	call := digest("ask", wire.Question{Prompt: q.Prompt, Mode: q.Mode, Options: q.Options, Schema: digestSchema})
	for brief := clip.Head(prompt, 200); ; by = "" {
		asked := q
		asked.Within = untilDeadline(ctx, q.Within)
		r, err := s.effect(ctx, "graph.Ask", &wire.Yield{Kind: wire.EffectQuestion, Call: call, Question: &asked}, nil)
		if err != nil {
			return nil, "", err
		}
		if len(r.Values) == 0 {
			Log(ctx, wire.FromEngine, fmt.Sprintf("nobody answered %q in time", brief))
			return nil, "", nil
		}
		if len(r.Values) > 1 {
			_ = json.Unmarshal(r.Values[1].JSON, &by) // the run wrote it
		}
		if q.Approvers.Admit(by) {
			Log(ctx, wire.FromPerson, fmt.Sprintf("answered %q with %s", brief, clip.Head(string(r.Values[0].JSON), 1000)))
			return r.Values[0].JSON, by, nil
		}
		Log(ctx, wire.FromEngine, fmt.Sprintf("%q is asked again, since %s answered it, and now only %s may", brief, cmp.Or(by, "someone unnamed"), q.Approvers))
	}
}
