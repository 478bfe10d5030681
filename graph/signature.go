package graph

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/trellis-flow/trellis/internal/schema"
)

// signature is what a body's type says.
type signature struct {
	valid     bool
	edgesType reflect.Type // nil if the body takes no edges
	edges     []*edge
	payload   reflect.Type // nil if it takes none
	result    reflect.Type // nil if it returns only an error
}

type edge struct {
	field  reflect.StructField
	target *node // nil until it is resolved
}

// carries is the edge's T.
func (e *edge) carries() reflect.Type { return e.field.Type.In(0) }

const bodyForm = "a body is func(ctx context.Context[, edges][, payload]) (T, error), or returns just error"

// readSignature returns what it can read, and a problem for each thing that it cannot.
func readSignature(fn reflect.Value) (s signature, problems []error) {
	switch {
	case !fn.IsValid() || (fn.Kind() == reflect.Func && fn.IsNil()):
		return s, []error{errors.New("its body is nil")}
	case fn.Kind() != reflect.Func:
		return s, []error{fmt.Errorf("its body is a %s, not a function; %s", schema.Name(fn.Type()), bodyForm)}
	}
	t := fn.Type()
	complain := func(what string) { problems = append(problems, fmt.Errorf("%s; %s", what, bodyForm)) }
	params := slices.Collect(t.Ins())
	if len(params) > 0 && params[0] == reflect.TypeFor[context.Context]() {
		params = params[1:]
	} else {
		complain("its first parameter is not a context.Context")
	}
	if len(params) > 0 && isEdges(params[0]) {
		s.edgesType, params = params[0], params[1:]
		problems = append(problems, s.readEdges()...)
	}
	switch {
	case t.IsVariadic():
		complain("it is variadic")
	case len(params) > 1 && isEdges(params[1]):
		complain("its edges come after its payload")
	case len(params) > 1:
		complain("it takes more than one payload")
	case len(params) == 1:
		s.payload = params[0]
	}
	switch n := t.NumOut(); {
	case n == 0 || n > 2 || t.Out(n-1) != reflect.TypeFor[error]():
		complain("it does not return (T, error) or error")
	case n == 2:
		s.result = t.Out(0)
	}
	s.valid = len(problems) == 0
	return s, problems
}

func isEdge(t reflect.Type) bool {
	return t.Kind() == reflect.Func && t.Implements(reflect.TypeFor[anyEdge]())
}

func isEdges(t reflect.Type) bool {
	if t.Kind() != reflect.Struct {
		return false
	}
	for f := range t.Fields() {
		if isEdge(f.Type) {
			return true
		}
	}
	return t.NumField() == 0
}

func (s *signature) readEdges() (problems []error) {
	for f := range s.edgesType.Fields() {
		if !isEdge(f.Type) {
			problems = append(problems, fmt.Errorf("field %s of its edges is a %s; every field must be a graph.Edge", f.Name, schema.Name(f.Type)))
			continue
		}
		if !f.IsExported() {
			problems = append(problems, fmt.Errorf("edge %s is not exported; start it with a capital, or name the node in a `node:\"…\"` tag", f.Name))
		}
		s.edges = append(s.edges, &edge{field: f})
	}
	return problems
}

// mayRoute reports whether the body's result can be a Route.
func (s *signature) mayRoute() bool {
	route := reflect.TypeFor[Route]()
	return s.result != nil && (s.result.Implements(route) || route.AssignableTo(s.result))
}

// arrivalValue returns V if the payload is a []Arrival[V], and otherwise nil.
func (s *signature) arrivalValue() reflect.Type {
	if s.payload == nil || s.payload.Kind() != reflect.Slice || s.payload.Elem().Kind() != reflect.Struct {
		return nil
	}
	elem := s.payload.Elem()
	// The package path tells an Arrival from a struct that embeds one.
	if a, ok := reflect.Zero(elem).Interface().(anyArrival); ok && elem.PkgPath() == reflect.TypeFor[Option]().PkgPath() {
		return a.valueType()
	}
	return nil
}

// takes returns the type that an edge to the node must carry; nil if it takes no payload.
func (n *node) takes() reflect.Type {
	if n.join {
		return n.arrivalValue()
	}
	return n.payload
}

func fits(from, to reflect.Type) bool {
	loose := func(t reflect.Type) bool {
		return t == reflect.TypeFor[any]() || t == reflect.TypeFor[json.RawMessage]() || t == reflect.TypeFor[map[string]any]()
	}
	return to == nil || from == to || loose(from) || loose(to)
}

// mayOmit reports whether a node that takes t can go without a payload.
func mayOmit(t reflect.Type) bool { return t == nil || schema.Nilable(t) }
