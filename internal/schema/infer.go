// Package schema relates Go types to the JSON that carries them: it infers
// schemas, checks values against them and decodes values exactly.
package schema

import (
	"encoding"
	"encoding/json"
	"reflect"
	"time"

	"github.com/google/jsonschema-go/jsonschema"
)

// For returns the JSON Schema of t. A field is required unless its tag says omitempty or omitzero.
func For(t reflect.Type) (json.RawMessage, error) {
	if err := Carries(t); err != nil {
		return nil, err
	}
	special := map[reflect.Type]*jsonschema.Schema{}
	findSpecial(t, map[reflect.Type]bool{}, special)
	s, err := jsonschema.ForType(t, &jsonschema.ForOptions{TypeSchemas: special})
	if err != nil {
		return nil, err
	}
	raw, err := json.Marshal(s)
	if string(raw) == "true" {
		raw = json.RawMessage("{}") // more readers understand this spelling of "anything"
	}
	return raw, err
}

// findSpecial collects the types whose JSON the library would misdescribe or refuse.
// open holds true for the types being walked, and false for those that have been.
func findSpecial(t reflect.Type, open map[reflect.Type]bool, special map[reflect.Type]*jsonschema.Schema) {
	if walking, seen := open[t]; seen {
		if walking && t.Name() != "" {
			special[t] = &jsonschema.Schema{} // it contains itself
		}
		if !walking || t.Name() != "" {
			return
		}
	}
	open[t] = true
	defer func() { open[t] = false }()
	switch kind := t.Kind(); {
	case kind == reflect.Pointer:
		findSpecial(t.Elem(), open, special)
		if s := special[t.Elem()]; s != nil && s.Type == "" && s.Types == nil {
			// The library adds "null" to a pointer's types, which would leave only null.
			s.Types = []string{"null", "boolean", "number", "string", "array", "object"}
		}
	case t == reflect.TypeFor[time.Time]():
		special[t] = &jsonschema.Schema{Type: "string", Format: "date-time"}
	case t == reflect.TypeFor[json.Number]():
		special[t] = &jsonschema.Schema{Type: "number"}
	case implements[json.Unmarshaler](t):
		special[t] = &jsonschema.Schema{}
	case implements[encoding.TextUnmarshaler](t):
		special[t] = &jsonschema.Schema{Type: "string"}
	case kind == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		special[t] = &jsonschema.Schema{Types: []string{"null", "string"}, ContentEncoding: "base64"}
	case kind == reflect.Map:
		findSpecial(t.Elem(), open, special)
		values, _ := jsonschema.ForType(t.Elem(), &jsonschema.ForOptions{TypeSchemas: special}) // nil allows any
		special[t] = &jsonschema.Schema{Types: []string{"null", "object"}, AdditionalProperties: values}
	case kind == reflect.Slice, kind == reflect.Array:
		findSpecial(t.Elem(), open, special)
	case kind == reflect.Struct:
		for _, f := range fields(t) {
			findSpecial(f.Type, open, special)
		}
	}
}

func implements[I any](t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[I]())
}

// fields returns the fields of a struct that JSON carries.
func fields(t reflect.Type) []reflect.StructField {
	var carried []reflect.StructField
	for f := range t.Fields() {
		if (f.IsExported() || f.Anonymous) && f.Tag.Get("json") != "-" {
			carried = append(carried, f)
		}
	}
	return carried
}
