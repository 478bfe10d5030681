package agent_test

import (
	"context"
	"encoding/json"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/graph/agent"
	"github.com/trellis-flow/trellis/graph/graphtest"
	"github.com/trellis-flow/trellis/internal/wire"
)

func run(t *testing.T, body func(context.Context) error, options ...graphtest.Option) *graphtest.Result {
	t.Helper()
	return graphtest.Run(t, graph.New("test", graph.Node(body, graph.Name("body"), graph.Start())), nil, options...)
}

func TestAllGivesEveryResult(t *testing.T) {
	t.Parallel()
	r := run(t, func(ctx context.Context) error {
		var count int
		results, err := agent.All(agent.WithLabel(ctx, "gate"),
			agent.Call{Prompt: "count", Into: &count},
			agent.Call{Spec: agent.Spec{Name: "weak"}, Prompt: "fail", Options: []agent.Option{agent.Label("own")}},
			agent.Call{Prompt: "talk"})
		require.EqualError(t, err, "agent weak (call 2 of 3): broke")
		require.Equal(t, []bool{true, false, true}, []bool{results[0].OK, results[1].OK, results[2].OK})
		require.Equal(t, 0.5, *results[1].CostUSD)
		require.Equal(t, []any{3, "hello"}, []any{count, results[2].Text})
		return nil
	}, graphtest.Agent("count", graphtest.Reply{Value: 3}), graphtest.Agent("fail", graphtest.Reply{Error: "broke", CostUSD: 0.5}),
		graphtest.Agent("talk", graphtest.Reply{Text: "hello"}))
	require.NoError(t, r.Err)
	require.Equal(t, []string{"gate", "own", "gate"}, []string{r.Sessions[0].Label, r.Sessions[1].Label, r.Sessions[2].Label})
}

func TestWhichFailuresAreRetried(t *testing.T) {
	t.Parallel()
	for attempts, reply := range map[int]graphtest.Reply{1: {Gone: true}, 3: {Error: "broke"}} {
		r := run(t, func(ctx context.Context) error {
			_, _, err := agent.Get[string](ctx, agent.Spec{}, "go on", agent.Resume("old"))
			require.Equal(t, reply.Gone, errors.Is(err, agent.ErrNoSession))
			return err
		}, graphtest.Agents(func(graphtest.Session) graphtest.Reply { return reply }))
		require.Error(t, r.Err)
		require.Equal(t, attempts, r.Tasks[0].Attempts)
	}
}

func TestMistakesAreGraphErrors(t *testing.T) {
	t.Parallel()
	with := func(options ...agent.Option) agent.Call { return agent.Call{Prompt: "p", Options: options} }
	of := func(spec agent.Spec) agent.Call { return agent.Call{Prompt: "p", Spec: spec} }
	for says, call := range map[string]agent.Call{
		"the prompt is empty":            {},
		"Resume was given no session id": with(agent.Resume("")),
		"ForkAt was given no message id": with(agent.ForkAt("a", "")),
		"either resumed or forked":       with(agent.Resume("a"), agent.Fork("b")),
		`there is no tool "Bash"`:        of(agent.Spec{Tools: []agent.Tool{"Bash"}}),
		"can be negative":                of(agent.Spec{MaxTurns: -1}),
		"either a Command or a URL":      of(agent.Spec{MCPServers: []agent.MCPServer{{Name: "db"}}}),
		"server called trellis":          of(agent.Spec{MCPServers: []agent.MCPServer{{Name: "trellis", URL: "u"}}}),
		"is not a valid JSON Schema":     {Prompt: "p", Into: new(int), Options: []agent.Option{agent.Schema([]byte(`{"enum": 3}`))}},
		"Schema applies only to":         with(agent.Schema([]byte(`{}`))),
		"must point to a variable":       {Prompt: "p", Into: 3},
	} {
		r := run(t, func(ctx context.Context) error {
			_, _ = agent.All(ctx, call) // ignoring it does not help
			return nil
		})
		require.ErrorContains(t, r.Err, says)
		require.Equal(t, 1, r.Tasks[0].Attempts)
	}
}

func TestResultHasAllThatTheRunnerReports(t *testing.T) {
	t.Parallel()
	sent, err := json.Marshal(wire.AgentResult{
		OK: true, Text: "t", SessionID: "s", MessageID: "m", StopReason: wire.StopEndTurn, Error: "e", Attempts: 1, Turns: 2,
		Usage: &wire.Usage{InputTokens: 1, OutputTokens: 2, CacheReadTokens: 3, CacheWriteTokens: 4}, CostUSD: new(0.0), Denied: []string{"d"},
		Questions: []wire.Exchange{{Question: "q", Answer: "a", Answered: true}}, Duration: time.Second, Dir: "d", Branch: "b",
	})
	require.NoError(t, err)
	var result agent.Result
	require.NoError(t, json.Unmarshal(sent, &result))
	received, err := json.Marshal(result)
	require.NoError(t, err)
	require.JSONEq(t, string(sent), string(received))
}
