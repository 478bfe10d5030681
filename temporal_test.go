package trellis

import (
	"context"
	"testing"

	"go.temporal.io/sdk/client"

	"github.com/trellis-flow/trellis/internal/temporaltest"
)

func TestTheSweepKnowsAClosedRunFromAnOpenOne(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	c := &connection{client: temporaltest.New(t).Dial(t, client.Options{})}
	if _, err := c.client.ExecuteWorkflow(ctx, client.StartWorkflowOptions{ID: "run", TaskQueue: "unpolled"}, "any"); err != nil {
		t.Fatal(err)
	}
	if c.closed(ctx, "run") {
		t.Error("an open run counts as closed")
	}
	if err := c.client.TerminateWorkflow(ctx, "run", "", "test"); err != nil {
		t.Fatal(err)
	}
	if !c.closed(ctx, "run") || !c.closed(ctx, "deleted") {
		t.Error("a terminated or a deleted run counts as open")
	}
	ended, cancel := context.WithCancel(ctx)
	cancel()
	if c.closed(ended, "run") {
		t.Error("a question without an answer counts as yes")
	}
}
