package console

import (
	"bytes"
	"context"
	"errors"
	"io"
	"regexp"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/charmbracelet/x/ansi"
	"golang.org/x/sys/unix"
)

const (
	// tick is how often a wait for a key looks at its context.
	tick = 50 * time.Millisecond
	// pasteLimit is the silence after which the end of a bracketed paste is taken to be lost.
	pasteLimit = 10 * time.Second
)

// keyboard reads a terminal key by key. The kernel's line editing would not do: it hides a line
// that is half typed, cannot tell a paste from typing, and cuts a long line short.
type keyboard struct {
	fd int
	// screen shows what is typed. brackets says that it may be asked to mark pastes.
	screen   io.Writer
	brackets bool

	unread []byte
	// together says that the last read gave more than one key, as typing does not.
	together bool
	pasting  bool
	afterCR  bool
	// begun says that there have been keys since the last Enter.
	begun bool

	mu sync.Mutex
	// saved holds the terminal's settings between acquire and release.
	saved *unix.Termios
}

// key is a character, which may be a control character. The end of a line is "\n" however it was sent.
type key struct {
	text string
	// pasted says that the terminal marked it as part of a paste.
	pasted bool
}

func (k *keyboard) show(text string) { _, _ = io.WriteString(k.screen, text) } // There is nowhere to report it.

func (k *keyboard) acquire() (err error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.saved, err = unix.IoctlGetTermios(k.fd, getTermios)
	if err != nil {
		k.saved = nil
	}
	return err
}

// setMode turns line editing off, again if need be: a shell turns it on when it suspends the command. Ctrl-C still signals.
func (k *keyboard) setMode() error {
	k.mu.Lock()
	defer k.mu.Unlock()
	now, err := unix.IoctlGetTermios(k.fd, getTermios)
	if err != nil || k.saved == nil {
		return io.EOF
	}
	mode := *now
	mode.Lflag &^= unix.ICANON | unix.ECHO
	mode.Iflag &^= unix.ICRNL
	mode.Cc[unix.VMIN], mode.Cc[unix.VTIME] = 1, 0
	if mode == *now {
		return nil
	}
	err = unix.IoctlSetTermios(k.fd, setTermios, &mode)
	if k.brackets {
		k.show(ansi.SetModeBracketedPaste)
	}
	return err
}

func (k *keyboard) release() {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.saved == nil {
		return
	}
	if k.brackets {
		k.show(ansi.ResetModeBracketedPaste)
	}
	_ = unix.IoctlSetTermios(k.fd, setTermios, k.saved) // It fails only for a terminal that is gone.
	k.saved = nil
}

// readable reports whether a read of fd would return, within a time. It uses select, since macOS cannot poll a terminal.
func readable(fd int, within time.Duration) (bool, error) {
	for {
		var set unix.FdSet
		set.Set(fd)
		n, err := unix.Select(fd+1, &set, nil, nil, new(unix.NsecToTimeval(within.Nanoseconds())))
		if !errors.Is(err, unix.EINTR) {
			return n > 0, err
		}
	}
}

// next returns the next key, or the zero key after a silence of that length. A bracketed paste is waited out.
func (k *keyboard) next(ctx context.Context, silence time.Duration) (key, error) {
	var buffer [4096]byte
	for quiet := time.Duration(0); ; {
		if err := ctx.Err(); err != nil {
			return key{}, err
		}
		if text := k.decode(); text != "" {
			k.begun = text != "\n" || k.pasting
			return key{text, k.pasting}, nil
		}
		if k.pasting = k.pasting && quiet < pasteLimit; !k.pasting && quiet >= silence {
			return key{}, nil
		}
		if err := k.setMode(); err != nil {
			return key{}, err
		}
		ready, err := readable(k.fd, tick)
		if err != nil {
			return key{}, err
		}
		if quiet += tick; !ready {
			continue
		}
		n, err := unix.Read(k.fd, buffer[:])
		if errors.Is(err, unix.EINTR) || errors.Is(err, unix.EAGAIN) {
			continue
		} else if n <= 0 {
			return key{}, io.EOF
		}
		k.unread, k.together, quiet = append(k.unread, buffer[:n]...), n > 1, 0
	}
}

var (
	sequence     = regexp.MustCompile(`^\x1b(\[[0-?]*[ -/]*[@-~]|O[A-Z])`)
	halfSequence = regexp.MustCompile(`^\x1b(\[[0-?]*[ -/]*|O)?$`)
)

// decode takes a character from what has been read, if it holds a whole one. It skips arrow keys and their like.
func (k *keyboard) decode() string {
	for utf8.FullRune(k.unread) {
		_, size := utf8.DecodeRune(k.unread)
		if k.unread[0] == ansi.ESC {
			if halfSequence.Match(k.unread) {
				break
			}
			found := sequence.Find(k.unread)
			start, end := bytes.Equal(found, []byte(ansi.BracketedPasteStart)), bytes.Equal(found, []byte(ansi.BracketedPasteEnd))
			if start || end || found != nil && !k.pasting {
				k.unread, k.pasting, k.afterCR = k.unread[len(found):], start, false
				continue
			}
		}
		text, afterCR := string(k.unread[:size]), k.afterCR
		k.unread, k.afterCR = k.unread[size:], text == "\r"
		if text == "\r" {
			return "\n"
		} else if text != "\n" || !afterCR {
			return text
		}
	}
	return ""
}
