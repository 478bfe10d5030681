package runs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"go.temporal.io/api/serviceerror"

	"github.com/trellis-flow/trellis/internal/blob"
	"github.com/trellis-flow/trellis/internal/view"
	"github.com/trellis-flow/trellis/internal/workspace"
)

// freeTimeout bounds freeing the space of checkpoints, which new ones wait for. The rest goes with the next deletion.
const freeTimeout = 2 * time.Minute

// pruning is one call of Prune. Each of its steps can be cut short, and is taken up by the next call.
type pruning struct {
	*Survey
	view.Prune
	// gone has the runs that it has deleted, and those whose leftovers it has.
	gone map[string]bool
	// other is as otherNamespace returns it.
	other string

	mu     sync.Mutex
	result *view.Pruned
	// repositories have checkpoints that nothing holds any more.
	repositories map[string]bool
}

// Prune deletes the runs that ended before result.Before, the leftovers from before then, and their worktrees. It adds to result,
// also what it could not delete, and takes those runs out of v. It fails if Temporal or the blob store is away.
func (v *Survey) Prune(ctx context.Context, asked view.Prune, result *view.Pruned) error {
	p := &pruning{Survey: v, Prune: asked, result: result, gone: map[string]bool{}, repositories: map[string]bool{}}
	var err error
	if p.other, err = v.s.otherNamespace(ctx); err != nil {
		return err
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), freeTimeout)
		defer cancel()
		for repository := range p.repositories {
			_ = p.note(v.s.o.Checkpoints.Free(ctx, repository), "checkpoints in "+repository)
		}
	}()
	for _, step := range []func(context.Context) error{p.runs, p.leftovers, p.worktrees, p.bookkeeping} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

