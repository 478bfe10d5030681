package schema

import (
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"regexp"
	"strings"
)

var mainQualifier = regexp.MustCompile(`\bmain\.`)

// Name returns a type's name for a message. A target that is one file is compiled as package main, which its author never wrote.
func Name(t reflect.Type) string { return mainQualifier.ReplaceAllString(t.String(), "") }

// Carries says why values of t would not survive encoding to JSON and back, or returns nil.
func Carries(t reflect.Type) error {
	return carrier{seen: map[reflect.Type]bool{}, back: true}.check(t)
}

// Encodes says why values of t cannot be encoded as JSON, or returns nil.
func Encodes(t reflect.Type) error { return carrier{seen: map[reflect.Type]bool{}}.check(t) }

type carrier struct {
	seen map[reflect.Type]bool
	back bool // whether values must decode too
}

func (c carrier) text(t reflect.Type) bool {
	return implements[encoding.TextUnmarshaler](t) || (!c.back && implements[encoding.TextMarshaler](t))
}

func (c carrier) check(t reflect.Type) error {
	if c.seen[t] || c.text(t) || implements[json.Unmarshaler](t) || (!c.back && implements[json.Marshaler](t)) {
		return nil
	}
	c.seen[t] = true
	switch t.Kind() {
	case reflect.Chan, reflect.Func, reflect.Complex64, reflect.Complex128, reflect.UnsafePointer:
		return fmt.Errorf("JSON cannot carry %s", Name(t))
	case reflect.Interface:
		if c.back && t.NumMethod() > 0 {
			return fmt.Errorf("JSON cannot be decoded into the interface %s", Name(t))
		}
	case reflect.Map:
		if key := reflect.Zero(t.Key()); key.Kind() != reflect.String && !key.CanInt() && !key.CanUint() && !c.text(t.Key()) {
			return fmt.Errorf("JSON cannot carry a map with %s keys", Name(t.Key()))
		}
		return c.check(t.Elem())
	case reflect.Pointer, reflect.Slice, reflect.Array:
		return c.check(t.Elem())
	case reflect.Struct:
		return c.checkStruct(t)
	default:
	}
	return nil
}

func (c carrier) checkStruct(t reflect.Type) error {
	carried := fields(t)
	if len(carried) == 0 && t.NumField() > 0 {
		return fmt.Errorf("%s has no exported field, so JSON would carry none of it", Name(t))
	}
	for _, f := range carried {
		if f.Anonymous && f.Type.Kind() == reflect.Struct && len(fields(f.Type)) == 0 {
			continue // such as a mutex, which is there for its methods
		}
		if err := c.check(f.Type); err != nil {
			return fmt.Errorf("field %s: %w", f.Name, err)
		}
	}
	return nil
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
