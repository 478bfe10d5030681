package workflows_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strings"
	"sync/atomic"
	"time"

	"github.com/trellis-flow/trellis/graph"
)

type ctx = context.Context

// rule is a routing or failure case, which must come out the same in memory and on Temporal.
type rule struct {
	name    string
	nodes   []graph.Part
	input   any
	answers map[string]any // by prompt; a nil one is left to run out of time
	output  string
	failure string // a part of "code: message"
	// tasks lists node:status:attempts for every task, sorted.
	tasks string
}

func node(name string, body any, options ...graph.Option) graph.Part {
	return graph.Node(body, append(options, graph.Name(name))...)
}

func start(body any, options ...graph.Option) graph.Part {
	return node("a", body, append(options, graph.Start())...)
}

type (
	toB[T any]    = struct{ B graph.Edge[T] }
	toC[T any]    = struct{ C graph.Edge[T] }
	toJoin[T any] = struct{ Join graph.Edge[T] }
	toBC[T any]   = struct{ B, C graph.Edge[T] }
)

func echo[T any](_ ctx, v T) (T, error)                  { return v, nil }
func pass[E, T any](_ ctx, _ E, v T) (T, error)          { return v, nil }
func each(_ ctx, to toB[int], n []int) (any, error)      { return graph.Each(n, to.B), nil }
func both(_ ctx, to toBC[int]) (graph.Fanout, error)     { return graph.Fanout{to.B(1), to.C(2)}, nil }
func gather(_ ctx, in []graph.Arrival[any]) (any, error) { return describe(in), nil }

func describe(in []graph.Arrival[any]) string {
	var parts []string
	for _, a := range in {
		parts = append(parts, fmt.Sprintf("%d:%s=%v%s", a.Index, a.Key, a.Value, a.Error))
	}
	return "(" + strings.Join(parts, " ") + ")"
}

func oddFails[E any](_ ctx, _ E, n int) (int, error) {
	if n%2 == 1 {
		return 0, graph.NonRetryable(errors.New("odd"))
	}
	return n * 10, nil
}

func routingRules() []rule {
	return []rule{{
		name:  "plain_value_follows_the_only_edge",
		nodes: []graph.Part{start(pass[toB[[]int], []int]), node("b", echo[[]int])},
		input: []int{}, output: `[]`, tasks: "a:done:1 b:done:1",
	}, {
		name:  "numbers_travel_exactly",
		nodes: []graph.Part{start(pass[toB[any], any]), node("b", echo[map[string]any])},
		input: json.RawMessage(`{"n":12345678901234567890.5}`), output: `{"n":12345678901234567890.5}`, tasks: "a:done:1 b:done:1",
	}, {
		name: "bare_edge_carries_nothing",
		nodes: []graph.Part{
			start(func(_ ctx, to toBC[any]) (graph.Route, error) { return to.C, nil }), node("b", echo[int]), node("c", echo[*int]),
		},
		output: `null`, tasks: "a:done:1 c:done:1",
	}, {
		name: "loop_ends_with_End",
		nodes: []graph.Part{start(func(_ ctx, to struct{ A graph.Edge[int] }, n int) (graph.Route, error) {
			if n == 3 {
				return graph.End("three"), nil
			}
			return to.A(n + 1), nil
		})},
		input: 1, output: `"three"`, tasks: "a:done:1 a:done:1 a:done:1",
	}, {
		name:   "several_ends_are_in_branch_order",
		nodes:  []graph.Part{start(both), node("b", pass[toC[int], int]), node("c", echo[int])},
		output: `[1,2]`, tasks: "a:done:1 b:done:1 c:done:1 c:done:1",
	}, {
		name:  "empty_fanout_reaches_no_join",
		nodes: []graph.Part{start(each), node("b", pass[toJoin[int], int]), node("join", gather, graph.Join())},
		input: []int{}, output: `[]`, tasks: "a:done:1",
	}, {
		name:  "fanout_of_one_is_joined",
		nodes: []graph.Part{start(each), node("b", pass[toJoin[int], int]), node("join", gather, graph.Join())},
		input: []int{7}, output: `"(0:7=7)"`, tasks: "a:done:1 b:done:1 join:done:1",
	}, {
		name: "short_and_long_branches_meet_nested",
		nodes: []graph.Part{
			start(func(_ ctx, to struct{ Inner, Short graph.Edge[int] }) (any, error) {
				return graph.Fanout{to.Inner(0), to.Short(9)}, nil
			}),
			node("short", pass[struct{ Outer graph.Edge[int] }, int]),
			node("inner", both), node("b", pass[toJoin[int], int]),
			node("c", pass[struct{ D graph.Edge[int] }, int]), node("d", pass[toB[int], int]),
			node("join", func(_ ctx, _ struct{ Outer graph.Edge[any] }, in []graph.Arrival[any]) (string, error) {
				return describe(in), nil
			}, graph.Join()),
			node("outer", gather, graph.Join()),
		},
		output: `"(0:0=(0:1=1 1:2=2) 1:9=9)"`,
		tasks:  "a:done:1 b:done:1 b:done:1 c:done:1 d:done:1 inner:done:1 join:done:1 outer:done:1 short:done:1",
	}, {
		name:    "branch_ends_before_the_join",
		nodes:   []graph.Part{start(both), node("b", pass[toJoin[int], int]), node("c", echo[int]), node("join", gather, graph.Join())},
		failure: "join_incomplete: join join has 1 of 2", tasks: "a:done:1 b:done:1 c:done:1",
	}, {
		name:  "join_outside_a_fanout",
		nodes: []graph.Part{start(pass[toJoin[int], int]), node("join", gather, graph.Join())},
		input: 1, failure: "reached the join join outside any fan-out", tasks: "a:dead_letter:1",
	}}
}

