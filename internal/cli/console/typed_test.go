package console_test

import (
	"bufio"
	"context"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/term"

	"github.com/trellis-flow/trellis/internal/cli/console"
)

const pasteStart, pasteEnd = "\x1b[200~", "\x1b[201~"

// person sits at a terminal on which questions are asked.
type person struct {
	t             *testing.T
	keys, program *os.File
	screen        *bufio.Reader
	console       *console.Console
}

func sitDown(t *testing.T) *person {
	t.Parallel()
	keys, program := terminal(t)
	return &person{t, keys, program, bufio.NewReader(keys), console.New(program, program)}
}

// ask returns a function that waits for the answer, or for the text of the error.
func (p *person) ask(ctx context.Context) func() string {
	answer := make(chan string, 1)
	go func() {
		d := p.console.BeginDialogue()
		d.Say(console.Plain.Of("Question?"))
		text, err := d.Read(ctx, console.Plain.Of("> "))
		if d.Close(); err != nil {
			text = err.Error()
		}
		answer <- text
	}()
	return func() string { return <-answer }
}

func (p *person) types(text string) {
	_, err := io.WriteString(p.keys, text)
	require.NoError(p.t, err)
}

func (p *person) sees(text string) {
	for seen := ""; !strings.HasSuffix(seen, text); {
		more, err := p.screen.ReadString(text[len(text)-1])
		require.NoError(p.t, err)
		seen += more
	}
}

// answersAfresh shows that nothing is left over for the next question.
func (p *person) answersAfresh() {
	answer := p.ask(p.t.Context())
	p.sees("> ")
	p.types("fresh\r")
	assert.Equal(p.t, "fresh", answer())
}

func TestWhatIsTypedOrPastedIsOneAnswer(t *testing.T) {
	long := strings.Repeat("x", 5000)
	for name, c := range map[string]struct{ keys, want string }{
		"two lines":                {"failing tests:\r1\r", "failing tests:\n1"},
		"two lines with CRLF":      {"failing tests:\r\n\r\n1\r\n", "failing tests:\n\n1"},
		"a bracketed paste":        {"see " + pasteStart + "a\r\tb\x15\r" + pasteEnd + "\r", "see a\n\tb\x15"},
		"more than a kernel holds": {long + "\r", long},
		"corrections":              {"no\x15yes pleas\x17Zoëë\x7f\x1b[D\r", "yes Zoë"},
		"the end of input":         {"\x04", "EOF"},
	} {
		t.Run(name, func(t *testing.T) {
			p := sitDown(t)
			before, err := term.GetState(int(p.program.Fd()))
			require.NoError(t, err)
			answer := p.ask(t.Context())
			p.sees("> ")
			p.types(c.keys)
			require.Equal(t, c.want, answer())
			p.answersAfresh()
			after, err := term.GetState(int(p.program.Fd()))
			require.NoError(t, err)
			assert.Equal(t, before, after)
		})
	}
}

func TestAPasteInPiecesIsOneAnswer(t *testing.T) {
	for name, pieces := range map[string][]string{
		"bracketed":           {pasteStart + "failing tests:\r", "1\r" + pasteEnd[:3], pasteEnd[3:] + "\r"},
		"with no last ending": {"failing tests:\r1", "", "\r"},
	} {
		t.Run(name, func(t *testing.T) {
			p := sitDown(t)
			answer := p.ask(t.Context())
			p.sees("> ")
			p.types(pieces[0])
			p.sees("tests:\r\n")
			p.types(pieces[1])
			p.sees("1")
			p.types(pieces[2])
			assert.Equal(t, "failing tests:\n1", answer())
		})
	}
}

func TestLinesTypedAheadAnswerNothing(t *testing.T) {
	p := sitDown(t)
	p.types("1\r")
	p.sees("1\r\n")
	p.answersAfresh()
}

func TestALineBegunForAWithdrawnQuestionIsDiscardedToItsEnd(t *testing.T) {
	for name, c := range map[string]struct{ begun, meanwhile, rest string }{
		"typed":  {"take option ", "", "1\r"},
		"pasted": {pasteStart + "take option ", "\r1\r" + pasteEnd, "\r"},
	} {
		t.Run(name, func(t *testing.T) {
			p := sitDown(t)
			ctx, withdraw := context.WithCancel(t.Context())
			answer := p.ask(ctx)
			p.sees("> ")
			p.types(c.begun)
			p.sees("option ")
			withdraw()
			require.Equal(t, context.Canceled.Error(), answer())

			answer = p.ask(t.Context())
			p.sees("Question?")
			p.types(c.meanwhile)
			p.sees("Press Enter")
			p.types(c.rest)
			p.sees("> ")
			p.types("2\r")
			assert.Equal(t, "2", answer())
		})
	}
}

func TestAPipeIsBlindOnlyIfItsLinesCameFirst(t *testing.T) {
	in, feed, err := os.Pipe()
	require.NoError(t, err)
	t.Cleanup(func() { in.Close(); feed.Close() })
	c := console.New(in, io.Discard)
	first := c.BeginDialogue()
	_, err = io.WriteString(feed, "one\ntwo\n")
	require.NoError(t, err)
	assert.False(t, first.Blind())
	assert.True(t, c.BeginDialogue().Blind(), "in the pipe")
	_, err = first.Read(t.Context())
	require.NoError(t, err)
	assert.True(t, c.BeginDialogue().Blind(), "read along with the first")
}
