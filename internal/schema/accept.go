package schema

import (
	"encoding/json"
	"errors"
	"reflect"
	"slices"
)

// Accept checks what a person or an agent has given against its schema and its reader's shape, which may be
// empty. It returns the value as the reader is to get it, or up to twenty problems.
func Accept(schema, shape, value json.RawMessage) (json.RawMessage, []Problem) {
	return ReadShape(shape, schema).Accept(schema, value)
}

// Accept is the function [Accept] for a reader of this shape.
func (s Shape) Accept(schema, value json.RawMessage) (json.RawMessage, []Problem) {
	if !json.Valid(value) {
		return nil, Check(schema, value)
	}
	fit := s.walk(value, 0)
	if fit.Inexact != nil && json.Unmarshal(value, new(any)) != nil {
		return nil, fit.Inexact // Check could not say where a number is too large for it
	}
	problems := Check(schema, fit.Value)
	for i, p := range problems { // the schema knows a duration only as an integer
		if slices.Contains(fit.Invalid, Problem{Path: p.Path, Message: notDuration}) {
			problems[i].Message = notDuration
		}
	}
	var exactSchema, exactValue any
	if problems == nil && Decode(schema, &exactSchema) == nil && Decode(fit.Value, &exactValue) == nil {
		problems = checkLargeIntegers(exactSchema, exactValue, "")
	}
	for _, p := range fit.Inexact {
		if !slices.ContainsFunc(problems, func(known Problem) bool { return known.Path == p.Path }) {
			problems = append(problems, p)
		}
	}
	if problems != nil {
		return nil, problems[:min(len(problems), maxProblems)]
	}
	return fit.Value, nil
}

// Read is Decode for a value that other code may have written. It takes 3.0 for an integer, and
// returns what was lost: the fields and elements, other than zeros, for which the type has no place.
func Read(raw json.RawMessage, into any) (lost []Problem, err error) {
	return ShapeOf(reflect.TypeOf(into).Elem()).Read(raw, into)
}

// Read is the function [Read] for a pointer to the type of this shape.
func (s Shape) Read(raw json.RawMessage, into any) (lost []Problem, err error) {
	// Nearly every value is the type's own, and decoding is much quicker than a walk.
	if !slices.ContainsFunc(s.Parts, func(p part) bool { return p.Len != nil }) && decode(raw, into, true) == nil {
		return nil, nil
	}
	reflect.ValueOf(into).Elem().SetZero()
	fit := s.walk(raw, 0)
	return fit.Lost, fit.place(Decode(fit.Value, into))
}

// DecodeStrict is Decode for what a person typed. It takes 3.0 for an integer, and refuses what
// decoding would ignore or alter, such as a field that into lacks or one that is given twice.
func DecodeStrict(raw json.RawMessage, into any) error {
	fit := ShapeOf(reflect.TypeOf(into).Elem()).walk(raw, 0)
	if err := decode(fit.Value, into, true); err != nil || fit.Inexact == nil {
		return fit.place(err)
	}
	return errors.New(Explain(fit.Inexact))
}

// place replaces an error of decoding that does not name its field.
func (f Fit) place(err error) error {
	if _, placed := errors.AsType[typeError](err); err == nil || placed || f.Invalid == nil {
		return err
	}
	return errors.New(Explain(f.Invalid))
}
