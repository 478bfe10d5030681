// Package console talks with the person at the command line: lines of progress
// above one status line, and answers read from standard input.
package console

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"sync"

	"github.com/charmbracelet/x/ansi"
	"golang.org/x/term"

	"github.com/trellis-flow/trellis/internal/logging"
)

// Style is a way of showing text. It has no effect without a terminal, or with NO_COLOR.
type Style string

// The styles, as ANSI graphic renditions.
const (
	Plain  Style = ""
	Bold   Style = "1"
	Faint  Style = "2"
	Red    Style = "31"
	Green  Style = "32"
	Yellow Style = "33"
	Cyan   Style = "36"
)

// Span is text in one style. The text may be anyone's: it is cleaned when it is shown.
type Span struct {
	style Style
	text  string
}

// Of formats a span.
func (s Style) Of(format string, args ...any) Span { return Span{s, fmt.Sprintf(format, args...)} }

// maxHeld bounds the progress that is kept back while a question waits, perhaps for days.
const maxHeld = 2000

// Console is safe for concurrent use, with one Dialogue at a time.
type Console struct {
	in           io.Reader
	out          io.Writer
	live, colour bool
	// keys reads a terminal, and lines any other input.
	keys  *keyboard
	lines *bufio.Reader
	// reading carries the result of a read that is under way, and outlives the question that began it.
	reading chan line

	mu      sync.Mutex
	status  string
	asking  bool
	held    []string
	dropped int
}

type line struct {
	text string
	err  error
}

// New returns a console that writes to out. It reads from in only when asked to.
func New(in io.Reader, out io.Writer) *Console {
	c := &Console{in: in, out: out, live: logging.IsTerminal(out) && os.Getenv("TERM") != "dumb", colour: logging.Colourful(out)}
	if terminal, ok := in.(*os.File); ok && logging.IsTerminal(in) {
		c.keys = &keyboard{fd: descriptor(in), screen: terminal, brackets: os.Getenv("TERM") != "dumb"}
		if logging.IsTerminal(out) {
			c.keys.screen = out
		}
	} else if in != nil {
		c.lines = bufio.NewReader(in)
	}
	return c
}

// Close leaves the terminal as it was found, even if a Dialogue is open.
func (c *Console) Close() {
	if c.keys != nil {
		c.keys.release()
	}
}

// Interactive reports whether a person types the input.
func (c *Console) Interactive() bool { return c.keys != nil }

// Live reports whether the status line is shown.
func (c *Console) Live() bool { return c.live }

func (c *Console) render(spans []Span) string {
	var b strings.Builder
	for _, s := range spans {
		if text := logging.Clean(s.text); c.colour && s.style != Plain {
			b.WriteString("\x1b[" + string(s.style) + "m" + text + "\x1b[m")
		} else {
			b.WriteString(text)
		}
	}
	return b.String()
}

// Print adds a line. While a person is being asked, it is kept for afterwards.
func (c *Console) Print(spans ...Span) {
	text := c.render(spans) + "\n"
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.asking {
		c.draw(text, c.status)
	} else if c.held = append(c.held, text); len(c.held) > maxHeld {
		c.held = c.held[1:]
		c.dropped++
	}
}

// Status replaces the line at the bottom of a terminal. No spans remove it.
func (c *Console) Status(spans ...Span) {
	if !c.live {
		return
	}
	text := strings.NewReplacer("\n", " ", "\t", " ").Replace(c.render(spans))
	if width, _, err := term.GetSize(descriptor(c.out)); err == nil && width > 1 {
		text = ansi.Truncate(text, width-1, "…")
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.asking && text != c.status {
		c.draw("", text)
	}
}

// descriptor returns a stream's file descriptor, or an invalid one.
func descriptor(stream any) int {
	f, _ := stream.(*os.File)
	return int(f.Fd())
}

func (c *Console) draw(text, status string) {
	if c.status != "" {
		text = "\r" + ansi.EraseEntireLine + text
	}
	c.status = status
	_, _ = io.WriteString(c.out, text+status) // There is nowhere to report a broken stderr.
}

// Dialogue has the console's attention until it is closed.
type Dialogue struct {
	c *Console
	// blind is the result of Blind, and prompted says that the person has been prompted.
	blind, prompted bool
}

// BeginDialogue clears the status line, and holds back Print if a person is typing. A Dialogue is for one question.
func (c *Console) BeginDialogue() *Dialogue {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.draw("", "")
	c.asking = c.Interactive()
	return &Dialogue{c: c, blind: c.lines != nil && c.linesWait()}
}

// linesWait reports whether there may be piped lines that were written for an earlier question, or for none.
func (c *Console) linesWait() bool {
	if _, isFile := c.in.(*os.File); !isFile || c.reading != nil || c.lines.Buffered() > 0 {
		return true
	}
	ready, err := readable(descriptor(c.in), 0)
	return ready || err != nil
}

// Blind reports whether Read may return lines that were written before the dialogue began. On a terminal it never does.
func (d *Dialogue) Blind() bool { return d.blind }

// Close shows what was printed meanwhile.
func (d *Dialogue) Close() {
	c := d.c
	c.Close()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.dropped > 0 {
		c.draw(fmt.Sprintf("… %d lines left out; trellis logs has them\n", c.dropped), "")
	}
	c.draw(strings.Join(c.held, ""), c.status)
	c.asking, c.held, c.dropped = false, nil, 0
}

// Say adds a line at once.
func (d *Dialogue) Say(spans ...Span) { d.write(d.c.render(spans) + "\n") }

func (d *Dialogue) write(text string) {
	d.c.mu.Lock()
	defer d.c.mu.Unlock()
	d.c.draw(text, d.c.status)
}

// Read prompts for a line, and returns it without its ending. On a terminal, lines
// that are pasted together count as one. At the end of input the error is io.EOF.
func (d *Dialogue) Read(ctx context.Context, prompt ...Span) (string, error) {
	c := d.c
	if c.keys != nil {
		return d.readTyped(ctx, c.render(prompt))
	} else if c.lines == nil {
		return "", io.EOF
	}
	if c.reading == nil {
		c.reading = make(chan line, 1)
		go func(result chan<- line) {
			text, err := c.lines.ReadString('\n')
			if text != "" {
				err = nil
			}
			// A decoding reader would hold back a line that is shorter than a byte-order mark.
			result <- line{strings.TrimRight(strings.TrimPrefix(text, "\uFEFF"), "\r\n"), err}
		}(c.reading)
	}
	select {
	case got := <-c.reading:
		if c.reading = nil; got.err == nil {
			d.Say(append(prompt, Plain.Of("%s", got.text))...)
		}
		return got.text, got.err
	case <-ctx.Done():
		return "", ctx.Err()
	}
}

func (d *Dialogue) readTyped(ctx context.Context, prompt string) (string, error) {
	keys := d.c.keys
	if !d.prompted {
		if err := keys.acquire(); err != nil {
			return "", io.EOF
		}
		d.prompted = true
		warn := func() {
			d.Say(Yellow.Of("  You began a line before this question was shown. Press Enter to discard it."))
		}
		if err := keys.skipEarly(ctx, warn); err != nil {
			return "", err
		}
	}
	d.write(prompt)
	text, err := keys.readAnswer(ctx, prompt)
	if err != nil {
		d.write("\n")
	}
	return text, err
}

var plainWord = regexp.MustCompile(`^[\w./:@=+-]+$`)

// ShellQuote quotes text for a command that the user may paste.
func ShellQuote(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
