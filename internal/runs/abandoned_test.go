package runs

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"

	"github.com/trellis-flow/trellis/internal/blob"
	"github.com/trellis-flow/trellis/internal/costs"
	"github.com/trellis-flow/trellis/internal/events"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/testkit/temporaltest"
	"github.com/trellis-flow/trellis/internal/view"
	"github.com/trellis-flow/trellis/internal/workspace"
)

// unserved returns a Service whose runs no worker takes.
func unserved(tb testing.TB) *Service {
	env := temporaltest.New(tb)
	values := blob.Values{Store: blob.Dir(tb.TempDir())}
	return New(Options{
		Client: env.Dial(tb, client.Options{}), Temporal: view.Temporal{Namespace: env.Namespace},
		Values: values, Costs: costs.New(costs.Options{Store: values}), Worktrees: &workspace.Worktrees{Values: values, Sessions: workspace.Store(tb.TempDir())}, Catalog: everyWorkflow{}, Events: events.NewHub(),
	})
}

func TestADeletionThatWasCutShortAtItsLastStepFreesTheID(t *testing.T) {
	ctx, s := t.Context(), unserved(t)
	for id, finish := range map[string]func(){
		"removed": func() { require.True(t, missing(s.Delete(ctx, "removed"))) },
		"pruned": func() {
			require.Eventually(t, func() bool {
				require.NoError(t, (&pruning{Survey: &Survey{s: s}}).bookkeeping(ctx))
				found, err := s.o.Client.DescribeWorkflow(ctx, "pruned", "")
				return err != nil || found.WorkflowCloseTime != nil
			}, time.Minute, 50*time.Millisecond)
		},
	} {
		state := &machine.State{Format: machine.Format, Submission: machine.Submission{ID: id}}
		_, err := s.start(ctx, state, machine.Summary{ID: id})
		require.NoError(t, err)
		require.NoError(t, s.o.Client.TerminateWorkflow(ctx, id, "", "test"))
		e, err := s.claim(ctx, id)
		require.NoError(t, err)
		require.NoError(t, s.tombstones.add(ctx, tombstone{Run: id, Executions: []string{e.id, e.deletion}, At: time.Now()}))
		finish()
		_, err = s.start(ctx, state, machine.Summary{ID: id})
		require.NoError(t, err)
		_, err = s.locate(ctx, id)
		require.NoError(t, err, id)
	}
}

func TestAbandonedRunsAreToldFromOpenOnes(t *testing.T) {
	ctx, s := t.Context(), unserved(t)
	start := func(id string) {
		_, err := s.start(ctx, &machine.State{Format: machine.Format, Submission: machine.Submission{ID: id}}, machine.Summary{ID: id})
		require.NoError(t, err)
	}
	for _, id := range []string{"open", "terminated", "deleted", "reused"} {
		if start(id); id != "open" {
			require.NoError(t, s.o.Client.TerminateWorkflow(ctx, id, "", "test"))
		}
	}
	require.NoError(t, s.Delete(ctx, "deleted"))
	require.NoError(t, s.Delete(ctx, "reused"))
	start("reused")

	require.Eventually(t, func() bool { return s.Abandoned(time.Hour)(ctx, "terminated") }, 3*time.Minute, 50*time.Millisecond)
	abandoned := s.Abandoned(time.Hour)
	for id, want := range map[string]bool{"open": false, "deleted": true, "reused": false} {
		assert.Equal(t, want, abandoned(ctx, id), id)
	}
}
