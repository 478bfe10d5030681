package runs

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.temporal.io/api/serviceerror"

	"github.com/trellis-flow/trellis/internal/blob"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/protocol"
	"github.com/trellis-flow/trellis/internal/schema"
	"github.com/trellis-flow/trellis/internal/view"
)

// historyPoint is a point in an execution's history.
type historyPoint struct {
	execution string
	events    int64
}

// openRequests returns some of a run's requests, which are shared. A run that waits has
// usually left its worker's cache, so remembering them, if they are few, spares a replay.
func (s *Service) openRequests(ctx context.Context, e *execution, q machine.RequestQuery) ([]*machine.Request, error) {
	for e.open() {
		now := historyPoint{e.id, e.events}
		if requests, ok := s.requestCache.Get(now); ok {
			return q.Select(requests), nil
		}
		wanted, few := q, e.idle && e.summary.Requests <= 16
		if few {
			wanted = machine.RequestQuery{}
		}
		requests, err := query[[]*machine.Request](ctx, s.backend, e, protocol.QueryRequests, wanted)
		if err == nil && few {
			s.requestCache.Add(now, requests)
		}
		if !errors.Is(err, errClosed) {
			return q.Select(requests), err
		}
		if e, err = s.locate(ctx, e.run); err != nil {
			return nil, err
		}
	}
	return nil, nil
}

// requestCursor is a position among the requests of all runs: the last one read, and the cursor of its run.
type requestCursor struct {
	Cursor cursor       `json:"p"`
	Turn   machine.Turn `json:"q,omitzero"`
}

// Requests returns a page of requests.
func (s *Service) Requests(ctx context.Context, q view.RequestQuery) (view.RequestList, error) {
	if q.Closed {
		return s.closedRequests(ctx, q)
	}
	after, err := readToken[requestCursor](q.Token)
	if err != nil {
		return view.RequestList{}, err
	}
	size := pageSize(q.Page, 100)
	asking, next, err := s.asking(ctx, q.Run, after.Cursor, size)
	if err != nil {
		return view.RequestList{}, err
	}
	list := view.RequestList{Requests: []view.Request{}}
	var last requestCursor
	for batch := range slices.Chunk(asking, 2*maxConcurrent) {
		open, err := each(ctx, batch, func(ctx context.Context, e *execution) ([]*machine.Request, error) {
			page := machine.RequestQuery{Limit: size + 1}
			if e.run == after.Cursor.Run {
				page.After = after.Turn
			}
			requests, err := s.openRequests(ctx, e, page)
			if q.Run != e.run && (missing(err) || is[*serviceerror.QueryFailed](err) || is[*serviceerror.WorkflowNotReady](err)) {
				s.o.Log.Warn().Err(err).Str("run", e.run).Msg("a run's requests are left out of the list")
				return nil, nil
			}
			return requests, err
		})
		if err != nil {
			return view.RequestList{}, err
		}
		for i, e := range batch {
			for _, r := range open[i] {
				if len(list.Requests) == size {
					list.NextPageToken = writeToken(last)
					return list, nil
				}
				shown, err := s.presentRequest(ctx, e, *r)
				if q.Run != e.run && errors.Is(err, blob.ErrMissing) {
					s.o.Log.Warn().Err(err).Str("run", e.run).Str("request", r.ID).Msg("a request is left out of the list")
					continue
				} else if err != nil {
					return view.RequestList{}, err
				}
				list.Requests, last = append(list.Requests, shown), requestCursor{e.cursor(), r.Turn()}
			}
		}
	}
	if next != (cursor{}) {
		if last.Cursor != next {
			last = requestCursor{Cursor: next}
		}
		list.NextPageToken = writeToken(last)
	}
	return list, nil
}

// asking returns the run at a cursor and up to want runs with requests after it. A run that is named narrows them to itself and its descendants.
func (s *Service) asking(ctx context.Context, run string, after cursor, want int) ([]*execution, cursor, error) {
	if run != "" {
		if e, err := s.locate(ctx, run); err != nil || e.summary.Children == 0 {
			return []*execution{e}, cursor{}, err
		}
	}
	found, next, err := s.scan(ctx, filter{
		terms: []string{isOpen, protocol.AttrAsking.GetName() + " = true"}, sparse: run != "", also: run,
		match: func(m machine.Summary) bool {
			return m.Requests > 0 && (run == "" || m.ID == run || slices.Contains(ancestors(m), run))
		},
	}, after, want)
	if err != nil || after.Run == "" {
		return found, next, err
	}
	e, err := s.locate(ctx, after.Run)
	if missing(err) || err == nil && e.cursor() != after {
		return found, next, nil
	}
	return slices.Insert(found, 0, e), next, err
}

