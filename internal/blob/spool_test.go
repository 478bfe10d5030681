package blob

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/wire"
)

func TestLinesWaitForTheStore(t *testing.T) {
	ctx, dir := t.Context(), Dir(filepath.Join(t.TempDir(), "away"))
	s := NewSpool(dir, zerolog.Nop())
	transcript := wire.TranscriptStream("t1")
	line := func(n int) []byte { return fmt.Appendf(nil, `{"session":"s","text":"%d"}`, n) }
	s.limit = 5 * len(line(0))
	require.NoError(t, s.Append(ctx, "deleted", wire.LogStream, line(0)))
	for n := range 5 {
		require.NoError(t, s.Append(ctx, "r", wire.LogStream, line(n)))
		require.NoError(t, s.Append(ctx, "r", transcript, line(n)))
	}
	require.Equal(t, s.limit, s.size)
	require.ErrorIs(t, s.Append(ctx, "r", "other", line(0)), ErrFault, "only logs and transcripts can do without the store")
	require.NoError(t, s.Delete(ctx, "deleted"))

	read := func(from Store, stream string) (texts []string, last wire.Chunk) {
		lines, err := from.Read(ctx, "r", stream, "", 100)
		require.NoError(t, err)
		for _, line := range lines {
			require.NoError(t, json.Unmarshal(line.Data, &last))
			texts = append(texts, last.Text)
		}
		return texts, last
	}
	const dropped = "Lines dropped here while the blob store could not be written: 3"
	require.NoError(t, os.Mkdir(string(dir), 0o700))
	texts, last := read(s, transcript)
	require.Equal(t, []string{"0", "1", dropped}, texts)
	require.Equal(t, wire.Chunk{Session: "s", Kind: wire.ChunkNotice, Text: dropped}, last)

	stopped, stop := context.WithCancel(ctx)
	stop()
	s.Run(stopped)
	require.NoError(t, s.Append(ctx, "r", wire.LogStream, line(9)))
	texts, _ = read(dir, wire.LogStream)
	require.Equal(t, []string{"0", "1", dropped, "9"}, texts)
	require.Zero(t, s.size)
	require.NoDirExists(t, filepath.Join(string(dir), "deleted"))
}
