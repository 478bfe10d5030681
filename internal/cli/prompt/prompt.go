// Package prompt puts a run's questions to a person at a console, and turns what they type into answers.
package prompt

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/trellis-flow/trellis/internal/cli/console"
	"github.com/trellis-flow/trellis/internal/logging"
	"github.com/trellis-flow/trellis/internal/schema"
	"github.com/trellis-flow/trellis/internal/view"
	"github.com/trellis-flow/trellis/internal/wire"
)

// Parse turns text into an answer that fits r. A form takes JSON.
func Parse(r view.Request, text string) (json.RawMessage, error) {
	return newField(r.Schema, r.Options).parse(text)
}

// ParseUnseen is Parse for text whose writer may not have seen r, and may have meant it for another question.
// Such text grants a permission only if it spells the option out.
func ParseUnseen(r view.Request, text string) (json.RawMessage, error) {
	value, err := Parse(r, text)
	var option string
	if err == nil && r.Mode == wire.ModePermission && json.Unmarshal(value, &option) == nil &&
		option != "deny" && !strings.EqualFold(strings.Trim(strings.TrimSpace(text), `"`), option) {
		return nil, fmt.Errorf("%q may be meant for another question; to grant this permission, write %s in full", text, option)
	}
	return value, err
}

// Sample returns a stand-in for an answer to r, as it would be typed in a shell.
func Sample(r view.Request) string {
	f := newField(r.Schema, r.Options)
	if parts := f.parts(); len(parts) > 0 {
		cells := make([]string, len(parts))
		for i, part := range parts {
			cells[i] = fmt.Sprintf("%q: <%s>", part.name, strings.NewReplacer("y/n", "true|false", "a, b, …", "list").Replace(part.hint()))
		}
		return "'{" + strings.Join(cells, ", ") + "}'"
	}
	return "<" + strings.ReplaceAll(f.hint(), "y/n", "yes|no") + ">"
}

// Show prints a question, with the tool call that it is about and its options.
func Show(say func(...console.Span), r view.Request) {
	who := r.Node + " asks"
	if len(r.Approvers) > 0 {
		who += " " + wire.Approvers(r.Approvers).String()
	}
	if r.Mode == wire.ModePermission {
		who = r.Node // The prompt says which agent asks.
	}
	if !r.Deadline.IsZero() {
		who += ", until " + r.Deadline.Local().Format(time.DateTime)
	}
	say(console.Yellow.Of("? "), console.Faint.Of("%s: ", who), console.Bold.Of("%s", indent(r.Prompt)))
	var detail bytes.Buffer
	if json.Indent(&detail, r.Detail, "", "  ") == nil {
		// Escaped, not stripped: whoever permits a command must see all of it.
		say(console.Cyan.Of("  %s", indent(logging.CleanJSON(detail.String()))))
	}
	f := newField(r.Schema, r.Options)
	for i, option := range f.options {
		mark := "-"
		if f.numbered() {
			mark = strconv.Itoa(i+1) + ")"
		}
		say(console.Faint.Of("  %s ", mark), console.Plain.Of("%s", option))
	}
}

func indent(text string) string { return strings.ReplaceAll(strings.TrimSpace(text), "\n", "\n  ") }

// Read reads an answer that fits r, asking again until it has one. It fails only as d does.
func Read(ctx context.Context, d *console.Dialogue, r view.Request) (json.RawMessage, error) {
	form := &form{d: d, request: r, whole: newField(r.Schema, r.Options)}
	value, err := form.read(ctx, form.whole, nil)
	if form.pasted != nil {
		return form.pasted, nil
	}
	return value, err
}

type form struct {
	d       *console.Dialogue
	request view.Request
	whole   field
	begun   bool
	// pasted is the whole form, given as JSON in place of its first field.
	pasted json.RawMessage
}

// read returns nil for an optional field that is left empty.
func (m *form) read(ctx context.Context, f field, path []string) (json.RawMessage, error) {
	parts := f.parts()
	if len(parts) == 0 || (f.optional && len(path) > 0) {
		return m.line(ctx, f, path)
	}
	object := map[string]json.RawMessage{}
	for _, part := range parts {
		value, err := m.read(ctx, part, append(path, part.name))
		if err != nil || m.pasted != nil {
			return nil, err
		}
		if value != nil {
			object[part.name] = value
		}
	}
	return schema.Encode(object)
}

func (m *form) line(ctx context.Context, f field, path []string) (json.RawMessage, error) {
	label, hint := "  ", f.hint()
	if len(path) > 0 {
		label += strings.Join(path, ".") + " "
		if f.schema.Description != "" {
			m.d.Say(console.Faint.Of("  %s", f.schema.Description))
		}
	} else if len(f.options) > 0 {
		hint = "choose"
	}
	if f.optional {
		hint += "; optional"
	}
	for {
		text, err := m.d.Read(ctx, console.Plain.Of("%s", label), console.Faint.Of("[%s] ", hint), console.Yellow.Of("> "))
		if err != nil {
			return nil, err
		}
		var value json.RawMessage
		switch word := strings.TrimSpace(text); {
		case word == "" && f.optional:
		case len(path) > 0 && !m.begun && strings.HasPrefix(word, "{"):
			if m.pasted, err = m.whole.parse(text); err != nil && kind(&f.schema) != "string" {
				if value, fieldErr := f.parse(text); fieldErr == nil {
					m.begun = true
					return value, nil
				}
			}
		case len(path) == 0 && m.d.Blind():
			value, err = ParseUnseen(m.request, text)
		default:
			value, err = f.parse(text)
		}
		if err == nil {
			m.begun = true
			return value, nil
		}
		m.d.Say(console.Red.Of("  Invalid answer: %v", err))
	}
}
