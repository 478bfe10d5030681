package session

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/trellis-flow/trellis/internal/blob"
	"github.com/trellis-flow/trellis/internal/wire"
	"github.com/trellis-flow/trellis/internal/workspace"
	"github.com/trellis-flow/trellis/internal/workspace/checkpoint"
	"github.com/trellis-flow/trellis/internal/workspace/git"
)

// A fork never goes on with a session, or in a worktree, that is not its own. It works on copies.

// copyTask stands for the task in the Owner of a fork's copy of an inherited worktree, whose Key is the original's branch.
const copyTask = "inherited"

// inheritance is what a job in a fork knows of the sessions before it.
type inheritance struct {
	places []wire.Place
	// origin is the session that the call was to resume or fork, if it is not the fork's own. resume says which.
	origin *wire.Place
	resume bool
	// rewinds says that only a copy as far as a message will do, though the call did not ask for that.
	rewinds bool
}

// inherit fits the request to a fork.
func (j *job) inherit(ctx context.Context) (err error) {
	id, in := cmp.Or(j.req.Resume, j.req.Fork), &j.inherited
	if j.Fork == nil || (id == "" && !filepath.IsAbs(j.req.Dir)) {
		return nil
	}
	if in.places, err = blob.ReadJSON[wire.Place](ctx, j.runner.opts.Values, j.Fork.Run, wire.PlacesStream); err != nil || id == "" {
		return err
	}
	place := wire.Place{SessionID: id, Inherited: true}
	for _, p := range in.places {
		if p.Key != j.Key && (p.SessionID == place.SessionID || (p.Replaces == place.SessionID && j.req.ForkAt == "")) {
			place = p
		}
	}
	switch in.resume = j.req.Resume != ""; {
	case !place.Inherited && in.resume:
		j.req.Resume = place.SessionID
	case !place.Inherited:
		j.req.Fork = place.SessionID
	default:
		j.chooseProfile(place.SessionID)
		info := j.readInfo(place.SessionID)
		if place.Key == "" { // it is from before places were recorded, or from another run
			place.Dir, place.Worktree = info.Dir, info.Worktree
		} else if j.req.ForkAt == "" && (place.Continued || (info.Key != "" && info.Key != place.Key)) {
			j.req.ForkAt, in.rewinds = place.MessageID, true
		}
		j.req.Resume, j.req.Fork, in.origin = "", place.SessionID, &place
	}
	return nil
}

// startAnew gives up copying an inherited session, and reports whether the call was to.
func (j *job) startAnew(ctx context.Context, why string) bool {
	if j.inherited.origin == nil || j.req.Fork == "" {
		return false
	}
	if j.progress.SessionID == "" {
		_ = j.logf(ctx, wire.FromEngine, "the session %s is the original's and cannot be copied, so the agent starts anew: %s", j.req.Fork, why)
	}
	j.req.Fork, j.req.ForkAt = "", ""
	return true
}

// inheritedWorkdir returns the directory that the request means in a fork. It sets j.tree instead for a session that goes on in a worktree.
func (j *job) inheritedWorkdir(ctx context.Context) (string, error) {
	dir, origin := j.req.Dir, j.inherited.origin
	follows := origin != nil && origin.Dir != "" && (dir == "" || (origin.Worktree != "" && j.req.Isolate))
	places := j.inherited.places
	if follows {
		dir, places = origin.Dir, append([]wire.Place{*origin}, places...)
	}
	for _, p := range slices.Backward(places) {
		rel, err := filepath.Rel(p.Worktree, dir)
		if !p.Inherited || p.Worktree == "" || err != nil || !filepath.IsLocal(rel) {
			continue
		}
		tree, err := j.copyWorktree(ctx, p)
		if err != nil {
			return "", fmt.Errorf("cannot copy the original's worktree %s: %w", p.Worktree, err)
		}
		if follows && origin.Worktree != "" && j.inherited.resume {
			j.tree = tree
		}
		return filepath.Join(tree.Path, rel), nil
	}
	if follows && isDir(j.Path(dir)) != nil {
		dir = ""
	}
	return j.Path(dir), nil
}

// copyWorktree returns the fork's one copy of a worktree, which begins as the original's was at the fork.
func (j *job) copyWorktree(ctx context.Context, p wire.Place) (*workspace.Tree, error) {
	if p.Branch == "" {
		tree, err := j.runner.worktrees().Open(ctx, p.Worktree)
		if err != nil {
			return nil, err
		}
		p.Repository, p.Branch = tree.Repository, tree.Branch
	}
	homes := []string{j.Fork.Workspace, filepath.Dir(p.Repository)}
	for _, other := range j.inherited.places {
		if other.Worktree == p.Worktree && other.Home != "" {
			homes = slices.Insert(homes, 0, j.Path(other.Home))
		}
	}
	for _, home := range homes {
		if repository, err := git.CommonDir(ctx, home); err == nil && git.SameFile(repository, p.Repository) {
			owner := workspace.Owner{Run: j.Fork.Run, Fork: j.Fork.Run, Task: copyTask, Key: p.Branch, From: git.Meaning(ctx, home, j.TaskRef, p.Branch)}
			return j.runner.opts.Worktrees.Acquire(ctx, home, owner, func(top string) error {
				if p.Files.Tree == "" || p.Files.Head != git.Resolve(ctx, top, "HEAD") {
					return nil
				}
				return checkpoint.Restore(ctx, p.Repository, p.Files, top)
			})
		}
	}
	return nil, fmt.Errorf("no checkout of %s is left", p.Repository)
}

// copyAround returns the fork's copy of a worktree in which dir lies, or nil.
func (j *job) copyAround(ctx context.Context, dir string) *workspace.Tree {
	if j.Fork == nil {
		return nil
	}
	trees, err := j.runner.opts.Worktrees.List(ctx, j.Fork.Run)
	j.warn(ctx, err)
	for _, t := range trees {
		if t.Owner.Task == copyTask && t.Contains(dir) {
			return t
		}
	}
	return nil
}

// notePlace records where a call has left its session, for a later fork and for the later calls of this one.
func (j *job) notePlace(ctx context.Context) {
	s := j.state
	if j.runner.opts.Worktrees == nil || j.progress.SessionID == "" {
		return
	}
	p := wire.Place{Run: j.Run, Task: j.Task, Key: j.Key, SessionID: j.progress.SessionID, MessageID: s.MessageID, Dir: s.Dir, Home: s.Home}
	if in := j.inherited; in.origin != nil && in.resume && !s.notReplied() {
		p.Replaces = in.origin.SessionID
	}
	ctx = context.WithoutCancel(ctx)
	if t := j.tree; t != nil {
		p.Worktree, p.Repository, p.Branch, p.Commit = t.Path, t.Repository, t.Branch, cmp.Or(s.Commit, git.Resolve(ctx, t.Path, "HEAD"))
	}
	if t := j.copyAround(ctx, s.Dir); t != nil { // a body may merge it by the name that it had in the original
		p.Copy, p.CopyOf, p.Commit = t.Path, t.Owner.Key, git.Resolve(ctx, t.Path, "HEAD")
		j.warn(ctx, j.runner.opts.Worktrees.Pin(ctx, t.Owner.Run, t.Repository, p.CopyOf, p.Commit))
	}
	j.warn(ctx, blob.AppendJSON(ctx, j.runner.opts.Values, j.Run, wire.PlacesStream, p))
	if j.Fork != nil && j.Fork.Run != j.Run {
		j.warn(ctx, blob.AppendJSON(ctx, j.runner.opts.Values, j.Fork.Run, wire.PlacesStream, p))
	}
}
