package runs

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"time"

	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"

	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/protocol"
	"github.com/trellis-flow/trellis/internal/view"
)

// cancelGrace is how long a run that is being deleted has to stop its work before it is terminated.
const cancelGrace = 15 * time.Second

// FreeReserve makes room on a full disk, without which Temporal may not even read the run that is to be deleted.
func (s *Service) FreeReserve() {
	if s.o.FreeReserve != nil {
		s.o.FreeReserve()
	}
}

// Delete cancels a run by force if it is open, and deletes its histories, all that it stored, and its descendants.
// It needs nothing from the run itself, so it also rids the namespace of one that cannot be read.
func (s *Service) Delete(ctx context.Context, id string) error {
	s.FreeReserve()
	if e, err := s.locate(ctx, id); err == nil && e.summary.Parent != nil {
		if _, err := s.locate(ctx, e.summary.Parent.Run()); err == nil {
			return view.Errorf(view.CodeConflict, "run %s is a child, and is deleted only with run %s, which may need its output", id, e.summary.Parent.Ancestors[0])
		} else if !missing(err) {
			return err
		}
	}
	return s.delete(ctx, id, losers{}, nil)
}

// deleteChildren takes them from the run's state, which does not lag, and from Temporal's lists, which need no blob.
func (s *Service) deleteChildren(ctx context.Context, e *execution, lost losers, p *pruning) error {
	if e.summary.Children == 0 && !e.terminated() {
		return nil
	}
	children, err := s.listChildren(ctx, e.run, isRun)
	if err != nil {
		return err
	}
	if e.summary.Children > 0 {
		if f, err := s.final(ctx, e); err == nil {
			children = slices.AppendSeq(children, maps.Keys(f.Children))
		}
	}
	slices.Sort(children)
	_, err = each(ctx, slices.Compact(children), func(ctx context.Context, child string) (none struct{}, err error) {
		if err = s.delete(ctx, child, lost.below(child), p); missing(err) {
			err = nil
		}
		return none, err
	})
	return err
}

// delete is told by lost.all whether the run was called from a branch that an early join cancelled.
// As a part of p, unless that is nil, it leaves the worktrees and the space of checkpoints to that.
func (s *Service) delete(ctx context.Context, id string, lost losers, p *pruning) error {
	e, err := s.claim(ctx, id)
	if err != nil {
		return err
	}
	trees := s.treesOf(ctx, id)
	if p == nil && !lost.all && (len(trees) > 0 || e.summary.Children > 0) {
		lost = s.losersOf(ctx, id)
	}
	if err := s.deleteChildren(ctx, e, lost, p); err != nil {
		return err
	}
	if p == nil {
		s.cleanUp(ctx, e, trees, lost)
	} else if err := markDeleted(trees, ancestors(e.summary)); err != nil {
		return err
	}
	s.keepCosts(ctx, e)
	// From here on, a caller that goes away must not leave half a run.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	rows, err := s.executionsOf(ctx, e, p)
	if err != nil {
		return err
	}
	executions := []string{e.id}
	for _, row := range rows {
		if row.id != e.id && !row.started.After(e.started) {
			if executions = append(executions, row.id); row.terminated() && !s.tombstones.has(ctx, row.id) { // as by a reset
				s.keepCosts(ctx, row)
			}
		}
	}
	unstored := s.o.Costs.Flush(ctx)

	// The histories go last, since only a run that is still found can be deleted again.
	if err := s.deleteStored(ctx, id, p); err != nil {
		return err
	}
	if unstored != nil { // a store that was full has room now
		if err := s.o.Costs.Flush(ctx); err != nil {
			return fmt.Errorf("recording what run %s cost: %w", id, err)
		}
	}
	for _, execution := range executions {
		if err := s.deleteHistory(ctx, id, execution); err != nil {
			return err
		}
		s.finalCache.Remove(execution)
	}
	s.o.Log.Info().Str("run", id).Str("by", actor(ctx)).Msg("run deleted")
	return s.release(ctx, e, executions...)
}

// executionsOf spares pruning a list for each run, since Temporal allows only a few a second.
func (s *Service) executionsOf(ctx context.Context, e *execution, p *pruning) (rows []*execution, _ error) {
	if p != nil && p.executions[e.run] != nil && p.taken.Sub(e.closed) > visibilityLag {
		return p.executions[e.run], nil
	}
	for row, err := range s.rows(ctx, isRun+" AND WorkflowId = '"+e.run+"'", maxPage) {
		if err != nil {
			return nil, err
		}
		rows = append(rows, row)
	}
	return rows, nil
}

// deleteStored deletes a run's checkpoints, pins and blobs.
func (s *Service) deleteStored(ctx context.Context, id string, p *pruning) error {
	var err error
	if p == nil {
		err = s.o.Checkpoints.Delete(ctx, id)
	} else {
		err = s.o.Checkpoints.Release(ctx, id, func(repository string) error {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.repositories[repository] = true
			return nil
		})
	}
	if err != nil {
		s.o.Log.Warn().Err(err).Str("run", id).Msg("cannot delete the checkpoints of a deleted run")
	}
	if err := s.o.Worktrees.Unpin(ctx, id); err != nil {
		s.o.Log.Warn().Err(err).Str("run", id).Msg("cannot delete the pins of a deleted run")
	}
	if err := s.o.Values.Delete(ctx, id); err != nil {
		return fmt.Errorf("deleting what run %s stored: %w", id, err)
	}
	return nil
}

func (s *Service) deleteHistory(ctx context.Context, id, execution string) error {
	_, err := s.o.Client.WorkflowService().DeleteWorkflowExecution(ctx, &workflowservice.DeleteWorkflowExecutionRequest{
		Namespace: s.o.Temporal.Namespace, WorkflowExecution: &commonpb.WorkflowExecution{WorkflowId: id, RunId: execution},
	})
	if err != nil && !is[*serviceerror.NotFound](err) {
		return fmt.Errorf("deleting the history of run %s: %w", id, err)
	}
	return nil
}

// discard deletes an execution that may be open, whose id is free as soon as this returns.
func (s *Service) discard(ctx context.Context, id, execution string) error {
	if err := s.o.Client.TerminateWorkflow(ctx, id, execution, "the run was deleted"); err != nil && !is[*serviceerror.NotFound](err) {
		return err
	}
	return s.deleteHistory(ctx, id, execution)
}

func (s *Service) stop(ctx context.Context, e *execution) error {
	force := protocol.Command{Command: machine.Command{Verb: machine.Cancel, Force: true, Nonce: rand.Text(), By: actor(ctx)}, Execution: e.id}
	if err := s.o.Client.SignalWorkflow(ctx, e.run, e.id, protocol.SignalCommand, force); err != nil {
		return err
	}
	grace, cancel := context.WithTimeout(ctx, cancelGrace)
	defer cancel()
	if err := s.awaitClose(grace, e); err == nil {
		return nil
	}
	return s.o.Client.TerminateWorkflow(ctx, e.run, e.id, "the run is being deleted")
}
