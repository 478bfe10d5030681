package blob_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/blob"
)

// However a stream's file is damaged, it gives only JSON, and each cursor gives the rest.
func FuzzStreamFile(f *testing.F) {
	for _, seed := range []string{"\n{}\n\n[1]\n", "\n{\"torn\n\n2\n3", ""} {
		for _, cursor := range []string{"", "4", "-1", "9223372036854775807"} {
			f.Add([]byte(seed), cursor)
		}
	}
	dir := f.TempDir()
	require.NoError(f, os.Mkdir(filepath.Join(dir, "run"), 0o700))
	f.Fuzz(func(t *testing.T, text []byte, cursor string) {
		require.NoError(t, os.WriteFile(filepath.Join(dir, "run", "log.jsonl"), text, 0o600))
		lines, err := blob.Dir(dir).Read(t.Context(), "run", "log", cursor, len(text))
		if err != nil {
			require.ErrorIs(t, err, blob.ErrCursor)
		}
		for i, line := range lines {
			require.True(t, json.Valid(line.Data))
			rest, err := blob.Dir(dir).Read(t.Context(), "run", "log", line.Cursor, 1)
			require.NoError(t, err)
			require.ElementsMatch(t, lines[i+1:min(i+2, len(lines))], rest)
		}
	})
}
