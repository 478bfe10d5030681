// Package blob keeps what is too large for Temporal's history: big values,
// work logs and transcripts. All of it is filed under a run's id, and goes when the run does.
package blob

import (
	"context"
	"errors"
)

// ErrMissing is wrapped by the error for a blob that is not there.
var ErrMissing = errors.New("blob is missing")

// ErrCursor is wrapped by the error for a cursor that no Read returned.
var ErrCursor = errors.New("not a position in this stream")

// Store holds immutable blobs and append-only streams of lines. It is safe for
// use by several hosts at once. Run ids and stream names are single path elements.
type Store interface {
	// Put stores data durably and returns its SHA-256 in hex. Equal data is stored once in a run.
	Put(ctx context.Context, run string, data []byte) (hash string, err error)
	// Get returns size bytes of a blob, from offset.
	Get(ctx context.Context, run, hash string, offset, size int64) ([]byte, error)
	// Append adds lines, each a JSON value with no newline in it, to a stream.
	Append(ctx context.Context, run, stream string, lines ...[]byte) error
	// Read returns up to limit lines, and at most a few megabytes, after a cursor ("" is the start).
	// It returns none only at the stream's end. A stream that does not exist is empty.
	Read(ctx context.Context, run, stream, cursor string, limit int) ([]Line, error)
	// Delete removes all that is stored for a run.
	Delete(ctx context.Context, run string) error
}

// Line is one line of a stream.
type Line struct {
	Data []byte
	// Cursor is the URL-safe position after the line.
	Cursor string
}
