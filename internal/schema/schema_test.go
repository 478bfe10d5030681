package schema_test

import (
	"encoding/json"
	"net/netip"
	"reflect"
	"testing"
	"time"

	"github.com/trellis-flow/trellis/internal/schema"
)

type tree struct {
	Kids []*tree `json:"kids"`
}

type Base struct {
	ID int `json:"id"`
}

// Whatever encoding/json writes for a type must fit that type's schema.
func TestSchemaFitsWhatJSONWrites(t *testing.T) {
	raw := json.RawMessage(`{"a":1}`)
	for _, v := range []any{
		tree{Kids: []*tree{{}, nil}},
		[]byte("bytes"), []byte(nil), map[int]string{1: "a"}, map[string]int(nil), json.Number("1.5"),
		struct {
			Base
			When  time.Time
			Maybe *time.Time
			Addr  netip.Addr
			Raw   *json.RawMessage
			Any   any
		}{Raw: &raw},
	} {
		s, err := schema.For(reflect.TypeOf(v))
		if err != nil {
			t.Errorf("%T: %v", v, err)
			continue
		}
		value, _ := schema.Encode(v)
		if problems := schema.Check(s, value); problems != nil {
			t.Errorf("%T: %s does not fit %s: %s", v, value, s, schema.Explain(problems))
		}
	}
}

func TestEveryProblemIsPlacedAtItsField(t *testing.T) {
	s, err := schema.For(reflect.TypeFor[struct {
		Name  string `json:"name"`
		Items []Base `json:"items"`
	}]())
	if err != nil {
		t.Fatal(err)
	}
	got := schema.Explain(schema.Check(s, json.RawMessage(`{"items": [{"id": 1}, {"id": 1.5}], "nmae": "x"}`)))
	if want := "name is required; items/1/id must be an integer, not a number; nmae is an unknown field; expected items, name"; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestProblemsSayWhatTheValueMustBe(t *testing.T) {
	for _, c := range []struct{ schema, value, want string }{
		{`{"pattern": "\\S"}`, `""`, "must not be blank"},
		{`{"pattern": "^\\d+$"}`, `"x"`, `must match the regular expression ^\d+$`},
		{`{"const": "a"}`, `"b"`, `must be "a"`},
		{`{"multipleOf": 5}`, `7`, "must be a multiple of 5"},
		{`{"minimum": 0, "maximum": 299}`, `-1`, "must be at least 0"},
		{`{"minimum": 0, "maximum": 299}`, `300`, "must be at most 299"},
		{`{"exclusiveMinimum": 0.5}`, `0.5`, "must be more than 0.5"},
		{`{"exclusiveMaximum": 1}`, `1`, "must be less than 1"},
		{`{"minLength": 2}`, `"é"`, "must have a length of at least 2"},
		{`{"maxLength": 1}`, `"ab"`, "must have a length of at most 1"},
		{`{"minItems": 1}`, `[]`, "must have a length of at least 1"},
		{`{"maxItems": 0}`, `[1]`, "must have a length of at most 0"},
		{`{"uniqueItems": true}`, `[1, 1]`, "does not match its schema: uniqueItems: array items 1 and 0 are equal"},
	} {
		if got := schema.Explain(schema.Check(json.RawMessage(c.schema), json.RawMessage(c.value))); got != "the value "+c.want {
			t.Errorf("%s in %s: got %q, want %q", c.value, c.schema, got, c.want)
		}
	}
}

// graph.Ask quotes these in a question, so a change would cost open runs their answers.
func TestDecodeKeepsTheWordsOfItsErrors(t *testing.T) {
	for value, want := range map[string]string{
		`{"id": 1e30}`: "field id must be a whole number (int), not the number 1e30",
		`"text"`:       "it must be an object (schema_test.Base), not a string",
	} {
		if err := schema.Decode(json.RawMessage(value), new(Base)); err == nil || err.Error() != want {
			t.Errorf("%s: got %v, want %s", value, err, want)
		}
	}
}