func graphErrorRules() []rule {
	route := func(name, failure string, body func(toBC[any]) any) rule {
		return rule{name: name, failure: failure, tasks: "a:dead_letter:1", nodes: []graph.Part{
			start(func(_ ctx, to toBC[any]) (any, error) { return body(to), nil }), node("b", echo[int]), node("c", echo[int]),
		}}
	}
	var stolen atomic.Pointer[graph.Edge[int]]
	return []rule{
		route("plain_value_with_two_edges", "has 2 edges to choose from", func(toBC[any]) any { return 1 }),
		route("payload_that_cannot_be_encoded", "cannot be encoded", func(to toBC[any]) any { return to.B(math.NaN()) }),
		route("bare_edge_to_a_node_with_a_payload", "with no payload, but that node takes int", func(to toBC[any]) any { return to.B }),
		route("nil_route_in_a_fanout", "nil route", func(to toBC[any]) any { return graph.Fanout{to.B(1), nil} }),
		{
			name:    "nil_route",
			nodes:   []graph.Part{start(func(ctx) (graph.Route, error) { return nil, nil })},
			failure: "nil route", tasks: "a:dead_letter:1",
		}, {
			name:  "payload_that_does_not_decode",
			nodes: []graph.Part{start(pass[toB[any], any]), node("b", echo[int])},
			input: "seven", failure: "must be a whole number (int), not a string", tasks: "a:done:1 b:dead_letter:1",
		}, {
			name: "undeclared_edge",
			nodes: []graph.Part{
				start(func(_ ctx, to toBC[int]) (graph.Route, error) { stolen.Store(&to.C); return to.B(1), nil }),
				node("b", func(ctx) (graph.Route, error) { return (*stolen.Load())(1), nil }), node("c", echo[int]),
			},
			failure: "an edge that it does not declare", tasks: "a:done:1 b:dead_letter:1",
		},
	}
}

