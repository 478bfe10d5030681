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

func FuzzOrigin(f *testing.F) {
	for _, seed := range []string{"", "plain", "text" + originMarker + "run t1", originMarker} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, printed string) {
		line, _, changes := CutOrigin(printed)
		require.True(t, line == printed || changes && strings.HasPrefix(printed, line), "%q became %q", printed, line)
	})
}
