package steps

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// What a person has edited reads the same after it is saved again.
func FuzzNotes(f *testing.F) {
	for _, seed := range []string{
		"Mine.\n\n## Goal\n\nShip it.\n### More\n# boundaries:\nNone\n\\## Goal\n", "- [x] one\n  goes on\n2) two\n\n* \nprose", "#", "", "* \v",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		brief, _ := parseBrief(text)
		saved, preamble := parseBrief(brief.String())
		require.Empty(t, preamble)
		require.Equal(t, brief.String(), saved.String())

		if checks := parseChecks(text); len(checks) > 0 {
			require.Len(t, parseChecks(bullets(checks)), len(checks))
		}
	})
}
