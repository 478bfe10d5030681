package graphtest_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/graph/agent"
	"github.com/trellis-flow/trellis/graph/graphtest"
)

func TestARetryWithNoScriptEndsWithTheBodysError(t *testing.T) {
	t.Parallel()
	reply := graphtest.Agent("work", graphtest.Reply{Text: "done"})
	for name, c := range map[string]struct {
		call   func(context.Context) error
		script []graphtest.Option
	}{
		"question": {func(ctx context.Context) error {
			_, err := graph.Ask[bool](ctx, "well?")
			return err
		}, []graphtest.Option{graphtest.Answer("well?", true)}},
		"signal": {func(ctx context.Context) error {
			_, err := graph.Await[bool](ctx, "ci")
			return err
		}, []graphtest.Option{graphtest.Signal("ci", true)}},
		"call": {func(ctx context.Context) error {
			_, err := graph.Call[bool](ctx, "child", graph.Task(ctx).Attempt)
			return err
		}, []graphtest.Option{graphtest.Child("child", graphtest.Outcome{Output: true})}},
		"sessions": {func(ctx context.Context) error {
			_, err := agent.All(ctx, agent.Call{Prompt: "work"}, agent.Call{Prompt: "work"})
			return err
		}, []graphtest.Option{reply, reply}},
	} {
		body := func(ctx context.Context) error { return errors.Join(c.call(ctx), errors.New("the tests are red")) }
		r := graphtest.Run(t, graph.New("w", graph.Node(body, graph.Name("check"), graph.Start())), nil, c.script...)
		if r.Err == nil || !strings.HasSuffix(r.Err.Error(), "node check: the tests are red") || (name != "signal" && len(r.Questions)+len(r.Sessions)+len(r.Calls) != len(c.script)) {
			t.Errorf("%s: got %+v", name, r)
		}
	}
}

func TestAFallbackIsScripted(t *testing.T) {
	spec := agent.Spec{Profile: "claude", Fallback: []string{"codex"}}
	wf := graph.New("fallback", graph.Node(func(ctx context.Context) (agent.Result, error) {
		first, err := agent.Run(ctx, spec, "Dig.")
		if err == nil {
			_, err = agent.Run(ctx, spec, "Fill.", agent.Resume(first.SessionID))
		}
		return first, err
	}, graph.Name("dig"), graph.Start()))
	res := graphtest.Run(t, wf, nil, graphtest.Agents(func(s graphtest.Session) graphtest.Reply {
		return graphtest.Reply{Limited: s.Profile == "claude", Text: s.Profile, CostUSD: 1}
	}))
	got := graphtest.Output[agent.Result](t, res)
	require.Equal(t, []any{"codex", "codex", "session-2", []string{"session-1"}, 2.0}, []any{got.Text, got.Profile, got.SessionID, got.Retired, *got.CostUSD})
	require.Len(t, res.Sessions, 3)
	require.Equal(t, "codex", res.Sessions[2].Profile)
}

func TestCrashesShowAQuickNodeThatIsUnsafeToRepeat(t *testing.T) {
	t.Parallel()
	calls := map[string]int{}
	count := func(ctx context.Context) int {
		calls[graph.Task(ctx).Node]++
		return calls[graph.Task(ctx).Node]
	}
	wf := graph.New("w",
		graph.Node(func(ctx context.Context, _ struct{ Ask graph.Edge[int] }) (int, error) { return count(ctx), nil }, graph.Name("take"), graph.Start(), graph.Quick()),
		graph.Node(func(ctx context.Context, _ struct{ Pay graph.Edge[int] }, n int) (int, error) {
			more, err := graph.Ask[int](ctx, "more?")
			return n + more, err
		}, graph.Name("ask"), graph.Quick()),
		graph.Node(func(ctx context.Context, n int) ([]int, error) { return []int{n, count(ctx)}, nil }, graph.Name("pay")))
	for want, options := range map[string][]graphtest.Option{"[11,1]": nil, "[12,1]": {graphtest.Crashes()}} {
		clear(calls)
		if got := graphtest.Run(t, wf, nil, append(options, graphtest.Answer("more?", 10))...).Output; string(got) != want {
			t.Errorf("the output is %s, want %s", got, want)
		}
	}
}
