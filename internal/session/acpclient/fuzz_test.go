package acpclient

import (
	"bufio"
	"bytes"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"
)

func FuzzLines(f *testing.F) {
	for _, seed := range []string{"a\nbc\r\n\n\rd", "\r", "no end"} {
		f.Add([]byte(seed), uint8(1))
	}
	f.Fuzz(func(t *testing.T, text []byte, size uint8) {
		scan := func(split bufio.SplitFunc) (lines []string) {
			s := bufio.NewScanner(iotest.HalfReader(iotest.DataErrReader(bytes.NewReader(text))))
			s.Buffer(make([]byte, size), MaxLine)
			for s.Split(split); s.Scan(); {
				lines = append(lines, s.Text())
			}
			return lines
		}
		require.Equal(t, scan(bufio.ScanLines), scan(splitLines()))
	})
}
