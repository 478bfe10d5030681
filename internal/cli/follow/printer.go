package follow

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/charmbracelet/x/ansi"

	"github.com/trellis-flow/trellis/internal/cli/console"
	"github.com/trellis-flow/trellis/internal/wire"
)

// Printer shows items as lines, and is safe for concurrent use.
// Agents stream prose in chunks, and several at once, so it joins each session's chunks into lines.
type Printer struct {
	Console *console.Console
	// Times begins each line with its time.
	Times bool
	// Full also shows prompts and thoughts, and the whole of what tools take and return.
	Full bool

	mu      sync.Mutex
	partial map[string]*partialLine
}

// partialLine is the unfinished line of a session.
type partialLine struct {
	first   Item
	text    string
	touched time.Time
}

// Print shows items, and the unfinished lines of sessions that have gone quiet.
func (p *Printer) Print(items []Item) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, item := range items {
		if item.Chunk != nil {
			p.chunk(item)
			continue
		}
		p.flush(func(s *partialLine) bool { return s.first.TaskID == item.TaskID })
		style := console.Plain
		if item.Log.Source == wire.FromEngine {
			style = console.Yellow
		}
		p.lines(item, style, item.Log.Text)
	}
	p.flush(func(s *partialLine) bool { return time.Since(s.touched) > 2*time.Second })
}

// Flush shows every unfinished line.
func (p *Printer) Flush() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.flush(func(*partialLine) bool { return true })
}

func (p *Printer) flush(due func(*partialLine) bool) {
	for _, key := range slices.Sorted(maps.Keys(p.partial)) {
		if s := p.partial[key]; due(s) {
			p.text(s.first, s.text)
			delete(p.partial, key)
		}
	}
}

func (p *Printer) chunk(item Item) {
	c := item.Chunk
	p.flush(func(s *partialLine) bool {
		was := s.first.Chunk
		return was.Session == c.Session && (was.Kind != c.Kind || was.Parent != c.Parent)
	})
	switch c.Kind {
	case wire.ChunkText, wire.ChunkThought:
		if p.partial == nil {
			p.partial = map[string]*partialLine{}
		}
		s := p.partial[c.Session]
		if s == nil {
			s = &partialLine{first: item}
			p.partial[c.Session] = s
		}
		s.touched = time.Now()
		if end := strings.LastIndexByte(c.Text, '\n'); end >= 0 {
			p.text(s.first, s.text+c.Text[:end])
			s.first, s.text = item, c.Text[end+1:]
		} else {
			s.text += c.Text
		}
	case wire.ChunkPrompt:
		p.lines(item, console.Faint, "» "+p.shorten(c.Text))
	case wire.ChunkMessage:
		p.lines(item, console.Yellow, "» message delivered: "+p.shorten(c.Text))
	case wire.ChunkToolCall:
		if p.Full {
			p.lines(item, console.Cyan, "▸ "+c.Text+" "+c.Input)
		} else {
			p.lines(item, console.Cyan, "▸ "+p.shorten(c.Text))
		}
	case wire.ChunkToolResult:
		if c.Failed {
			p.lines(item, console.Red, "  failed: "+p.shorten(c.Text))
		} else {
			p.lines(item, console.Faint, "  "+p.shorten(c.Text))
		}
	default:
		p.lines(item, console.Faint, c.Text)
	}
}

func (p *Printer) text(item Item, text string) {
	if item.Chunk.Kind == wire.ChunkText {
		p.lines(item, console.Plain, text)
	} else if p.Full {
		p.lines(item, console.Faint, text)
	}
}

func (p *Printer) shorten(text string) string {
	if p.Full {
		return text
	}
	first, rest, _ := strings.Cut(strings.TrimSpace(text), "\n")
	if rest != "" {
		first += " …"
	}
	return ansi.Truncate(first, 100, "…")
}

// lines labels every line, so that no text from a run can pass for a line of Trellis's own.
func (p *Printer) lines(item Item, style console.Style, text string) {
	label := "  "
	if p.Times {
		label = item.Time.Local().Format(time.TimeOnly) + " "
	}
	if item.Node != "" {
		label += item.Node + " " + item.TaskID + " "
	}
	if item.Chunk != nil && item.Chunk.Agent != "" {
		label += item.Chunk.Agent + " "
	}
	if item.Log != nil && item.Log.By != "" {
		label += "by " + item.Log.By + " "
	}
	for line := range strings.Lines(text) {
		if line = strings.TrimRight(line, " \r\n"); line != "" {
			p.Console.Print(console.Faint.Of("%s│ ", label), style.Of("%s", line))
		}
	}
}
