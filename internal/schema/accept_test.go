package schema_test

import (
	"encoding/json"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/trellis-flow/trellis/internal/schema"
)

type form struct {
	Base  `json:"base,omitzero"`
	N     int            `json:"n,omitempty"`
	U     uint64         `json:"u,omitempty"`
	Small int8           `json:"small,omitempty"`
	F     float32        `json:"f,omitempty"`
	When  time.Time      `json:"when,omitzero"`
	Bytes []byte         `json:"bytes,omitempty"`
	ByID  map[uint8]bool `json:"by_id,omitempty"`
	Pair  [2]int         `json:"pair,omitzero"`
	Big   int64          `json:"big,omitempty,string"`
	Text  string         `json:"text,omitempty"`
	Next  *form          `json:"next,omitempty"`
}

func TestAnAcceptedValueDecodesUnaltered(t *testing.T) {
	s, err := schema.For(reflect.TypeFor[struct{ F form }]())
	if err != nil {
		t.Fatal(err)
	}
	shape := schema.ShapeOf(reflect.TypeFor[struct{ F form }]()).JSON()
	// What is wanted is the decoded value, or else the path of the problem.
	for given, want := range map[string]string{
		`{"n": 3.0}`: `{"n":3}`, `{"n":1e3,"small":-12.80e1}`: `{"n":1000,"small":-128}`, `{"u":-0.0}`: `{}`,
		`{"n":9007199254740993.0}`: `{"n":9007199254740993}`, `{"u":18446744073709551615}`: `{"u":18446744073709551615}`,
		`{"next":{"pair":[1.0,0.02e2]}}`: `{"next":{"pair":[1,2]}}`, `{"big":"7"}`: `{"big":"7"}`, `{"base":{"id":1}}`: `{"base":{"id":1}}`,
		`{"f":0.1}`: `{"f":0.1}`, `{"text":"\ufffd"}`: "{\"text\":\"\uFFFD\"}",
		`{"n":99999999999999999999}`: "/n", `{"n":3.0000000000000000001}`: "/n", `{"n":1e999999999999}`: "/n", `{"u":-1}`: "/u",
		`{"small":128}`: "/small", `{"f":1e39}`: "/f", `{"f":1e-50}`: "/f", `{"f":16777217}`: "/f", `{"when":"2031-03-04"}`: "/when",
		`{"when":"2031-03-04T00:00:00+24:00"}`: "/when",
		`{"bytes":"some text"}`:                "/bytes", `{"by_id":{"x":true}}`: "/by_id/x", `{"by_id":{"256":true}}`: "/by_id/256",
		`{"by_id":{"1":true,"01":false}}`: "/by_id/01", `{"pair":[1,2,3]}`: "/pair", `{"big":7}`: "/big", `{"big":"7.0"}`: "/big",
		`{"id":1}`: "/id", `{"n":1,"n":2}`: "/n", `{"next":{"n":1,"N":2}}`: "/next/N", `{"next":{"m":1}}`: "/next/m", `{"text":"\ud800"}`: "/text",
	} {
		value, problems := schema.Accept(s, shape, json.RawMessage(`{"F":`+given+`}`))
		var read struct{ F form }
		got := schema.Explain(problems)
		if len(problems) == 1 {
			got = strings.TrimPrefix(problems[0].Path, "/F")
		} else if err := schema.Decode(value, &read); err == nil {
			raw, _ := schema.Encode(read.F)
			got = string(raw)
		}
		if got != want {
			t.Errorf("%s: got %s, want %s", given, got, want)
		}
	}
}

func TestSchemaHasTheFieldsThatJSONHas(t *testing.T) {
	v := struct {
		Base `json:"base"`
		Big  int64 `json:"big,string"`
	}{}
	s, _ := schema.For(reflect.TypeOf(v))
	value, _ := schema.Encode(v)
	if problems := schema.Check(s, value); problems != nil {
		t.Errorf("%s does not fit %s", value, s)
	}
}

func TestLargeIntegersMeetTheirSchemaExactly(t *testing.T) {
	for _, s := range []string{`{"enum":[9007199254740992]}`, `{"const":9007199254740992}`, `{"maximum":9007199254740992}`, `{"multipleOf":2}`} {
		for value, fits := range map[string]bool{"9007199254740992": true, "9007199254740993": false} {
			if _, problems := schema.Accept([]byte(`{"items":`+s+`}`), nil, []byte("["+value+"]")); (problems == nil) != fits {
				t.Errorf("%s in %s: %v", value, s, problems)
			}
		}
	}
}

func TestStrictDecodingNamesTheField(t *testing.T) {
	for value, want := range map[string]string{`{"Addr":"x"}`: "Addr cannot be used", `{"n":1,"N":2}`: "N is given twice, once as n"} {
		var into struct {
			Addr netip.Addr
			N    int
		}
		if err := schema.DecodeStrict([]byte(value), &into); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", value, err, want)
		}
	}
}

func TestADurationIsTakenAsTextOrAsNanoseconds(t *testing.T) {
	type waits struct {
		One  time.Duration   `json:"one,omitempty"`
		May  *time.Duration  `json:"may,omitempty"`
		Many []time.Duration `json:"many,omitempty"`
		N    int64           `json:"n,omitempty"`
	}
	of := reflect.TypeFor[waits]()
	s, _ := schema.ForForm(of)
	for given, want := range map[string]string{
		`{"one": "5m", "may":"1\u00b5s"}`: `{"one": 300000000000, "may":1000}`,
		`{"many":["-1.5s", 7, "0"]}`:      `{"many":[-1500000000, 7, 0]}`,
		`{"one":"5 minutes"}`:             "one must be a duration, such as 90s, 5m or 1h30m",
		`{"n":"5m"}`:                      "n must be an integer, not a string",
	} {
		value, problems := schema.Accept(s, schema.ShapeOf(of).JSON(), json.RawMessage(given))
		if got := string(value) + schema.Explain(problems); got != want {
			t.Errorf("%s: got %s, want %s", given, got, want)
		}
	}
	// A mark in the digest would have open runs ask their questions again.
	digested, _ := schema.ForDigest(of)
	forAgents, _ := schema.For(of)
	if strings.Count(string(s), schema.DurationFormat) != 3 || strings.Contains(string(digested)+string(forAgents), "format") {
		t.Errorf("only a form's schema may mark durations:\n%s\n%s\n%s", s, digested, forAgents)
	}
}
