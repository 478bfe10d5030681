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
