package runs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/trellis-flow/trellis/internal/blob"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/view"
	"github.com/trellis-flow/trellis/internal/wire"
	"github.com/trellis-flow/trellis/internal/workspace"
	"github.com/trellis-flow/trellis/internal/workspace/git"
)

// giveWorktree moves a submission into a worktree of its own.
func (s *Service) giveWorktree(ctx context.Context, sub *machine.Submission) error {
	tree, err := s.o.Worktrees.Create(ctx, sub.ID, workspace.Start{Dir: sub.Workspace})
	if err != nil {
		return err
	}
	text := fmt.Sprintf("working in %s, on the branch %s, from commit %.12s", tree.Dir(), tree.Branch, tree.Base)
	if git.Dirty(ctx, sub.Workspace) {
		text += "; the uncommitted changes in " + sub.Workspace + " are not in it"
	}
	sub.Worktree, sub.Workspace, sub.Branch = tree.Path, tree.Dir(), tree.Branch
	// A chain would continue the sessions of a workbench that is in git, and they work in the person's checkout.
	sub.Fresh = sub.Fresh || workspace.HasWorkbench(sub.Workspace)
	if err := s.o.Values.Log(ctx, sub.ID, wire.LogEntry{Time: time.Now(), Source: wire.FromEngine, Text: text}); err != nil {
		s.o.Log.Warn().Err(err).Str("run", sub.ID).Msg("cannot write the work log")
	}
	return nil
}

// settleWorktrees removes what a request has made in vain, if starting its run has failed. One that timed out may start yet.
func (s *Service) settleWorktrees(ctx context.Context, id string, failure error) {
	if failure == nil || transient(failure) {
		return
	}
	e, err := s.locate(ctx, id)
	if missing(err) {
		s.abandon(ctx, id)
		return
	} else if err == nil {
		err = s.o.Worktrees.Settle(ctx, id, e.summary.Workspace)
	}
	if err != nil {
		s.o.Log.Warn().Err(err).Str("run", id).Msg("cannot remove a worktree that no run uses")
	}
}

// checkWorktree refuses to set work going in a run whose worktree has been removed.
func checkWorktree(e *execution) error {
	if top := workspace.Removed(e.summary.Workspace); top != "" && e.summary.Branch != "" {
		return view.Errorf(view.CodeConflict, "the worktree %s of run %s is gone; fork the run, or put the worktree back on the branch %s", top, e.run, e.summary.Branch)
	}
	return nil
}

// listedTree is a worktree with what Temporal knows of it.
type listedTree struct {
	*workspace.Tree
	// run is nil if it has been deleted.
	run *execution
}

func (t listedTree) view(o workspace.Obstacle) view.Worktree {
	return view.Worktree{Path: t.Path, Branch: t.Branch, RunID: t.Owner.Run, TaskID: t.Owner.Task, Holds: o.Holds, InUse: o.InUse, RunDeleted: t.run == nil, Created: t.Time}
}

// treesOf returns the worktrees of a run, or with no id all, in the order in which to remove them.
func (s *Service) treesOf(ctx context.Context, id string) []*workspace.Tree {
	trees, err := s.o.Worktrees.List(ctx, id)
	if err != nil {
		s.o.Log.Warn().Err(err).Str("run", id).Msg("cannot read every worktree")
	}
	return trees
}

// findTrees returns the worktrees of a run and its descendants, or with no id of all, that are at path if that is given.
func (s *Service) findTrees(ctx context.Context, id, path string) (found []listedTree, _ error) {
	trees := slices.DeleteFunc(s.treesOf(ctx, ""), func(t *workspace.Tree) bool {
		return id != "" && t.Owner.Run != id && !strings.HasPrefix(t.Owner.Run, machine.ChildMark) ||
			path != "" && t.Path != filepath.Clean(path) && !git.SameFile(t.Path, path) && !git.SameFile(t.Dir(), path)
	})
	var ids []string
	for _, t := range trees {
		ids = append(ids, t.Owner.Run)
	}
	ids = slices.Compact(slices.Sorted(slices.Values(ids)))
	runs, err := each(ctx, ids, s.locateIfAny)
	if err != nil {
		return nil, err
	}
	for _, t := range trees {
		listed, above := listedTree{Tree: t}, t.Ancestors
		if i, _ := slices.BinarySearch(ids, t.Owner.Run); runs[i] != nil && !t.Deleted {
			listed.run, above = runs[i], ancestors(runs[i].summary)
		}
		if id == "" || t.Owner.Run == id || slices.Contains(above, id) {
			found = append(found, listed)
		}
	}
	return found, nil
}

