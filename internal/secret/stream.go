package secret

import (
	"io"
	"slices"
	"strings"
)

// Stream masks a text that comes in pieces. It is not safe for concurrent use.
type Stream struct {
	set *Set
	// held is the end of the text so far, if a secret begins like that. Flush has returned the first shown bytes of it.
	held  string
	shown int
}

// Stream begins a text.
func (s *Set) Stream() *Stream { return &Stream{set: s} }

// Write takes a piece, and returns as much of the text as is now known to be safe.
func (s *Stream) Write(piece string) string {
	if !s.set.masks() {
		return piece
	}
	text := s.held + piece
	matches, cut := s.set.find(text), len(text)
	for _, f := range s.set.forms {
		cut = min(cut, len(text)-overlap(text, f.text[:len(f.text)-1]))
	}
	if i := slices.IndexFunc(matches, func(m match) bool { return m.start < cut && cut < m.end }); i >= 0 {
		cut = matches[i].start
	}
	out := render(text, matches, s.shown, cut)
	s.held, s.shown = text[cut:], max(0, s.shown-cut)
	return out
}

// Flush returns what Write has held back, masked if it is half of a secret. If the text does go on with the rest of one, that is masked.
func (s *Stream) Flush() string {
	if s.shown == len(s.held) {
		return ""
	}
	matches := s.set.find(s.held)
	for _, f := range s.set.forms {
		if n := len(s.held); n >= minLength && 2*n >= len(f.text) && strings.HasPrefix(f.text, s.held) {
			matches = []match{{0, n, f.mask}}
		}
	}
	out := render(s.held, matches, s.shown, len(s.held))
	s.shown = len(s.held)
	return out
}

// Reader returns what r does, masked.
func (s *Set) Reader(r io.Reader) io.Reader {
	if !s.masks() {
		return r
	}
	return &reader{from: r, stream: s.Stream()}
}

type reader struct {
	from   io.Reader
	stream *Stream
	ready  string
	err    error
}

func (r *reader) Read(p []byte) (n int, _ error) {
	for r.ready == "" && r.err == nil && len(p) > 0 {
		n, r.err = r.from.Read(p)
		if r.ready = r.stream.Write(string(p[:n])); r.err != nil {
			r.ready += r.stream.Flush()
		}
	}
	if r.ready == "" {
		return 0, r.err
	}
	n = copy(p, r.ready)
	r.ready = r.ready[n:]
	return n, nil
}
