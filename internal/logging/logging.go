// Package logging makes the host's logger, and text safe to show on a terminal.
package logging

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/term"
)

// New returns a logger that writes lines for people if w is a terminal, and JSON otherwise. The empty level is info.
func New(w io.Writer, level string) (zerolog.Logger, error) {
	l, err := ParseLevel(level)
	if err != nil {
		return zerolog.Nop(), err
	}
	if IsTerminal(w) {
		w = Console(w, Colourful(w))
	}
	return zerolog.New(zerolog.SyncWriter(w)).Level(l).With().Timestamp().Logger(), nil
}

// ParseLevel reads the log_level setting.
func ParseLevel(level string) (zerolog.Level, error) {
	switch name := strings.ToLower(cmp.Or(level, "info")); name {
	case "debug", "info", "warn", "error":
		return zerolog.ParseLevel(name)
	}
	return zerolog.NoLevel, fmt.Errorf("unknown log level %q; use debug, info, warn or error", level)
}

// Console turns a logger's JSON into lines for people, free of any control sequence that the JSON held.
func Console(w io.Writer, colour bool) io.Writer {
	return zerolog.ConsoleWriter{
		Out: w, NoColor: !colour, TimeFormat: time.TimeOnly,
		FormatPrepare: func(event map[string]any) error {
			cleanValue(event)
			return nil
		},
	}
}

func cleanValue(v any) any {
	switch v := v.(type) {
	case string:
		return Clean(v)
	case []any:
		for i := range v {
			v[i] = cleanValue(v[i])
		}
	case map[string]any:
		for _, key := range slices.Collect(maps.Keys(v)) {
			value := v[key]
			delete(v, key)
			v[Clean(key)] = cleanValue(value)
		}
	}
	return v
}

// IsTerminal reports whether a reader or a writer is a terminal.
func IsTerminal(stream any) bool {
	f, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

// Colourful reports whether w is a terminal whose user wants colour.
func Colourful(w io.Writer) bool {
	return IsTerminal(w) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
}
