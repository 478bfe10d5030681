package agent

import (
	"context"
	"errors"
	"fmt"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/internal/flow"
	"github.com/trellis-flow/trellis/internal/workspace/git"
)

// Merged is the outcome of a [Merge]. Exactly one of its fields is set.
type Merged struct {
	// Commit is HEAD after the merge.
	Commit string `json:"commit,omitempty"`
	// Conflicts lists the files that git could not merge. Nothing has changed.
	Conflicts []string `json:"conflicts,omitempty"`
}

// Merge merges a branch, such as a [Result]'s, into the one that is checked out
// in dir. That is relative to the run's workspace, so "" is the workspace
// itself. A conflict is no error. Merges into one repository take turns.
//
// Uncommitted, untracked and ignored files are never overwritten: if one is in
// the way, nothing changes. Errors are [graph.NonRetryable], since a retry would
// pay for the node's sessions again and meet the same files.
//
// The call is not recorded. A body that starts again merges whatever the branch
// holds by then, and may get another outcome. Put it inside [graph.Once] if a
// question or a session comes after it.
func Merge(ctx context.Context, dir, branch string) (Merged, error) {
	flow.NoteMerge(ctx)
	if branch == "" {
		return Merged{}, graph.NonRetryable(errors.New("agent.Merge: no branch was given; only a session with Isolate has one"))
	}
	task := flow.Task(ctx)
	dir = task.Path(dir)
	commit, conflicts, err := git.Merge(ctx, dir, git.Meaning(ctx, dir, task, branch))
	if err != nil {
		return Merged{}, final(ctx, fmt.Errorf("merging %s in %s: %w", branch, dir, err))
	}
	return Merged{commit, conflicts}, nil
}
