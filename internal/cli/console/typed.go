package console

import (
	"bytes"
	"context"
	"io"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/charmbracelet/x/ansi"

	"github.com/trellis-flow/trellis/internal/logging"
)

// A terminal that does not bracket a paste gives it away only by its speed.
const (
	// enterGap is the silence that must follow a typed Enter for it to end an answer.
	enterGap = 100 * time.Millisecond
	// pasteGap is the same for an Enter that came with other keys, and so may end one piece of a paste.
	pasteGap = 500 * time.Millisecond
	// readingTime is the silence that must follow a question before a key counts for it.
	readingTime = 500 * time.Millisecond
)

const ctrlD, ctrlU, ctrlW, backspace, rubout = "\x04", "\x15", "\x17", "\b", "\x7f"

// skipEarly drops all that was typed before the question on the screen could be read. A line that
// was begun by then is dropped up to its end, however long its writer takes; warn is called to say so.
func (k *keyboard) skipEarly(ctx context.Context, warn func()) error {
	for warned := false; ; {
		got, err := k.next(ctx, readingTime)
		switch {
		case err != nil:
			return err
		case got.text == ctrlD && !got.pasted:
			return io.EOF
		case got.text != "":
		case !k.begun:
			return nil
		case !warned:
			warn()
			warned = true
		}
	}
}

// readAnswer reads up to an Enter that is not inside a paste, with the editing keys of a terminal.
func (k *keyboard) readAnswer(ctx context.Context, prompt string) (string, error) {
	var text []byte
	erase := func(keep int) {
		gone := string(text[keep:])
		if text = text[:keep]; strings.ContainsAny(gone, "\n\t") {
			k.show("\n" + prompt + logging.Clean(string(text)))
		} else {
			k.show(strings.Repeat("\b \b", ansi.StringWidth(logging.Clean(gone))))
		}
	}
	for entered := false; ; {
		gap := enterGap
		if k.together {
			gap = pasteGap
		}
		got, err := k.next(ctx, gap)
		switch {
		case err != nil:
			// What was erased is not the beginning of a line.
			k.begun = k.begun && len(text) > 0
			return "", err
		case got.text == "" && entered:
			return strings.TrimRight(string(text), "\n"), nil
		case got.text == "":
			continue
		case got.pasted || got.text == "\n" || got.text == "\t" || got.text[0] >= ' ' && got.text != rubout:
			text = append(text, got.text...)
			k.show(logging.Clean(got.text))
		case got.text == ctrlD && len(text) == 0:
			k.begun = false
			return "", io.EOF
		case got.text == backspace || got.text == rubout:
			_, size := utf8.DecodeLastRune(text)
			erase(len(text) - size)
		case got.text == ctrlW:
			erase(bytes.LastIndexAny(bytes.TrimRightFunc(text, unicode.IsSpace), " \t\n") + 1)
		case got.text == ctrlU:
			erase(0)
		}
		entered = got.text == "\n" && !got.pasted
	}
}
