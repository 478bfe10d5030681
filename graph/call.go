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

// call is the node's flow.Body: it decodes the payload, runs the function and reads the route off its result.
func (n *node) call(ctx context.Context, payload json.RawMessage, arrivals []wire.Arrival) (*wire.Route, error) {
	args := []reflect.Value{reflect.ValueOf(ctx)}
	if n.edgesType != nil {
		args = append(args, n.bindEdges())
	}
	if n.payload != nil {
		v, err := n.decodePayload(payload, arrivals)
		if err != nil {
			return nil, flow.Fault(ctx, "the payload does not fit %s: %v", schema.Name(n.payload), err)
		}
		args = append(args, v)
	}
	out := n.fn.Call(args)
	if err, failed := reflect.TypeAssert[error](out[len(out)-1]); failed {
		return nil, err
	}
	var result any
	if n.result != nil {
		result = out[0].Interface()
	}
	route, err := n.route(result)
	if err != nil {
		return nil, flow.Fault(ctx, "%v", err)
	}
	return route, nil
}

func (n *node) bindEdges() reflect.Value {
	edges := reflect.New(n.edgesType).Elem()
	for _, e := range n.edges {
		field := edges.FieldByIndex(e.field.Index)
		unbound, _ := reflect.TypeAssert[anyEdge](field) // readEdges has checked
		field.Set(reflect.ValueOf(unbound.bind(e.target.name)))
	}
	return edges
}

func (n *node) decodePayload(payload json.RawMessage, arrivals []wire.Arrival) (reflect.Value, error) {
	if len(arrivals) == 0 {
		return decode(payload, n.payload, schema.Decode)
	}
	valueType := n.arrivalValue()
	if valueType == nil { // a join's task that was moved, or whose node has changed
		loose := node{signature: signature{payload: reflect.TypeFor[[]Arrival[json.RawMessage]]()}}
		v, _ := loose.decodePayload(nil, arrivals) // any JSON is a json.RawMessage
		return decode(encode(v.Interface()).json, n.payload, schema.Decode)
	}
	slice := reflect.MakeSlice(n.payload, len(arrivals), len(arrivals))
	for i, a := range arrivals {
		elem := slice.Index(i)
		elem.FieldByName("Index").SetInt(int64(i))
		elem.FieldByName("Key").SetBytes(slices.Clone(a.Key.JSON))
		elem.FieldByName("FromTask").SetString(a.From)
		elem.FieldByName("Error").SetString(a.Error)
		if a.Error == "" {
			v, err := decode(a.Value.JSON, valueType, schema.Decode)
			if err != nil {
				return slice, fmt.Errorf("branch %d, from task %s: %w", i, a.From, err)
			}
			elem.FieldByName("Value").Set(v)
		}
	}
	return slice, nil
}

// decode refuses to turn nothing into a zero that the sender did not mean.
func decode(raw json.RawMessage, t reflect.Type, with func(json.RawMessage, any) error) (reflect.Value, error) {
	into := reflect.New(t)
	_, decodesItself := reflect.TypeAssert[json.Unmarshaler](into)
	switch {
	case len(raw) == 0 && (mayOmit(t) || schema.Optional(t)):
		return into.Elem(), nil
	case len(raw) == 0:
		return into.Elem(), errors.New("none was given")
	case string(raw) == "null" && !mayOmit(t) && !decodesItself:
		return into.Elem(), errors.New("it is null")
	}
	return into.Elem(), with(raw, into.Interface())
}

func (n *node) checkInput(input json.RawMessage) error {
	if n.payload == nil {
		return nil
	}
	if _, err := decode(input, n.payload, schema.DecodeStrict); err != nil {
		return fmt.Errorf("node %s takes an input of type %s: %w", n.name, schema.Name(n.payload), err)
	}
	return nil
}

// route applies the rule that the return value is the routing.
func (n *node) route(result any) (*wire.Route, error) {
	route, isRoute := result.(Route)
	switch {
	case isRoute || n.result == reflect.TypeFor[Route]():
	case len(n.edges) == 0:
		route = End(result)
	case len(n.edges) > 1:
		return nil, fmt.Errorf("it returned a plain %T, but has %d edges to choose from; return a route", result, len(n.edges))
	case n.result == nil:
		route = hop{to: n.edges[0].target.name}
	default:
		route = hop{encode(result), n.edges[0].target.name}
	}
	if e, ok := route.(end); ok {
		if e.err != nil {
			return nil, fmt.Errorf("its result cannot be encoded: %w", e.err)
		}
		return &wire.Route{Value: wire.Inline(e.json)}, nil
	}
	_, fanout := route.(Fanout)
	hops, err := n.appendHops(nil, route)
	if err == nil && len(hops) == 0 {
		return &wire.Route{Value: wire.Inline(json.RawMessage("[]"))}, nil
	}
	return &wire.Route{Hops: hops, Fanout: fanout}, err
}

func (n *node) appendHops(hops []wire.Hop, route Route) ([]wire.Hop, error) {
	if e, ok := route.(anyEdge); ok {
		route = e.bare()
	}
	switch r := route.(type) {
	case nil:
		return nil, errors.New("it returned a nil route; to stop here, return graph.End")
	case Fanout:
		for _, inner := range r {
			var err error
			if hops, err = n.appendHops(hops, inner); err != nil {
				return nil, err
			}
		}
		return hops, nil
	case hop:
		return append(hops, wire.Hop{To: r.to, Payload: wire.Inline(r.json)}), n.checkHop(r)
	case end:
		return nil, errors.New("graph.End cannot be a branch of a fan-out")
	}
	return nil, fmt.Errorf("it returned a %T as a route; return what an edge, graph.End or graph.Each gives", route)
}

func (n *node) checkHop(h hop) error {
	i := slices.IndexFunc(n.edges, func(e *edge) bool { return e.target.name == h.to })
	switch {
	case i < 0:
		return fmt.Errorf("it routed to %s, along an edge that it does not declare", h.to)
	case h.err != nil:
		return fmt.Errorf("the payload for %s cannot be encoded: %w", h.to, h.err)
	case h.json == nil && !mayOmit(n.edges[i].target.takes()):
		return fmt.Errorf("it routed to %s with no payload, but that node takes %s; call the edge with one", h.to, schema.Name(n.edges[i].target.takes()))
	}
	return nil
}
