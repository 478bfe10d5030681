package cluster

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"time"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/trellis-flow/trellis/internal/schema"
	"github.com/trellis-flow/trellis/internal/wire"
)

// checkInput says why input does not fit a workflow whose code is on another host, or "" if it does.
//
// That host decodes the input, which forgives what the schema does not, such as a field left out
// or in another case. So this decodes it too, into a type made from the schema.
func checkInput(d *wire.Description, input json.RawMessage) (problem string, _ error) {
	if d.InputSchema == nil {
		return "", nil
	}
	var s jsonschema.Schema
	if err := json.Unmarshal(d.InputSchema, &s); err != nil {
		return "", fmt.Errorf("reading the input schema of %s: %w", d.Graph.Name, err)
	}
	// Type is set where null is not among the types.
	nilable := s.Type == "" || s.Type == "object" && len(s.Properties) == 0
	switch {
	case len(input) == 0 && (nilable || s.Type == "object" && len(s.Required) == 0):
		return "", nil
	case len(input) == 0:
		problem = "there is none"
	case string(input) == "null" && !nilable:
		problem = "it is null"
	default:
		err := schema.DecodeStrict(input, reflect.New(typeOf(&s)).Interface())
		if err == nil {
			return "", nil
		}
		problem = err.Error()
	}
	return fmt.Sprintf("node %s cannot take it: %s", d.Graph.Start, problem), nil
}

// typeOf reverses schema.For, as far as decoding can tell.
func typeOf(s *jsonschema.Schema) reflect.Type {
	var kinds []string
	if s != nil {
		kinds = slices.DeleteFunc(append([]string{s.Type}, s.Types...), func(kind string) bool { return kind == "" || kind == "null" })
	}
	if len(kinds) != 1 {
		return reflect.TypeFor[json.RawMessage]()
	}
	switch kind := kinds[0]; {
	case kind == "boolean":
		return reflect.TypeFor[bool]()
	case kind == "integer" && s.Minimum != nil && *s.Minimum == 0:
		return reflect.TypeFor[uint64]()
	case kind == "integer":
		return reflect.TypeFor[int64]()
	case kind == "number":
		return reflect.TypeFor[float64]()
	case s.Format == "date-time":
		return reflect.TypeFor[time.Time]()
	case s.ContentEncoding == "base64":
		return reflect.TypeFor[[]byte]()
	case kind == "string":
		return reflect.TypeFor[string]()
	case kind == "array":
		return reflect.SliceOf(typeOf(s.Items))
	case s.AdditionalProperties == nil || s.AdditionalProperties.Not == nil:
		return reflect.MapOf(reflect.TypeFor[string](), typeOf(s.AdditionalProperties))
	}
	var fields []reflect.StructField
	for i, name := range slices.Sorted(maps.Keys(s.Properties)) {
		fields = append(fields, reflect.StructField{
			Name: "F" + strconv.Itoa(i), Type: typeOf(s.Properties[name]), Tag: reflect.StructTag("json:" + strconv.Quote(name+",")),
		})
	}
	return reflect.StructOf(fields)
}
