package blob_test

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/rs/zerolog"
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

// limitFiles cuts this process's writes short, so its test must not be parallel.
func limitFiles(t *testing.T, size uint64) (lift func()) {
	var roomy syscall.Rlimit
	require.NoError(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &roomy))
	require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: size, Max: roomy.Max}))
	return func() { require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &roomy)) }
}

func TestAnAppendThatIsCutShortCanBeRepeated(t *testing.T) {
	s := blob.Dir(t.TempDir())
	lift := limitFiles(t, 4)
	err := s.Append(t.Context(), "r", "log", []byte("1"), []byte("2"), []byte("3"))
	lift()
	require.ErrorIs(t, err, blob.ErrFault)
	add(t, s, "r", "log", "1", "2", "3")
	got, _ := readAll(t, s, "r", "log", "", 10)
	assert.Equal(t, []string{"1", "2", "3"}, got)
}

func TestTheProbeIsAsLargeAsTheWriteThatFailed(t *testing.T) {
	ctx, m := t.Context(), blob.NewMonitor(blob.Dir(t.TempDir()), zerolog.Nop())
	lift := limitFiles(t, 1<<20)
	before := m.Probe(ctx, "h")
	_, err := m.Put(ctx, "r", make([]byte, 2<<20))
	after := m.Probe(ctx, "h")
	lift()
	require.NoError(t, before)
	require.ErrorIs(t, err, blob.ErrFault)
	assert.Equal(t, "file too large", blob.Cause(after))
	assert.NoError(t, m.Probe(ctx, "h"))
}
