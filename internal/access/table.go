package access

import (
	"context"
	"encoding/json"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/rs/zerolog"

	"github.com/trellis-flow/trellis/internal/blob"
	"github.com/trellis-flow/trellis/internal/view"
)

const (
	// freshFor is how long a row is used without being read again, and so how long another host's removal can go unseen.
	freshFor = 2 * time.Second
	// readTimeout is how long a caller waits for a row.
	readTimeout = 5 * time.Second
	// maxReads bounds the reads under way. One of a directory that hangs cannot be cancelled, and holds a thread.
	maxReads = 32
)

// table is a table of the blob store whose rows are each a T, with a memory of those read in the last moments.
type table[T any] struct {
	store blob.Tables
	name  string
	log   zerolog.Logger

	recent *lru.Cache[lookup, reading[T]]
	// removals counts this host's, so that each takes effect here at once.
	removals atomic.Int64
	reads    chan struct{}
}

type lookup struct {
	name, hash string
	removals   int64
}

type reading[T any] struct {
	row *T
	at  time.Time
	err error
}

func newTable[T any](store blob.Tables, name string, log zerolog.Logger) *table[T] {
	recent, _ := lru.New[lookup, reading[T]](4096) // fails only for a size below 1
	return &table[T]{store: store, name: name, log: log, recent: recent, reads: make(chan struct{}, maxReads)}
}

// get returns nil if there is no such row, or no store. The row is shared, so it is only read.
//
// hash is that of the secret which the caller has shown. A secret is handed out only once
// its row is stored, so a reading made for the same secret is never too old to have that row.
func (t *table[T]) get(ctx context.Context, name, hash string) (*T, error) {
	if t.store == nil {
		return nil, nil
	}
	key := lookup{name, hash, t.removals.Load()}
	if r, ok := t.recent.Get(key); ok && time.Since(r.at) < freshFor {
		return r.row, nil
	}
	r := t.read(ctx, name)
	if r.err != nil { // The caller is not yet known, and so is not told where the store is.
		return nil, view.Errorf(view.CodeUnavailable, "the caller cannot be checked, because the blob store fails: %s; the host's own token still works", blob.Cause(r.err))
	}
	t.recent.Add(key, r)
	return r.row, nil
}

func (t *table[T]) read(ctx context.Context, name string) reading[T] {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	select {
	case t.reads <- struct{}{}:
	case <-ctx.Done():
		return reading[T]{err: ctx.Err()}
	}
	done := make(chan reading[T], 1)
	go func() {
		defer func() { <-t.reads }()
		began := time.Now()
		data, err := t.store.Row(ctx, t.name, name)
		done <- reading[T]{t.decode(name, data), began, err}
	}()
	select {
	case r := <-done:
		return r
	case <-ctx.Done():
		return reading[T]{err: ctx.Err()}
	}
}

// decode returns nil for a row that is absent or damaged, which admits nobody.
func (t *table[T]) decode(name string, data []byte) (row *T) {
	if data == nil {
		return nil
	}
	if err := json.Unmarshal(data, &row); err != nil {
		t.log.Warn().Err(err).Str("table", t.name).Str("row", name).Msg("a row in the blob store is damaged")
		return nil
	}
	return row
}

// all has nil for a row that is damaged.
func (t *table[T]) all(ctx context.Context) (map[string]*T, error) {
	texts, err := t.store.Rows(ctx, t.name)
	rows := make(map[string]*T, len(texts))
	for name, text := range texts {
		rows[name] = t.decode(name, text)
	}
	return rows, err
}

func (t *table[T]) add(ctx context.Context, name string, row T) (added bool, _ error) {
	text, err := json.Marshal(row)
	if err != nil {
		return false, err
	}
	return t.store.AddRow(ctx, t.name, name, text)
}

func (t *table[T]) has(ctx context.Context, name string) (bool, error) {
	text, err := t.store.Row(ctx, t.name, name)
	return text != nil, err
}

func (t *table[T]) remove(ctx context.Context, name string) error {
	defer t.removals.Add(1)
	return t.store.RemoveRow(ctx, t.name, name)
}
