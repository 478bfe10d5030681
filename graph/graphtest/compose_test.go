package graphtest_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/graph/agent"
	"github.com/trellis-flow/trellis/graph/graphtest"
)

type (
	ctx     = context.Context
	options = []graphtest.Option
	toJoin  = struct{ Join graph.Edge[string] }
)

func single(name string, body any, more ...graph.Part) *graph.Workflow {
	return graph.New(name, append(more, graph.Node(body, graph.Name("a"), graph.Start()))...)
}

func finally(body any) graph.Part { return graph.Node(body, graph.Name("tidy"), graph.Finally()) }

func calls(child string) func(ctx) (string, error) {
	return func(c ctx) (string, error) { return graph.Call[string](c, child, nil) }
}

func awaits(c ctx) (string, error) { return graph.Await[string](c, "ci") }
func asks(c ctx) (string, error)   { return graph.Ask[string](c, "word?") }

// race has a branch for each body, and returns the values that its join gets.
func race(rule graph.Option, bodies ...func(ctx) (string, error)) *graph.Workflow {
	return single("race",
		func(_ ctx, to struct{ Branch graph.Edge[int] }) (graph.Fanout, error) {
			return graph.Each([]int{0, 1, 2, 3, 4, 5}[:len(bodies)], to.Branch), nil
		},
		graph.Node(func(c ctx, _ toJoin, i int) (string, error) { return bodies[i](c) }, graph.Name("branch")),
		graph.Node(func(_ ctx, arrived []graph.Arrival[string]) (all string, _ error) {
			for _, a := range arrived {
				all += a.Value
			}
			return all, nil
		}, graph.Name("join"), graph.Join(), rule))
}

// inAnyOrder checks a run as it is, with crashes, and in several orders.
func inAnyOrder(t *testing.T, wf *graph.Workflow, input any, script options, check func(*testing.T, *graphtest.Result)) {
	t.Helper()
	ways := map[string]options{"plain": nil, "crashes": {graphtest.Crashes()}}
	for seed := range uint64(4) {
		ways[fmt.Sprint("shuffle ", seed)] = options{graphtest.Shuffle(seed)}
		ways[fmt.Sprint("crashes and shuffle ", seed+4)] = options{graphtest.Shuffle(seed + 4), graphtest.Crashes()}
	}
	for name, way := range ways {
		t.Run(name, func(t *testing.T) { check(t, graphtest.Run(t, wf, input, slices.Concat(script, way)...)) })
	}
}

func wantOutput(t *testing.T, r *graphtest.Result, want string) {
	t.Helper()
	if got := graphtest.Output[string](t, r); got != want {
		t.Errorf("output %q, want %q", got, want)
	}
}

func cancelled(r *graphtest.Result) bool {
	return r.Err != nil && strings.HasPrefix(r.Err.Error(), "cancelled")
}

func TestScriptsReachAGrandchild(t *testing.T) {
	t.Parallel()
	leaf := single("leaf", func(c ctx) (string, error) {
		graph.Log(c, "in the leaf")
		word, err1 := asks(c)
		res, err2 := agent.Run(c, agent.Spec{}, "work")
		signal, err3 := awaits(c)
		return word + res.Text + signal, errors.Join(err1, err2, err3)
	})
	inAnyOrder(t, single("root", calls("mid")), nil, options{
		graphtest.Workflows(single("mid", calls("leaf")), leaf),
		graphtest.Answer("word?", "a"), graphtest.Agent("work", graphtest.Reply{Text: "b"}), graphtest.Signal("ci", "c"),
	}, func(t *testing.T, r *graphtest.Result) {
		wantOutput(t, r, "abc")
		if len(r.Calls) != 1 || len(r.Questions) != 1 || len(r.Sessions) != 1 || slices.Contains(r.Log, "in the leaf") {
			t.Fatalf("root: %+v", r)
		}
		if call := r.Calls[0].Result.Calls[0]; call.Workflow != "leaf" || call.Node != "a" || call.Dir != r.Sessions[0].Dir || call.Result.Log[0] != "in the leaf" {
			t.Errorf("leaf: %+v, %+v", call, call.Result)
		}
	})
}

