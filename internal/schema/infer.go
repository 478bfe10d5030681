// Package schema relates Go types to the JSON that carries them: it infers
// schemas, checks values against them and decodes values exactly.
package schema

import (
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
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
		special[t] = &jsonschema.Schema{Type: "string", ContentEncoding: "base64"}
	case kind == reflect.Map && t.Key().Kind() != reflect.String:
		special[t] = &jsonschema.Schema{Type: "object"}
	case kind == reflect.Map, kind == reflect.Slice, kind == reflect.Array:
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

// Optional reports whether t is a struct none of whose fields is required.
func Optional(t reflect.Type) bool {
	if t.Kind() != reflect.Struct {
		return false
	}
	for _, f := range fields(t) {
		if tag := f.Tag.Get("json"); !strings.Contains(tag, ",omitempty") && !strings.Contains(tag, ",omitzero") {
			return false
		}
	}
	return true
}

// Carries says why values of t would not survive encoding to JSON and back, or returns nil.
func Carries(t reflect.Type) error { return carries(t, map[reflect.Type]bool{}) }

func carries(t reflect.Type, seen map[reflect.Type]bool) error {
	if seen[t] || implements[json.Unmarshaler](t) || implements[encoding.TextUnmarshaler](t) {
		return nil
	}
	seen[t] = true
	switch t.Kind() {
	case reflect.Chan, reflect.Func, reflect.Complex64, reflect.Complex128, reflect.UnsafePointer:
		return fmt.Errorf("JSON cannot carry %s", t)
	case reflect.Interface:
		if t.NumMethod() > 0 {
			return fmt.Errorf("JSON cannot be decoded into the interface %s", t)
		}
	case reflect.Map:
		key := reflect.Zero(t.Key())
		if key.Kind() != reflect.String && !key.CanInt() && !key.CanUint() && !implements[encoding.TextUnmarshaler](t.Key()) {
			return fmt.Errorf("JSON cannot carry a map with %s keys", t.Key())
		}
		return carries(t.Elem(), seen)
	case reflect.Pointer, reflect.Slice, reflect.Array:
		return carries(t.Elem(), seen)
	case reflect.Struct:
		return carriesStruct(t, seen)
	default:
	}
	return nil
}

func carriesStruct(t reflect.Type, seen map[reflect.Type]bool) error {
	carried := fields(t)
	if len(carried) == 0 && t.NumField() > 0 {
		return fmt.Errorf("%s has no exported field, so JSON would carry none of it", t)
	}
	for _, f := range carried {
		if f.Anonymous && f.Type.Kind() == reflect.Struct && len(fields(f.Type)) == 0 {
			continue // such as a mutex, which is there for its methods
		}
		if err := carries(f.Type, seen); err != nil {
			return fmt.Errorf("field %s: %w", f.Name, err)
		}
	}
	return nil
}
