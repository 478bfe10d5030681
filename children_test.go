package trellis_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/graph/plugin"
	"github.com/trellis-flow/trellis/internal/testkit/hosttest"
	"github.com/trellis-flow/trellis/internal/view"
)

// calling is a workflow that calls the one named by its input.
func calling(parts ...graph.Part) *graph.Workflow {
	return graph.New("calling", append(parts, graph.Node(func(ctx context.Context, name string) (string, error) {
		return graph.Call[string](ctx, name, nil)
	}, graph.Name("call"), graph.Start()))...)
}

func TestACompiledCallerIsToldHowToRegisterItsChild(t *testing.T) {
	t.Parallel()
	h := hosttest.Start(t, "", calling())
	run := h.Ended(h.Submit("calling", "absent"))
	if run.Error == nil || !strings.Contains(run.Error.Message, `no workflow "absent" is registered; give it to Server.Register`) {
		t.Errorf("the run ended with %+v", run.Error)
	}
}

func TestEventsHaveAChildsQuestionsButNotItsEnd(t *testing.T) {
	t.Parallel()
	heard := make(chan string, 100)
	h := hosttest.Start(t, "", asking("chat", new(atomic.Int32)), calling(
		plugin.OnStatus(func(_ context.Context, r plugin.Run) error {
			heard <- r.ID + " " + r.Status
			return nil
		}),
		plugin.OnQuestion(func(context.Context, plugin.Run, plugin.Question) error {
			heard <- "a question"
			return nil
		})))
	run, err := h.Server.Submit(t.Context(), "calling", "chat")
	must(t, err)
	for e, err := range run.Events(t.Context()) {
		must(t, err)
		if e.Node == "ask" {
			t.Errorf("got the child's event %+v", e)
		}
		if e.Type == "request" && e.Status == "open" {
			h.Answer(view.Request{ID: e.RequestID}, "yes")
		}
	}
	expect(t, "the output once the events have ended", string(h.Run(run.ID).Output), `"yes"`)
	// The parent's handlers hear of nothing but the parent.
	for event := range heard {
		if !strings.HasPrefix(event, run.ID+" ") {
			t.Errorf("a handler got %s", event)
		}
		if event == run.ID+" completed" {
			break
		}
	}
}
