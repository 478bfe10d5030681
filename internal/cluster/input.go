package cluster

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/trellis-flow/trellis/internal/schema"
	"github.com/trellis-flow/trellis/internal/wire"
)

// checkInput says why input does not fit a workflow whose code is on another host, or "" if it does.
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
		return "node " + d.Graph.Start + " needs an input, and none was given", nil
	case string(input) == "null" && !nilable:
		return "node " + d.Graph.Start + " needs an input, and null was given", nil
	}
	var value any
	if err := schema.Decode(input, &value); err != nil {
		return err.Error(), nil
	}
	if err := matchDecoding(&s, value); err != nil {
		return err.Error(), nil
	}
	adjusted, err := json.Marshal(&s)
	return schema.Explain(schema.Check(adjusted, input)), err
}

// matchDecoding edits s so that checking value agrees with decoding it, which is what the workflow's own host does.
// Decoding allows a field to be missing, null or in another case. The error is for what only decoding refuses.
func matchDecoding(s *jsonschema.Schema, value any) (err error) {
	if s == nil {
		return nil
	}
	s.Required, s.MinItems, s.MaxItems = nil, nil, nil
	if s.Type != "" {
		s.Type, s.Types = "", []string{"null", s.Type}
	}
	switch v := value.(type) {
	case string:
		if s.Format == "date-time" {
			err = new(time.Time).UnmarshalText([]byte(v))
		} else if s.ContentEncoding == "base64" {
			_, err = base64.StdEncoding.DecodeString(v)
		}
	case json.Number:
		_, signed := v.Int64()
		_, unsigned := strconv.ParseUint(string(v), 10, 64)
		if slices.Contains(s.Types, "integer") && signed != nil && (unsigned != nil || s.Minimum == nil) {
			err = fmt.Errorf("%s must be a whole number of at most 64 bits, with no decimal point or exponent", v)
		}
	case []any:
		if s.ContentEncoding == "base64" { // bytes may also be given as numbers
			s.Types, s.Items = append(s.Types, "array"), &jsonschema.Schema{Type: "integer", Minimum: new(0.0), Maximum: new(255.0)}
		}
		for _, item := range v {
			err = cmp.Or(err, matchDecoding(s.Items, item))
		}
	case map[string]any:
		for key, field := range v {
			for name, property := range s.Properties {
				if s.Properties[key] == nil && strings.EqualFold(name, key) {
					s.Properties[key] = property.CloneSchemas()
				}
			}
			err = cmp.Or(err, matchDecoding(cmp.Or(s.Properties[key], s.AdditionalProperties), field))
		}
	}
	return err
}
