package api

import (
	"bytes"
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzDepth(f *testing.F) {
	for _, seed := range []string{`1`, `[[],{"a":[1]}]`, `["[[\"[",{"\\":"]]"}]`, `"\`, `]]][`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		require.False(t, nestsDeeper(text, len(text)))
		if !json.Valid(text) {
			return
		}
		depth, deepest := 0, 0
		tokens := json.NewDecoder(bytes.NewReader(text))
		tokens.UseNumber()
		for token, err := tokens.Token(); err == nil; token, err = tokens.Token() {
			switch token {
			case json.Delim('['), json.Delim('{'):
				depth++
			case json.Delim(']'), json.Delim('}'):
				depth--
			}
			deepest = max(deepest, depth)
		}
		require.False(t, nestsDeeper(text, deepest))
		require.True(t, nestsDeeper(text, deepest-1))
	})
}
