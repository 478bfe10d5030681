package costs

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"

	"github.com/trellis-flow/trellis/internal/blob"
)

// day holds the sessions that were called for on one day, as far as its stream has been read.
type day struct {
	name string

	mu sync.Mutex
	summary
	// stored is the Lines of the newest summary that is known to be in the store.
	stored int
}

// summary stands for the start of a day's stream. Its JSON names are stored.
type summary struct {
	Cursor string `json:"cursor"`
	Lines  int    `json:"lines"`
	// Sessions is by key. A key has several if a reset has had its call begun anew.
	Sessions map[string][]*record `json:"sessions"`
}

// find returns the session that a reading is of, or nil. One with no nonce has been through a host of the first release, and is of the newest.
func (d *day) find(r reading) *record {
	for _, s := range slices.Backward(d.Sessions[r.Key]) {
		if r.Nonce == "" || r.Nonce == s.Nonce {
			return s
		}
	}
	return nil
}

func (d *day) has(r reading) bool {
	s := d.find(r)
	return s != nil && s.has(r)
}

func (d *day) add(line []byte) {
	var r reading
	if d.Lines++; json.Unmarshal(line, &r) != nil || r.Key == "" {
		return
	}
	s := d.find(r)
	if s == nil {
		s = &record{Call: r.Call, Nonce: r.Nonce}
		d.Sessions[r.Key] = append(d.Sessions[r.Key], s)
	}
	s.add(r)
}

// withDay brings a day up to date, and calls use while nothing changes it. It stores a summary if that would stand for worth more lines.
func (r *Records) withDay(ctx context.Context, name string, worth int, use func(*day)) error {
	d := &day{name: name, summary: summary{Sessions: map[string][]*record{}}}
	if known, ok, _ := r.days.PeekOrAdd(name, d); ok {
		d = known
		r.days.Get(name) // keeps it in the cache
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if r.o.Summaries && d.Cursor == "" {
		if err := d.restore(ctx, r.o.Store); err != nil {
			return err
		}
	}
	if err := readOn(ctx, r.o.Store, name, &d.Cursor, d.add); err != nil {
		return err
	}
	if r.o.Summaries && d.Lines-d.stored >= worth {
		if err := d.store(ctx, r.o.Store); err != nil {
			r.o.Log.Debug().Err(err).Str("day", name).Msg("cannot store a summary of costs")
		}
	}
	use(d)
	return nil
}

// readOn passes on the lines of a stream from a cursor, which it moves.
func readOn(ctx context.Context, store blob.Store, stream string, cursor *string, take func([]byte)) error {
	for ctx.Err() == nil {
		lines, err := store.Read(ctx, dir, stream, *cursor, 10_000)
		if err != nil || len(lines) == 0 {
			return err
		}
		for _, line := range lines {
			take(line.Data)
		}
		*cursor = lines[len(lines)-1].Cursor
	}
	return ctx.Err()
}

func (d *day) table() string { return dir + "-" + d.name }

// restore takes the longest summary. One that is damaged is passed over, since the stream has it all.
func (d *day) restore(ctx context.Context, store blob.Store) error {
	rows, err := store.Rows(ctx, d.table())
	for _, row := range rows {
		var s summary
		if json.Unmarshal(row, &s) == nil && s.Lines > d.Lines && s.Sessions != nil {
			d.summary, d.stored = s, s.Lines
		}
	}
	return err
}

func (d *day) store(ctx context.Context, store blob.Store) error {
	data, err := json.Marshal(d.summary)
	if err == nil {
		err = supersede(ctx, store, d.table(), int64(d.Lines), data)
	}
	if err == nil {
		d.stored = d.Lines
	}
	return err
}

// supersede adds a numbered row to a table, and then removes those with lower numbers.
func supersede(ctx context.Context, store blob.Store, table string, number int64, data []byte) error {
	older, err := store.Rows(ctx, table)
	if err != nil {
		return err
	}
	name := fmt.Sprintf("%015d", number)
	_, err = store.AddRow(ctx, table, name, data)
	for other := range older {
		if err == nil && other < name {
			err = store.RemoveRow(ctx, table, other)
		}
	}
	return err
}
