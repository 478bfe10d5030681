package graphtest_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/graph/agent"
	"github.com/trellis-flow/trellis/graph/graphtest"
	"github.com/trellis-flow/trellis/internal/testkit/faketest"
)

var isolated = agent.Spec{Isolate: true}

// writes has each agent write the file that its prompt names.
var writes = graphtest.Agents(func(s graphtest.Session) graphtest.Reply {
	return graphtest.Reply{}.Writing(map[string]string{s.Prompt: s.Prompt})
})

func body[T any](fn func(context.Context) (T, error)) *graph.Workflow {
	return graph.New("w", graph.Node(fn, graph.Name("only"), graph.Start(), graph.Retries(1)))
}

func TestABodyThatDiscardsCanStartAgain(t *testing.T) {
	seed := faketest.Repository(t, map[string]string{"seed": "seed"})
	r := graphtest.Run(t, body(func(ctx context.Context) (string, error) {
		first, err := agent.Run(ctx, isolated, "a")
		if err != nil {
			return "", err
		}
		again, err := agent.Run(ctx, isolated, "sub/b", agent.Resume(first.SessionID))
		if err != nil {
			return "", err
		}
		if _, err := agent.Merge(ctx, "", first.Branch); err != nil {
			return "", err
		}
		for _, res := range []agent.Result{first, first, again} {
			if err := agent.Discard(ctx, res); err != nil {
				return "", err
			}
		}
		all, err := agent.All(ctx,
			agent.Call{Prompt: "c", Options: []agent.Option{agent.From(first.Commit)}},
			agent.Call{Prompt: "d", Options: []agent.Option{agent.From(first.Branch)}})
		return all[0].Branch + " " + all[1].Commit, err
	}), nil, graphtest.Repository(), graphtest.Workspace(seed), graphtest.Crashes(), writes)

	var branch, commit string
	_, err := fmt.Sscan(graphtest.Output[string](t, r), &branch, &commit)
	require.NoError(t, err)
	list := func(rev string) string { return faketest.Git(t, r.Workspace, "ls-tree", "-r", "--name-only", rev) }
	require.Equal(t, "a\nseed\nsub/b", list("main"))
	require.Equal(t, "a\nc\nseed", list(branch))
	require.Equal(t, "a\nd\nseed\nsub/b", list(commit))
	require.NoDirExists(t, r.Sessions[0].Dir)
	require.NoFileExists(t, filepath.Join(seed, "a"))
}

func TestARepositoryIsSeededWithoutTheDataDirectory(t *testing.T) {
	seed := faketest.Repository(t, map[string]string{"seed": "seed"})
	require.NoError(t, os.Mkdir(filepath.Join(seed, ".trellis"), 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(seed, ".trellis", "token"), nil, 0o600))
	r := graphtest.Run(t, body(func(context.Context) (int, error) { return 0, nil }), nil, graphtest.Repository(), graphtest.Workspace(seed))
	require.FileExists(t, filepath.Join(r.Workspace, "seed"))
	require.NoDirExists(t, filepath.Join(r.Workspace, ".trellis"))
}

func TestARetryTakesOverAWorktree(t *testing.T) {
	r := graphtest.Run(t, body(func(ctx context.Context) (agent.Result, error) { return agent.Run(ctx, isolated, "work") }), nil, graphtest.Repository(),
		graphtest.Agent("work", graphtest.Reply{Error: "overloaded"}.Writing(map[string]string{"half": ""})), writes)
	require.Equal(t, "half\nwork", faketest.Git(t, r.Workspace, "ls-tree", "--name-only", graphtest.Output[agent.Result](t, r).Commit))
}

func TestFilesWithNoRepository(t *testing.T) {
	r := graphtest.Run(t, body(func(ctx context.Context) (agent.Result, error) { return agent.Run(ctx, agent.Spec{}, "note") }), nil, writes)
	text, err := os.ReadFile(filepath.Join(r.Workspace, "note"))
	require.NoError(t, errors.Join(r.Err, err))
	require.Equal(t, "note", string(text))
}

func TestMistakesWithWorktreesAreNotRetried(t *testing.T) {
	from := func(options ...agent.Option) func(context.Context) error {
		return func(ctx context.Context) error {
			_, err := agent.Run(ctx, agent.Spec{}, "a", options...)
			return err
		}
	}
	for want, call := range map[string]func(context.Context) error{
		`no branch or commit "nope"`: from(agent.From("nope")),
		"From was given no branch":   from(agent.From("")),
		"takes no From":              from(agent.From("main"), agent.Resume("s")),
		"the result has no branch":   func(ctx context.Context) error { return agent.Discard(ctx, agent.Result{}) },
	} {
		r := graphtest.Run(t, body(func(ctx context.Context) (int, error) { return 0, call(ctx) }), nil, graphtest.Repository(), writes)
		require.ErrorContains(t, r.Err, want)
		require.Equal(t, 1, r.Tasks[0].Attempts, want)
	}
}
