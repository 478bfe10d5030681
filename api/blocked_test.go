package api_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/internal/protocol"
	"github.com/trellis-flow/trellis/internal/view"
)

func TestEachChangeOfWhatIsBlockedGivesAnEvent(t *testing.T) {
	t.Parallel()
	begun := make(chan struct{}, 2)
	split := func(_ context.Context, to struct{ Hold graph.Edge[int] }) (graph.Route, error) {
		return graph.Each([]int{1, 2}, to.Hold), nil
	}
	hold := func(ctx context.Context, _ int) (int, error) {
		begun <- struct{}{}
		<-ctx.Done()
		return 0, ctx.Err()
	}
	h := newHost(t, "", graph.New("held", graph.Node(split, graph.Name("split"), graph.Start()), graph.Node(hold, graph.Name("hold"))))
	stream := h.listen("", "")
	id := h.submit("held", "null")
	<-begun
	<-begun
	temporal := h.temporal.Dial(t, client.Options{DataConverter: protocol.Converter()})
	pending := must(temporal.DescribeWorkflow(h.ctx, id, ""))(t).RawResponse.GetPendingActivities()
	require.Len(t, pending, 2)

	// The second and the third leave the run's own reason as it is.
	for i, step := range []struct {
		reason string
		tasks  int
	}{{"no room", 1}, {"no room", 2}, {"", 1}, {"", 0}} {
		signal := protocol.Blocked{Activity: pending[i%2].GetActivityId(), Reason: step.reason}
		require.NoError(t, temporal.SignalWorkflow(h.ctx, id, "", protocol.SignalBlocked, signal))
		for blocked := -1; blocked != step.tasks; {
			h.hears(stream, view.Event{Type: "run", RunID: id, Workflow: "held", Status: "running"})
			blocked = 0
			for _, task := range h.tasks(id, view.TaskQuery{}) {
				if task.Blocked == "no room" {
					blocked++
				}
			}
		}
		assert.Equal(t, step.tasks > 0, must(h.Run(h.ctx, id))(t).Blocked == "no room")
	}
}