func TestAWorkflowCallsItselfAsDeepAsAServerAllows(t *testing.T) {
	t.Parallel()
	wf := single("sum", func(c ctx, n int) (int, error) {
		if n == 0 {
			return 0, nil
		}
		rest, err := graph.Call[int](c, "sum", n-1)
		return n + rest, err
	})
	if got := graphtest.Output[int](t, graphtest.Run(t, wf, 8)); got != 36 {
		t.Errorf("got %d", got)
	}
	if err := graphtest.Run(t, wf, 9).Err; err == nil || !strings.Contains(err.Error(), "max_call_depth") {
		t.Errorf("got %v", err)
	}
}

func TestChildComesBeforeWorkflowsAndChildrenLast(t *testing.T) {
	t.Parallel()
	wf := single("w", func(c ctx) (all string, _ error) {
		for i, name := range []string{"real", "real", "real", "other"} {
			got, err := graph.Call[string](c, name, i, graph.Title("job"))
			if failed, ok := errors.AsType[*graph.CallError](err); ok {
				got = failed.Code + ":" + failed.Message
			}
			all += got + " "
		}
		_, err := graph.Call[struct{}](c, "silent", nil)
		return all, err
	})
	inAnyOrder(t, wf, nil, options{
		graphtest.Children(func(c graphtest.Call) graphtest.Outcome {
			return graphtest.Outcome{Output: c.Workflow + c.Title + string(c.Input)}
		}),
		graphtest.Workflows(single("real", func(ctx, int) (string, error) { return "ran", nil })),
		graphtest.Child("real", graphtest.Outcome{Output: "scripted"}), graphtest.Child("real", graphtest.Outcome{Error: "broken"}),
		graphtest.Child("silent", graphtest.Outcome{}),
	}, func(t *testing.T, r *graphtest.Result) {
		wantOutput(t, r, "scripted dead_letter:broken ran otherjob3 ")
		if len(r.Calls) != 5 || fmt.Sprint(r.Calls[1].Result.Err) != "dead_letter: broken" {
			t.Errorf("calls: %+v", r.Calls)
		}
	})
}

func TestARetryFindsTheSameChild(t *testing.T) {
	t.Parallel()
	wf := single("w", func(c ctx) (string, error) {
		got, err := calls("child")(c)
		if err == nil && graph.Task(c).Attempt < 3 {
			err = errors.New("once more")
		}
		return got, err
	})
	inAnyOrder(t, wf, nil, options{graphtest.Child("child", graphtest.Outcome{Output: "once"})}, func(t *testing.T, r *graphtest.Result) {
		wantOutput(t, r, "once")
	})
}

func TestACallThatAServerWouldRefuse(t *testing.T) {
	t.Parallel()
	for code, dir := range map[string]string{"invalid_input": "", "invalid": "nowhere"} {
		r := graphtest.Run(t, single("w", func(c ctx) (string, error) {
			_, err := graph.Call[int](c, "number", "one", graph.In(dir))
			if failed, ok := errors.AsType[*graph.CallError](err); ok && failed.RunID == "" {
				return failed.Code, nil
			}
			return "", err
		}), nil, graphtest.Workflows(single("number", func(ctx, int) error { return nil })))
		wantOutput(t, r, code)
	}
}

func TestSignalsComeInOrderOfTime(t *testing.T) {
	t.Parallel()
	wf := single("w", func(c ctx) (all string, _ error) {
		for range 5 {
			got, err := graph.Await[string](c, "ci", graph.Within(time.Hour))
			if errors.Is(err, graph.ErrNoSignal) {
				got = "-"
			}
			all += got
		}
		return all, nil
	})
	inAnyOrder(t, wf, nil, options{
		graphtest.SignalAfter(90*time.Minute, "ci", "c"), graphtest.Signal("ci", "a"), graphtest.Signal("ci", "b"),
		graphtest.SignalAfter(2*time.Hour, "ci", 7), // which does not fit, and does not prolong the wait
		graphtest.SignalAfter(151*time.Minute, "ci", "late"),
	}, func(t *testing.T, r *graphtest.Result) { wantOutput(t, r, "ab-c-") })
}

