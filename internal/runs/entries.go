package runs

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"slices"

	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/protocol"
	"github.com/trellis-flow/trellis/internal/view"
	"github.com/trellis-flow/trellis/internal/wire"
)

// actor returns the name under which a run records what is done in ctx.
func actor(ctx context.Context) string { return cmp.Or(view.CallerOf(ctx).Name, wire.ByHost) }

// mayHave reports whether q is worth a query. The memo of a terminated run lacks the requests that its end has withdrawn.
func (e *execution) mayHave(q machine.EntryQuery) bool {
	return q.Reaches(e.summary.Entered) || e.terminated()
}

func (s *Service) listEntries(ctx context.Context, id string, q machine.EntryQuery) (machine.EntryList, error) {
	list, _, err := read(ctx, s, id, func(f *final) machine.EntryList { return f.ListEntries(q) }, protocol.QueryEntries, q)
	return list, err
}

// loadEntries returns those of a page that q selects.
func (s *Service) loadEntries(ctx context.Context, id string, p machine.EntryPage, q machine.EntryQuery) (entries []*machine.Entry, _ error) {
	raw, err := s.o.Values.Load(ctx, id, p.Entries)
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(raw, &entries); err != nil {
		return nil, fmt.Errorf("reading the archived entries of run %s: %w", id, err)
	}
	return slices.DeleteFunc(entries, func(e *machine.Entry) bool { return !q.Matches(e) }), nil
}

// entries yields those of a run that q selects, oldest first, and ends at an error. They are shared, so they are only read.
func (s *Service) entries(ctx context.Context, e *execution, q machine.EntryQuery) iter.Seq2[*machine.Entry, error] {
	return func(yield func(*machine.Entry, error) bool) {
		pass := func(entries []*machine.Entry, err error) bool {
			if err != nil {
				yield(nil, err)
				return false
			}
			return !slices.ContainsFunc(entries, func(entry *machine.Entry) bool {
				q.After = entry.Seq
				return !yield(entry, nil)
			})
		}
		for more := e.mayHave(q); more; {
			list, err := s.listEntries(ctx, e.run, q)
			for _, p := range list.Pages {
				if !pass(s.loadEntries(ctx, e.run, p, q)) {
					return
				}
			}
			more = pass(list.Entries, err) && list.More
		}
	}
}
