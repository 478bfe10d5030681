package managed_test

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/trellis-flow/trellis/internal/managed"
	"github.com/trellis-flow/trellis/internal/testkit/temporaltest"
)

func TestALimitOnListsDoesNotStopAStart(t *testing.T) {
	t.Parallel()
	var lists atomic.Int32
	limit := func(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, call grpc.UnaryInvoker, o ...grpc.CallOption) error {
		if method == workflowservice.WorkflowService_ListWorkflowExecutions_FullMethodName && lists.Add(1) == 1 {
			return status.Error(codes.ResourceExhausted, "namespace rate limit exceeded")
		}
		return call(ctx, method, request, reply, conn, o...)
	}
	env := temporaltest.New(t)
	c := env.Dial(t, client.Options{ConnectionOptions: client.ConnectionOptions{DialOptions: []grpc.DialOption{grpc.WithChainUnaryInterceptor(limit)}}})
	require.NoError(t, managed.AddAttributesInTurn(t.Context(), c, env.Namespace))
	require.EqualValues(t, 2, lists.Load())
}

func TestANamespaceCanBeUsedAsSoonAsItIsCreated(t *testing.T) {
	t.Parallel()
	env := temporaltest.New(t)
	fresh := &temporaltest.Env{Address: env.Address, Namespace: env.Namespace + "-fresh"}
	c, namespace := fresh.Dial(t, client.Options{}), managed.NamespaceOf(client.Options{HostPort: fresh.Address, Namespace: fresh.Namespace})
	_, err := namespace.Check(t.Context(), c)
	require.ErrorContains(t, err, "temporal operator namespace create")
	_, err = c.WorkflowService().RegisterNamespace(t.Context(), &workflowservice.RegisterNamespaceRequest{
		Namespace: fresh.Namespace, WorkflowExecutionRetentionPeriod: durationpb.New(managed.Retention),
	})
	require.NoError(t, err)
	_, err = namespace.Check(t.Context(), c)
	require.NoError(t, err)
	_, err = c.DescribeWorkflow(t.Context(), "any", "")
	require.ErrorAs(t, err, new(*serviceerror.NotFound))
}