func TestAnEarlyJoinCancelsEveryKindOfWait(t *testing.T) {
	t.Parallel()
	for name, rule := range map[string]graph.Option{"first": graph.First(1), "deadline": graph.Deadline(time.Hour)} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			inAnyOrder(t, race(rule, awaits, asks, calls("slow"), calls("asker"), calls("quick")), nil, options{
				graphtest.Workflows(single("asker", asks, finally(func(ctx) error { return nil }))),
				graphtest.Answers(func(graphtest.Question) any { return nil }),
				graphtest.Child("slow", graphtest.Outcome{Output: "slow", After: 61 * time.Minute}),
				graphtest.Child("quick", graphtest.Outcome{Output: "quick", After: 59 * time.Minute}),
			}, func(t *testing.T, r *graphtest.Result) {
				wantOutput(t, r, "quick")
				for _, c := range r.Calls {
					if cancelled(c.Result) == (c.Workflow == "quick") || (c.Workflow == "asker" && !slices.Contains(c.Result.Path(), "tidy")) {
						t.Errorf("%s: %+v", c.Workflow, c.Result)
					}
				}
			})
		})
	}
}

func TestARaceOfWorkThatTakesNoTimeHasOneWinner(t *testing.T) {
	t.Parallel()
	works := func(c ctx) (string, error) {
		res, err := agent.Run(c, agent.Spec{}, "work")
		return res.Text, err
	}
	inAnyOrder(t, race(graph.First(1), works, works, works, calls("child"), calls("child")), nil, options{
		graphtest.Agents(func(graphtest.Session) graphtest.Reply { return graphtest.Reply{Text: "x"} }),
		graphtest.Children(func(graphtest.Call) graphtest.Outcome { return graphtest.Outcome{Output: "x"} }),
	}, func(t *testing.T, r *graphtest.Result) { wantOutput(t, r, "x") })
}

func TestCancelEndsBodiesAndChildrenBeforeTheFinallyNode(t *testing.T) {
	t.Parallel()
	var events []string
	tidy := func(who string) graph.Part {
		return finally(func(_ ctx, end graph.Ending) error {
			events = append(events, who+" "+end.Status)
			return graph.NonRetryable(errors.New("cannot tidy"))
		})
	}
	wf := single("w", func(c ctx) (string, error) {
		defer func() { events = append(events, "body") }()
		return calls("child")(c)
	}, tidy("parent"))
	r := graphtest.Run(t, wf, nil, graphtest.Workflows(single("child", awaits, tidy("child"))), graphtest.CancelAfter(time.Hour))
	if !cancelled(r) || r.Output != nil || fmt.Sprint(r.FinallyErr) != "cannot tidy" || r.Tasks[0].Status != "cancelled" {
		t.Errorf("got %+v", r)
	}
	if want := []string{"body", "child cancelled", "parent cancelled"}; !slices.Equal(events, want) {
		t.Errorf("got %q, want %q", events, want)
	}
}

// doomed is a test that is meant to fail.
type doomed struct {
	testing.TB
	failure chan string
}

func (d doomed) Fatalf(format string, args ...any) {
	d.failure <- fmt.Sprintf(format, args...)
	runtime.Goexit()
}

func TestWhatFailsTheTest(t *testing.T) {
	t.Parallel()
	idle := func(ctx) error { return nil }
	for want, c := range map[string]struct {
		body   any
		script options
	}{
		`node a awaits the signal "ci", and no graphtest.Signal`:   {awaits, options{graphtest.SignalAfter(time.Hour, "cl", nil)}},
		`node a of the child workflow child awaits the signal`:     {calls("child"), options{graphtest.Workflows(single("child", awaits))}},
		`node a asks "word?", and no graphtest.Answer`:             {asks, options{graphtest.Answer("word?", nil)}},
		`node a calls the workflow "child"; register it`:           {calls("child"), nil},
		`no call took Child("child")`:                              {idle, options{graphtest.Child("child", graphtest.Outcome{})}},
		`no Await took the signal "ci"`:                            {idle, options{graphtest.Signal("ci", nil)}},
		`the run ended after 0s, before CancelAfter(1s)`:           {idle, options{graphtest.CancelAfter(time.Second)}},
		`the signal "" cannot be sent: the key is empty`:           {idle, options{graphtest.Signal("", nil)}},
		`two workflows are named w`:                                {idle, options{graphtest.Workflows(single("w", idle))}},
		`workflow child: it has no start`:                          {idle, options{graphtest.Workflows(graph.New("child"))}},
		`the output for the call of child cannot be encoded: json`: {calls("child"), options{graphtest.Child("child", graphtest.Outcome{Output: idle})}},
	} {
		test := doomed{t, make(chan string, 1)}
		go func() {
			graphtest.Run(test, single("w", c.body), nil, c.script...)
			test.failure <- "it passed"
		}()
		if got := <-test.failure; !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
