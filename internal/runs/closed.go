package runs

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/protocol"
	"github.com/trellis-flow/trellis/internal/view"
	"github.com/trellis-flow/trellis/internal/wire"
)

// A page of closed requests also ends after closedBudget bytes of prompts and values, or after closedRuns runs.
const closedBudget, closedRuns = 4 << 20, 500

// closedCursor is a position in a tree of runs: the descendants that lead to one, and the last of its entries that was read.
type closedCursor struct {
	Path  []string `json:"p,omitempty"`
	After int64    `json:"a,omitempty"`
}

// closedWalk fills a page from a tree of runs, depth first. It is full once it has a token.
type closedWalk struct {
	*Service
	list              view.RequestList
	size, bytes, runs int
}

// closedRequests returns a page of a run's closed requests in the order in which they closed, and then of each child's.
func (s *Service) closedRequests(ctx context.Context, q view.RequestQuery) (view.RequestList, error) {
	if q.Run == "" {
		return view.RequestList{}, view.Errorf(view.CodeBadRequest, "closed requests are listed for one run; name it with run=ID")
	}
	from, err := readToken[closedCursor](q.Token)
	if err != nil {
		return view.RequestList{}, err
	}
	e, err := s.locate(ctx, q.Run)
	if err != nil {
		return view.RequestList{}, err
	}
	w := closedWalk{Service: s, list: view.RequestList{Requests: []view.Request{}}, size: pageSize(q.Page, 100)}
	err = w.visit(ctx, e, nil, from)
	return w.list, err
}

// visit reads the run at path and its descendants, from a cursor that is relative to it.
func (w *closedWalk) visit(ctx context.Context, e *execution, path []string, from closedCursor) error {
	if len(from.Path) == 0 {
		if err := w.collect(ctx, e, closedCursor{path, from.After}); err != nil {
			return err
		}
	}
	if w.list.NextPageToken != "" || (e.summary.Children == 0 && !e.terminated()) {
		return nil
	}
	children, _, err := read(ctx, w.Service, e.run, (*final).ChildIDs, protocol.QueryChildren)
	if err != nil {
		return err
	}
	for _, id := range children {
		var below closedCursor
		if len(from.Path) > 0 && id < from.Path[0] {
			continue
		} else if len(from.Path) > 0 && id == from.Path[0] {
			below = closedCursor{from.Path[1:], from.After}
		}
		child, err := w.locate(ctx, id)
		if err == nil {
			err = w.visit(ctx, child, append(slices.Clip(path), id), below)
		}
		if !missing(err) && (err != nil || w.list.NextPageToken != "") { // a child may have yet to start
			return err
		}
	}
	return nil
}

func (w *closedWalk) collect(ctx context.Context, e *execution, at closedCursor) error {
	if w.runs++; w.runs > closedRuns {
		w.list.NextPageToken = writeToken(at)
		return nil
	}
	for entry, err := range w.entries(ctx, e, machine.EntryQuery{After: at.After, Requests: true}) {
		if err != nil {
			return err
		}
		if len(w.list.Requests) == w.size || w.bytes > closedBudget {
			w.list.NextPageToken = writeToken(at)
			return nil
		}
		shown, err := w.presentRequest(ctx, e, *entry.Request)
		if err != nil {
			return err
		}
		if shown.Closed, err = w.presentClosed(ctx, e.run, entry); err != nil {
			return err
		}
		shown.CannotAnswer = ""
		w.list.Requests, at.After = append(w.list.Requests, shown), entry.Seq
		w.bytes += len(shown.Prompt) + len(shown.Detail) + len(shown.Value)
	}
	return nil
}

func (s *Service) presentClosed(ctx context.Context, id string, entry *machine.Entry) (view.Closed, error) {
	value, err := s.o.Values.Load(ctx, id, entry.Value)
	return view.Closed{Outcome: entry.Closure, ClosedAt: entry.Time(), By: entry.By, Value: value}, err
}

// closedEntry returns the entry of a request, or nil. It looks at the newest first, since a late answer is seldom very late.
func (s *Service) closedEntry(ctx context.Context, id string) (*machine.Entry, error) {
	run, q := machine.RunOfRequest(id), machine.EntryQuery{Request: id}
	list, err := s.listEntries(ctx, run, q)
	for i := len(list.Pages) - 1; i >= 0 && len(list.Entries) == 0 && err == nil; i-- {
		list.Entries, err = s.loadEntries(ctx, run, list.Pages[i], q)
	}
	if len(list.Entries) == 0 {
		return nil, err
	}
	return list.Entries[0], nil
}

// errClosedRequest refuses an answer, or the reading of a request that is not open, and says what became of that if it can.
func (s *Service) errClosedRequest(ctx context.Context, code view.Code, id string) error {
	refusal := view.Errorf(code, "request %s is not open: it was answered, timed out or ended with its task; `trellis requests` lists the open ones", id)
	entry, err := s.closedEntry(ctx, id)
	if entry == nil {
		if err != nil && !missing(err) {
			s.o.Log.Warn().Err(err).Str("request", id).Msg("cannot tell how a request has closed")
		}
		return refusal
	}
	run, at := machine.RunOfRequest(id), entry.Time().Format(time.DateTime)+" UTC"
	how := "it was withdrawn at " + at + ", as its task or its agent no longer waited"
	switch entry.Closure {
	case wire.Answered:
		how = fmt.Sprintf("%s answered it with %s at %s", entry.By, s.quote(ctx, run, entry.Value, 200), at)
	case wire.TimedOut:
		how = "it timed out at " + at
	case wire.Withdrawn:
	}
	refusal.Message = fmt.Sprintf("request %s is not open: %s", id, how)
	refusal.Closed, _ = s.presentClosed(ctx, run, entry) // the message says so if the value cannot be read
	return refusal
}
