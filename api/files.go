package api

import "github.com/trellis-flow/trellis/internal/view"

func (s *server) getDiff(c call, page view.Page) (view.Diff, error) {
	stat, err := c.flag("stat", false)
	if err != nil {
		return view.Diff{}, err
	}
	q := view.DiffQuery{Page: page, Task: c.QueryParam("task"), Dir: c.QueryParam("dir"), Path: c.QueryParam("path"), Stat: stat}
	return s.Runs.Diff(c.ctx(), c.path("id"), q)
}

func (s *server) fork(c call, in view.Fork) (view.Run, error) {
	return c.started(s.Runs.Fork(c.ctx(), c.path("id"), c.path("task"), in))
}

func (s *server) listWorktrees(c call, _ nothing) (view.WorktreeList, error) {
	return s.Runs.Worktrees(c.ctx(), c.QueryParam("run"))
}

func (s *server) removeWorktrees(c call, in view.WorktreeRemoval) (view.WorktreesRemoved, error) {
	if in.Run == "" && in.Path == "" {
		return view.WorktreesRemoved{}, errMissing("run and no path", `{"run": "k3x9"}`)
	}
	return s.Runs.RemoveWorktrees(c.ctx(), in)
}