// locateIfAny returns nil for a run that does not exist.
func (s *Service) locateIfAny(ctx context.Context, id string) (*execution, error) {
	e, err := s.locate(ctx, id)
	if missing(err) {
		return nil, nil //nolint:nilnil // no run
	}
	return e, err
}

// users finds the runs that need a worktree.
type users struct {
	s    *Service
	open []*execution
}

func (s *Service) users(ctx context.Context) (users, error) {
	u := users{s: s}
	for row, err := range s.rows(ctx, isRun+" AND "+isOpen, maxPage) {
		if err != nil {
			return u, err
		}
		u.open = append(u.open, row)
	}
	return u, nil
}

// of says which run needs the worktree, or returns "".
func (u users) of(ctx context.Context, t listedTree) (string, error) {
	if t.run != nil && t.run.open() {
		return "run " + t.Owner.Run + " is open", nil
	}
	if t.run == nil && !t.Deleted && t.Owner.Task == "" && time.Since(t.Time) < startGrace {
		return "run " + t.Owner.Run + " may be about to start", nil
	}
	others := t.Visitors()
	if t.run != nil { // any of which may be about to merge it
		others = append(others, ancestors(t.run.summary)...)
	}
	for _, e := range u.open {
		if t.Contains(e.summary.Workspace) {
			others = append(others, e.run)
		}
	}
	for _, id := range others { // Temporal's lists lag
		if e, err := u.s.locateIfAny(ctx, id); err != nil {
			return "", err
		} else if e != nil && e.open() {
			return "run " + id + " is open", nil
		}
	}
	return "", nil
}

// startGrace is how long a worktree is left to a run that Temporal does not have yet.
const startGrace = time.Minute

// forkIn returns a fork of a run that works in place in one of its worktrees; or "".
func (s *Service) forkIn(ctx context.Context, id string, t *workspace.Tree) (string, error) {
	forks, err := blob.ReadJSON[string](ctx, s.o.Values, id, forksStream)
	for _, fork := range forks {
		if e, err := s.locateIfAny(ctx, fork); err != nil {
			return "", err
		} else if e != nil && t.Contains(e.summary.Workspace) {
			return fork, nil
		}
	}
	return "", err
}

// Worktrees lists the worktrees of a run and its descendants, or with no id all. The run may have been deleted.
func (s *Service) Worktrees(ctx context.Context, id string) (list view.WorktreeList, _ error) {
	found, u, err := s.selectTrees(ctx, id, "")
	if err != nil {
		return list, err
	}
	list.Worktrees, err = each(ctx, found, func(ctx context.Context, t listedTree) (view.Worktree, error) {
		user, err := u.of(ctx, t)
		o := t.Inspect(ctx)
		o.InUse = cmp.Or(user, o.InUse)
		return t.view(o), err
	})
	slices.SortFunc(list.Worktrees, func(a, b view.Worktree) int { return cmp.Compare(a.Path, b.Path) })
	return list, err
}

func (s *Service) selectTrees(ctx context.Context, id, path string) (found []listedTree, u users, err error) {
	if found, err = s.findTrees(ctx, id, path); err == nil && len(found) > 0 {
		u, err = s.users(ctx)
	}
	return found, u, err
}

