package cluster

import (
	"context"
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/internal/flow"
)

func taking[T any]() *graph.Workflow {
	return graph.New("w", graph.Node(func(context.Context, T) error { return nil }, graph.Name("a"), graph.Start()))
}

type ticket struct {
	Title string
	Count uint              `json:"count,omitempty"`
	Tags  []string          `json:"tags"`
	Due   *time.Time        `json:"due"`
	Extra map[string]int    `json:"extra"`
	Inner *struct{ N bool } `json:"inner"`
	Any   any               `json:"any"`
	Bytes []byte            `json:"bytes"`
	Small int8
	Pair  [2]int
	List  []struct{ N bool }
}

func TestInputFitsElsewhereJustWhenItDoesAtHome(t *testing.T) {
	type optional struct {
		Title string `json:",omitempty"`
	}
	inputs := []string{
		``, `null`, `true`, `1`, `-1`, `1.5`, `9007199254740993`, `"text"`, `[]`, `[1]`, `["a", null]`, `{}`, `{"title": "x"}`, `{"Title": 1}`,
		`{"Title": null}`, `{"titel": "x"}`, `{"count": 1}`, `{"count": -1}`, `{"TAGS": ["a"]}`, `{"tags": [1]}`, `{"due": "soon"}`,
		`{"due": "2026-01-02T03:04:05Z"}`, `{"extra": {"a": 1}}`, `{"extra": {"a": "b"}}`, `{"inner": {"n": true}}`, `{"inner": {"m": true}}`,
		`{"any": {"a": [1]}}`, `{"bytes": "aGk="}`, `{"bytes": "?"}`, `{"bytes": [1]}`, `{"bytes": [256]}`, `{"titel": null}`, `1.0`, `1e2`,
		`9223372036854775808`, `{"count": 18446744073709551615}`, `{"count": 18446744073709551616}`, `{"small": 300}`, `{"pair": [1]}`,
		`{"list": [{"n": true}, {"N": null}, null, {}]}`, `{"list": [{"n": true}, {"n": 1}]}`, `{"title": "x", "TITLE": 1}`,
	}
	for name, wf := range map[string]*graph.Workflow{
		"struct": taking[ticket](), "pointer": taking[*ticket](), "optional": taking[optional](), "empty": taking[struct{}](),
		"string": taking[string](), "int": taking[int](), "float": taking[float64](), "bool": taking[bool](), "any": taking[any](),
		"strings": taking[[]string](), "map": taking[map[string]any](), "raw": taking[json.RawMessage](),
		"nothing": graph.New("w", graph.Node(func(context.Context) error { return nil }, graph.Name("a"), graph.Start())),
	} {
		home, err := flow.NewRuntime((*flow.Definition)(wf), nil)
		require.NoError(t, err)
		for _, input := range inputs {
			want, err := home.CheckInput(t.Context(), json.RawMessage(input))
			require.NoError(t, err)
			described := home.Describe()
			for _, from := range []string{"its shape", "only its schema"} {
				got := checkInput(described, json.RawMessage(input))
				assert.Equal(t, want == "", got == "", "%s given %s: at home %q, and from %s %q", name, input, want, from, got)
				if name == "float" && input == "9007199254740993" {
					break // a schema does not tell a float64 from a json.Number
				}
				described.Payloads = nil
			}
		}
	}
}
