package main

import (
	"go/token"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/trellis-flow/trellis/internal/catalog"
)

func TestEveryVerbIsReservedAndHasAnExample(t *testing.T) {
	for _, cmd := range new(app).newRootCommand().Commands() {
		assert.True(t, catalog.Reserved(cmd.Name()) || !token.IsIdentifier(cmd.Name()), "a workflow may be called %s", cmd.Name())
		assert.True(t, cmd.Example != "" || cmd.GroupID == "", "%s has no example", cmd.Name())
	}
}

func TestInputAsPeopleSaveIt(t *testing.T) {
	const clean = "{\n\"name\": \"Zoë\",\n\"n\": 12345678901234567890\n}"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	require.NoError(t, err)
	read := func(text string) (string, error) {
		input, err := (&app{stdin: strings.NewReader(text)}).readInput(t.Context(), []string{"-"})
		return strings.ReplaceAll(string(input), "\r", ""), err
	}
	for _, text := range []string{"\uFEFF" + clean, utf16, "\r\n\r\n" + strings.ReplaceAll(clean, "\n", "\r\n") + "\r\n"} {
		got, err := read(text)
		require.NoError(t, err)
		assert.Equal(t, clean, got)
	}
	_, err = read(strings.ReplaceAll(clean, "ë", "\xeb"))
	require.ErrorContains(t, err, "standard input:2:12: not text in UTF-8")
}
