package api_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/cli/apiclient"
	"github.com/trellis-flow/trellis/internal/view"
)

func (h *host) listen(run, after string) *apiclient.Stream[view.Event] {
	h.t.Helper()
	stream := must(h.Events(h.ctx, run, after))(h.t)
	h.t.Cleanup(func() { stream.Close() })
	return stream
}

// hears reads until each of the events has come, in any order.
func (h *host) hears(stream *apiclient.Stream[view.Event], wanted ...view.Event) {
	h.t.Helper()
	for len(wanted) > 0 {
		e, err := stream.Next()
		require.NoError(h.t, err, "waiting for %+v", wanted)
		require.Equal(h.t, e.ID, stream.LastID)
		e.ID = ""
		wanted = slices.DeleteFunc(wanted, func(w view.Event) bool { return w == e })
	}
}

func TestEventsTellOfEveryKindOfChange(t *testing.T) {
	t.Parallel()
	h := newHost(t, "")
	all := h.listen("", "")
	require.NoError(t, h.server.Add(h.ctx, pollFlow()))
	must(h.SetPool(h.ctx, "local", 3))(t)
	h.hears(all, view.Event{Type: "workflow", Workflow: "poll", Status: "added"}, view.Event{Type: "pool", Pool: "local"})

	id := h.submit("poll", `["a"]`)
	r := h.asks(id, 1)[0]
	h.hears(all, view.Event{Type: "run", RunID: id, Workflow: "poll", Status: "waiting"},
		view.Event{Type: "task", RunID: id, Node: "work"}, view.Event{Type: "request", RunID: id, RequestID: r.ID, Status: "open"})

	require.NoError(t, all.Close())
	other := h.submit("poll", `["a"]`)
	h.answer(r, `"ok"`)
	h.ends(id, "completed")
	h.hears(h.listen("", all.LastID), view.Event{Type: "request", RunID: id, RequestID: r.ID, Status: "closed"},
		view.Event{Type: "run", RunID: id, Workflow: "poll", Status: "completed"})
	assert.Equal(t, other, must(h.listen(other, all.LastID).Next())(t).RunID)

	lost := h.listen("", "from-another-host")
	assert.Equal(t, view.EventResync, must(lost.Next())(t).Type)
	require.NoError(t, h.Delete(h.ctx, id))
	must(h.RemoveWorkflow(h.ctx, "poll", false))(t)
	h.hears(lost, view.Event{Type: "run", RunID: id, Status: "deleted"}, view.Event{Type: "workflow", Workflow: "poll", Status: "removed"})

	h.stop()
	var err error
	for err == nil {
		_, err = lost.Next()
	}
	assert.ErrorIs(t, err, apiclient.ErrUnreachable)
}

// No host hears of a termination, since the run has no part in it.
func TestEventsTellOfWhatTemporalsToolsDo(t *testing.T) {
	t.Parallel()
	h := newHost(t, "", pollFlow())
	stream := h.listen("", "")
	id := h.submit("poll", `["a"]`)
	r := h.asks(id, 1)[0]
	h.hears(stream, view.Event{Type: "request", RunID: id, RequestID: r.ID, Status: "open"})
	h.workflowCLI("terminate", id)
	h.hears(stream, view.Event{Type: "run", RunID: id, Workflow: "poll", Status: "cancelled"},
		view.Event{Type: "request", RunID: id, RequestID: r.ID, Status: "closed"})
}
