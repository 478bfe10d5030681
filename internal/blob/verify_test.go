package blob

import (
	"crypto/rand"
	"io"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestReadingEveryPartOfASharedBlobIsLinear(t *testing.T) {
	const parts, size = 10_240, 200 // which fill their last block
	data := make([]byte, parts*size)
	rand.Read(data)
	hash, err := Dir(t.TempDir()).Put(t.Context(), "r", data)
	require.NoError(t, err)
	var fetched int64
	s := source{hash: hash, copy: func(w io.Writer, offset, n int64) error {
		if n == 0 {
			n = parts * size
		}
		fetched += n
		_, err := w.Write(data[offset:][:n])
		return err
	}}
	for offset := int64(0); offset < parts*size; offset += size {
		got, err := s.read(offset, size)
		require.NoError(t, err)
		require.Equal(t, data[offset:][:size], got)
	}
	require.Less(t, fetched, int64(parts*2*blockSize))
}
