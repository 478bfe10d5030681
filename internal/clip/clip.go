// Package clip shortens text to a number of bytes, and marks the cut with an ellipsis.
package clip

import "strings"

// Head returns s if it has at most limit bytes, and otherwise the whole characters among the first limit.
func Head(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	return strings.ToValidUTF8(s[:limit], "") + "…"
}

// Tail is Head for the end of s.
func Tail(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	return "…" + strings.ToValidUTF8(s[len(s)-limit:], "")
}
