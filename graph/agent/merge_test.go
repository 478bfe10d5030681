package agent_test

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/graph/agent"
	"github.com/trellis-flow/trellis/graph/graphtest"
	"github.com/trellis-flow/trellis/internal/testkit/faketest"
)

func TestMerge(t *testing.T) {
	t.Parallel()
	repo := faketest.Repository(t, nil)
	for branch, file := range map[string]string{"a": "a", "b": "b", "c": "naïve name", "rival": "naïve name", "late": "mine"} {
		faketest.Git(t, repo, "checkout", "--quiet", "-b", branch, "main")
		require.NoError(t, os.WriteFile(filepath.Join(repo, file), []byte(branch), 0o600))
		faketest.Git(t, repo, "add", ".")
		faketest.Git(t, repo, "commit", "--message", branch)
	}
	faketest.Git(t, repo, "checkout", "--quiet", "main")

	var merges errgroup.Group
	for _, branch := range []string{"a", "b", "c"} {
		merges.Go(func() error {
			_, err := agent.Merge(t.Context(), repo, branch)
			return err
		})
	}
	require.NoError(t, merges.Wait())
	require.Equal(t, "a\nb\nc\nmain", faketest.Git(t, repo, "branch", "--merged=HEAD", "--format=%(refname:short)"))
	head := faketest.Git(t, repo, "rev-parse", "HEAD")

	for branch, want := range map[string]agent.Merged{"a": {Commit: head}, "rival": {Conflicts: []string{"naïve name"}}} {
		merged, err := agent.Merge(t.Context(), repo, branch)
		require.NoError(t, err)
		require.Equal(t, want, merged)
		require.Empty(t, faketest.Git(t, repo, "status", "--porcelain"))
	}

	require.NoError(t, os.WriteFile(filepath.Join(repo, "mine"), []byte("uncommitted"), 0o600))
	for _, branch := range []string{"late", "--abort", ""} {
		_, err := agent.Merge(t.Context(), repo, branch)
		require.Error(t, err, branch)
	}
	mine, err := os.ReadFile(filepath.Join(repo, "mine"))
	require.NoError(t, err)
	require.Equal(t, "uncommitted", string(mine))
	require.Equal(t, head, faketest.Git(t, repo, "rev-parse", "HEAD"))
}

func TestAMergeInOnceKeepsItsOutcome(t *testing.T) {
	t.Parallel()
	repo := faketest.Repository(t, nil)
	faketest.Git(t, repo, "branch", "a")
	wf := graph.New("merge", graph.Node(func(ctx context.Context) error {
		merged, err := graph.Once(ctx, "merge", func(ctx context.Context) (agent.Merged, error) { return agent.Merge(ctx, "", "a") })
		if err == nil {
			_, err = agent.Run(ctx, agent.Spec{}, "Review "+merged.Commit)
		}
		return err
	}, graph.Name("merge"), graph.Start()))
	moved := 0
	r := graphtest.Run(t, wf, nil, graphtest.Workspace(repo), graphtest.Crashes(), graphtest.Agents(func(graphtest.Session) graphtest.Reply {
		if moved++; moved == 1 {
			faketest.Git(t, repo, "commit", "--allow-empty", "--message", "HEAD moves on")
		}
		return graphtest.Reply{}
	}))
	require.NoError(t, r.Err)
	require.Len(t, r.Sessions, 1)
}

func TestAMergeThatIsRefusedPaysForNoSecondSession(t *testing.T) {
	t.Parallel()
	wf := graph.New("merge", graph.Node(func(ctx context.Context) error {
		_, err := agent.Run(ctx, agent.Spec{}, "Work")
		if err == nil {
			_, err = agent.Merge(ctx, "", "deleted")
		}
		return err
	}, graph.Name("merge"), graph.Start()))
	r := graphtest.Run(t, wf, nil, graphtest.Workspace(faketest.Repository(t, nil)),
		graphtest.Agents(func(graphtest.Session) graphtest.Reply { return graphtest.Reply{} }))
	require.ErrorContains(t, r.Err, "merging deleted")
	require.Len(t, r.Sessions, 1)
}
