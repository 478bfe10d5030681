package runs

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"

	"github.com/trellis-flow/trellis/internal/blob"
	"github.com/trellis-flow/trellis/internal/clock"
	"github.com/trellis-flow/trellis/internal/view"
	"github.com/trellis-flow/trellis/internal/wire"
)

// Leftovers are what a run has stored and Temporal no longer has the run for, as after its retention.

const (
	// leftoverAge is how long what is stored may be that of a run which has yet to start. No retention is shorter.
	leftoverAge = time.Hour
	// A workflow that never runs is the lock on a run's leftovers. clearTimeout frees that of a host that died.
	clearWorkflow = "trellis.Clearing"
	clearPrefix   = "trellis-clearing:"
	clearTimeout  = time.Minute
)

// runStream holds for the streams of a run. A folder with any other is not taken for a run's.
var runStream = regexp.MustCompile(`^(log|forks|sessions|checkpoints|worktrees|transcript-.+)$`)

// clearLeftovers comes before anything is stored for a new run whose id another may have had.
func (s *Service) clearLeftovers(ctx context.Context, id string) error {
	if left, err := s.hasLeftovers(ctx, id, time.Now()); err != nil || !left {
		return err
	}
	if other, err := s.otherNamespace(ctx); err != nil || other != "" {
		return err
	}
	if err := s.deleteLeftovers(ctx, id, time.Now(), nil); err != nil {
		return fmt.Errorf("deleting what is left of an earlier run %s: %w", id, err)
	}
	return nil
}

// hasLeftovers reports whether a run has some, all written before a time.
func (s *Service) hasLeftovers(ctx context.Context, id string, before time.Time) (bool, error) {
	items, err := s.o.Values.List(ctx, id)
	if err != nil || len(items) == 0 {
		return false, err
	}
	started, old := false, true
	for _, item := range items {
		if item.Written.After(before) || !item.Blob && (!item.Stream || !runStream.MatchString(item.Name)) {
			return false, nil
		}
		started, old = started || strings.HasPrefix(item.Name, wire.TranscriptStream("")), old && time.Since(item.Written) > leftoverAge
	}
	if !started && !old {
		if started, err = s.hasTaskLines(ctx, id); !started {
			return false, err
		}
	}
	// This comes last, since a run that had started by then is one that Temporal knows now.
	found, err := s.o.Client.DescribeWorkflow(ctx, id, "")
	if is[*serviceerror.NotFound](err) {
		return true, nil
	}
	return err == nil && s.tombstones.hasNow(ctx, found.WorkflowExecution.RunID), err
}

func (s *Service) hasTaskLines(ctx context.Context, id string) (bool, error) {
	lines, err := blob.ReadJSON[wire.LogEntry](ctx, s.o.Values, id, wire.LogStream)
	return slices.ContainsFunc(lines, func(e wire.LogEntry) bool { return e.Task != "" }), err
}

// otherNamespace returns the blob by which another namespace has claimed the store, whose runs would look like leftovers; or "".
func (s *Service) otherNamespace(ctx context.Context) (string, error) {
	items, err := s.o.Values.List(ctx, blob.IdentityDir)
	for _, item := range items {
		if item.Blob && item.Name != s.o.StoreID && !strings.HasPrefix(item.Name, ".") {
			return item.Name, err
		}
	}
	return "", err
}

// deleteLeftovers looks again once it has the lock, since another host may have deleted them and started a run.
// Their worktrees are only marked, as those of a deleted run.
func (s *Service) deleteLeftovers(ctx context.Context, id string, before time.Time, p *pruning) error {
	unlock, err := s.lockLeftovers(ctx, id)
	if err != nil {
		return err
	}
	defer unlock()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), clearTimeout-10*time.Second)
	defer cancel()
	if left, err := s.hasLeftovers(ctx, id, before); err != nil || !left {
		return err
	}
	if p == nil { // which takes them for runs of their own
		if err := s.deleteOrphans(ctx, id); err != nil {
			return err
		}
	}
	if err := markDeleted(s.treesOf(ctx, id), nil); err != nil {
		return err
	}
	if err := s.deleteStored(ctx, id, p); err != nil {
		return err
	}
	s.o.Log.Info().Str("run", id).Str("by", actor(ctx)).Msg("deleted what was left of a run that Temporal had dropped")
	return nil
}

// deleteOrphans deletes the children that have outlived a run, and whose outputs a new run of its id would take for its own.
func (s *Service) deleteOrphans(ctx context.Context, id string) error {
	children, err := s.listChildren(ctx, id, isRun)
	for _, child := range slices.Compact(slices.Sorted(slices.Values(children))) {
		e, err := s.locateIfAny(ctx, child)
		if e != nil && e.open() {
			return view.Errorf(view.CodeConflict, "an earlier run had the id %s, and its child %s is still open; choose a different id, or delete that child", id, child)
		} else if e != nil {
			err = s.delete(ctx, child, losers{}, nil)
		}
		if err != nil {
			return err
		}
	}
	return err
}

func (s *Service) lockLeftovers(ctx context.Context, id string) (unlock func(), _ error) {
	for {
		lock, err := s.o.Client.ExecuteWorkflow(ctx, client.StartWorkflowOptions{
			ID: clearPrefix + id, TaskQueue: claimQueue, WorkflowExecutionTimeout: clearTimeout, WorkflowExecutionErrorWhenAlreadyStarted: true,
		}, clearWorkflow)
		if err == nil {
			return func() {
				ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
				defer cancel()
				_ = s.discard(ctx, lock.GetID(), lock.GetRunID()) // or else it times out
			}, nil
		}
		if !is[*serviceerror.WorkflowExecutionAlreadyStarted](err) || clock.Sleep(ctx, 10*retryDelay) != nil {
			return nil, errors.Join(err, ctx.Err())
		}
	}
}
