package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/trellis-flow/trellis/internal/flow"
	"github.com/trellis-flow/trellis/internal/schema"
	"github.com/trellis-flow/trellis/internal/wire"
)

// Call is one session for [All].
type Call struct {
	Spec    Spec
	Prompt  string
	Options []Option
	// Into, if it is not nil, is a pointer that receives a value as with [Get].
	Into any
}

// Run gives an agent a prompt and waits until it has finished. If the session
// fails, the Result still says what it did and what it cost.
func Run(ctx context.Context, spec Spec, prompt string, options ...Option) (Result, error) {
	results, err := All(ctx, Call{Spec: spec, Prompt: prompt, Options: options})
	return results[0], err
}

// Get is [Run] for a value. The agent is given the JSON Schema of T, in which a
// field is required unless its JSON tag says omitempty or omitzero, and a
// `jsonschema` tag describes it. It must submit a value that fits, and is sent
// back to do so twice at most. Its prose is never taken for the value.
func Get[T any](ctx context.Context, spec Spec, prompt string, options ...Option) (T, Result, error) {
	var value, zero T
	results, err := All(ctx, Call{Spec: spec, Prompt: prompt, Options: options, Into: &value})
	if err != nil {
		return zero, results[0], err
	}
	return value, results[0], nil
}

// All runs several sessions at once and waits for all of them, whether or not
// some fail. It returns a Result for each call, in order, and their errors joined.
func All(ctx context.Context, calls ...Call) ([]Result, error) {
	results := make([]Result, len(calls))
	records, err := perform(ctx, calls)
	if err != nil {
		for i := range results {
			results[i] = Result{StopReason: StopError, Error: err.Error()}
		}
		return results, err
	}
	errs := make([]error, len(calls))
	for i, c := range calls {
		results[i] = c.result(records[i])
		name := strings.TrimSpace("agent " + c.Spec.Name)
		if len(calls) > 1 {
			name += fmt.Sprintf(" (call %d of %d)", i+1, len(calls))
		}
		errs[i] = results[i].err(name)
	}
	return results, errors.Join(errs...)
}

func perform(ctx context.Context, calls []Call) ([]json.RawMessage, error) {
	sessions, digested := make([]wire.SessionCall, len(calls)), make([]wire.SessionCall, len(calls))
	for i, c := range calls {
		var err error
		if sessions[i], digested[i], err = c.session(ctx); err != nil {
			return nil, flow.Fault(ctx, "%s: %v", strings.TrimSpace("agent "+c.Spec.Name), err)
		}
		if c.apply(ctx).From != "" {
			if err := flow.NeedsNewer(ctx, "agent.From"); err != nil {
				return nil, err
			}
		}
	}
	return flow.Sessions(ctx, sessions, digested)
}

func (c Call) apply(ctx context.Context) call {
	applied := call{AgentRequest: c.Spec.request(c.Prompt)}
	applied.label, _ = ctx.Value(labelKey{}).(string)
	for _, o := range c.Options {
		if o.apply != nil {
			o.apply(&applied)
		}
	}
	return applied
}

// session returns the call as it is sent, and as its digest covers it.
func (c Call) session(ctx context.Context) (sent, digested wire.SessionCall, err error) {
	applied := c.apply(ctx)
	if err := cmp.Or(applied.err, applied.Check()); err != nil {
		return sent, digested, err
	}
	request, plain := applied.AgentRequest, applied.AgentRequest
	switch into := reflect.ValueOf(c.Into); {
	case c.Into == nil && applied.Schema != nil:
		err = errors.New("agent.Schema applies only to agent.Get, or to a Call with Into")
	case c.Into == nil:
	case into.Kind() != reflect.Pointer || into.IsNil():
		err = fmt.Errorf("the field Into must point to a variable, but is a %T", c.Into)
	case applied.Schema != nil:
		request.Shape, err = schema.ShapeOf(into.Type().Elem()).Open().JSON(), schema.Carries(into.Type().Elem())
	default:
		t := into.Type().Elem()
		if request.Schema, err = schema.For(t); err == nil {
			request.Shape = schema.ShapeOf(t).JSON()
			plain.Schema, err = schema.ForDigest(t)
		}
	}
	if err != nil {
		return sent, digested, err
	}
	sent = wire.SessionCall{Agent: cmp.Or(c.Spec.Name, c.Spec.Profile, "agent"), Label: applied.label}
	digested = sent
	if sent.Request.JSON, err = json.Marshal(request); err == nil {
		digested.Request.JSON, err = json.Marshal(plain)
	}
	return sent, digested, err
}

// result reads a wire.AgentResult, whose JSON is a Result's and a value.
func (c Call) result(record json.RawMessage) Result {
	var r struct {
		Result
		Value json.RawMessage `json:"value"`
	}
	if err := json.Unmarshal(record, &r); err != nil {
		return Result{StopReason: StopError, Error: "reading the session's result: " + err.Error()}
	}
	if r.OK && c.Into != nil {
		if r.Value == nil {
			r.OK, r.StopReason, r.Error = false, StopNoValue, "no value was submitted"
		} else if err := schema.Decode(r.Value, c.Into); err != nil {
			r.OK, r.StopReason, r.Error = false, StopNoValue, "the submitted value cannot be used: "+err.Error()
		}
	}
	return r.Result
}
