package runs

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"time"

	"go.temporal.io/api/serviceerror"

	"github.com/trellis-flow/trellis/internal/blob"
	"github.com/trellis-flow/trellis/internal/costs"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/protocol"
	"github.com/trellis-flow/trellis/internal/view"
)

// A job records its own cost, unless its host is lost, or stops while the store is away, or is of the first release.
// So the manifest of each run that has ended is added to the records too, and that of a run which is being deleted.

const (
	costCheckInterval = time.Minute
	// costCheckWait is how long a report waits for a check, and a deletion for a manifest.
	costCheckWait = 10 * time.Second
	// maxCostFailures ends a check, which so gets past a slow run, and does not try every run during an outage.
	maxCostFailures = 3
)

// Costs returns a cost report. It needs CheckCosts.
func (s *Service) Costs(ctx context.Context, asked view.CostQuery) (view.Costs, error) {
	q, err := costs.Parse(asked)
	if err != nil {
		return view.Costs{}, err
	}
	var warning string
	if err := s.awaitCostCheck(ctx); errors.Is(err, context.DeadlineExceeded) {
		warning = "some sessions may be missing, since the host has yet to read the manifests of all the runs that have ended; ask again later"
	} else if err != nil {
		warning = "some sessions may be missing: " + s.Explain(err).Message
	}
	report, err := s.o.Costs.Report(ctx, q)
	report.Warning = warning
	return report, err
}

func (s *Service) awaitCostCheck(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, costCheckWait)
	defer cancel()
	checked := make(chan error, 1)
	select {
	case s.costChecks <- checked:
	case <-ctx.Done():
	}
	select {
	case err := <-checked:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// CheckCosts adds the manifests of the runs that end to the cost records, until ctx ends. Hosts may repeat each other's work.
func (s *Service) CheckCosts(ctx context.Context) {
	done := map[string]bool{} // by execution
	for asker := chan<- error(nil); ; {
		err := s.checkCosts(ctx, done)
		if asker != nil {
			asker <- err
		} else if err != nil && ctx.Err() == nil {
			s.o.Log.Debug().Err(err).Msg("cannot check the cost records against the manifests")
		}
		select {
		case asker = <-s.costChecks:
		case <-time.After(costCheckInterval):
			asker = nil
		case <-ctx.Done():
			return
		}
	}
}

// checkCosts goes on from where any host has got to. The first check of all covers open runs too.
func (s *Service) checkCosts(ctx context.Context, done map[string]bool) error {
	until := time.Now().Add(-visibilityLag)
	since, err := s.o.Costs.Checked(ctx)
	if err != nil {
		return err
	}
	query := isRun + " AND ExecutionStatus != 'ContinuedAsNew'"
	if !since.IsZero() {
		query += " AND CloseTime > " + timeLiteral(since)
	}
	var failures []error
	listed := map[string]bool{}
	for row, err := range s.rows(ctx, query, maxPage) {
		if err != nil {
			return err
		}
		if row.summary.Spend == (machine.Spend{}) || s.tombstones.has(ctx, row.id) {
			continue
		}
		if listed[row.id] = true; done[row.id] {
			continue
		}
		if err := s.addCosts(ctx, row); transient(err) || errors.Is(err, blob.ErrFault) || ctx.Err() != nil {
			if failures = append(failures, cmp.Or(err, ctx.Err())); len(failures) == maxCostFailures {
				break
			}
			continue
		} else if err != nil && !s.tombstones.hasNow(ctx, row.id) {
			s.warnOfCosts(row, err)
		}
		done[row.id] = !row.open()
	}
	if len(failures) > 0 {
		return failures[0]
	}
	maps.DeleteFunc(done, func(execution string, _ bool) bool { return !listed[execution] })
	if err := s.o.Costs.Flush(ctx); err != nil || until.Sub(since) < costCheckInterval/2 {
		return err
	}
	return s.o.Costs.SetChecked(ctx, until)
}

// addCosts adds the manifest of one execution, which for one that a reset has replaced is not the run's.
func (s *Service) addCosts(ctx context.Context, e *execution) error {
	state, err := s.stateOf(ctx, e)
	if missing(err) || is[*serviceerror.NotFound](err) { // its retention is over
		return nil
	} else if err != nil {
		return err
	}
	add := func(tasks []*machine.Task) {
		for _, t := range tasks {
			for _, session := range ownSessions(t) {
				s.o.Costs.Add(costs.Call{
					Key: session.Key, Created: session.Created.UnixMilli(), Run: state.ID, RunCreated: state.Created.UnixMilli(),
					Workflow: state.Graph.Name, Agent: session.Agent, Person: state.Person(),
				}, session.Progress)
			}
		}
	}
	add(state.Tasks)
	for _, page := range state.Pages {
		if page.Sessions > 0 {
			tasks, unread := s.archived(ctx, e.run, page)
			add(tasks)
			err = errors.Join(err, unread)
		}
	}
	return err
}

// stateOf returns the state in which an execution closed, or for an open one the run's, with its gauges. It is only to be read.
func (s *Service) stateOf(ctx context.Context, e *execution) (_ *machine.State, err error) {
	if e.open() {
		state, current, err := read(ctx, s, e.run, func(f *final) *machine.State { return f.State }, protocol.QueryState)
		if err == nil && current.open() {
			s.updateSessions(ctx, current, state.Tasks)
		}
		return state, err
	}
	f, ok := s.finalCache.Peek(e.id)
	if !ok { // and it is not worth a place there
		if f, err = s.loadFinal(ctx, e); err != nil {
			return nil, err
		}
	}
	return f.State, nil
}

// keepCosts adds the manifest of an execution that is about to be deleted. One that cannot be read is deleted all the same.
func (s *Service) keepCosts(ctx context.Context, e *execution) {
	ctx, cancel := context.WithTimeout(ctx, costCheckWait)
	defer cancel()
	if e.summary.Spend == (machine.Spend{}) && len(s.gauges(ctx, e)) == 0 {
		return
	}
	if err := s.addCosts(ctx, e); err != nil {
		s.warnOfCosts(e, err)
	}
}

func (s *Service) warnOfCosts(e *execution, err error) {
	s.o.Log.Warn().Err(err).Str("run", e.run).Msg("cannot read a run's manifest, so the cost report may lack some of its sessions")
}
