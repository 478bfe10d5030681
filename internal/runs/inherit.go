package runs

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/trellis-flow/trellis/internal/blob"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/view"
	"github.com/trellis-flow/trellis/internal/wire"
	"github.com/trellis-flow/trellis/internal/workspace"
	"github.com/trellis-flow/trellis/internal/workspace/checkpoint"
)

// furnish gives a fork its own copy of all that it needs, so that the original can be deleted.
func (s *Service) furnish(ctx context.Context, p *forkPlan) error {
	m := p.fork
	if err := s.Pools.restart(ctx, m.Pool); err != nil {
		return err
	}
	var changes []wire.Change
	if m.Change != nil {
		changes = append(changes, *m.Change)
	}
	if p.files != nil {
		if _, err := os.Stat(p.files.Repository); err != nil {
			return view.Errorf(view.CodeConflict, "this host cannot see the repository %s, which has the run's checkpoints; ask a host that can", p.files.Repository)
		}
		changes = append(changes, *p.files)
	}
	for _, t := range m.Tasks {
		changes = append(changes, t.Changes...)
	}
	if err := s.o.Checkpoints.Keep(ctx, m.ID, changes); err != nil {
		return fmt.Errorf("keeping the checkpoints of run %s: %w", m.Origin.Run, err)
	}
	files := "on the files as they are now"
	if p.files != nil {
		if err := s.forkWorktree(ctx, m, *p.files); err != nil {
			return err
		}
		if files = "with the files as they were when it began"; !p.exact {
			files = "with the files of the newest checkpoint before it, from " + p.files.Before.At.UTC().Format(time.DateTime) + " UTC"
		}
	}
	if err := s.keepPlaces(ctx, m.ID, p.places); err != nil {
		return err
	}
	if err := s.copyValues(ctx, m.Origin.Run, m.ID, m.Values()); err != nil {
		return err
	}
	if err := blob.AppendJSON(ctx, s.o.Values, m.Origin.Run, forksStream, m.ID); err != nil {
		return err
	}
	text := fmt.Sprintf("forked from task %s of run %s, %s, in %s", m.Origin.Task, m.Origin.Run, files, m.Workspace)
	return s.o.Values.Log(ctx, m.ID, wire.LogEntry{Time: time.Now(), Source: wire.FromEngine, Text: text})
}

func (s *Service) forkWorktree(ctx context.Context, m *machine.Machine, files wire.Change) error {
	tree, err := s.o.Worktrees.Create(ctx, m.ID, workspace.Start{
		Dir: m.Workspace, Repository: files.Repository, Prefix: files.Prefix, Commit: checkpoint.Base(ctx, files.Repository, files.Before), Files: files.Before.Tree,
		Fill: func(top string) error {
			if err := checkpoint.Restore(ctx, files.Repository, files.Before, top); err != nil {
				return err
			}
			return workspace.CopyWorkbench(m.Workspace, filepath.Join(top, files.Prefix))
		},
	})
	if err == nil {
		m.MoveTo(tree.Path, tree.Dir(), tree.Branch, files.Before)
	}
	return err
}

// copyValues makes values that refer to one run's blobs refer to another's, and keeps large new ones out of the state.
func (s *Service) copyValues(ctx context.Context, from, to string, values []*wire.Value) error {
	type reference struct {
		run, blob    string
		offset, size int64
	}
	const batchBytes = 8 << 20
	var batch []*wire.Value
	var size int
	flush := func() error {
		err := s.o.Values.Shrink(ctx, to, 0, batch...)
		batch, size = nil, 0
		return err
	}
	copied, same := map[reference]*wire.Value{}, map[*wire.Value]*wire.Value{}
	for _, v := range values {
		if v.Blob == "" && len(v.JSON) <= wire.InlineLimit {
			continue
		}
		if ref := (reference{v.Run, v.Blob, v.Offset, v.Size}); copied[ref] != nil {
			same[v] = copied[ref]
			continue
		} else if v.Blob != "" {
			copied[ref] = v
		}
		if err := s.o.Values.Expand(ctx, from, v); err != nil {
			return err
		}
		if batch, size = append(batch, v), size+len(v.JSON); size > batchBytes {
			if err := flush(); err != nil {
				return err
			}
		}
	}
	err := flush()
	for v, first := range same {
		*v = *first
	}
	return err
}

// inheritedPlaces returns the sessions of the tasks that a fork carries over, and of the children that those called.
func (s *Service) inheritedPlaces(ctx context.Context, m *machine.Machine, children map[string][]string) ([]wire.Place, error) {
	all, err := blob.ReadJSON[wire.Place](ctx, s.o.Values, m.Origin.Run, wire.PlacesStream)
	if err != nil {
		return nil, err
	}
	carried, called := map[string]bool{}, []string(nil)
	for _, t := range m.Tasks {
		if id := machine.TaskID(t.N); t.Inherited {
			carried[id], called = true, append(called, children[id]...)
		}
	}
	places, err := s.placesBelow(ctx, called)
	if err != nil {
		return nil, err
	}
	continued := map[string]bool{}
	for _, p := range all {
		if p.Inherited || (p.Run == m.Origin.Run && carried[p.Task]) {
			places = append(places, p)
		} else if p.Run == m.Origin.Run {
			continued[p.SessionID] = true
		}
	}
	for i := range places {
		places[i].Inherited, places[i].Continued = true, places[i].Continued || continued[places[i].SessionID]
	}
	return places, nil
}

// placesBelow returns the sessions of some runs and all their descendants.
func (s *Service) placesBelow(ctx context.Context, runs []string) ([]wire.Place, error) {
	found, err := each(ctx, runs, func(ctx context.Context, id string) ([]wire.Place, error) {
		own, err := blob.ReadJSON[wire.Place](ctx, s.o.Values, id, wire.PlacesStream)
		if err != nil {
			return nil, err
		}
		if e, err := s.locate(ctx, id); missing(err) || (err == nil && e.summary.Children == 0) {
			return own, nil
		}
		state, err := s.wholeState(ctx, id)
		if err != nil {
			return nil, err
		}
		below, err := s.placesBelow(ctx, slices.Sorted(maps.Keys(state.Children)))
		return append(below, own...), err
	})
	return slices.Concat(found...), err
}

// keepPlaces stores a fork's inherited sessions, and holds their branches where they then were.
func (s *Service) keepPlaces(ctx context.Context, id string, places []wire.Place) error {
	for _, p := range places {
		if _, err := os.Stat(p.Repository); p.Commit == "" || err != nil {
			continue // a repository that is gone has no branch to merge either
		}
		if err := s.o.Worktrees.Pin(ctx, id, p.Repository, p.Branch, p.Commit); err != nil {
			s.o.Log.Warn().Err(err).Str("run", id).Str("branch", p.Branch).Msg("a fork cannot keep a branch of its original")
		}
	}
	return blob.AppendJSON(ctx, s.o.Values, id, wire.PlacesStream, places...)
}
