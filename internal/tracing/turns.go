package tracing

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"go.temporal.io/api/workflowservice/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/trellis-flow/trellis/internal/machine"
)

// maxHeld is far more than the workflow tasks that a host has under way. It
// bounds what is left by those that are never completed, such as one that panics.
const maxHeld = 10_000

// turns holds the spans of each run's current workflow task until Temporal has accepted it. A task that is refused,
// as one is that would close a run just as a signal arrives, is done again here or elsewhere, and ends the same spans.
type turns struct {
	mu   sync.Mutex
	held *simplelru.LRU[string, *held] // by Workflow Id
}

// held belongs to one interpreter.
type held struct{ spans []span }

func newTurns() *turns {
	byRun, _ := simplelru.NewLRU[string, *held](maxHeld, nil) // the size is positive
	return &turns{held: byRun}
}

// add puts h in the place of another interpreter's spans, whose task has failed.
func (t *turns) add(workflowID string, h *held, spans []span) {
	t.mu.Lock()
	defer t.mu.Unlock()
	h.spans = append(h.spans, spans...)
	t.held.Add(workflowID, h)
}

func (t *turns) take(workflowID string) (spans []span) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if h, ok := t.held.Peek(workflowID); ok {
		spans, h.spans = h.spans, nil
		t.held.Remove(workflowID)
	}
	return spans
}

// Runs returns the interpreter's protocol.Tracer. Its worker's client must have DialOptions.
func (t *Tracer) Runs() func(workflowID string) func([]machine.Span, time.Time) {
	if t == nil {
		return nil
	}
	return func(workflowID string) func([]machine.Span, time.Time) {
		h := new(held)
		return func(ended []machine.Span, at time.Time) {
			spans := make([]span, len(ended))
			for i, s := range ended {
				spans[i] = runSpan(s, at)
			}
			t.turns.add(workflowID, h, spans)
		}
	}
}

// DialOptions lets the Tracer see which workflow tasks Temporal accepts. The SDK has no hook for that.
func (t *Tracer) DialOptions() []grpc.DialOption {
	if t == nil {
		return nil
	}
	return []grpc.DialOption{grpc.WithChainUnaryInterceptor(t.intercept)}
}

func (t *Tracer) intercept(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	completion, ok := request.(*workflowservice.RespondWorkflowTaskCompletedRequest)
	if !ok || completion.GetIntermediatePage() {
		return invoke(ctx, method, request, reply, conn, options...)
	}
	spans := t.turns.take(strings.TrimPrefix(completion.GetResourceId(), "workflow:"))
	err := invoke(ctx, method, request, reply, conn, options...)
	// These two are Temporal's refusals. After any other error the task may have been accepted, or will be when the SDK tries again.
	if code := status.Code(err); code != codes.InvalidArgument && code != codes.NotFound {
		t.send(spans...)
	}
	return err
}
