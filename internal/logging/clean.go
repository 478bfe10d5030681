package logging

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/charmbracelet/x/ansi"
)

// Clean returns text that can only be read on a terminal, never obeyed: escape
// sequences, control characters other than newline and tab, and the marks that reorder text are gone.
func Clean(text string) string {
	return strings.Map(func(r rune) rune {
		if r != '\n' && r != '\t' && unsafe(r) {
			return -1
		}
		return r
	}, ansi.Strip(strings.ToValidUTF8(text, "\uFFFD")))
}

// unsafe reports whether a terminal might act on r instead of showing it.
func unsafe(r rune) bool { return unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) }

// CleanJSON is Clean for JSON, and loses nothing: what a terminal might obey is escaped.
func CleanJSON(text string) string {
	var b strings.Builder
	for _, r := range text {
		if r > '~' && unsafe(r) {
			fmt.Fprintf(&b, `\u%04x`, r)
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}
