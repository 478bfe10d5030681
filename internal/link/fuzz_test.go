package link

import (
	"bufio"
	"bytes"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzFrame(f *testing.F) {
	for _, seed := range []string{`{"kind":"call","id":1,"method":"m","size":2}` + "\n{}", "{}\n", `{"size":3}` + "\nx", `{"size":-1}` + "\n", `{"size":9999999999}` + "\n", "hello\n"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		first, err := readFrame(bufio.NewReader(bytes.NewReader(data)))
		if err != nil {
			return
		}
		var wire bytes.Buffer
		require.NoError(t, writeFrame(bufio.NewWriter(&wire), first))
		second, err := readFrame(bufio.NewReaderSize(&wire, wire.Len()))
		require.NoError(t, err)
		require.Equal(t, first, second)
	})
}

// Whatever a body has printed, with or without a newline, the host gets that text back, and the origin that was announced after it.
func FuzzOrigin(f *testing.F) {
	f.Add("", "", "")
	f.Add("half a line", "run", "t1")
	f.Add("\x1etrellis", "run", "")
	f.Fuzz(func(t *testing.T, printed, run, task string) {
		if strings.Contains(printed, originMarker) || strings.Contains(run, " ") {
			t.Skip("no body prints the marker, and no run's id has a space")
		}
		text, _, found := CutOrigin(printed)
		require.False(t, found)
		require.Equal(t, printed, text)

		text, next, found := CutOrigin(printed + Origin{run, task}.announcement())
		require.True(t, found)
		require.Equal(t, printed, text)
		require.Equal(t, Origin{run, task}, next)
	})
}
