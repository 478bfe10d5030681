// Package blob keeps what is too large for Temporal's history: big values,
// work logs and transcripts. All of it is filed under a run's id, and goes when the run does.
package blob

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"path/filepath"
	"syscall"
)

const (
	// readBudget is the number of bytes past which Read stops early.
	readBudget = 4 << 20
	// notes is where notes are filed. Like all of Trellis's own names, it starts with a dot, which no run's id does.
	notes = ".notes"
)

// ErrFault is wrapped by the error of a store that cannot be read or written just now.
var ErrFault = errors.New("the blob store failed")

// ErrMissing is wrapped by the error for a blob that is not there, or is damaged.
var ErrMissing = errors.New("blob is missing")

// ErrCursor is wrapped by the error for a cursor that no Read returned.
var ErrCursor = errors.New("not a position in this stream")

// Store holds immutable blobs and append-only streams of lines. It is safe for
// use by several hosts at once. Run ids and stream names are single path elements.
type Store interface {
	// Put stores data durably and returns its SHA-256 in hex. Equal data is stored once in a run, and repairs a damaged blob.
	Put(ctx context.Context, run string, data []byte) (hash string, err error)
	// Get returns size bytes of a blob, from offset. It checks them against the hash.
	Get(ctx context.Context, run, hash string, offset, size int64) ([]byte, error)
	// Append adds lines, each a JSON value with no newline in it, to a stream.
	Append(ctx context.Context, run, stream string, lines ...[]byte) error
	// Read returns up to limit lines, and at most a few megabytes, after a cursor ("" is the start).
	// It returns none only at the stream's end. A stream that does not exist is empty.
	Read(ctx context.Context, run, stream, cursor string, limit int) ([]Line, error)
	// Delete removes all that is stored for a run.
	Delete(ctx context.Context, run string) error

	// SetNote replaces, in one step, a small document that belongs to no run. Nil removes it.
	SetNote(ctx context.Context, name string, data []byte) error
	// Notes returns every note, by name.
	Notes(ctx context.Context) (map[string][]byte, error)

	Tables
	Lister
}

// Line is one line of a stream.
type Line struct {
	Data []byte
	// Cursor is the URL-safe position after the line.
	Cursor string
}

func checkNames(names ...string) error {
	for _, name := range names {
		if !filepath.IsLocal(name) || name == "." || filepath.Base(name) != name {
			return fmt.Errorf("%q is not a valid name in the blob store", name)
		}
	}
	return nil
}

func hashOf(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

// fault says what the store could not do, unless err is nil.
func fault(err error, format string, args ...any) error {
	if err == nil {
		return nil
	}
	remedy := "runs go on once it works again"
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		remedy = "free some space, for instance by deleting runs with `trellis rm`"
	}
	return fmt.Errorf("%w to %s: %w; %s", ErrFault, fmt.Sprintf(format, args...), err, remedy)
}

func errMissing(where string) error {
	return fmt.Errorf("%w: %s; restore it from a backup", ErrMissing, where)
}

// damagedError is where a blob is that does not match its hash.
type damagedError string

func (e damagedError) Error() string {
	return "blob is damaged: " + string(e) + " does not match its hash; restore it from a backup"
}

func (damagedError) Unwrap() error { return ErrMissing }

func errShort(where string, offset, size int64) error {
	return fmt.Errorf("%w in part: %s has no %d bytes at offset %d; restore it from a backup", ErrMissing, where, size, offset)
}
