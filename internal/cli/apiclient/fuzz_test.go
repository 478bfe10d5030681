package apiclient

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"testing"

	"github.com/stretchr/testify/require"
)

// Wherever a stream is cut, a reader gets a beginning of what the whole would give, and never half an event.
func FuzzStream(f *testing.F) {
	for _, seed := range []string{
		"retry: 1000\nid: 1\n\n: alive\n\nid: 2\nevent: run\ndata: 12345\n\nid: 3\nevent: run\ndata: {}\n\nevent: end\ndata: {}\n\n",
		"event: error\ndata: {\"code\":\"not_found\"}\n\n", "event: error\ndata: null\n\n", "data: {\n\n",
	} {
		f.Add([]byte(seed), uint(55))
	}
	read := func(text []byte) (events []string) {
		s := &Stream[json.RawMessage]{lines: bufio.NewReader(bytes.NewReader(text)), lost: func(error) error { return io.ErrUnexpectedEOF }}
		for value, err := s.Next(); err == nil; value, err = s.Next() {
			events = append(events, s.LastID+" "+string(value))
		}
		return events
	}
	f.Fuzz(func(t *testing.T, text []byte, cut uint) {
		whole, part := read(text), read(text[:cut%uint(len(text)+1)])
		require.LessOrEqual(t, len(part), len(whole))
		for i := range part {
			require.Equal(t, whole[i], part[i])
		}
	})
}
