package schema

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
)

// Decode is json.Unmarshal, except that a number in an interface stays exact, as a json.Number.
// Its errors must keep their words: graph.Ask quotes them in a question, which a replay has to find in its journal.
func Decode(raw json.RawMessage, into any) error { return decode(raw, into, false) }

// typeError says that a field has a value of the wrong type.
type typeError struct{ error }

func decode(raw json.RawMessage, into any, strict bool) error {
	d := json.NewDecoder(bytes.NewReader(raw))
	d.UseNumber()
	if strict {
		d.DisallowUnknownFields()
	}
	err := d.Decode(into)
	if e, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		where := "it"
		if e.Field != "" {
			where = "field " + e.Field
		}
		want := describe(e.Type)
		if strict {
			want = strings.Replace(want, e.Type.String(), Name(e.Type), 1)
		}
		return typeError{fmt.Errorf("%s must be %s, not %s", where, want, withArticle(e.Value))}
	}
	if err != nil {
		return errors.New(strings.TrimPrefix(err.Error(), "json: "))
	}
	return nil
}

// describe names a Go type as someone who writes JSON knows it.
func describe(t reflect.Type) string {
	switch zero := reflect.Zero(t); {
	case zero.CanInt(), zero.CanUint():
		return "a whole number (" + t.Kind().String() + ")"
	case zero.CanFloat():
		return "a number"
	case t.Kind() == reflect.Bool:
		return "true or false"
	case t.Kind() == reflect.Slice, t.Kind() == reflect.Array:
		return "an array"
	case t.Kind() == reflect.String:
		return "a string"
	}
	return "an object (" + t.String() + ")"
}

func withArticle(kind string) string {
	switch {
	case kind == "null":
		return kind
	case strings.Contains(kind, " "): // "number 1.5"
		return "the " + kind
	case strings.ContainsAny(kind[:1], "aeiou"):
		return "an " + kind
	}
	return "a " + kind
}

// Encode is json.Marshal, except that it leaves <, > and & as they are, and
// finds a MarshalJSON on a pointer receiver, as big.Int's is, in a struct that is passed by value.
func Encode(v any) (json.RawMessage, error) {
	if value := reflect.ValueOf(v); value.Kind() == reflect.Struct || value.Kind() == reflect.Array {
		addressable := reflect.New(value.Type())
		addressable.Elem().Set(value)
		v = addressable.Interface()
	}
	var b bytes.Buffer
	e := json.NewEncoder(&b)
	e.SetEscapeHTML(false)
	if err := e.Encode(v); err != nil {
		return nil, err
	}
	return bytes.TrimSuffix(b.Bytes(), []byte("\n")), nil
}
