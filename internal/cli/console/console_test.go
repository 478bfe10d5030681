package console_test

import (
	"bufio"
	"context"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/cli/console"
)

// terminal returns the two ends of a terminal: the person's, and the program's.
func terminal(t *testing.T) (person, program *os.File) {
	t.Helper()
	person, program, err := pty.Open()
	require.NoError(t, err)
	t.Cleanup(func() { person.Close(); program.Close() })
	return person, program
}

func TestAPipeGetsPlainTextAndNoStatus(t *testing.T) {
	var out strings.Builder
	c := console.New(nil, &out)
	c.Status(console.Cyan.Of("working"))
	c.Print(console.Red.Of("a\x1b[2J"), console.Plain.Of("b\x07"))
	assert.Equal(t, "ab\n", out.String())
}

func TestATerminalKeepsOneStatusLineAtTheBottom(t *testing.T) {
	t.Setenv("TERM", "xterm")
	t.Setenv("NO_COLOR", "")
	person, program := terminal(t)
	require.NoError(t, pty.Setsize(person, &pty.Winsize{Rows: 5, Cols: 8}))
	c := console.New(nil, program)
	c.Status(console.Plain.Of("far\ntoo long"))
	c.Print(console.Red.Of("line"))
	c.Status()
	c.Print(console.Plain.Of("$"))
	got, err := bufio.NewReader(person).ReadString('$')
	require.NoError(t, err)
	const erase = "\r\x1b[2K"
	assert.Equal(t, "far to…"+erase+"\x1b[31mline\x1b[m\r\nfar to…"+erase+"$", got)
}

func TestPipedLinesAreAnswersAndAreEchoed(t *testing.T) {
	var out strings.Builder
	d := console.New(strings.NewReader("\uFEFFone\r\n\nlast"), &out).BeginDialogue()
	for _, want := range []string{"one", "", "last"} {
		got, err := d.Read(t.Context(), console.Plain.Of("> "))
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
	_, err := d.Read(t.Context())
	require.ErrorIs(t, err, io.EOF)
	assert.Equal(t, "> one\n> \n> last\n", out.String())
}

func TestAWithdrawnQuestionLosesNoPipedLine(t *testing.T) {
	in, feed := io.Pipe()
	d := console.New(in, io.Discard).BeginDialogue()
	withdrawn, withdraw := context.WithCancel(t.Context())
	withdraw()
	_, err := d.Read(withdrawn)
	require.ErrorIs(t, err, context.Canceled)
	_, err = io.WriteString(feed, "yes\n")
	require.NoError(t, err)
	require.NoError(t, feed.Close())
	got, err := d.Read(t.Context())
	require.NoError(t, err)
	assert.Equal(t, "yes", got)
}

func TestProgressWaitsWhileAPersonIsAsked(t *testing.T) {
	_, program := terminal(t)
	var out strings.Builder
	c := console.New(program, &out)
	d := c.BeginDialogue()
	for i := range 2003 {
		c.Print(console.Plain.Of("%d", i))
	}
	d.Say(console.Plain.Of("Go on?"))
	assert.Equal(t, "Go on?\n", out.String())
	d.Close()
	c.Print(console.Plain.Of("after"))
	assert.Regexp(t, `(?s)^Go on\?\n… 3 lines left out[^\n]*\n3\n4\n.*\n2002\nafter\n$`, out.String())
}

func TestAShellReadsAQuotedWordBack(t *testing.T) {
	for _, word := range []string{"a/b.go:Flow", "", "it's $HOME *", "two\nlines"} {
		got, err := exec.CommandContext(t.Context(), "sh", "-c", "printf '[%s]' "+console.ShellQuote(word)).Output()
		require.NoError(t, err)
		assert.Equal(t, "["+word+"]", string(got))
	}
}
