package session

import (
	"context"
	"slices"

	"github.com/trellis-flow/trellis/internal/wire"
)

// beginChanges records the files before the agent first starts. The save that comes before a prompt makes that durable.
func (j *job) beginChanges(ctx context.Context) {
	recorder := j.runner.opts.Checkpoints
	record := recorder.Begin
	if j.Progress.SessionID != "" { // a checkpoint that is lacking now would pass for the beginning
		record = func(ctx context.Context, ref wire.TaskRef, name, _ string) *wire.Change {
			return recorder.Find(ctx, ref, name)
		}
	}
	own := record(ctx, j.TaskRef, j.Key, j.state.Dir)
	if j.noteChange(own); (own != nil && own.Workspace) || j.state.Dir == j.Workspace {
		return
	}
	// A fork from this task needs the workspace's files, wherever the session works.
	if aside := record(ctx, j.TaskRef, j.Key+"/workspace", j.Workspace); aside != nil {
		aside.Aside = true
		j.noteChange(aside)
	}
}

// endChanges records the files once the agent is gone. It comes before the session's end is saved,
// so a job that only reports that end takes the checkpoint of then, and not the files that others have changed since.
func (j *job) endChanges(ctx context.Context) *wire.Change {
	recorder := j.runner.opts.Checkpoints
	record := recorder.End
	if j.state.End != nil {
		record = recorder.Find
	}
	change := record(ctx, j.TaskRef, j.Key)
	j.noteChange(change)
	return change
}

// reportChange counts a session's changes in the run's log.
func (j *job) reportChange(ctx context.Context, change *wire.Change) {
	if change != nil {
		j.runner.opts.Checkpoints.Report(ctx, j.TaskRef, *change)
	}
}

func (j *job) noteChange(c *wire.Change) {
	if c == nil {
		return
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	// Progress that has been handed out shares the old slice.
	j.progress.Changes = append(slices.DeleteFunc(slices.Clone(j.progress.Changes), func(old wire.Change) bool { return old.Top == c.Top }), *c)
}
