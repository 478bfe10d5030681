package api_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/view"
)

func TestAnAnswerIsRefusedAtTheFieldThatWouldNotDecode(t *testing.T) {
	t.Parallel()
	type form struct {
		Due   time.Time `json:"due,omitzero"`
		N     int       `json:"n,omitempty"`
		Bytes []byte    `json:"bytes,omitempty"`
	}
	h := newHost(t, "", graph.New("w", graph.Node(func(ctx context.Context, in form) (int, error) {
		answer, err := graph.Ask[form](ctx, "Well?")
		return in.N + answer.N, err
	}, graph.Name("ask"), graph.Start())))
	id := h.submit("w", `{"n":1e3}`)
	r := h.asks(id, 1)[0]
	for path, value := range map[string]string{"/due": `{"due":"2031-03-04"}`, "/n": `{"n":99999999999999999999}`, "/bytes": `{"bytes":"some text"}`} {
		assert.Equal(t, path, refused(h.Answer(h.ctx, r.ID, json.RawMessage(value)))(t, 422, "still open").Problems[0].Path)
	}
	h.answer(r, `{"n":3.0}`)
	assert.JSONEq(t, `1003`, string(h.ends(id, machine.Completed).Output))
}

func TestAMoveThatDoesNotFitStopsNothing(t *testing.T) {
	t.Parallel()
	type part struct{ Count int }
	h := newHost(t, "", graph.New("w",
		graph.Node(func(ctx context.Context, to struct{ Text, Part, Address graph.Edge[any] }, _ order) (graph.Route, error) {
			_, err := graph.Ask[bool](ctx, "Well?")
			return to.Text(""), err
		}, graph.Name("ask"), graph.Start()),
		graph.Node(func(context.Context, string) error { return nil }, graph.Name("text")),
		graph.Node(func(context.Context, struct{ Item netip.Addr }) error { return nil }, graph.Name("address")),
		graph.Node(func(_ context.Context, p part) (int, error) { return p.Count, nil }, graph.Name("part"))))
	id := h.submit("w", `{"item":"tea","count":2}`)
	r := h.asks(id, 1)[0]
	refused(h.MoveTask(h.ctx, id, "t1", "text"))(t, 422, "must be a string")
	refused(h.MoveTask(h.ctx, id, "t1", "part"))(t, 422, "item is an unknown field")
	refused(h.MoveTaskWithLoss(h.ctx, id, "t1", "address"))(t, 422, "ParseAddr")
	must(h.Request(h.ctx, r.ID))(t)
	must(h.MoveTaskWithLoss(h.ctx, id, "t1", "part"))(t)
	assert.JSONEq(t, `2`, string(h.ends(id, machine.Completed).Output))
	assert.Contains(t, fmt.Sprint(must(h.Log(h.ctx, id, view.Page{}))(t).Entries), "has accepted the loss")
}