func failureRules() []rule {
	tolerant := []graph.Part{start(each), node("b", oddFails[toJoin[int]]), node("join", gather, graph.Join(), graph.Tolerate())}
	return []rule{{
		name: "error_and_panic_are_retried",
		nodes: []graph.Part{start(func(c ctx) (int, error) {
			switch graph.Task(c).Attempt {
			case 1:
				return 0, context.Canceled
			case 2:
				panic("oops")
			}
			return graph.Task(c).Attempt, nil
		})},
		output: `3`, tasks: "a:done:3",
	}, {
		name:    "retries_run_out",
		nodes:   []graph.Part{start(func(ctx) error { return errors.New("no luck") }, graph.Retries(1))},
		failure: "dead_letter: node a: no luck", tasks: "a:dead_letter:2",
	}, {
		name:    "wrapped_NonRetryable",
		nodes:   []graph.Part{start(func(ctx) error { return fmt.Errorf("so: %w", graph.NonRetryable(errors.New("never"))) })},
		failure: "so: never", tasks: "a:dead_letter:1",
	}, {
		name: "timeout_cancels_and_is_retried",
		nodes: []graph.Part{start(func(c ctx) error {
			<-c.Done()
			return c.Err()
		}, graph.Timeout(20*time.Millisecond), graph.Retries(1))},
		failure: "timed out after 20ms", tasks: "a:dead_letter:2",
	}, {
		name:  "dead_letter_does_not_stop_other_branches",
		nodes: []graph.Part{start(each), node("b", oddFails[toC[int]]), node("c", echo[int])},
		input: []int{1, 2}, failure: "dead_letter: node b: odd", tasks: "a:done:1 b:dead_letter:1 b:done:1 c:done:1",
	}, {
		name: "tolerant_join_gets_the_error", nodes: tolerant,
		input: []int{1, 2}, output: `"(0:1=<nil>odd 1:2=20)"`, tasks: "a:done:1 b:dead_letter:1 b:done:1 join:done:1",
	}, {
		name: "tolerant_join_with_every_branch_dead", nodes: tolerant,
		input: []int{1, 3}, output: `"(0:1=<nil>odd 1:3=<nil>odd)"`, tasks: "a:done:1 b:dead_letter:1 b:dead_letter:1 join:done:1",
	}}
}

func waitingRules() []rule {
	type form struct {
		Name string `json:"name"`
		Age  int    `json:"age,omitempty"`
	}
	return []rule{{
		name: "body_runs_once_through_its_questions",
		nodes: []graph.Part{start(func(c ctx) ([]any, error) {
			lines := []any{"line"}
			yes, err1 := graph.Ask[bool](c, "yes?")
			lines = append(lines, yes, "line")
			pick, err2 := graph.Ask[string](c, "pick", graph.Options("x", "y"))
			lines = append(lines, pick, "line")
			who, err3 := graph.Ask[form](c, "who")
			return append(lines, who), errors.Join(err1, err2, err3)
		})},
		answers: map[string]any{"yes?": false, "pick": "y", "who": form{Name: "é"}},
		output:  `["line",false,"line","y","line",{"name":"é"}]`, tasks: "a:done:1",
	}, {
		name:    "no_answer_is_not_retried",
		nodes:   []graph.Part{start(func(c ctx) (bool, error) { return graph.Ask[bool](c, "there?", graph.Within(50*time.Millisecond)) })},
		answers: map[string]any{"there?": nil}, failure: "nobody answered in time", tasks: "a:dead_letter:1",
	}, {
		name: "Once_outlives_an_attempt_and_Ask_does_not",
		nodes: []graph.Part{start(func(c ctx) (string, error) {
			attempt := graph.Task(c).Attempt
			first, err1 := graph.Once(c, "first", func(ctx) (int, error) { return attempt, nil })
			said, err2 := graph.Ask[string](c, fmt.Sprint("attempt ", attempt))
			if attempt == 1 {
				return "", errors.New("again")
			}
			return fmt.Sprint(first, " ", said), errors.Join(err1, err2)
		})},
		answers: map[string]any{"attempt 1": "old", "attempt 2": "new"}, output: `"1 new"`, tasks: "a:done:2",
	}, {
		name: "Input_and_Sleep_in_a_later_node",
		nodes: []graph.Part{start(func(ctx, toB[any]) error { return nil }), node("b", func(c ctx) (int, error) {
			text, err := graph.Input[string](c)
			return len(text), errors.Join(err, graph.Sleep(c, 30*time.Millisecond))
		})},
		input: strings.Repeat("x", 20_000), output: `20000`, tasks: "a:done:1 b:done:1",
	}}
}
