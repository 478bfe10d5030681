package apiclient

import (
	"context"
	"net/http"

	"github.com/trellis-flow/trellis/internal/view"
)

// Diff returns a page of what a run or a task has changed.
func (c *Client) Diff(ctx context.Context, run string, q view.DiffQuery) (view.Diff, error) {
	stat := ""
	if q.Stat {
		stat = "true"
	}
	return get[view.Diff](ctx, c, path("runs", run, "diff")+query(q.Page, "task", q.Task, "dir", q.Dir, "path", q.Path, "stat", stat))
}

// Fork starts a new run from the beginning of a task.
func (c *Client) Fork(ctx context.Context, run, task string, f view.Fork) (view.Run, error) {
	fork, _, err := c.ForkOrGet(ctx, run, task, f)
	return fork, err
}

// ForkOrGet is Fork, and also reports whether the run is new.
func (c *Client) ForkOrGet(ctx context.Context, run, task string, f view.Fork) (fork view.Run, created bool, _ error) {
	return c.startOrGet(ctx, path("runs", run, "tasks", task, "fork"), f)
}

// Worktrees lists the worktrees of a run and its descendants, or with no run all.
func (c *Client) Worktrees(ctx context.Context, run string) (view.WorktreeList, error) {
	return get[view.WorktreeList](ctx, c, "/worktrees"+query(view.Page{}, "run", run))
}

// RemoveWorktrees removes worktrees and their branches.
func (c *Client) RemoveWorktrees(ctx context.Context, r view.WorktreeRemoval) (view.WorktreesRemoved, error) {
	return call[view.WorktreesRemoved](ctx, c, http.MethodPost, "/worktrees/remove", r)
}

// Prune deletes old runs, and all that they have left.
func (c *Client) Prune(ctx context.Context, p view.Prune) (view.Pruned, error) {
	return call[view.Pruned](ctx, c, http.MethodPost, "/prune", p)
}
