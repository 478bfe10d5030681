package runs

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/trellis-flow/trellis/internal/blob"
	"github.com/trellis-flow/trellis/internal/clip"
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
		files = "with the files " + p.when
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
	first := fmt.Sprintf("forked from task %s of run %s, %s, in %s", m.Origin.Task, m.Origin.Run, files, m.Workspace)
	for _, text := range append([]string{first}, p.warnings(ctx)...) {
		if err := s.o.Values.Log(ctx, m.ID, wire.LogEntry{Time: time.Now(), Source: wire.FromEngine, Text: text}); err != nil {
			return err
		}
	}
	return nil
}

// warnings names what a fork does that its maker may not expect.
func (p *forkPlan) warnings(ctx context.Context) (lines []string) {
	var anew []string
	for _, t := range p.fork.Tasks {
		if id := machine.TaskID(t.N); !t.Inherited && id != p.fork.Origin.Task {
			anew = append(anew, id)
		}
	}
	if len(anew) > 0 {
		lines = append(lines, "tasks of other branches that had not finished start anew: "+clip.List(anew))
	}
	if p.files == nil {
		return lines
	}
	repository, c := p.files.Repository, p.files.Before
	if base := checkpoint.Base(ctx, repository, c); base != c.Head {
		lines = append(lines, fmt.Sprintf("git has pruned the commit %.12s, which was checked out then, so the files lie on top of %.12s, and undo what that has added", c.Head, base))
	}
	if paths := checkpoint.LeftOut(ctx, repository, c); len(paths) > 0 {
		lines = append(lines, "the checkpoint has left out "+clip.List(paths))
	}
	return lines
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
