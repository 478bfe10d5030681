package steps

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/graph/graphtest"
)

func TestARetryInheritsWhatTheFirstAttemptDid(t *testing.T) {
	dir := t.TempDir()
	// run has an attempt end in each of the sessions, and returns the one that each was to continue.
	run := func(sessions ...string) (inherited []string) {
		r := graphtest.Run(t, graph.New("flow", graph.Node(func(ctx context.Context) error {
			c, attempt := NewContext(ctx), graph.Task(ctx).Attempt
			last, err := lastSession(c, "work")
			inherited = append(inherited, last)
			if err = errors.Join(err, saveSession(c, "work", sessions[attempt-1])); attempt < len(sessions) {
				return errors.New("the step failed")
			}
			return err
		}, graph.Name("work"), graph.Start(), graph.Retries(2))), nil, graphtest.Workspace(dir))
		require.NoError(t, r.Err)
		return inherited
	}
	require.Equal(t, []string{"", ""}, run("dropped", "s"))
	require.Equal(t, []string{"s", "s", "s"}, run("s", "other", "latest"))
	require.Equal(t, []string{"latest"}, run("latest"))
}
