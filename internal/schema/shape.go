package schema

import (
	"cmp"
	"encoding"
	"encoding/json"
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/google/jsonschema-go/jsonschema"
)

// Shape says what decoding into a Go type takes, for a process that does not have the type. It knows what
// a JSON Schema leaves out, such as the size of a number and the keys of a map. Runs store its JSON.
type Shape struct {
	// Parts has one element for each type, the whole value's first. They refer to each other by index.
	Parts []part `json:"parts"`
	// Optional and Nullable say whether a payload of the type may be left out, and whether it may be null.
	Optional bool `json:"optional,omitempty"`
	Nullable bool `json:"nullable,omitempty"`
}

type part struct {
	// Kind is one of the kinds below, or the name of a basic Go type. Any other allows any value.
	Kind   string  `json:"kind,omitempty"`
	Key    int     `json:"key,omitempty"`
	Elem   int     `json:"elem,omitempty"`
	Len    *int    `json:"len,omitempty"`
	Fields []field `json:"fields,omitempty"`
	// Duration says that an int64 may be given as text such as 5m. A host that does not know of it takes only the number.
	Duration bool `json:"duration,omitempty"`
	// Open allows unknown fields.
	Open bool `json:"open,omitempty"`
	// Unversioned says that an unknown field is no sign of a changed type.
	Unversioned bool `json:"unversioned,omitempty"`

	decoder reflect.Type // a type that decodes itself, in the process that has it
}

type field struct {
	Name string `json:"name"`
	Part int    `json:"part"`
}

const (
	kindRaw    = "raw"    // kept as it is spelt
	kindNumber = "number" // of any size
	kindTime   = "time"
	kindBytes  = "bytes"  // base64, or an array of Elem
	kindQuoted = "quoted" // an Elem inside a string
	kindArray  = "array"
	kindMap    = "map"
	kindStruct = "struct"
)

// ShapeOf returns the shape of t.
func ShapeOf(t reflect.Type) Shape {
	s := Shape{Optional: Nilable(t) || Optional(t), Nullable: Nilable(t) || implements[json.Unmarshaler](t)}
	s.addType(t, map[reflect.Type]int{})
	return s
}

// Nilable reports whether t has a value that stands for nothing.
func Nilable(t reflect.Type) bool {
	k := t.Kind()
	return k == reflect.Pointer || k == reflect.Slice || k == reflect.Map || k == reflect.Interface || (k == reflect.Struct && t.NumField() == 0)
}

// Open returns s with unknown fields allowed, for a value whose own schema decides on those.
func (s Shape) Open() Shape {
	s.Parts = slices.Clone(s.Parts)
	for i := range s.Parts {
		s.Parts[i].Open = s.Parts[i].Kind == kindStruct
	}
	return s
}

// JSON returns what [ReadShape] reads.
func (s Shape) JSON() json.RawMessage {
	raw, _ := Encode(s) // plain data
	return raw
}

func (s *Shape) add(p part) int {
	s.Parts = append(s.Parts, p)
	return len(s.Parts) - 1
}

func (s *Shape) addType(t reflect.Type, known map[reflect.Type]int) int {
	for t.Kind() == reflect.Pointer && t.Elem() != t {
		t = t.Elem()
	}
	if i, ok := known[t]; ok {
		return i
	}
	known[t] = s.add(part{})
	p := part{Kind: t.Kind().String()}
	switch kind := t.Kind(); {
	case t == reflect.TypeFor[json.RawMessage]():
		p.Kind = kindRaw
	case t == reflect.TypeFor[json.Number]():
		p.Kind = kindNumber
	case t == reflect.TypeFor[time.Time]():
		p.Kind = kindTime
	case t == reflect.TypeFor[time.Duration]():
		p.Duration = true
	case implements[json.Unmarshaler](t):
		p = part{decoder: t}
	case implements[encoding.TextUnmarshaler](t):
		p = part{Kind: "string", decoder: t}
	case kind == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		p = part{Kind: kindBytes, Elem: s.addType(t.Elem(), known)}
	case kind == reflect.Slice:
		p = part{Kind: kindArray, Elem: s.addType(t.Elem(), known)}
	case kind == reflect.Array:
		p = part{Kind: kindArray, Elem: s.addType(t.Elem(), known), Len: new(t.Len())}
	case kind == reflect.Map:
		p = part{Kind: kindMap, Key: s.addType(t.Key(), known), Elem: s.addType(t.Elem(), known)}
	case kind == reflect.Struct:
		// A type that encodes itself may write fields that it never reads.
		p.Unversioned = ofTrellis(t) || implements[json.Marshaler](t)
		for _, m := range members(t) {
			i := s.addType(m.Type, known)
			if m.quoted && s.Parts[i].decoder == nil {
				i = s.add(part{Kind: kindQuoted, Elem: i})
			}
			p.Fields = append(p.Fields, field{m.key, i})
		}
	}
	s.Parts[known[t]] = p
	return known[t]
}

