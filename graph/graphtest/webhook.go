package graphtest

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"
	"testing"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/graph/plugin"
	"github.com/trellis-flow/trellis/internal/flow"
	"github.com/trellis-flow/trellis/internal/wire"
)

// Delivered is what a webhook's handler did with a delivery.
type Delivered struct {
	// Submissions have their Input as a json.RawMessage, which [Run] takes.
	Submissions []plugin.Submission
	Signals     []SentSignal
	// Err has the text of the handler's error. Retried says that a host would call the handler again.
	Err     error
	Retried bool
}

// SentSignal is a call of plugin.Signal.
type SentSignal struct {
	RunID, Key string
	Value      json.RawMessage
}

// Deliver calls the handler of a workflow's webhook, once, as for a request that has passed its verifier. Of the options, only [Secret] applies.
//
// No run is started, and every signal is taken. To the handler's other reads, the workflow has no runs.
func Deliver(tb testing.TB, wf *graph.Workflow, webhook string, delivery plugin.Delivery, options ...Option) Delivered {
	tb.Helper()
	d := &driver{tb: tb}
	d.script.ignored = map[string]bool{}
	for _, o := range options {
		o.apply(d)
	}
	runtime, err := d.newRuntime(wf)
	if err != nil {
		tb.Fatalf("graphtest: %v", err)
	}
	defer runtime.Close()
	declared, code, err := runtime.Plugin()
	if err != nil {
		tb.Fatalf("graphtest: %v", err)
	} else if declared == nil || !slices.ContainsFunc(declared.Webhooks, func(h wire.Webhook) bool { return h.Name == webhook }) {
		tb.Fatalf("graphtest: workflow %s has no webhook %q", wf.Name(), webhook)
	}
	host := &deliveryHost{runtime: runtime}
	request := wire.WebhookRequest{Key: delivery.ID, ID: delivery.ID, Header: delivery.Header, Body: delivery.Body}
	reply, err := code.CallPlugin(tb.Context(), wire.PluginCall{Kind: wire.CallWebhook, Name: webhook, Delivery: request}, host.answer)
	if err != nil {
		tb.Fatalf("graphtest: %v", err)
	}
	host.mu.Lock()
	defer host.mu.Unlock()
	if reply.Failure != "" {
		host.did.Err, host.did.Retried = errors.New(reply.Failure), !reply.Final
	}
	return host.did
}

// deliveryHost answers a handler's queries.
type deliveryHost struct {
	runtime *flow.Runtime
	mu      sync.Mutex
	did     Delivered
}

func (h *deliveryHost) answer(ctx context.Context, q wire.PluginQuery) (answer wire.PluginAnswer, _ error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch q.Kind {
	case wire.QuerySignal:
		h.did.Signals = append(h.did.Signals, SentSignal{RunID: q.Run, Key: q.Key, Value: q.Input})
	case wire.QuerySubmitWith:
		if problem, _ := h.runtime.CheckInput(ctx, q.Input); problem != "" {
			return answer, errors.New("the input does not fit: " + problem)
		}
		s := plugin.Submission{ID: q.Run, Title: q.Title, Workspace: q.Workspace, Worktree: q.Worktree}
		if q.Input != nil {
			s.Input = q.Input
		}
		if q.BudgetUSD != nil {
			s.BudgetUSD = *q.BudgetUSD
		}
		h.did.Submissions = append(h.did.Submissions, s)
		answer.Runs = []wire.RunInfo{{ID: q.Run, Title: q.Title, Status: "running"}}
	default:
		answer.Missing = q.Kind != wire.QueryRecent
	}
	return answer, nil
}
