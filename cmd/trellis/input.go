package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/trellis-flow/trellis/internal/cli/exit"
)

// readText returns the text of a file, or of standard input for "-", and a name for it.
func (a *app) readText(ctx context.Context, path string) (text []byte, name string, err error) {
	set, err := a.Settings(nil)
	if err != nil {
		return nil, "", err
	}
	from, name := a.stdin, "standard input"
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, "", exit.Errorf(exit.Usage, "%w; check the path", err)
		}
		defer file.Close()
		from, name = file, path
	}
	// A read from a terminal or a pipe cannot be cancelled, only left.
	var data []byte
	done := make(chan error, 1)
	go func() {
		var err error
		data, err = io.ReadAll(io.LimitReader(transform.NewReader(from, unicode.BOMOverride(transform.Nop)), set.MaxPayload+1))
		done <- err
	}()
	select {
	case <-ctx.Done():
		return nil, "", ctx.Err()
	case err := <-done:
		if err != nil {
			return nil, "", exit.Errorf(exit.Usage, "read %s: %w", name, err)
		}
	}
	if int64(len(data)) > set.MaxPayload {
		return nil, "", exit.Errorf(exit.Usage, "%s is larger than max_payload, %d bytes; raise that, or pass a path for the workflow to read", name, set.MaxPayload)
	}
	return data, name, nil
}

// readInput reads a run's input: JSON, @FILE or "-". No argument is no input.
func (a *app) readInput(ctx context.Context, args []string) (json.RawMessage, error) {
	return a.readJSON(ctx, "input", args)
}

// readJSON is readInput for an argument that errors call name.
func (a *app) readJSON(ctx context.Context, name string, args []string) (json.RawMessage, error) {
	if len(args) == 0 {
		return nil, nil
	}
	text := []byte(args[0])
	remedy := `. Write it in single quotes, as in '{"key": "value"}' or '"some text"', or name a file with @FILE`
	if path, isFile := strings.CutPrefix(args[0], "@"); isFile || path == "-" {
		var err error
		if text, name, err = a.readText(ctx, path); err != nil {
			return nil, err
		}
		remedy = ""
	}
	for at := 0; at < len(text); {
		r, size := utf8.DecodeRune(text[at:])
		if r == utf8.RuneError && size == 1 {
			line, column := position(text, at)
			return nil, exit.Errorf(exit.Usage, "%s:%d:%d: not text in UTF-8; save it in that encoding", name, line, column)
		}
		at += size
	}
	var input json.RawMessage
	err := json.Unmarshal(text, &input)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		line, column := position(text, max(0, int(syntax.Offset)-1))
		return nil, exit.Errorf(exit.Usage, "%s:%d:%d: not valid JSON: %w%s", name, line, column, err, remedy)
	}
	return input, err
}

func position(text []byte, offset int) (line, column int) {
	before := text[:offset]
	return 1 + bytes.Count(before, []byte("\n")), 1 + utf8.RuneCount(before[bytes.LastIndexByte(before, '\n')+1:])
}
