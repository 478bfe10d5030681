package costs

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/rs/zerolog"

	"github.com/trellis-flow/trellis/internal/blob"
	"github.com/trellis-flow/trellis/internal/wire"
)

const (
	// dir is filed like a run. It has a stream for each day, and indexStream, which names those.
	dir, indexStream = ".costs", "days"
	// checkedTable has the time that SetChecked was given.
	checkedTable = ".costs-checked"

	// cachedDays bounds a host's memory, and covers a report on a month.
	cachedDays = 40
	// summaryLines is how many more lines are worth a new summary of a day that is still being written.
	summaryLines = 64

	retryInterval = time.Second
	// stopGrace bounds the last try at writing, when a host stops.
	stopGrace = 5 * time.Second
)

// Options configure Records.
type Options struct {
	Store blob.Store
	// Summaries is for a store that takes a request to read each append. Each day is then also kept in one piece.
	Summaries bool
	Log       zerolog.Logger
}

// Records is the costs of one namespace. It is safe for use by several hosts at once.
type Records struct {
	o    Options
	days *lru.Cache[string, *day]
	// wake has Run write now. It closes the channel that it is sent, once it has tried.
	wake chan chan struct{}
	// writing holds the turn of the one Flush that is under way.
	writing chan struct{}

	mu      sync.Mutex
	pending []reading

	indexMu     sync.Mutex
	index       map[string]bool
	indexCursor string
}

// New returns Records, which need Run. It does no I/O.
func New(o Options) *Records {
	days, _ := lru.New[string, *day](cachedDays) // fails only for a size below 1
	return &Records{o: o, days: days, wake: make(chan chan struct{}, 256), writing: make(chan struct{}, 1), index: map[string]bool{}}
}

// Add keeps a call's progress for the next Flush. A call that has not got as far as a session with an agent is left out.
func (r *Records) Add(call Call, p wire.Progress) {
	if p.SessionID == "" && p.CostUSD == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.pending = append(r.pending, reading{Call: call, Nonce: p.Nonce, engine: engineOf(p), USD: p.CostUSD})
}

// Flush stores what has been added and is not on record yet. What it cannot store is kept for the next.
func (r *Records) Flush(ctx context.Context) error {
	select {
	case r.writing <- struct{}{}:
		defer func() { <-r.writing }()
	case <-ctx.Done():
		return ctx.Err()
	}
	r.mu.Lock()
	byDay, taken := map[string][]reading{}, len(r.pending)
	for _, reading := range r.pending {
		byDay[reading.day()] = append(byDay[reading.day()], reading)
	}
	r.mu.Unlock()

	var left []reading
	var failure error
	for name, readings := range byDay {
		if err := r.write(ctx, name, readings); err != nil {
			left, failure = append(left, readings...), err
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.pending = append(left, r.pending[taken:]...)
	return failure
}

func (r *Records) write(ctx context.Context, name string, readings []reading) error {
	var lines [][]byte
	listed, added := false, map[string]bool{}
	err := r.withDay(ctx, name, summaryLines, func(d *day) {
		listed = d.Lines > 0
		for _, reading := range readings {
			if added[reading.Key] || !d.has(reading) { // d knows nothing of the lines before this one
				added[reading.Key] = true
				line, _ := json.Marshal(reading) // its cost was read as JSON
				lines = append(lines, line)
			}
		}
	})
	if err != nil || len(lines) == 0 {
		return err
	}
	if !listed { // first, so that no day has readings that a report would not find
		if err := r.o.Store.Append(ctx, dir, indexStream, []byte(`"`+name+`"`)); err != nil {
			return err
		}
	}
	return r.o.Store.Append(ctx, dir, name, lines...)
}

// dayNames returns the days that have readings, in order.
func (r *Records) dayNames(ctx context.Context) ([]string, error) {
	r.indexMu.Lock()
	defer r.indexMu.Unlock()
	err := readOn(ctx, r.o.Store, indexStream, &r.indexCursor, func(line []byte) {
		var name string
		if json.Unmarshal(line, &name) == nil {
			r.index[name] = true
		}
	})
	return slices.Sorted(maps.Keys(r.index)), err
}

// Run stores what is added until ctx ends, and then tries once more.
func (r *Records) Run(ctx context.Context) {
	tick := time.NewTicker(retryInterval)
	defer tick.Stop()
	for failing := false; ctx.Err() == nil; {
		var waiting []chan struct{}
		select {
		case done := <-r.wake:
			for waiting = append(waiting, done); len(r.wake) > 0; {
				waiting = append(waiting, <-r.wake)
			}
		case <-tick.C:
		case <-ctx.Done():
			continue
		}
		err := r.Flush(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			r.o.Log.Warn().Err(err).Msg("keeping sessions' costs in memory until they can be written")
		}
		failing = err != nil
		for _, done := range waiting {
			close(done)
		}
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopGrace)
	defer cancel()
	if err := r.Flush(ctx); err != nil {
		r.o.Log.Warn().Err(err).Msg("some sessions are missing from the cost report until their runs have ended")
	}
}

// Checked returns the time before which every run that ended has had its manifest added. It is zero if no host has said so.
func (r *Records) Checked(ctx context.Context) (until time.Time, _ error) {
	rows, err := r.o.Store.Rows(ctx, checkedTable)
	for _, row := range rows {
		var t time.Time
		if json.Unmarshal(row, &t) == nil && t.After(until) {
			until = t
		}
	}
	return until, err
}

// SetChecked moves that time on. It comes after a Flush.
func (r *Records) SetChecked(ctx context.Context, until time.Time) error {
	data, err := json.Marshal(until.UTC())
	if err != nil {
		return err
	}
	return supersede(ctx, r.o.Store, checkedTable, until.UnixMilli(), data)
}