// ofTrellis reports whether t belongs to the packages that authors import, whose fields vary with the version of Trellis.
func ofTrellis(t reflect.Type) bool {
	authoring := strings.TrimSuffix(reflect.TypeFor[Shape]().PkgPath(), "internal/schema") + "graph/"
	return strings.HasPrefix(t.PkgPath()+"/", authoring) && !strings.HasSuffix(t.PkgPath(), "_test")
}

// ReadShape reads a shape's JSON. A program of the first release sends none, and then the result is what its schema reveals.
func ReadShape(shape, schema json.RawMessage) Shape {
	var s Shape
	if json.Unmarshal(shape, &s) == nil && s.sound() {
		return s
	}
	var root jsonschema.Schema
	_ = json.Unmarshal(schema, &root) // Check reports a schema that cannot be read
	// Type is set where null is not among the types.
	s = Shape{Nullable: root.Type == "" || root.Type == "object" && len(root.Properties) == 0}
	s.Optional = s.Nullable || root.Type == "object" && len(root.Required) == 0
	s.addSchema(&root)
	return s
}

func (s Shape) sound() bool {
	outside := func(i int) bool { return i < 0 || i >= len(s.Parts) }
	return len(s.Parts) > 0 && !slices.ContainsFunc(s.Parts, func(p part) bool {
		return outside(p.Key) || outside(p.Elem) || slices.ContainsFunc(p.Fields, func(f field) bool { return outside(f.Part) })
	})
}

func (s *Shape) addSchema(of *jsonschema.Schema) int {
	at := s.add(part{})
	if of == nil || of.PrefixItems != nil || of.PatternProperties != nil || len(typesOf(of)) != 1 {
		return at
	}
	p := part{Kind: typesOf(of)[0]}
	closed := of.AdditionalProperties != nil && of.AdditionalProperties.Not != nil
	switch {
	case p.Kind == "boolean":
		p.Kind = "bool"
	case p.Kind == "integer":
		p.Kind = integerKind(of)
	case p.Kind == "string" && of.Format == "date-time":
		p.Kind = kindTime
	case p.Kind == "string" && of.ContentEncoding == "base64":
		p = part{Kind: kindBytes, Elem: s.add(part{Kind: "uint8"})}
	case p.Kind == kindArray:
		if p.Elem = s.addSchema(of.Items); of.MinItems != nil && of.MaxItems != nil && *of.MinItems == *of.MaxItems {
			p.Len = of.MaxItems
		}
	case p.Kind == "object" && len(of.Properties) == 0 && !closed:
		p = part{Kind: kindMap, Key: s.add(part{Kind: "string"}), Elem: s.addSchema(of.AdditionalProperties)}
	case p.Kind == "object":
		p = part{Kind: kindStruct, Open: !closed}
		for _, name := range slices.Sorted(maps.Keys(of.Properties)) {
			p.Fields = append(p.Fields, field{name, s.addSchema(of.Properties[name])})
		}
	}
	s.Parts[at] = p
	return at
}

// integerKind returns the Go type from which an integer's bounds were inferred, or else the widest.
func integerKind(of *jsonschema.Schema) string {
	bounds := [2]float64{*cmp.Or(of.Minimum, new(-1.0)), *cmp.Or(of.Maximum, new(0.0))}
	return cmp.Or(map[[2]float64]string{
		{math.MinInt8, math.MaxInt8}: "int8", {math.MinInt16, math.MaxInt16}: "int16", {math.MinInt32, math.MaxInt32}: "int32",
		{0, math.MaxUint8}: "uint8", {0, math.MaxUint16}: "uint16", {0, math.MaxUint32}: "uint32", {0, 0}: "uint64",
	}[bounds], "int64")
}

// typesOf returns the types that s allows, but for null.
func typesOf(s *jsonschema.Schema) []string {
	return slices.DeleteFunc(append([]string{s.Type}, s.Types...), func(t string) bool { return t == "" || t == "null" })
}
