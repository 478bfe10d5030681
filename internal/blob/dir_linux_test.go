package blob_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/blob"
)

func TestAFullDiskSaysWhatToDo(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(dir, "r"), 0o700))
	require.NoError(t, os.Symlink("/dev/full", filepath.Join(dir, "r", "log.jsonl")))
	err := blob.Dir(dir).Append(t.Context(), "r", "log", []byte("1"))
	require.ErrorIs(t, err, blob.ErrFault)
	assert.ErrorContains(t, err, "no space left on device; free some space")
}
