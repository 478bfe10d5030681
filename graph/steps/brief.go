package steps

import (
	"slices"
	"strings"
)

// Brief says what a person wants. It is the value of a [Clarify] step. Each part is Markdown.
type Brief struct {
	Goal       string `json:"goal"`
	Acceptance string `json:"acceptance"`
	Boundaries string `json:"boundaries"`
	// Unknowns holds the assumptions too.
	Unknowns string `json:"unknowns"`
}

// section is a part of a brief, under the heading that it has in the file.
type section struct {
	heading string
	text    *string
}

func (b *Brief) sections() []section {
	return []section{{"Goal", &b.Goal}, {"Acceptance criteria", &b.Acceptance}, {"Boundaries", &b.Boundaries}, {"Unknowns and assumptions", &b.Unknowns}}
}

// opens returns the part that a line is the heading of, or nil.
func (b *Brief) opens(line string) *string {
	all, title := b.sections(), strings.Trim(line, "#: \t\n")
	if i := slices.IndexFunc(all, func(s section) bool { return strings.EqualFold(s.heading, title) }); i >= 0 && line[0] == '#' {
		return all[i].text
	}
	return nil
}

// String returns the brief as Markdown, for a prompt.
func (b Brief) String() string {
	var out strings.Builder
	for _, s := range b.sections() {
		if *s.text == "" {
			continue
		}
		out.WriteString("## " + s.heading + "\n\n")
		for line := range strings.Lines(*s.text) {
			if b.opens(line) != nil {
				out.WriteByte('\\') // it must not read back as a heading
			}
			out.WriteString(line)
		}
		out.WriteString("\n\n")
	}
	return strings.TrimSpace(out.String())
}

// parseBrief also returns what comes before the first part. Other headings belong to the part that they are in.
func parseBrief(text string) (b Brief, preamble string) {
	into := &preamble
	for line := range strings.Lines(text) {
		if part := b.opens(line); part != nil {
			into = part
		} else {
			*into += line
		}
	}
	for _, s := range b.sections() {
		*s.text = strings.TrimSpace(*s.text)
	}
	return b, strings.TrimSpace(preamble)
}

func (b Brief) complete() bool {
	return !slices.ContainsFunc(b.sections(), func(s section) bool { return *s.text == "" })
}

// add puts a person's later words at the end of the goal, unless they are there already.
func (b *Brief) add(words string) {
	if addition := "\n\n" + prompt("addition", "words", strings.TrimSpace(words)); !strings.HasSuffix(b.Goal, addition) {
		b.Goal += addition
	}
}

// saveBrief keeps whatever a person wrote above the parts, and returns the brief as it will read back.
func saveBrief(path string, b Brief) (Brief, error) {
	text, err := readText(path)
	if err != nil {
		return b, err
	}
	_, preamble := parseBrief(text)
	if preamble == "" {
		preamble = prompt("brief-preamble")
	}
	text = preamble + "\n\n" + strings.ReplaceAll(b.String(), "\r\n", "\n") + "\n"
	b, _ = parseBrief(text)
	return b, writeText(path, text)
}
