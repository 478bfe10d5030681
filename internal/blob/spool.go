package blob

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/trellis-flow/trellis/internal/clock"
	"github.com/trellis-flow/trellis/internal/wire"
)

const (
	// spoolLimit bounds the bytes of the lines that a Spool holds, and spoolBatch those in one write.
	spoolLimit, spoolBatch = 32 << 20, 1 << 20
	spoolInterval          = 250 * time.Millisecond
	// spoolGrace bounds the last try at writing, when a host stops.
	spoolGrace = 5 * time.Second
)

// Spool is a Store that holds the lines of work logs and transcripts in memory while they cannot be written, and
// writes them in order once they can. Past its limit it drops lines, and writes in their place how many.
type Spool struct {
	Store
	log   zerolog.Logger
	limit int

	mu       sync.Mutex
	size     int
	backlogs map[streamKey]*backlog
}

type streamKey struct{ run, stream string }

type backlog struct {
	// writing is held by whoever writes or discards the lines.
	writing sync.Mutex
	lines   []heldLine
}

// heldLine is a line, or the notice that stands for those dropped.
type heldLine struct {
	data    []byte
	dropped int
}

// NewSpool returns a Spool, which needs Run.
func NewSpool(store Store, log zerolog.Logger) *Spool {
	return &Spool{Store: store, log: log, limit: spoolLimit, backlogs: map[streamKey]*backlog{}}
}

// Append implements Store. The caller must not change the lines afterwards.
func (s *Spool) Append(ctx context.Context, run, stream string, lines ...[]byte) error {
	key := streamKey{run, stream}
	var err error
	s.mu.Lock()
	if s.backlogs[key] == nil {
		s.mu.Unlock()
		err = s.Store.Append(ctx, run, stream, lines...)
		if !Unavailable(err) || stream != wire.LogStream && !strings.HasPrefix(stream, wire.TranscriptStream("")) {
			return err
		}
		s.mu.Lock()
	}
	defer s.mu.Unlock()
	if len(s.backlogs) == 0 {
		s.log.Warn().Err(err).Str("run", run).Msg("keeping work logs and transcripts in memory until they can be written")
	}
	b := s.backlogs[key]
	if b == nil {
		b = &backlog{}
		s.backlogs[key] = b
	}
	for _, line := range lines {
		switch last := len(b.lines) - 1; {
		case last >= 0 && b.lines[last].dropped > 0: // one gap reads better than many
			b.lines[last].dropped++
		case s.size+len(line) > s.limit:
			b.lines = append(b.lines, heldLine{data: notice(stream, line, 1), dropped: 1})
		default:
			b.lines, s.size = append(b.lines, heldLine{data: line}), s.size+len(line)
		}
	}
	return nil
}

// notice says that lines were dropped, with the time and the origin of the first.
func notice(stream string, first []byte, dropped int) []byte {
	text := fmt.Sprintf("Lines dropped here while the blob store could not be written: %d", dropped)
	var c wire.Chunk
	_ = json.Unmarshal(first, &c) // a LogEntry has its time under the same name
	var line any = wire.Chunk{Time: c.Time, Attempt: c.Attempt, Session: c.Session, Agent: c.Agent, Kind: wire.ChunkNotice, Text: text}
	if stream == wire.LogStream {
		line = wire.LogEntry{Time: c.Time, Source: wire.FromEngine, Text: text}
	}
	data, _ := json.Marshal(line) //nolint:errchkjson // its time was read as JSON
	return data
}

// Read implements Store. It first tries to write what is held of the stream.
func (s *Spool) Read(ctx context.Context, run, stream, cursor string, limit int) ([]Line, error) {
	s.flush(ctx, streamKey{run, stream})
	return s.Store.Read(ctx, run, stream, cursor, limit)
}

// Delete implements Store.
func (s *Spool) Delete(ctx context.Context, run string) error {
	for _, key := range s.held() {
		if key.run != run {
			continue
		}
		if b := s.backlog(key); b != nil {
			b.writing.Lock()
			s.mu.Lock()
			s.release(key, b, len(b.lines))
			s.mu.Unlock()
			b.writing.Unlock()
		}
	}
	return s.Store.Delete(ctx, run)
}

// Run writes what is held until ctx ends, and then tries once more.
func (s *Spool) Run(ctx context.Context) {
	for clock.Sleep(ctx, spoolInterval) == nil {
		s.flushAll(ctx)
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), spoolGrace)
	defer cancel()
	s.flushAll(ctx)
	for _, key := range s.held() {
		s.log.Warn().Str("run", key.run).Str("stream", key.stream).Msg("lines are lost, since the host stops before the blob store is back")
	}
}

func (s *Spool) held() []streamKey {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.backlogs))
}

func (s *Spool) backlog(key streamKey) *backlog {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.backlogs[key]
}

// flushAll gives up after a few failures. The order of the streams is random, so none holds the others up for long.
func (s *Spool) flushAll(ctx context.Context) {
	failures := 0
	for _, key := range s.held() {
		if !s.flush(ctx, key) {
			if failures++; failures == 8 {
				return
			}
		}
	}
}

// flush reports whether it wrote all that was held of a stream.
func (s *Spool) flush(ctx context.Context, key streamKey) bool {
	b := s.backlog(key)
	if b == nil {
		return true
	}
	b.writing.Lock()
	defer b.writing.Unlock()
	for ctx.Err() == nil {
		lines, dropped := s.batch(key, b)
		if len(lines) == 0 {
			return true
		}
		// A write that was cut short might still land, and would then be repeated.
		if s.Store.Append(context.WithoutCancel(ctx), key.run, key.stream, lines...) != nil {
			return false
		}
		s.mu.Lock()
		n := len(lines)
		if last := &b.lines[n-1]; last.dropped > dropped { // more were dropped during the write
			last.dropped, n = last.dropped-dropped, n-1
		}
		s.release(key, b, n)
		s.mu.Unlock()
	}
	return false
}

// batch returns the next lines to write, and the count in the last if that is a notice.
func (s *Spool) batch(key streamKey, b *backlog) (lines [][]byte, dropped int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	size := 0
	for _, line := range b.lines {
		if line.dropped > 0 {
			return append(lines, notice(key.stream, line.data, line.dropped)), line.dropped
		}
		if lines, size = append(lines, line.data), size+len(line.data); size >= spoolBatch {
			break
		}
	}
	return lines, 0
}

// release forgets the first n lines of a backlog. It needs b.writing and s.mu.
func (s *Spool) release(key streamKey, b *backlog, n int) {
	for _, line := range b.lines[:n] {
		if line.dropped == 0 {
			s.size -= len(line.data)
		}
	}
	if b.lines = slices.Delete(b.lines, 0, n); len(b.lines) == 0 && s.backlogs[key] == b {
		delete(s.backlogs, key)
	}
}
