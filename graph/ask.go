package graph

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/trellis-flow/trellis/internal/flow"
	"github.com/trellis-flow/trellis/internal/schema"
	"github.com/trellis-flow/trellis/internal/wire"
)

// AskOption configures a question, or a wait for a signal.
type AskOption struct{ apply func(*asking) }

// asking is what the options of one call add up to.
type asking struct {
	wire.Question
	answeredBy *string
	// aboutPeople names the last option that needs to know who answers.
	aboutPeople string
	err         error
}

func (a *asking) apply(options []AskOption) {
	for _, o := range options {
		if o.apply != nil {
			o.apply(a)
		}
	}
}

// Options limits the answer, which must be of a string type, to one of the choices.
func Options(choices ...string) AskOption {
	return AskOption{func(q *asking) { q.Mode, q.Options = wire.ModeChoice, choices }}
}

// Within limits the wait, after which [Ask] returns [ErrNoAnswer], and [Await] returns [ErrNoSignal].
// By default there is no limit.
func Within(d time.Duration) AskOption {
	return AskOption{func(q *asking) { q.Within = max(d, 1) }}
}

// Approvers lets only these people answer a question: each is a token's name or an e-mail address, whose case does not matter.
// Anyone else is refused, be it an admin or Temporal's own tools, and the question stays open.
// With no name, or an empty one, [Ask] fails. Given twice, the last counts.
func Approvers(names ...string) AskOption {
	return AskOption{func(q *asking) {
		q.Approvers, q.aboutPeople = slices.Clone(names), "graph.Approvers"
		if err := q.Approvers.Check(); err != nil {
			q.err = fmt.Errorf("graph.Approvers: %w", err)
		}
	}}
}

// AnsweredBy has [Ask] set name to that of whoever answered, which is "temporal" for Temporal's own tools, or to "" if it fails.
// The name is recorded with the answer, so a body that is started again gets the same.
func AnsweredBy(name *string) AskOption {
	return AskOption{func(q *asking) {
		if q.answeredBy, q.aboutPeople = name, "graph.AnsweredBy"; name == nil {
			q.err = errors.New("graph.AnsweredBy was given nil; give it the address of a string")
		}
	}}
}

// Ask puts a question to a person and waits, for days if need be. They are asked
// for text if T is a string, for yes or no if it is a bool, and otherwise to fill
// in a form, in which a field is required unless its JSON tag says omitempty or omitzero.
//
// The wait holds no slot and does not count against the node's [Timeout].
// A deadline on ctx acts like [Within].
func Ask[T any](ctx context.Context, prompt string, options ...AskOption) (T, error) {
	var zero T
	q, digested, err := newQuestion(reflect.TypeFor[T](), options)
	if err != nil {
		return zero, flow.Fault(ctx, "graph.Ask: %v", err)
	}
	if q.aboutPeople != "" {
		if err := flow.NeedsFormat(ctx, q.aboutPeople, 3); err != nil {
			return zero, err
		}
	}
	answeredBy := cmp.Or(q.answeredBy, new(string))
	*answeredBy = ""
	for text := prompt; ; {
		raw, by, err := flow.Ask(ctx, text, q.Question, digested)
		if err != nil {
			return zero, err
		}
		if raw == nil {
			return zero, ErrNoAnswer
		}
		var answer T
		// A host cannot run a type's own decoding, and a run cannot read an answer that is signalled by reference.
		if err = schema.Decode(raw, &answer); err == nil {
			problems := schema.Check(q.Schema, raw)
			if problems == nil {
				*answeredBy = by
				return answer, nil
			}
			err = errors.New(schema.Explain(problems))
		}
		text = fmt.Sprintf("%s\n\nThe last answer could not be used: %v", prompt, err)
	}
}

// newQuestion also returns the schema that the question's digest covers.
func newQuestion(t reflect.Type, options []AskOption) (q asking, digested json.RawMessage, err error) {
	switch t.Kind() {
	case reflect.String:
		q.Mode = wire.ModeText
	case reflect.Bool:
		q.Mode = wire.ModeConfirm
	default:
		q.Mode = wire.ModeForm
	}
	switch q.apply(options); {
	case q.err != nil:
		err = q.err
	case q.Mode != wire.ModeChoice:
		if q.Mode == wire.ModeForm {
			q.Shape = schema.ShapeOf(t).JSON()
		}
		if q.Schema, err = schema.ForForm(t); err == nil {
			digested, err = schema.ForDigest(t)
		}
	case t.Kind() != reflect.String || len(q.Options) == 0:
		err = fmt.Errorf("graph.Options needs a string type and at least one choice, but got the type %s and %d choices", schema.Name(t), len(q.Options))
	default:
		q.Schema, err = schema.Encode(struct {
			Type string   `json:"type"`
			Enum []string `json:"enum"`
		}{"string", q.Options})
		digested = q.Schema
	}
	return q, digested, err
}
