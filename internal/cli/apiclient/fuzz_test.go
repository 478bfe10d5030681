package apiclient

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Wherever a stream is cut, a reader gets exactly the events that arrived whole, then an error, and a LastID from which to get the rest.
func FuzzStream(f *testing.F) {
	const hard = "|data: x\n\n|id: 9|event: end|é\r|: |"
	for cut := range uint(400) {
		f.Add(hard, cut)
	}
	f.Fuzz(func(t *testing.T, joined string, cut uint) {
		values := strings.Split(strings.ToValidUTF8(joined, "?"), "|")
		text, ends := "retry: 1000\n\n", []int{}
		for i, value := range values {
			data, err := json.Marshal(value)
			require.NoError(t, err)
			text += fmt.Sprintf(": alive\n\nid: %d\nevent: chunk\ndata: %s\n\n", i+1, data)
			ends = append(ends, len(text))
		}
		text += "event: end\ndata: {}\n\n"
		arrived := text[:cut%uint(len(text)+1)]

		s := &Stream[string]{LastID: "0", lines: bufio.NewReader(strings.NewReader(arrived)), lost: func(error) error { return ErrUnreachable }}
		read := 0
		for ; read < len(values) && ends[read] <= len(arrived); read++ {
			value, err := s.Next()
			require.NoError(t, err)
			require.Equal(t, values[read], value)
		}
		want := ErrUnreachable
		if arrived == text {
			want = io.EOF
		}
		_, err := s.Next()
		require.ErrorIs(t, err, want)
		require.Equal(t, fmt.Sprint(read), s.LastID)
	})
}
