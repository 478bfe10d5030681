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
func (n *node) call(ctx context.Context, payload wire.Payload) (*wire.Route, error) {
	ctx = context.WithValue(ctx, inputTypeKey{}, n.inputType)
	args := []reflect.Value{reflect.ValueOf(ctx)}
	if n.edgesType != nil {
		args = append(args, n.bindEdges())
	}
	if n.payload != nil {
		v, err := n.readPayload(ctx, payload)
		if err != nil {
			return nil, err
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
		return nil, flow.Misfit(ctx, "%v", err)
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
		h, err := n.follow(r)
		return append(hops, h), err
	case end:
		return nil, errors.New("graph.End cannot be a branch of a fan-out")
	}
	return nil, fmt.Errorf("it returned a %T as a route; return what an edge, graph.End or graph.Each gives", route)
}

func (n *node) follow(h hop) (none wire.Hop, _ error) {
	i := slices.IndexFunc(n.edges, func(e *edge) bool { return e.target.name == h.to })
	if i < 0 {
		return none, fmt.Errorf("it routed to %s, along an edge that it does not declare", h.to)
	}
	target := n.edges[i].target
	switch {
	case h.err != nil:
		return none, fmt.Errorf("the payload for %s cannot be encoded: %w", h.to, h.err)
	case h.json == nil && !mayOmit(target.takes()):
		return none, fmt.Errorf("it routed to %s with no payload, but that node takes %s; call the edge with one", h.to, schema.Name(target.takes()))
	}
	return wire.Hop{To: h.to, Payload: wire.Inline(h.json), Typing: target.typing(h.of)}, nil
}
