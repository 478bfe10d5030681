package runs

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/blob"
	"github.com/trellis-flow/trellis/internal/wire"
)

// A reader that stalls holds the lines of one call.
func TestAReaderHoldsLittleOfALargeTranscript(t *testing.T) {
	const short, long = 10, 20_000
	store := blob.Dir(t.TempDir())
	var written, read [][]byte
	for i := range 5500 {
		size := short
		if i >= 5000 {
			size = long
		}
		written = append(written, fmt.Appendf(nil, `"%d%s"`, i, strings.Repeat("x", size)))
	}
	require.NoError(t, store.Append(t.Context(), "r", wire.TranscriptStream("t1"), written...))
	transcript := &Transcript{service: New(Options{Values: blob.Values{Store: store}}), run: "r", task: "t1", limit: 1}
	for calls := 0; ; calls++ {
		lines, err := transcript.Next(t.Context())
		if errors.Is(err, io.EOF) {
			require.Less(t, calls, 300, "short lines come many at a time")
			break
		}
		require.NoError(t, err)
		held := 0
		for _, line := range lines[:cap(lines)] {
			held += len(line.Data)
		}
		require.Less(t, held, 64<<10)
		for _, line := range lines {
			read = append(read, line.Data)
		}
	}
	require.Equal(t, written, read)
}
