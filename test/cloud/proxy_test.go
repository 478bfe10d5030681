package cloud_test

import (
	"context"
	"encoding/pem"
	"maps"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/proxy"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/trellis-flow/trellis/internal/testkit/faketest"
	"github.com/trellis-flow/trellis/internal/testkit/temporaltest"
)

func TestMain(m *testing.M) {
	faketest.Main()
	os.Exit(m.Run())
}

// granted is the part of the permission Write that a host may come to need.
var granted = strings.Fields(`CountWorkflowExecutions CreateSchedule DeleteSchedule DeleteWorkflowExecution DescribeNamespace DescribeSchedule
	DescribeTaskQueue DescribeWorkflowExecution GetWorkflowExecutionHistory GetWorkflowExecutionHistoryReverse ListSchedules ListWorkflowExecutions
	PatchSchedule PollActivityTaskQueue PollNexusTaskQueue PollWorkflowTaskQueue QueryWorkflow RecordActivityTaskHeartbeat RecordActivityTaskHeartbeatById
	RecordWorkerHeartbeat RequestCancelWorkflowExecution ResetStickyTaskQueue RespondActivityTaskCanceled RespondActivityTaskCanceledById
	RespondActivityTaskCompleted RespondActivityTaskCompletedById RespondActivityTaskFailed RespondActivityTaskFailedById RespondQueryTaskCompleted
	RespondWorkflowTaskCompleted RespondWorkflowTaskFailed ShutdownWorker SignalWithStartWorkflowExecution SignalWorkflowExecution
	StartWorkflowExecution TerminateWorkflowExecution UpdateSchedule`)

// standIn is the proxy. Its Env leads hosts through it.
type standIn struct {
	*temporaltest.Env

	mu      sync.Mutex
	key     string
	calls   map[string]int
	refused []string
}

// newStandIn also sets Temporal's variables as a user of Cloud would, so its tests cannot be parallel.
func newStandIn(t *testing.T, server *temporaltest.Env) *standIn {
	s := &standIn{key: "the-key", calls: map[string]int{}}
	conn, err := grpc.NewClient(server.Address, grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	service, err := proxy.NewWorkflowServiceProxyServer(proxy.WorkflowServiceProxyOptions{Client: workflowservice.NewWorkflowServiceClient(conn)})
	require.NoError(t, err)
	handler := grpc.NewServer(
		grpc.UnaryInterceptor(func(ctx context.Context, request any, info *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
			if err := s.admit(ctx, path.Base(info.FullMethod)); err != nil {
				return nil, err
			}
			return next(ctx, request)
		}),
		grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
			method, _ := grpc.MethodFromServerStream(stream)
			return s.admit(stream.Context(), method)
		}))
	workflowservice.RegisterWorkflowServiceServer(handler, service)

	front := httptest.NewUnstartedServer(handler)
	env := *server
	env.Address = front.Listener.Addr().String()
	s.Env, front.EnableHTTP2 = &env, true
	front.StartTLS()
	t.Cleanup(func() {
		front.CloseClientConnections()
		front.Close()
	})
	authority := filepath.Join(t.TempDir(), "ca.pem")
	require.NoError(t, os.WriteFile(authority, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: front.Certificate().Raw}), 0o600))
	t.Setenv("TEMPORAL_CONFIG_FILE", filepath.Join(t.TempDir(), "absent.toml"))
	t.Setenv("TEMPORAL_API_KEY", s.key)
	t.Setenv("TEMPORAL_TLS_SERVER_CA_CERT_PATH", authority)
	return s
}

// takeCloudsName has clients know the proxy as they know Cloud behind a private link. They still dial loopback.
func takeCloudsName(t *testing.T) {
	t.Setenv("TEMPORAL_TLS_SERVER_NAME", "acme.a1b2c.tmprl.cloud")
	t.Setenv("TEMPORAL_TLS_DISABLE_HOST_VERIFICATION", "true")
}

func (s *standIn) admit(ctx context.Context, method string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	has := func(header, value string) bool {
		return slices.Contains(metadata.ValueFromIncomingContext(ctx, header), value)
	}
	if !has("authorization", "Bearer "+s.key) {
		return status.Error(codes.Unauthenticated, "the key has expired")
	}
	// Every client begins with GetSystemInfo, which names no namespace.
	if method == "GetSystemInfo" || slices.Contains(granted, method) && has("temporal-namespace", s.Namespace) {
		s.calls[method]++
		return nil
	}
	s.refused = append(s.refused, method)
	return serviceerror.ToStatus(serviceerror.NewPermissionDenied("Request unauthorized.", "")).Err()
}

func (s *standIn) revokeKey() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.key = "another"
}

func (s *standIn) refusals() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.refused)
}

// counts returns the calls so far, by method.
func (s *standIn) counts() map[string]int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.calls)
}
