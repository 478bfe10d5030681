package graph

import (
	"encoding/json"
	"errors"
	"reflect"

	"github.com/trellis-flow/trellis/internal/schema"
)

// Route says where a branch goes next. It is the result of calling an [Edge],
// an Edge itself (which carries no payload), an [End] or a [Fanout].
type Route interface{ isRoute() }

// Edge leads to the node that its field names. Call it to go there with a payload.
type Edge[T any] func(T) Route

// Fanout starts a branch for each of its routes; one inside another adds its
// routes to the outer one. An empty Fanout ends the branch with the value [], and reaches no join.
type Fanout []Route

// Each fans out along one edge, with a branch for each item.
func Each[T any](items []T, to Edge[T]) Fanout {
	routes := make(Fanout, len(items))
	for i, item := range items {
		routes[i] = to(item)
	}
	return routes
}

// End ends the branch with a value, whatever edges the node has.
func End(value any) Route { return end{encode(value)} }

// Arrival is one branch at a [Join].
type Arrival[V any] struct {
	// Index is the branch's place in the fan-out. That is its place in the slice too, unless [First] or [Deadline] has left some out.
	Index int `json:"index"`
	// Key is the payload that started the branch.
	Key   json.RawMessage `json:"key,omitempty"`
	Value V               `json:"value"`
	// FromTask is the id of the branch's last task.
	FromTask string `json:"from_task"`
	// Error says why the branch was dead-lettered or cancelled, at a join that has [Tolerate]. Value is then zero.
	Error string `json:"error,omitempty"`
}

// encoded is a value as it was when the route was made.
type encoded struct {
	json json.RawMessage
	of   reflect.Type
	err  error
}

func encode(v any) encoded {
	raw, err := schema.Encode(v)
	return encoded{raw, reflect.TypeOf(v), err}
}

// MarshalJSON keeps a route that is returned inside other data from passing as an empty object.
func (encoded) MarshalJSON() ([]byte, error) {
	return nil, errors.New("a route is not data; return several as a graph.Fanout")
}

type hop struct {
	encoded
	to string
}

type end struct{ encoded }

func (Edge[T]) isRoute() {}
func (Fanout) isRoute()  {}
func (hop) isRoute()     {}
func (end) isRoute()     {}

// anyEdge is an Edge of any type.
type anyEdge interface {
	// bind returns an Edge of the same type that leads to a node.
	bind(to string) anyEdge
	// bare returns the edge's route without a payload; nil if the edge is.
	bare() Route
}

func (Edge[T]) bind(to string) anyEdge {
	return Edge[T](func(v T) Route { return hop{encode(v), to} })
}

func (e Edge[T]) bare() Route {
	if e == nil {
		return nil
	}
	var zero T
	route := e(zero)
	if h, ok := route.(hop); ok {
		return hop{to: h.to}
	}
	return route
}

// anyArrival is an Arrival of any type.
type anyArrival interface{ valueType() reflect.Type }

func (Arrival[V]) valueType() reflect.Type { return reflect.TypeFor[V]() }
