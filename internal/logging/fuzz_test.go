package logging

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
)

func FuzzClean(f *testing.F) {
	for _, seed := range []string{"plain\n\tZoë 名 👩‍💻", "\x1b[2Ja\x1b]8;;x\x07b\r", "\x1b\x1b[[m", "\u009b1m\u202e\x7f", "\xff\x9b"} {
		f.Add(seed)
	}
	obeyed := func(r rune) bool { return unsafe(r) && r != '\n' && r != '\t' }
	f.Fuzz(func(t *testing.T, text string) {
		clean := Clean(text)
		require.True(t, utf8.ValidString(clean) && !strings.ContainsFunc(clean, obeyed), "%q", clean)
		if utf8.ValidString(text) && !strings.ContainsFunc(text, obeyed) {
			require.Equal(t, text, clean)
		}

		encoded, err := json.Marshal(text)
		require.NoError(t, err)
		escaped := CleanJSON(string(encoded))
		require.False(t, strings.ContainsFunc(escaped, obeyed), "%q", escaped)
		require.JSONEq(t, string(encoded), escaped)
	})
}
