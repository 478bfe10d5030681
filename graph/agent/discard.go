package agent

import (
	"context"
	"errors"
	"fmt"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/internal/flow"
	"github.com/trellis-flow/trellis/internal/wire"
	"github.com/trellis-flow/trellis/internal/workspace/git"
)

// Discard removes the worktree and the branch of an isolated session, whether or not
// its work was merged or even committed. It waits for a session that is at work there.
// It is a durable call that is safe to repeat, and its errors are [graph.NonRetryable].
//
// Until the run is deleted, [Merge] and [From] in it still take the branch's name for its last commit,
// so a body that starts again can merge again. In a fork, a result that was carried over is left alone.
func Discard(ctx context.Context, res Result) error {
	if res.Branch == "" {
		return graph.NonRetryable(errors.New("agent.Discard: the result has no branch; only a session with Isolate has one"))
	}
	return flow.Ensure(ctx, "agent.Discard", res.Branch+" "+res.SessionID, func() error {
		left, err := git.Discard(ctx, flow.Task(ctx), res.Dir, res.Branch, res.Commit)
		if err != nil {
			return final(ctx, fmt.Errorf("discarding %s: %w", res.Branch, err))
		}
		if left != "" {
			flow.Log(ctx, wire.FromEngine, fmt.Sprintf("%s is not discarded: %s", res.Branch, left))
		}
		return nil
	})
}

// final keeps a failure of git from paying for a node's sessions again.
func final(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return err
	}
	return graph.NonRetryable(err)
}
