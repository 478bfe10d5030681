package schema

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
)

// Problem is one way in which a value does not fit its schema.
type Problem struct {
	// Path is a JSON Pointer; "" is the value itself.
	Path    string `json:"path"`
	Message string `json:"message"`
}

const maxProblems = 20

// Check returns up to twenty ways in which value does not fit schema, or nil if it fits.
func Check(schema, value json.RawMessage) []Problem {
	var s jsonschema.Schema
	if err := json.Unmarshal(schema, &s); err != nil {
		return []Problem{{Message: "cannot be checked: " + err.Error()}}
	}
	if len(value) == 0 {
		return []Problem{{Message: "is missing"}}
	}
	var v any
	if err := json.Unmarshal(value, &v); err != nil {
		return []Problem{{Message: "is not JSON: " + err.Error()}}
	}
	problems := locate(&s, v, "")
	return problems[:min(len(problems), maxProblems)]
}

// Explain puts problems into one line.
func Explain(problems []Problem) string {
	parts := make([]string, len(problems))
	for i, p := range problems {
		parts[i] = cmp.Or(strings.TrimPrefix(p.Path, "/"), "the value") + " " + p.Message
	}
	return strings.Join(parts, "; ")
}

// locate leaves the verdict to the library, which stops at one error and does
// not place it in the value. Forms and agents need each error at its field.
func locate(s *jsonschema.Schema, v any, path string) []Problem {
	resolved, err := s.CloneSchemas().Resolve(nil)
	if err == nil {
		err = resolved.Validate(v)
	}
	if err == nil {
		return nil
	}
	var problems []Problem
	switch v := v.(type) {
	case map[string]any:
		problems = locateFields(s, v, path)
	case []any:
		for i := 0; s.Items != nil && i < len(v) && len(problems) < maxProblems; i++ {
			problems = append(problems, locate(s.Items, v[i], path+"/"+strconv.Itoa(i))...)
		}
	}
	if len(problems) == 0 {
		problems = []Problem{{Path: path, Message: reword(s, v, err)}}
	}
	return problems
}

func locateFields(s *jsonschema.Schema, v map[string]any, path string) []Problem {
	at := func(name string) string { return pointer(path, name) }
	var problems []Problem
	for _, name := range s.Required {
		if _, ok := v[name]; !ok {
			problems = append(problems, Problem{Path: at(name), Message: "is required"})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(v)) {
		switch sub := cmp.Or(s.Properties[name], s.AdditionalProperties); {
		case sub == nil || len(problems) >= maxProblems:
		case sub == s.AdditionalProperties && sub.Not != nil:
			problems = append(problems, Problem{Path: at(name), Message: unknownField(slices.Collect(maps.Keys(s.Properties)))})
		default:
			problems = append(problems, locate(sub, v[name], at(name))...)
		}
	}
	return problems
}

var pointerEscapes = strings.NewReplacer("~", "~0", "/", "~1")

func pointer(path, name string) string { return path + "/" + pointerEscapes.Replace(name) }

func unknownField(known []string) string {
	return "is an unknown field; expected " + cmp.Or(strings.Join(slices.Sorted(slices.Values(known)), ", "), "none")
}

func oneOf(options []any) string {
	raw, _ := Encode(options) // they were decoded from JSON
	return "must be one of " + strings.Trim(string(raw), "[]")
}

// bounds words what a keyword asks for, given its value.
var bounds = map[string]string{
	"const": "must be %s", "multipleOf": "must be a multiple of %s",
	"minimum": "must be at least %s", "exclusiveMinimum": "must be more than %s",
	"maximum": "must be at most %s", "exclusiveMaximum": "must be less than %s",
	"minLength": "must have a length of at least %s", "minItems": "must have a length of at least %s",
	"maxLength": "must have a length of at most %s", "maxItems": "must have a length of at most %s",
}

// reword says what v must be, in place of the library's error, which quotes the schema's keywords.
func reword(s *jsonschema.Schema, v any, err error) string {
	if len(s.Enum) > 0 {
		return oneOf(s.Enum)
	}
	types := typesOf(s)
	got := jsonType(v)
	if len(types) == 1 && types[0] != got && (types[0] != "number" || got != "integer") {
		return fmt.Sprintf("must be %s, not %s", withArticle(types[0]), withArticle(got))
	}
	text := strings.TrimPrefix(err.Error(), "validating root: ")
	switch keyword, _, _ := strings.Cut(text, ": "); {
	case keyword == "pattern" && s.Pattern == `\S`:
		return "must not be blank"
	case keyword == "pattern":
		return "must match the regular expression " + s.Pattern
	case bounds[keyword] != "":
		var keywords map[string]json.RawMessage
		raw, _ := Encode(s) // it was decoded from JSON
		_ = json.Unmarshal(raw, &keywords)
		return fmt.Sprintf(bounds[keyword], keywords[keyword])
	}
	return "does not match its schema: " + text
}

func jsonType(v any) string {
	switch v := v.(type) {
	case nil:
		return "null"
	case bool:
		return "boolean"
	case string:
		return "string"
	case float64:
		if v == float64(int64(v)) {
			return "integer"
		}
		return "number"
	case []any:
		return "array"
	}
	return "object"
}
