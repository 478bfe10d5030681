// Package schema relates Go types to the JSON that carries them: it infers
// schemas, checks values against them and decodes values exactly.
package schema

import (
	"encoding"
	"encoding/json"
	"reflect"
	"slices"
	"time"

	"github.com/google/jsonschema-go/jsonschema"
)

// For returns the JSON Schema of t. A field is required unless its tag says omitempty or omitzero.
func For(t reflect.Type) (json.RawMessage, error) {
	return infer(t, true, map[reflect.Type]*jsonschema.Schema{})
}

// DurationFormat marks an integer that is a time.Duration, which a person may also give as text such as 5m.
const DurationFormat = "go-duration"

// ForForm is [For] with each time.Duration marked. Agents get no such schema, since a model's provider may refuse a format that it does not know.
func ForForm(t reflect.Type) (json.RawMessage, error) {
	return infer(t, true, map[reflect.Type]*jsonschema.Schema{reflect.TypeFor[time.Duration](): {Type: "integer", Format: DurationFormat}})
}

// ForDigest returns the schema that the first release inferred for t, which is the one that the digests of
// durable calls cover. It differs from that of [For] only for a struct that the library misdescribes.
func ForDigest(t reflect.Type) (json.RawMessage, error) {
	if raw, err := infer(t, false, map[reflect.Type]*jsonschema.Schema{}); err == nil {
		return raw, nil
	}
	return For(t)
}

func infer(t reflect.Type, correct bool, special map[reflect.Type]*jsonschema.Schema) (json.RawMessage, error) {
	if err := Carries(t); err != nil {
		return nil, err
	}
	findSpecial(t, map[reflect.Type]bool{}, special, correct)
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
func findSpecial(t reflect.Type, open map[reflect.Type]bool, special map[reflect.Type]*jsonschema.Schema, correct bool) {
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
		findSpecial(t.Elem(), open, special, correct)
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
		findSpecial(t.Elem(), open, special, correct)
		values, _ := jsonschema.ForType(t.Elem(), &jsonschema.ForOptions{TypeSchemas: special}) // nil allows any
		special[t] = &jsonschema.Schema{Types: []string{"null", "object"}, AdditionalProperties: values}
	case kind == reflect.Slice, kind == reflect.Array:
		findSpecial(t.Elem(), open, special, correct)
	case kind == reflect.Struct:
		for _, f := range fields(t) {
			findSpecial(f.Type, open, special, correct)
		}
		if correct && special[t] == nil && misdescribed(t) {
			special[t] = describeStruct(t, special)
		}
	}
}

// misdescribed reports whether the library gives a struct other fields than encoding/json does. It knows
// nothing of the option "string", of tags on embedded fields, or of two fields with one key.
func misdescribed(t reflect.Type) bool {
	var visible []reflect.StructField
	for _, f := range reflect.VisibleFields(t) {
		if !f.Anonymous && f.IsExported() && f.Tag.Get("json") != "-" {
			visible = append(visible, f)
		}
	}
	return !slices.EqualFunc(members(t), visible, func(m member, f reflect.StructField) bool {
		return m.Name == f.Name && m.Tag == f.Tag && !m.quoted
	})
}

func describeStruct(t reflect.Type, special map[reflect.Type]*jsonschema.Schema) *jsonschema.Schema {
	s := &jsonschema.Schema{Type: "object", Properties: map[string]*jsonschema.Schema{}, AdditionalProperties: &jsonschema.Schema{Not: &jsonschema.Schema{}}}
	for _, m := range members(t) {
		of := m.Type
		if m.quoted && of.Kind() == reflect.Pointer {
			of = reflect.TypeFor[*string]()
		} else if m.quoted {
			of = reflect.TypeFor[string]()
		}
		property, err := jsonschema.ForType(of, &jsonschema.ForOptions{TypeSchemas: special})
		if err != nil {
			property = &jsonschema.Schema{}
		}
		property.Description = m.Tag.Get("jsonschema")
		s.Properties[m.key], s.PropertyOrder = property, append(s.PropertyOrder, m.key)
		if !m.optional {
			s.Required = append(s.Required, m.key)
		}
	}
	return s
}

func implements[I any](t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[I]())
}
