package temporaltest_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"github.com/trellis-flow/trellis/internal/protocol"
	"github.com/trellis-flow/trellis/internal/testkit/temporaltest"
)

func TestNamespacesAreApartAndReadyAtOnce(t *testing.T) {
	for _, name := range []string{"a", "b", "c", "d"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			env := temporaltest.New(t)
			_, err := env.Dial(t, client.Options{}).ExecuteWorkflow(t.Context(), client.StartWorkflowOptions{
				ID: "same", TaskQueue: "nobody", WorkflowExecutionErrorWhenAlreadyStarted: true,
				TypedSearchAttributes: temporal.NewSearchAttributes(protocol.AttrWorkflow.ValueSet("flow-"+name), protocol.AttrAsking.ValueSet(true)),
			}, "idle")
			require.NoError(t, err)
			require.Contains(t, env.CLI(t, "workflow", "describe", "-w", "same"), "flow-"+name)
		})
	}
}