func (s *Service) presentRequest(ctx context.Context, e *execution, r machine.Request) (view.Request, error) {
	if err := s.o.Values.Expand(ctx, e.run, &r.Prompt, &r.Detail); err != nil {
		return view.Request{}, err
	}
	shown := view.Request{
		ID: r.ID, RunID: e.run, RunTitle: e.summary.Title, Workflow: e.summary.Workflow, TaskID: machine.TaskID(r.Task), Node: r.Node,
		Mode: r.Mode, Options: append([]string{}, r.Options...), Schema: r.Schema, Detail: r.Detail.JSON, Session: r.Session,
		Created: r.Created, Deadline: r.Deadline, Approvers: r.Approvers, CannotAnswer: cannotAnswer(ctx, &r),
	}
	if task, ok := r.ReviewTask(); ok {
		shown.Changes = &view.Changes{TaskID: task}
	}
	err := json.Unmarshal(r.Prompt.JSON, &shown.Prompt)
	return shown, err
}

// cannotAnswer says why the caller may not answer r, if that is so.
func cannotAnswer(ctx context.Context, r *machine.Request) string {
	switch c := view.CallerOf(ctx); {
	case c.Name == "":
	case !r.Approvers.Admit(c.Name):
		return fmt.Sprintf("Only %s may answer this.", r.Approvers)
	case !c.Role.Allows(view.RoleAnswerer):
		return fmt.Sprintf("Answering needs the role %s, and yours is %s.", view.RoleAnswerer, c.Role)
	}
	return ""
}

// request finds an open request. For one that may once have been open, its error has the code gone.
func (s *Service) request(ctx context.Context, id string, gone view.Code) (machine.Request, *execution, error) {
	run := machine.RunOfRequest(id)
	if !validID.MatchString(run) {
		return machine.Request{}, nil, view.Errorf(view.CodeNotFound, "there is no request %q; `trellis requests` lists the open ones", id)
	}
	var requests []*machine.Request
	e, err := s.locate(ctx, run)
	if err == nil {
		requests, err = s.openRequests(ctx, e, machine.RequestQuery{ID: id})
	}
	if len(requests) > 0 {
		return *requests[0], e, nil
	}
	if err == nil || missing(err) {
		err = s.errClosedRequest(ctx, gone, id)
	}
	return machine.Request{}, nil, err
}

// Request returns an open request.
func (s *Service) Request(ctx context.Context, id string) (view.Request, error) {
	r, e, err := s.request(ctx, id, view.CodeNotFound)
	if err != nil {
		return view.Request{}, err
	}
	return s.presentRequest(ctx, e, r)
}

// Answer returns once the run has recorded value as the answer to a request. Of several answers, one succeeds.
func (s *Service) Answer(ctx context.Context, id string, value json.RawMessage) (view.Answered, error) {
	r, e, err := s.request(ctx, id, view.CodeConflict)
	if err != nil {
		return view.Answered{}, err
	}
	by := actor(ctx)
	if !r.Approvers.Admit(by) { // as the run would say, but before anything is stored
		return view.Answered{}, refusal(r.RefuseAnswerer(by), view.CodeInvalidAnswer)
	}
	if value, err = s.compact("answer", value); err != nil {
		return view.Answered{}, err
	}
	value, found := schema.Accept(r.Schema, r.Shape, value)
	if len(found) > 0 {
		invalid := view.Errorf(view.CodeInvalidAnswer, "the answer does not fit, so the request is still open: %s", schema.Explain(found))
		invalid.Problems = problems(found)
		return view.Answered{}, invalid
	}
	stored, err := s.o.Values.Save(ctx, e.run, value)
	if err != nil {
		return view.Answered{}, err
	}
	answer := protocol.Answer{Request: id, Value: stored.JSON, Nonce: rand.Text(), By: by}
	if stored.Blob != "" {
		answer.Stored = stored
	}
	receipt, err := s.deliver(ctx, e, message{
		signal: protocol.SignalAnswer, body: func(*execution) any { return answer }, nonce: answer.Nonce,
		closed: func(*execution) error { return s.errClosedRequest(ctx, view.CodeConflict, id) },
	})
	if err != nil {
		return view.Answered{}, err
	}
	if receipt.Refusal == machine.Conflict {
		return view.Answered{}, s.errClosedRequest(ctx, view.CodeConflict, id)
	} else if err := refusal(receipt, view.CodeInvalidAnswer); err != nil {
		return view.Answered{}, err
	}
	s.o.Log.Info().Str("run", e.run).Str("request", id).Str("by", by).Msg("request answered")
	s.o.Events.Publish(view.Event{Type: view.EventRequest, RunID: e.run, RequestID: id, Status: view.StatusClosed, Ancestors: strings.Join(ancestors(e.summary), " ")})
	return view.Answered{ID: id, RunID: e.run}, nil
}
