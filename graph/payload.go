package graph

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/trellis-flow/trellis/internal/flow"
	"github.com/trellis-flow/trellis/internal/schema"
	"github.com/trellis-flow/trellis/internal/wire"
)

// readPayload returns the body's argument. It stops the task if the node's type has changed under the payload.
func (n *node) readPayload(ctx context.Context, p wire.Payload) (reflect.Value, error) {
	if p.Typing == "" && flow.Task(ctx).Task == "t1" { // the input was checked against the type
		p.Typing = wire.Typed
	}
	v, lost, err := n.decodePayload(p)
	if err != nil {
		return v, flow.Fault(ctx, "the payload does not fit %s: %v", schema.Name(n.payload), err)
	}
	return v, reportLoss(ctx, "the payload", n.payload, lost)
}

func reportLoss(ctx context.Context, what string, t reflect.Type, lost []schema.Problem) error {
	if len(lost) == 0 {
		return nil
	}
	return flow.Loss(ctx, fmt.Sprintf("%s has a value for which %s no longer has a place (%s)", what, schema.Name(t), schema.Explain(lost)))
}

// decodePayload also returns what is lost of a value that was written as the node's own type.
func (n *node) decodePayload(p wire.Payload) (v reflect.Value, lost []schema.Problem, err error) {
	if len(p.Arrivals) == 0 {
		return n.decodeValue(p.JSON, p.Typing, n.payload, schema.ShapeOf(n.payload))
	}
	valueType := n.arrivalValue()
	if valueType == nil { // a join's task that was moved, or whose node has changed
		loose := node{signature: signature{payload: reflect.TypeFor[[]Arrival[json.RawMessage]]()}}
		v, _, _ = loose.decodePayload(p) // any JSON is a json.RawMessage
		return n.decodePayload(wire.Payload{JSON: encode(v.Interface()).json, Typing: wire.Loose})
	}
	slice, shape := reflect.MakeSlice(n.payload, 0, len(p.Arrivals)), schema.ShapeOf(valueType)
	for i, a := range p.Arrivals {
		if a.Absent {
			continue
		}
		slice = slice.Slice(0, slice.Len()+1)
		elem := slice.Index(slice.Len() - 1)
		elem.FieldByName("Index").SetInt(int64(i))
		elem.FieldByName("Key").SetBytes(slices.Clone(a.Key.JSON))
		elem.FieldByName("FromTask").SetString(a.From)
		elem.FieldByName("Error").SetString(a.Error)
		if a.Error != "" {
			continue
		}
		v, dropped, err := n.decodeValue(a.Value.JSON, a.Typing, valueType, shape)
		if err != nil {
			return slice, nil, fmt.Errorf("branch %d, from task %s: %w", i, a.From, err)
		}
		elem.FieldByName("Value").Set(v)
		for _, d := range dropped { // each field once, however many branches have it
			if !slices.ContainsFunc(lost, func(l schema.Problem) bool { return l.Path == d.Path }) && len(lost) < maxLost {
				lost = append(lost, schema.Problem{Path: d.Path, Message: fmt.Sprintf("of branch %d %s", i, d.Message)})
			}
		}
	}
	return slice, lost, nil
}

const maxLost = 20

func (n *node) decodeValue(raw json.RawMessage, typing wire.Typing, t reflect.Type, shape schema.Shape) (v reflect.Value, lost []schema.Problem, err error) {
	v, err = decode(raw, t, shape, func(raw json.RawMessage, into any) (err error) {
		lost, err = shape.Read(raw, into)
		return err
	})
	// The first release did not note how a payload was written, so there the graph has to tell.
	if typing == wire.Loose || typing == "" && n.reachedLoosely {
		lost = nil
	}
	return v, lost, err
}

// decode refuses to turn nothing into a zero that the sender did not mean.
func decode(raw json.RawMessage, t reflect.Type, shape schema.Shape, with func(json.RawMessage, any) error) (reflect.Value, error) {
	into := reflect.New(t)
	switch {
	case len(raw) == 0 && shape.Optional:
		return into.Elem(), nil
	case len(raw) == 0:
		return into.Elem(), errors.New("none was given")
	case string(raw) == "null" && !shape.Nullable:
		return into.Elem(), errors.New("it is null")
	}
	return into.Elem(), with(raw, into.Interface())
}

func (n *node) checkInput(input json.RawMessage) error {
	if n.payload == nil {
		return nil
	}
	if _, err := decode(input, n.payload, schema.ShapeOf(n.payload), schema.DecodeStrict); err != nil {
		return fmt.Errorf("node %s takes an input of type %s: %w", n.name, schema.Name(n.payload), err)
	}
	return nil
}

func (n *node) checkPayload(p wire.Payload) (err error) {
	if n.payload != nil {
		_, _, err = n.decodePayload(p)
	}
	return err
}

// typing says whether a value of type t, on its way to n, is of n's own type.
func (n *node) typing(t reflect.Type) wire.Typing {
	switch takes := n.takes(); {
	case t == nil:
		return ""
	case takes != nil && pointee(t) == pointee(takes):
		return wire.Typed
	}
	return wire.Loose
}

// markLooseTargets notes the nodes to which n can send a value that is not of their own type.
func (n *node) markLooseTargets() {
	for _, e := range n.edges {
		plain := n.result != nil && !n.result.Implements(reflect.TypeFor[Route]()) && len(n.edges) == 1
		if e.target.typing(e.carries()) == wire.Loose || plain && e.target.typing(n.result) == wire.Loose {
			e.target.reachedLoosely = true
		}
	}
}

func pointee(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}