// note keeps a failure that concerns one thing, and returns one that would meet all the others too.
func (p *pruning) note(err error, what string) error {
	if err == nil || transient(err) || errors.Is(err, blob.ErrFault) || errors.Is(err, context.Canceled) || is[*serviceerror.Canceled](err) {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.result.Problems = append(p.result.Problems, fmt.Sprintf("%s: %v", what, err))
	return nil
}

func (p *pruning) due(e *execution) bool { return !e.open() && e.closed.Before(p.result.Before) }

func (p *pruning) runs(ctx context.Context) error {
	families := slices.DeleteFunc(slices.Collect(maps.Values(p.families())), func(family []*execution) bool {
		return slices.ContainsFunc(family, func(e *execution) bool { return !p.due(e) })
	})
	slices.SortFunc(families, func(a, b []*execution) int { return a[0].closed.Compare(b[0].closed) })
	deleted, err := each(ctx, families, func(ctx context.Context, family []*execution) (bool, error) {
		deleted, err := p.family(ctx, family)
		return deleted, p.note(err, "run "+family[0].run)
	})
	for i, family := range families {
		if root := family[0]; deleted[i] {
			p.result.Runs = append(p.result.Runs, view.PrunedRun{
				ID: root.run, Workflow: root.summary.Workflow, Title: root.summary.Title, Ended: root.closed, Descendants: len(family) - 1,
			})
			for _, e := range family {
				p.gone[e.run] = true
				delete(p.last, e.run)
			}
		}
	}
	return err
}

// family deletes a run with its descendants, unless one of them has been reopened.
func (p *pruning) family(ctx context.Context, family []*execution) (deleted bool, err error) {
	var root *execution
	for _, listed := range slices.Backward(family) {
		if root, err = p.s.locateIfAny(ctx, listed.run); err != nil || root != nil && !p.due(root) {
			return false, err
		}
	}
	if root == nil {
		return false, nil
	}
	for _, id := range ancestors(root.summary) {
		if above, err := p.s.locateIfAny(ctx, id); err != nil || above != nil {
			return false, err
		}
	}
	if p.DryRun {
		return true, nil
	}
	if root.deletion == "" {
		if err := p.s.startClaim(ctx, root); err != nil && !is[*serviceerror.WorkflowExecutionAlreadyStarted](err) {
			return false, err
		}
		if root, err = p.s.locateIfAny(ctx, root.run); root == nil || root.deletion == "" {
			return false, err
		}
	}
	for _, e := range family { // the root's own deletion would miss those below a run that Temporal has dropped
		if above := ancestors(e.summary); e != family[0] && p.last[above[len(above)-1]] == nil {
			if err := p.s.delete(ctx, e.run, losers{}, p); err != nil && !missing(err) {
				return false, err
			}
		}
	}
	if err = p.s.delete(ctx, root.run, losers{}, p); missing(err) { // another host was quicker
		return false, nil
	}
	return err == nil, err
}

func (p *pruning) leftovers(ctx context.Context) error {
	names, err := p.s.o.Values.Names(ctx)
	if err != nil {
		return err
	}
	needed := p.descendants(names)
	names = slices.DeleteFunc(names, func(id string) bool { return !validID.MatchString(id) || p.executions[id] != nil || needed[id] })
	found, err := each(ctx, names, func(ctx context.Context, id string) (bool, error) {
		left, err := p.s.hasLeftovers(ctx, id, p.result.Before)
		if left && !p.DryRun && p.other == "" {
			err = p.s.deleteLeftovers(ctx, id, p.result.Before, p)
		}
		return left && err == nil, p.note(err, "what is left of run "+id)
	})
	if p.other != "" && slices.Contains(found, true) {
		return cmp.Or(err, p.note(fmt.Errorf("they are kept, since another namespace has used this blob store and they may be its runs; "+
			"if that namespace is gone for good, delete %s/%s from the store", blob.IdentityDir, p.other), "the files of runs that Temporal does not have"))
	}
	for i, id := range names {
		if found[i] {
			p.result.Leftovers, p.gone[id] = append(p.result.Leftovers, id), true
		}
	}
	return err
}

// worktrees removes those of runs that are gone, whether this call or an earlier one has deleted them.
func (p *pruning) worktrees(ctx context.Context) error {
	found, u, err := p.s.selectTrees(ctx, "", "")
	if err != nil {
		return err
	}
	var owners []string
	for _, t := range found {
		owners = append(owners, t.Owner.Run)
	}
	needed, workers := p.descendants(owners), p.workspaces()
	for _, t := range found {
		// The first release deleted a run without marking its worktrees.
		unmarked := t.run == nil && p.other == "" && !needed[t.Owner.Run] && time.Since(t.Time) > leftoverAge
		if !p.gone[t.Owner.Run] && (!t.Deleted && !unmarked || t.Time.After(p.result.Before)) {
			continue
		}
		t.run, t.Deleted = nil, true
		var o workspace.Obstacle
		if o.InUse, err = u.of(ctx, t); err != nil {
			return err
		}
		if resolved, _ := filepath.EvalSymlinks(t.Path); o.InUse == "" && workers[resolved] != "" {
			o.InUse = "run " + workers[resolved] + " has its workspace there"
		}
		for _, id := range t.Visitors() { // which may yet be retried
			if o.InUse == "" && p.last[id] != nil {
				o.InUse = "run " + id + " has had a session there"
			}
		}
		force := p.Force && !t.TouchedSince(p.result.Before)
		switch {
		case o.InUse != "":
		case !p.DryRun:
			o, err = t.Remove(ctx, force)
		case force:
			o.InUse = t.Inspect(ctx).InUse
		default:
			o = t.Inspect(ctx)
		}
		if err != nil {
			if err = p.note(err, "a worktree of run "+t.Owner.Run); err != nil {
				return err
			}
			continue
		}
		if o == (workspace.Obstacle{}) {
			p.removed[t.Path] = true
			if p.result.Worktrees.Removed = append(p.result.Worktrees.Removed, t.view(o)); !p.DryRun {
				p.s.o.Log.Info().Str("run", t.Owner.Run).Str("worktree", t.Path).Bool("force", force).Msg("worktree removed")
			}
			continue
		}
		if p.Force && o.Holds != "" {
			o.Holds += ", and has been worked in more recently than that"
		}
		p.result.Worktrees.Kept = append(p.result.Worktrees.Kept, t.view(o))
	}
	return nil
}

// workspaces returns, for each directory around the workspace of a run that stays, one such run.
func (p *pruning) workspaces() map[string]string {
	runs, seen := map[string]string{}, map[string]bool{}
	for id, e := range p.last {
		if seen[e.summary.Workspace] {
			continue
		}
		seen[e.summary.Workspace] = true
		for dir, err := filepath.EvalSymlinks(e.summary.Workspace); err == nil && runs[dir] == ""; dir = filepath.Dir(dir) {
			runs[dir] = id
		}
	}
	return runs
}

// bookkeeping finishes the deletions that were cut short after their runs had gone, and removes the tombstones that no host reads.
func (p *pruning) bookkeeping(ctx context.Context) error {
	if p.DryRun {
		return nil
	}
	left := "WorkflowType = '" + claimWorkflow + "' AND (" + isOpen + " OR StartTime < " + timeLiteral(time.Now().Add(-claimTimeout)) + ")"
	for row, err := range p.s.rows(ctx, left, maxPage) {
		if err != nil {
			return err
		}
		if e, err := p.s.locateIfAny(ctx, row.run); err != nil {
			return err
		} else if e != nil {
			continue
		}
		e, err := p.s.leftClaim(ctx, row.run)
		if err == nil {
			err = p.s.release(ctx, e, e.id)
		}
		if err != nil && !missing(err) {
			return err
		}
	}
	return p.s.tombstones.removeOld(ctx)
}

// DeleteClosed deletes the histories of the workflows of a type, other than runs, that closed before a time.
func (s *Service) DeleteClosed(ctx context.Context, workflowType string, before time.Time) error {
	for row, err := range s.rows(ctx, "WorkflowType = '"+workflowType+"' AND CloseTime < "+timeLiteral(before), maxPage) {
		if err == nil {
			err = s.deleteHistory(ctx, row.run, row.id)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
