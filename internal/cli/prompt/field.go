package prompt

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/trellis-flow/trellis/internal/schema"
)

// field is a value to be typed: a whole answer, or a part of a form.
type field struct {
	name     string
	raw      json.RawMessage
	schema   jsonschema.Schema
	options  []string
	optional bool
}

// newField reads what it can of a schema. The rest is typed as JSON, and the server has the last word.
func newField(raw json.RawMessage, options []string) field {
	f := field{raw: raw, options: options}
	if json.Unmarshal(raw, &f.schema) == nil && len(options) == 0 {
		for _, v := range f.schema.Enum {
			if s, ok := v.(string); ok {
				f.options = append(f.options, s)
			}
		}
	}
	return f
}

// kind returns the one JSON type besides null that s allows, or "".
func kind(s *jsonschema.Schema) string {
	if s == nil {
		return ""
	}
	if types := slices.DeleteFunc(slices.Clone(s.Types), func(t string) bool { return t == "null" }); len(types) == 1 {
		return types[0]
	}
	return s.Type
}

// parts returns the fields of a form, in the order in which its author declared them.
func (f field) parts() []field {
	var object struct{ Properties json.RawMessage }
	if json.Unmarshal(f.raw, &object) != nil {
		return nil
	}
	var parts []field
	d := json.NewDecoder(bytes.NewReader(object.Properties))
	for _, err := d.Token(); err == nil && d.More(); {
		var raw json.RawMessage
		key, _ := d.Token()
		err = d.Decode(&raw)
		part := newField(raw, nil)
		part.name = fmt.Sprint(key)
		part.optional = !slices.Contains(f.schema.Required, part.name)
		parts = append(parts, part)
	}
	return parts
}

// hint says what to type.
func (f field) hint() string {
	if len(f.options) > 0 {
		return strings.Join(f.options, " | ")
	}
	switch k := kind(&f.schema); {
	case k == "boolean":
		return "y/n"
	case f.schema.Format == schema.DurationFormat:
		return "duration, such as 5m"
	case k == "integer":
		return "whole number"
	case k == "number":
		return "number"
	case k == "string" && f.schema.Format != "":
		return f.schema.Format
	case k == "string":
		return "text"
	case k == "array" && kind(f.schema.Items) == "string":
		return "a, b, …"
	}
	return "JSON"
}

// parse turns what was typed into a value that fits.
func (f field) parse(text string) (json.RawMessage, error) {
	if !utf8.ValidString(text) {
		return nil, errors.New("it is not text in UTF-8")
	}
	value, err := f.convert(text)
	if err == nil && len(f.raw) > 0 {
		if problems := schema.Check(f.raw, value); len(problems) > 0 {
			return nil, errors.New(schema.Explain(problems))
		}
	}
	return value, err
}

func (f field) convert(text string) (json.RawMessage, error) {
	word := strings.TrimSpace(text)
	isJSON := json.Valid([]byte(word))
	if d, err := time.ParseDuration(strings.Trim(word, `"`)); err == nil && f.schema.Format == schema.DurationFormat {
		return schema.Encode(d)
	}
	switch k := kind(&f.schema); {
	case isJSON && word[0] == '"' && !slices.Contains(f.options, word):
		return json.RawMessage(word), nil
	case len(f.options) > 0:
		return f.choose(word)
	case k == "string":
		return schema.Encode(text)
	case k == "boolean":
		switch strings.ToLower(word) {
		case "y", "yes", "true":
			return json.RawMessage("true"), nil
		case "n", "no", "false":
			return json.RawMessage("false"), nil
		}
		return nil, fmt.Errorf("%q is neither yes nor no", word)
	case k == "array" && kind(f.schema.Items) == "string" && !strings.HasPrefix(word, "[") && word != "null":
		items := []string{}
		for item := range strings.SplitSeq(word, ",") {
			if item = strings.TrimSpace(item); item != "" {
				items = append(items, item)
			}
		}
		return schema.Encode(items)
	case isJSON:
		return json.RawMessage(word), nil
	case k == "integer" || k == "number":
		return nil, fmt.Errorf("%q is not a %s", word, f.hint())
	case k == "" && !strings.HasPrefix(word, "{") && !strings.HasPrefix(word, "["):
		return schema.Encode(text)
	}
	return nil, fmt.Errorf("it must be JSON: %w", json.Unmarshal([]byte(word), new(any)))
}

// choose takes an option's text, its number, or a beginning that no other shares.
func (f field) choose(word string) (json.RawMessage, error) {
	if slices.Contains(f.options, word) {
		return schema.Encode(word)
	}
	if n, err := strconv.Atoi(word); err == nil && n >= 1 && n <= len(f.options) && f.numbered() {
		return schema.Encode(f.options[n-1])
	}
	for _, like := range []func(option, word string) bool{strings.EqualFold, strings.HasPrefix} {
		found := slices.DeleteFunc(slices.Clone(f.options), func(o string) bool { return !like(strings.ToLower(o), strings.ToLower(word)) })
		if len(found) == 1 && word != "" && f.numbered() {
			return schema.Encode(found[0])
		}
	}
	return nil, fmt.Errorf("%q is not one of %s", word, strings.Join(f.options, ", "))
}

// numbered reports whether options have numbers and abbreviations, which would mislead if one is itself a number.
func (f field) numbered() bool {
	return !slices.ContainsFunc(f.options, func(o string) bool {
		_, err := strconv.ParseFloat(o, 64)
		return err == nil
	})
}
