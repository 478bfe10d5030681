package graph_test

import (
	"strings"
	"testing"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/graph/graphtest"
)

func TestABadAwaitOrCallIsAGraphError(t *testing.T) {
	t.Parallel()
	for want, call := range map[string]func(ctx){
		"graph.Await: the key is empty":               func(c ctx) { _, _ = graph.Await[int](c, "") },
		"the key has 501 bytes, and the limit is 500": func(c ctx) { _, _ = graph.Await[int](c, strings.Repeat("k", 501)) },
		"UTF-8":                          func(c ctx) { _, _ = graph.Await[int](c, "\xff") },
		"graph.Options is for questions": func(c ctx) { _, _ = graph.Await[string](c, "ci", graph.Options("a")) },
		"graph.Await: chan int cannot be passed as JSON":  func(c ctx) { _, _ = graph.Await[chan int](c, "ci") },
		"graph.Call: chan int cannot be passed as JSON":   func(c ctx) { _, _ = graph.Call[chan int](c, "child", nil) },
		"graph.Call: the input for child cannot be encod": func(c ctx) { _, _ = graph.Call[int](c, "child", idle) },
		"the value does not fit int":                      func(c ctx) { _, _ = graph.Call[int](c, "child", nil) },
	} {
		r := graphtest.Run(t, graph.New("w", a(func(c ctx) error {
			call(c) // which drops the error
			return nil
		})), nil, graphtest.Children(func(graphtest.Call) graphtest.Outcome { return graphtest.Outcome{Output: "text"} }))
		if r.Err == nil || !strings.Contains(r.Err.Error(), want) || r.Tasks[0].Attempts != 1 {
			t.Errorf("want %q at the first attempt, got %v and %+v", want, r.Err, r.Tasks)
		}
	}
}

func TestAwaitReadsWhatItsTypeHasAPlaceFor(t *testing.T) {
	t.Parallel()
	type verdict struct{ Passed bool }
	key := strings.Repeat("é", 250)
	r := graphtest.Run(t, graph.New("w", a(func(c ctx) (verdict, error) {
		for range 2 {
			if _, err := graph.Await[struct{}](c, key); err != nil {
				return verdict{}, err
			}
		}
		return graph.Await[verdict](c, key)
	})), nil,
		graphtest.Signal(key, nil), graphtest.Signal(key, "anything"),
		graphtest.Signal(key, nil), graphtest.Signal(key, map[string]any{"Passed": "no"}), graphtest.Signal(key, map[string]any{"Passed": true, "Build": 7}))
	if !graphtest.Output[verdict](t, r).Passed || strings.Count(strings.Join(r.Log, "\n"), "dropped the signal") != 2 {
		t.Errorf("output %s, log %q", r.Output, r.Log)
	}
}
