//go:build e2e

package postgres

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/trellis-flow/trellis"
	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/internal/managed"
	"github.com/trellis-flow/trellis/internal/testkit/hosttest"
	"github.com/trellis-flow/trellis/internal/testkit/temporaltest"
	"github.com/trellis-flow/trellis/internal/view"
)

func namespace(t *testing.T) *temporaltest.Env {
	t.Parallel()
	require.True(t, temporaltest.OnPostgres(), "run this with make e2e-postgres")
	return temporaltest.New(t)
}

// Compose starts three hosts at once, and each finds the namespace bare.
func TestHostsThatStartTogetherGiveEachAttributeOneColumn(t *testing.T) {
	env := namespace(t)
	service := env.Dial(t, client.Options{}).WorkflowService()
	for i := range 5 {
		bare := &temporaltest.Env{Address: env.Address, Namespace: fmt.Sprint(env.Namespace, "-", i)}
		_, err := service.RegisterNamespace(t.Context(), &workflowservice.RegisterNamespaceRequest{
			Namespace: bare.Namespace, WorkflowExecutionRetentionPeriod: durationpb.New(managed.Retention),
		})
		require.NoError(t, err)
		c := bare.Dial(t, client.Options{})
		var hosts errgroup.Group
		for range 3 {
			hosts.Go(func() error { return managed.AddAttributesInTurn(t.Context(), c, bare.Namespace) })
		}
		require.NoError(t, hosts.Wait())
		found, err := service.DescribeNamespace(t.Context(), &workflowservice.DescribeNamespaceRequest{Namespace: bare.Namespace})
		require.NoError(t, err)
		require.Len(t, found.GetConfig().GetCustomSearchAttributeAliases(), 3)
	}
}

// PostgreSQL holds ids to 255 characters, and SQLite to none.
func TestTheLongestNamesFit(t *testing.T) {
	h := hosttest.StartOn(t, namespace(t), "")
	name, id := strings.Repeat("名", 42), strings.Repeat("r", 128)
	wf := graph.New(name, graph.Node(func(context.Context) (string, error) { return "done", nil }, graph.Start(), graph.Name(name)))
	h.Add(wf, trellis.InPool(strings.Repeat("p", 200), 1))
	_, err := h.API.Submit(t.Context(), name, view.Submission{ID: id, Title: strings.Repeat("名", 500)})
	require.NoError(t, err)
	require.Equal(t, `"done"`, h.Output(id))

	_, err = h.API.SetPool(t.Context(), strings.Repeat("名", 26), 1)
	require.NoError(t, err)
	_, err = h.API.SetPool(t.Context(), strings.Repeat("名", 27), 1)
	require.Equal(t, view.CodeInvalid, view.CodeOf(err), "%v", err)
}
