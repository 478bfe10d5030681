package api_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/trellis-flow/trellis/graph"
)

// echoFlow returns its input.
func echoFlow() *graph.Workflow {
	return graph.New("echo", graph.Node(func(_ context.Context, in json.RawMessage) (json.RawMessage, error) {
		return in, nil
	}, graph.Name("echo"), graph.Start()))
}

type order struct {
	Item  string `json:"item"`
	Count int    `json:"count"`
}

// formFlow has a person amend an order.
func formFlow() *graph.Workflow {
	return graph.New("form", graph.Node(func(ctx context.Context, o order) (order, error) {
		return graph.Ask[order](ctx, "Amend the order of "+o.Item)
	}, graph.Name("amend"), graph.Start()))
}

// spread fans the input's items out to work, and joins the results.
func spread(name string, work func(context.Context, string) (string, error)) *graph.Workflow {
	return graph.New(name,
		graph.Node(func(_ context.Context, to struct{ Work graph.Edge[string] }, items []string) (graph.Route, error) {
			return graph.Each(items, to.Work), nil
		}, graph.Name("split"), graph.Start()),
		graph.Node(func(ctx context.Context, _ struct{ Gather graph.Edge[string] }, item string) (string, error) {
			return work(ctx, item)
		}, graph.Name("work"), graph.Retries(0)),
		graph.Node(func(_ context.Context, arrivals []graph.Arrival[string]) ([]string, error) {
			var values []string
			for _, a := range arrivals {
				values = append(values, a.Value)
			}
			return values, nil
		}, graph.Name("gather"), graph.Join()),
	)
}

// pollFlow asks the same question for each item.
func pollFlow() *graph.Workflow {
	return spread("poll", func(ctx context.Context, item string) (string, error) {
		answer, err := graph.Ask[string](ctx, "Well?")
		return item + ":" + answer, err
	})
}

// fragile fails on items that start with "bad" until it is mended.
type fragile struct {
	mended atomic.Bool
	calls  atomic.Int32
}

func (f *fragile) flow() *graph.Workflow {
	return spread("fragile", func(ctx context.Context, item string) (string, error) {
		f.calls.Add(1)
		graph.Log(ctx, "working on "+item)
		if strings.HasPrefix(item, "bad") && !f.mended.Load() {
			return "", errors.New("cannot digest " + item)
		}
		return item, nil
	})
}

// blocker's bodies run until they are let go or cancelled.
type blocker struct {
	began, cancelled chan string
	proceed          chan struct{}
}

func newBlocker() *blocker {
	return &blocker{began: make(chan string, 100), cancelled: make(chan string, 100), proceed: make(chan struct{}, 100)}
}

func (b *blocker) flow() *graph.Workflow {
	return graph.New("block", graph.Node(func(ctx context.Context) (string, error) {
		b.began <- graph.Task(ctx).RunID
		select {
		case <-b.proceed:
			return "through", nil
		case <-ctx.Done():
			b.cancelled <- graph.Task(ctx).RunID
			return "", ctx.Err()
		}
	}, graph.Name("block"), graph.Start()))
}

func (h *host) receive(from <-chan string) string {
	h.t.Helper()
	select {
	case id := <-from:
		return id
	case <-h.ctx.Done():
		h.t.Fatal("timed out waiting for a body")
		return ""
	}
}

// items returns a JSON array of n strings.
func items(n int) string {
	list := make([]string, n)
	for i := range list {
		list[i] = fmt.Sprint("i", i)
	}
	return string(mustJSON(list))
}

func mustJSON[T string | []string](v T) json.RawMessage {
	raw, _ := json.Marshal(v) // strings encode
	return raw
}
