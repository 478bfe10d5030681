package plugin

import (
	"context"
	"encoding/json"
	"errors"
	"reflect"
	"strings"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/internal/schema"
	"github.com/trellis-flow/trellis/internal/wire"
)

// Action declares something that a person can have done. In becomes a form, as for
// [graph.Ask]; with struct{} the action is a plain button. do gets only input that fits In,
// and returns a message for the person. It goes on if the person leaves the page.
func Action[In any](name string, do func(context.Context, Run, In) (string, error), options ...Option) graph.Part {
	d := declare(wire.CallAction, "action "+name, do != nil, options)
	d.name(name)
	t := reflect.TypeFor[In]()
	form, err := schema.ForForm(t)
	if err != nil {
		d.report("its input cannot be a form: %v", err)
	}
	if t.Kind() != reflect.Struct || t.NumField() > 0 {
		d.inputSchema = form
	}
	shape := schema.ShapeOf(t)
	d.run = func(ctx context.Context, call wire.PluginCall) (reply wire.PluginReply, err error) {
		if t.Kind() == reflect.Struct && (len(call.Input) == 0 || string(call.Input) == "null") {
			call.Input = json.RawMessage("{}")
		}
		input, problems := shape.Accept(form, call.Input)
		for _, p := range problems {
			reply.Problems = append(reply.Problems, wire.InputProblem(p))
		}
		if len(reply.Problems) > 0 {
			return reply, nil
		}
		var in In
		if invalid := schema.Decode(input, &in); invalid != nil {
			err = Reject("", "does not fit: "+invalid.Error())
		} else {
			reply.Message, err = do(ctx, Run(call.Run), in)
		}
		if problems := rejections(err); len(problems) > 0 {
			return wire.PluginReply{Problems: problems}, nil
		}
		return reply, err
	}
	return d.part()
}

// Reject returns the error with which an action refuses its input. The form shows message
// at field, a JSON name such as "limit" or "owner/email", or at its top if field is empty.
// Use [errors.Join] for several.
func Reject(field, message string) error {
	if field != "" {
		field = "/" + field
	}
	return rejection{field, message}
}

type rejection wire.InputProblem

func (r rejection) Error() string {
	return strings.TrimSpace(strings.TrimPrefix(r.Path, "/") + " " + r.Message)
}

// rejections returns all those in err's tree, of which errors.As would find the first.
func rejections(err error) (all []wire.InputProblem) {
	switch e := err.(type) { //nolint:errorlint // this walks the tree
	case nil:
	case rejection:
		all = append(all, wire.InputProblem(e))
	case interface{ Unwrap() []error }:
		for _, inner := range e.Unwrap() {
			all = append(all, rejections(inner)...)
		}
	default:
		all = rejections(errors.Unwrap(err))
	}
	return all
}