// RemoveWorktrees removes worktrees and their branches. It keeps those that are in use and, unless forced, those that hold work.
func (s *Service) RemoveWorktrees(ctx context.Context, r view.WorktreeRemoval) (view.WorktreesRemoved, error) {
	result := view.WorktreesRemoved{Removed: []view.Worktree{}, Kept: []view.Worktree{}}
	if r.Path != "" && !filepath.IsAbs(r.Path) {
		return result, view.Errorf(view.CodeInvalid, "the path %q is not absolute; give it as `trellis worktrees` lists it", r.Path)
	}
	found, u, err := s.selectTrees(ctx, r.Run, r.Path)
	if err != nil {
		return result, err
	}
	if len(found) == 0 && r.Path != "" {
		return result, view.Errorf(view.CodeNotFound, "this host knows no worktree at %s; `trellis worktrees` lists those that it does", r.Path)
	} else if len(found) == 0 {
		_, err := s.locate(ctx, r.Run)
		return result, err
	}
	s.FreeReserve()
	for _, t := range found {
		user, err := u.of(ctx, t)
		if err != nil {
			return result, err
		}
		o := workspace.Obstacle{InUse: user}
		if user == "" {
			if o, err = t.Remove(ctx, r.Force); err != nil {
				return result, err
			}
		}
		if o == (workspace.Obstacle{}) {
			s.o.Log.Info().Str("run", t.Owner.Run).Str("worktree", t.Path).Bool("force", r.Force).Msg("worktree removed")
			result.Removed = append(result.Removed, t.view(o))
			continue
		}
		if o.Holds == "" {
			o.Holds = t.Inspect(ctx).Holds
		}
		result.Kept = append(result.Kept, t.view(o))
	}
	return result, nil
}

// losers is the part of a run that early joins have cancelled, whose sessions' worktrees go with it, merged or not.
type losers struct {
	all             bool
	tasks, children map[string]bool
	// at is when the last of them ended.
	at time.Time
}

// lastWrites is how long a cancelled agent may go on writing.
const lastWrites = 10 * time.Second

// include reports whether a worktree is a loser's, in which nobody has worked since.
func (l losers) include(t *workspace.Tree) bool {
	return t.Owner.Task != "" && (l.all || l.tasks[t.Owner.Task]) && !t.TouchedSince(l.at.Add(lastWrites))
}

// below returns the losers of a child, as far as its caller knows.
func (l losers) below(child string) losers { return losers{all: l.all || l.children[child], at: l.at} }

// losersOf finds none in a run that cannot be read.
func (s *Service) losersOf(ctx context.Context, id string) losers {
	lost := losers{tasks: map[string]bool{}, children: map[string]bool{}}
	ctx, cancel := context.WithTimeout(ctx, cancelGrace)
	defer cancel()
	state, err := s.wholeState(ctx, id)
	if err != nil {
		s.o.Log.Warn().Err(err).Str("run", id).Msg("cannot tell which branches of a deleted run were cancelled")
		return lost
	}
	for _, task := range machine.Losers(state.Tasks) {
		lost.tasks[task] = true
	}
	for _, t := range state.Tasks {
		if lost.tasks[machine.TaskID(t.N)] && t.Ended.After(lost.at) {
			lost.at = t.Ended
		}
		for _, child := range t.Children {
			lost.children[child] = lost.tasks[machine.TaskID(t.N)]
		}
	}
	return lost
}

// cleanUp removes those worktrees of a run that is being deleted that nobody needs, and marks the others. It fails nothing.
func (s *Service) cleanUp(ctx context.Context, e *execution, trees []*workspace.Tree, lost losers) {
	if len(trees) == 0 {
		return
	}
	u, failure := s.users(ctx)
	u.open = slices.DeleteFunc(u.open, func(open *execution) bool { return open.run == e.run })
	for _, t := range trees {
		if t.Deleted { // an earlier run of this id has left it
			continue
		}
		t.Deleted = true
		o, err := workspace.Obstacle{}, failure
		if err == nil {
			o.InUse, err = u.of(ctx, listedTree{Tree: t})
		}
		if err == nil && o.InUse == "" {
			o.InUse, err = s.forkIn(ctx, e.run, t)
		}
		if err == nil && o.InUse == "" {
			o, err = t.Remove(ctx, lost.include(t))
		}
		if err != nil || o != (workspace.Obstacle{}) {
			s.o.Log.Warn().Err(cmp.Or(err, t.MarkDeleted(ancestors(e.summary)))).Str("run", e.run).Str("worktree", t.Path).
				Str("holds", o.Holds).Str("in_use", o.InUse).Msg("keeping a worktree of a deleted run")
		}
	}
}

// markDeleted keeps the worktrees of a run that is gone from any later one of its id.
func markDeleted(trees []*workspace.Tree, ancestors []string) (err error) {
	for _, t := range trees {
		if !t.Deleted {
			err = errors.Join(err, t.MarkDeleted(ancestors))
		}
	}
	return err
}
