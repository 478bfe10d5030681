package secret

import (
	"encoding/json"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/trellis-flow/trellis/internal/schema"
)

// minLength is the size, in bytes, below which a value would match ordinary text.
const minLength = 8

// ellipsis is where package clip has cut a text, perhaps in the middle of a secret.
const ellipsis = "…"

// form is one way in which a secret is spelt.
type form struct{ text, mask string }

// formsOf returns a value as it is, as programs quote it, and line by line, as logs and diffs have it.
func formsOf(name, value string) (forms []form) {
	if len(value) < minLength {
		return nil
	}
	escaped, _ := json.Marshal(value) //nolint:errchkjson // a string always encodes
	plain, _ := schema.Encode(value)
	texts := []string{value, url.QueryEscape(value), url.PathEscape(value)}
	for _, quoted := range []string{string(escaped), string(plain), strconv.Quote(value)} {
		texts = append(texts, quoted[1:len(quoted)-1])
	}
	for line := range strings.Lines(value) {
		texts = append(texts, strings.TrimSpace(line))
	}
	slices.Sort(texts)
	for _, text := range slices.Compact(texts) {
		if len(text) >= minLength {
			forms = append(forms, form{text, "[secret " + name + "]"})
		}
	}
	return forms
}

// match is a secret, or a part of one, between two offsets.
type match struct {
	start, end int
	mask       string
}

func (s *Set) masks() bool { return s != nil && len(s.forms) > 0 }

// Mask returns text with the name of each secret in place of its value.
func (s *Set) Mask(text string) string {
	if !s.masks() {
		return text
	}
	return render(text, s.find(text), 0, len(text))
}

// find returns the matches in order. None overlap.
func (s *Set) find(text string) (merged []match) {
	var all []match
	for _, f := range s.forms {
		for _, at := range indexes(text, f.text) {
			all = append(all, match{at, at + len(f.text), f.mask})
		}
	}
	for _, at := range indexes(text, ellipsis) {
		after := at + len(ellipsis)
		for _, f := range s.forms {
			if n := overlap(text[:at], f.text); n >= minLength {
				all = append(all, match{at - n, at, f.mask})
			}
			if n := overlap(f.text, text[after:]); n >= minLength {
				all = append(all, match{after, after + n, f.mask})
			}
		}
	}
	slices.SortStableFunc(all, func(a, b match) int { return a.start - b.start })
	for _, m := range all {
		if last := len(merged) - 1; last >= 0 && m.start < merged[last].end {
			merged[last].end = max(merged[last].end, m.end)
		} else {
			merged = append(merged, m)
		}
	}
	return merged
}

// indexes includes occurrences that overlap.
func indexes(text, of string) (all []int) {
	for from := 0; ; from++ {
		i := strings.Index(text[from:], of)
		if i < 0 {
			return all
		}
		from += i
		all = append(all, from)
	}
}

// overlap returns the length of the longest end of a with which b begins.
func overlap(a, b string) int {
	for n := min(len(a), len(b)); n > 0; n-- {
		if a[len(a)-n] == b[0] && a[len(a)-n:] == b[:n] {
			return n
		}
	}
	return 0
}

// render returns text[from:to], masked.
func render(text string, matches []match, from, to int) string {
	var out strings.Builder
	for _, m := range matches {
		if from < to && m.end > from && m.start < to {
			out.WriteString(text[from:max(from, m.start)] + m.mask)
			from = m.end
		}
	}
	if from < to {
		out.WriteString(text[from:to])
	}
	return out.String()
}
