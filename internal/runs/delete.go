package runs

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"sync"
	"time"

	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"

	"github.com/trellis-flow/trellis/internal/view"
)

// cancelGrace is how long a run that is being deleted has to stop its work before it is terminated.
const cancelGrace = 15 * time.Second

// Delete cancels a run if it is open, and deletes its histories and all that it stored.
// It needs nothing from the run itself, so it also rids the namespace of one that cannot be read.
func (s *Service) Delete(ctx context.Context, id string) error {
	e, err := s.locate(ctx, id)
	for err == nil && e.open() {
		if err = s.stop(ctx, e); err == nil || is[*serviceerror.NotFound](err) {
			e, err = s.locate(ctx, id)
		}
	}
	if err != nil {
		return err
	}
	executions := []string{e.id}
	for row, err := range s.rows(ctx, isRun+" AND WorkflowId = '"+id+"'", maxPage) {
		if err != nil {
			return err
		}
		if row.id != e.id && !row.started.After(e.started) {
			executions = append(executions, row.id)
		}
	}

	// From here on, a caller that goes away must not leave half a run.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	for _, execution := range executions {
		_, err := s.o.Client.WorkflowService().DeleteWorkflowExecution(ctx, &workflowservice.DeleteWorkflowExecutionRequest{
			Namespace: s.o.Temporal.Namespace, WorkflowExecution: &commonpb.WorkflowExecution{WorkflowId: id, RunId: execution},
		})
		if err != nil && !is[*serviceerror.NotFound](err) {
			return fmt.Errorf("deleting the history of run %s: %w", id, err)
		}
		s.finals.Remove(execution)
	}
	if s.o.Deleted != nil {
		if err := s.o.Deleted(ctx, s.present(ctx, e.summary, e.id)); err != nil {
			s.o.Log.Warn().Err(err).Str("run", id).Msg("cannot clean up after a deleted run")
		}
	}
	if err := s.o.Values.Delete(ctx, id); err != nil {
		return fmt.Errorf("deleting what run %s stored: %w", id, err)
	}
	s.o.Log.Info().Str("run", id).Msg("run deleted")
	return s.bury(ctx, grave{Run: id, Executions: executions, At: time.Now().UTC()})
}

func (s *Service) stop(ctx context.Context, e *execution) error {
	if err := s.o.Client.CancelWorkflow(ctx, e.run, e.id); err != nil {
		return err
	}
	grace, cancel := context.WithTimeout(ctx, cancelGrace)
	defer cancel()
	if err := s.awaitClose(grace, e); err == nil {
		return nil
	}
	return s.o.Client.TerminateWorkflow(ctx, e.run, e.id, "the run is being deleted")
}

// Temporal takes up to minutes to delete an execution. Until then a line in the
// blob store tells every host that it is gone. No run can have graveyard as its id.
const (
	graveyard   = ".deleted"
	graveStream = "runs"
	// graveLife is how long a host remembers a deleted execution.
	graveLife = 24 * time.Hour
)

type grave struct {
	Run        string    `json:"run"`
	Executions []string  `json:"executions"`
	At         time.Time `json:"at"`
}

// graves is what this host has read of the graveyard.
type graves struct {
	mu         sync.Mutex
	cursor     string
	read       time.Time
	executions map[string]time.Time
	// since is when this host started. Earlier deletions are no news.
	since time.Time
}

func (s *Service) bury(ctx context.Context, g grave) error {
	line, err := json.Marshal(g)
	if err != nil {
		return err
	}
	if err := s.o.Values.Append(ctx, graveyard, graveStream, line); err != nil {
		return fmt.Errorf("recording the deletion of run %s: %w", g.Run, err)
	}
	s.graves.mu.Lock()
	defer s.graves.mu.Unlock()
	return s.readGraves(ctx)
}

// buried reports whether an execution has been deleted, by this host or, half a second ago or more, by another.
func (s *Service) buried(ctx context.Context, execution string) bool {
	s.graves.mu.Lock()
	defer s.graves.mu.Unlock()
	if time.Since(s.graves.read) > 500*time.Millisecond {
		if err := s.readGraves(ctx); err != nil && ctx.Err() == nil {
			s.o.Log.Warn().Err(err).Msg("cannot read which runs were deleted")
		}
	}
	_, ok := s.graves.executions[execution]
	return ok
}

func (s *Service) readGraves(ctx context.Context) error {
	g := &s.graves
	g.read = time.Now()
	for {
		lines, err := s.o.Values.Read(ctx, graveyard, graveStream, g.cursor, maxPage)
		if err != nil || len(lines) == 0 {
			return err
		}
		maps.DeleteFunc(g.executions, func(_ string, at time.Time) bool { return time.Since(at) > graveLife })
		for _, line := range lines {
			g.cursor = line.Cursor
			var dead grave
			if json.Unmarshal(line.Data, &dead) != nil || time.Since(dead.At) > graveLife {
				continue
			}
			for _, execution := range dead.Executions {
				g.executions[execution] = dead.At
			}
			if dead.At.After(g.since) {
				s.o.Events.Publish(view.Event{Type: view.EventRun, RunID: dead.Run, Status: view.StatusDeleted})
			}
		}
	}
}
