package runs

import (
	"cmp"
	"context"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"go.temporal.io/api/workflowservice/v1"
	"golang.org/x/sync/errgroup"

	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/protocol"
	"github.com/trellis-flow/trellis/internal/view"
)

// validName holds for the name of any workflow or pool, and for nothing that could end a quoted term.
var validName = regexp.MustCompile(`^[\pL\pM\pN_][\pL\pM\pN_.-]{0,199}$`)

const (
	isOpen = "ExecutionStatus = 'Running'"
	// isTerminated selects the executions that ended without their interpreter's knowing, and isCancelled all that read as cancelled.
	isTerminated = "ExecutionStatus = 'Terminated' OR ExecutionStatus = 'TimedOut'"
	isCancelled  = "ExecutionStatus = 'Canceled' OR " + isTerminated
)

// statusTerm selects the executions that read as status.
func statusTerm(status machine.RunStatus) (string, error) {
	term := "(" + isOpen + " AND " + protocol.AttrStatus.GetName() + " = '" + string(status) + "')"
	switch status {
	case machine.Queued, machine.Running, machine.Waiting, machine.Paused:
		return term, nil
	case machine.Completed:
		return term + " OR ExecutionStatus = 'Completed'", nil
	case machine.Failed:
		return term + " OR ExecutionStatus = 'Failed'", nil
	case machine.Cancelled:
		return term + " OR " + isCancelled, nil
	}
	return "", view.Errorf(view.CodeBadRequest,
		"unknown run status %q; use queued, running, waiting, paused, completed, failed or cancelled", status)
}

// searchTerms splits a search into words, except between double quotes.
func searchTerms(text string) (terms []string) {
	for i, part := range strings.Split(text, `"`) {
		if i%2 == 0 {
			terms = append(terms, strings.Fields(part)...)
		} else if part != "" {
			terms = append(terms, part)
		}
	}
	return terms
}

// newFilter lets into the visibility query only text of a known form. The rest is matched here.
func newFilter(q view.RunQuery) (filter, error) {
	words := searchTerms(strings.ToLower(q.Text))
	found := func(m machine.Summary) bool {
		text := strings.ToLower(m.ID + " " + m.Title + " " + m.Workflow)
		return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(text, word) })
	}
	roots := len(q.Status)+len(words) == 0 && q.Workflow+q.IDPrefix+q.Workspace+q.Parent == ""
	f := filter{sparse: len(words) > 0 || q.Workspace != "", prefix: q.IDPrefix, match: func(m machine.Summary) bool {
		return (len(q.Status) == 0 || slices.Contains(q.Status, m.Status)) && (q.Workflow == "" || m.Workflow == q.Workflow) &&
			(q.Workspace == "" || m.Workspace == filepath.Clean(q.Workspace)) && (q.Parent == "" || childOf(m, q.Parent)) && (!roots || m.Parent == nil) &&
			found(m)
	}}
	if roots {
		f.terms = append(f.terms, "WorkflowId NOT STARTS_WITH '"+machine.ChildMark+"'")
	} else if q.Parent != "" {
		f.terms, f.prefix = append(f.terms, childrenTerm(q.Parent)), cmp.Or(f.prefix, machine.ChildPrefix(q.Parent))
	}
	var states []string
	for _, status := range slices.Compact(slices.Sorted(slices.Values(q.Status))) {
		term, err := statusTerm(status)
		if err != nil {
			return f, err
		}
		states = append(states, term)
	}
	if len(states) > 0 {
		f.terms = append(f.terms, "("+strings.Join(states, " OR ")+")")
	}
	if validName.MatchString(q.Workflow) {
		f.terms = append(f.terms, protocol.AttrWorkflow.GetName()+" = '"+q.Workflow+"'")
	} else if q.Workflow != "" {
		f.sparse = true
	}
	if validID.MatchString(q.IDPrefix) {
		f.terms = append(f.terms, "WorkflowId STARTS_WITH '"+q.IDPrefix+"'")
	} else if q.IDPrefix != "" {
		f.sparse = true
	}
	return f, nil
}

// List returns a page of runs.
func (s *Service) List(ctx context.Context, q view.RunQuery) (view.RunList, error) {
	f, err := newFilter(q)
	if err != nil {
		return view.RunList{}, err
	}
	if q.ForkedFrom != "" {
		return s.listForks(ctx, q, f)
	}
	after, err := readToken[cursor](q.Token)
	if err != nil {
		return view.RunList{}, err
	}
	if q.Parent != "" {
		if _, err := s.locate(ctx, q.Parent); err != nil {
			return view.RunList{}, err
		}
	}
	found, next, err := s.scan(ctx, f, after, pageSize(q.Page, 50))
	if err != nil {
		return view.RunList{}, err
	}
	s.refreshSummaries(ctx, found)
	list := view.RunList{Runs: make([]view.Run, len(found))}
	for i, e := range found {
		list.Runs[i] = s.present(e.summary, e.id)
	}
	if next != (cursor{}) {
		list.NextPageToken = writeToken(next)
	}
	return list, nil
}

// CountOpen returns the number of runs in each state that is not an end, as Temporal's lists have them.
func (s *Service) CountOpen(ctx context.Context) (map[machine.RunStatus]int, error) {
	counts := map[machine.RunStatus]int{}
	for _, status := range []machine.RunStatus{machine.Queued, machine.Running, machine.Waiting, machine.Paused} {
		term, _ := statusTerm(status)
		found, err := s.o.Client.CountWorkflow(ctx, &workflowservice.CountWorkflowExecutionsRequest{Query: isRun + " AND " + term})
		if err != nil {
			return nil, err
		}
		counts[status] = int(found.GetCount())
	}
	return counts, nil
}

// refreshSummaries updates what the memo of a running run lacks: its nodes and its number
// of tasks. That is not worth holding up a list, so a slow run keeps its memo's.
func (s *Service) refreshSummaries(ctx context.Context, found []*execution) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	var g errgroup.Group
	g.SetLimit(maxConcurrent)
	for _, e := range found {
		if e.summary.Status != machine.Running {
			continue
		}
		g.Go(func() error {
			// A row does not say how long the history is, by which a reply is remembered.
			current, err := s.locate(ctx, e.run)
			if err != nil || current.id != e.id || !current.open() {
				return nil
			}
			if now, err := query[machine.Summary](ctx, s.backend, current, protocol.QuerySummary); err == nil && now.Status == machine.Running {
				e.summary = now
			}
			return nil
		})
	}
	_ = g.Wait()
}
