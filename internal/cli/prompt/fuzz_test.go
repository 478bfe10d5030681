package prompt_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/cli/prompt"
	"github.com/trellis-flow/trellis/internal/schema"
	"github.com/trellis-flow/trellis/internal/view"
)

// Whatever is typed becomes an answer that fits, or an error.
func FuzzParse(f *testing.F) {
	schemas := []string{
		`{"type":"string"}`, `{"type":"boolean"}`, `{"type":"integer"}`, `{"type":"string","enum":["left","Less","10"]}`,
		`{"type":["null","array"],"items":{"type":"string"}}`, `true`,
		`{"type":"object","properties":{"a":{"type":"number"},"b":{"type":"array","items":{"type":"boolean"}}},"required":["a"],"additionalProperties":false}`,
	}
	for _, seed := range []string{"", " y ", "2", "le", `"two\nlines"`, "a, b", `{"a": 1, "b": [0], "c": null}`, "\xff"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, typed string) {
		for _, s := range schemas {
			value, err := prompt.Parse(view.Request{Schema: json.RawMessage(s)}, typed)
			if err != nil {
				require.NotEmpty(t, strings.TrimSpace(err.Error()))
				continue
			}
			require.True(t, json.Valid(value), "%s", value)
			require.Empty(t, schema.Check(json.RawMessage(s), value))
		}
	})
}
