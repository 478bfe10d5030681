package session

import (
	"context"
	"fmt"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/rs/zerolog"

	"github.com/trellis-flow/trellis/internal/blob"
	"github.com/trellis-flow/trellis/internal/clip"
	"github.com/trellis-flow/trellis/internal/secret"
	"github.com/trellis-flow/trellis/internal/wire"
)

const (
	// maxChunk bounds a chunk's text. Longer prose is split; a tool's input and output are cut.
	maxChunk = 64 << 10
	// backlog is the number of chunks that may wait for the store before the agent has to.
	backlog = 1024
)

// transcript streams a job's chunks to the store. The slower that is, the more go into one write.
type transcript struct {
	job    wire.SessionJob
	chunks chan wire.Chunk
	done   chan struct{}

	mu      sync.Mutex
	secrets *secret.Set
	// streams masks each kind of text from each writer. Only that of last, the newest chunk, holds any back.
	streams map[streamKey]*secret.Stream
	last    wire.Chunk
}

type streamKey struct {
	kind   wire.ChunkKind
	parent string
}

func newTranscript(ctx context.Context, store blob.Values, job wire.SessionJob, log zerolog.Logger) *transcript {
	t := &transcript{job: job, chunks: make(chan wire.Chunk, backlog), done: make(chan struct{}), secrets: store.Secrets, streams: map[streamKey]*secret.Stream{}}
	go func() {
		defer close(t.done)
		warned := false
		for first := range t.chunks {
			// The session is worth more than its transcript, so it goes on.
			if err := store.Append(context.WithoutCancel(ctx), job.Run, wire.TranscriptStream(job.Task), t.batch(first)...); err != nil && !warned {
				log.Warn().Err(err).Msg("part of a transcript is lost")
				warned = true
			}
		}
	}()
	return t
}

// batch encodes a chunk and those waiting behind it, joining neighbours that read as one.
func (t *transcript) batch(held wire.Chunk) (lines [][]byte) {
	for range len(t.chunks) {
		c := <-t.chunks
		if (c.Kind == wire.ChunkText || c.Kind == wire.ChunkThought) && c.Kind == held.Kind && c.Parent == held.Parent && len(held.Text)+len(c.Text) <= 4<<10 {
			held.Text += c.Text
			continue
		}
		lines, held = append(lines, encode(held)), c
	}
	return append(lines, encode(held))
}

// write masks a chunk. Of prose, it holds back an end that may be the start of a secret.
func (t *transcript) write(c wire.Chunk) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if c.Kind != t.last.Kind || c.Parent != t.last.Parent {
		t.flush()
	}
	t.last = wire.Chunk{Kind: c.Kind, Parent: c.Parent}
	c.Text, c.Input = t.stream().Write(c.Text), t.secrets.Mask(c.Input)
	if c.Kind != wire.ChunkText && c.Kind != wire.ChunkThought {
		c.Text += t.stream().Flush()
	}
	t.send(c)
}

func (t *transcript) stream() *secret.Stream {
	key := streamKey{t.last.Kind, t.last.Parent}
	if t.streams[key] == nil {
		t.streams[key] = t.secrets.Stream()
	}
	return t.streams[key]
}

func (t *transcript) flush() {
	t.send(wire.Chunk{Kind: t.last.Kind, Parent: t.last.Parent, Text: t.stream().Flush()})
}

func (t *transcript) send(c wire.Chunk) {
	c.Time, c.Attempt, c.Session, c.Agent = time.Now(), t.job.Attempt, t.job.Key, t.job.Agent
	if c.Tool != "" {
		c.Text, c.Input = clip.Head(c.Text, maxChunk), clip.Head(c.Input, maxChunk)
		t.chunks <- c
		return
	}
	for rest := c.Text; rest != ""; {
		n := min(len(rest), maxChunk)
		for n < len(rest) && !utf8.RuneStart(rest[n]) {
			n++
		}
		c.Text, rest = rest[:n], rest[n:]
		t.chunks <- c
	}
}

func (t *transcript) notice(format string, args ...any) {
	t.write(wire.Chunk{Kind: wire.ChunkNotice, Text: fmt.Sprintf(format, args...)})
}

// close returns once all is written.
func (t *transcript) close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.flush()
	close(t.chunks)
	<-t.done
}

// textSince reads back the messages that a session has finished since a time.
func textSince(ctx context.Context, store blob.Store, job wire.SessionJob, since time.Time) (string, error) {
	var r reply
	err := eachChunk(ctx, store, callRef{job.Run, job.Task, job.Key}, func(c wire.Chunk) {
		switch {
		case c.Time.Before(since):
		case c.Kind == wire.ChunkText:
			r.message = append(r.message, c.Text...)
		case c.Kind == wire.ChunkToolCall:
			r.endMessage()
		case c.Kind == wire.ChunkPrompt:
			r.message = nil
		}
	})
	return r.text, err
}
