package session

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/wire"
)

const echo = "[[reply]]\nsteps = [{cost = 0.25}]\nsay = '{{turn}}:{{prompt}}'\n"

func TestOneSession(t *testing.T) {
	t.Parallel()
	r := newRig(t, `[[reply]]
steps = [
  {think = "hm"}, {say = "Writing "}, {say = "it."}, {write = "a.txt", text = "A"}, {subagent = "aside"},
  {log = "a note"}, {call = "trellis/read_log"}, {write = "log.txt", text = "{{result}}"}, {cost = 0.5}, {tokens = [10, 2]},
]
say = "Done."`)
	res := r.call(wire.AgentRequest{Name: "writer", Instructions: "Be brief.", Model: "small"})

	require.True(t, res.OK, res.Error)
	require.Equal(t, "Writing it.\n\nDone.", res.Text)
	require.Equal(t, 0.5, *res.CostUSD)
	require.Equal(t, &wire.Usage{InputTokens: 10, OutputTokens: 2}, res.Usage)
	require.Equal(t, 6, res.Turns)
	require.Equal(t, 1, res.Attempts)
	require.Positive(t, res.Duration)
	require.FileExists(t, filepath.Join(r.workspace, "a.txt"))
	read, err := os.ReadFile(filepath.Join(r.workspace, "log.txt"))
	require.NoError(t, err)
	require.Contains(t, string(read), "[node, agent] a note")

	seen := r.agent.Seen()[0]
	require.Equal(t, []string{"work", "Be brief.", "small", res.SessionID}, []string{seen.Prompt, seen.Instructions, seen.Model, seen.Session})
	require.Equal(t, "hm", r.shown(wire.ChunkThought))
	require.Equal(t, "Writing it.asideDone.", r.shown(wire.ChunkText))
	require.Contains(t, r.shown(wire.ChunkToolCall), "Write a.txt")
	require.Equal(t, res.SessionID, r.saved[0].SessionID)
}

func TestUnreportedFiguresAreAbsent(t *testing.T) {
	t.Parallel()
	res := newRig(t, "[[reply]]\nsay = 'hi'").call(wire.AgentRequest{})
	require.True(t, res.OK)
	require.Nil(t, res.CostUSD)
	require.Nil(t, res.Usage)
}

func TestResumeAndFork(t *testing.T) {
	t.Parallel()
	r := newRig(t, echo)
	require.NoError(t, os.Mkdir(filepath.Join(r.workspace, "sub"), 0o700))
	first := r.call(wire.AgentRequest{Prompt: "a", Dir: "sub"})
	fork := r.call(wire.AgentRequest{Prompt: "b", Fork: first.SessionID})
	again := r.call(wire.AgentRequest{Prompt: "c", Resume: first.SessionID})

	require.Equal(t, []string{"1:a", "2:b", "2:c"}, []string{first.Text, fork.Text, again.Text})
	require.Equal(t, first.SessionID, again.SessionID)
	require.NotEqual(t, first.SessionID, fork.SessionID)
	require.Equal(t, filepath.Join(r.workspace, "sub"), again.Dir)
	require.Equal(t, []float64{0.25, 0.25}, []float64{*fork.CostUSD, *again.CostUSD}, "each call pays for itself alone")
}

func TestWhatCannotBeDoneFailsBeforeAnyPrompt(t *testing.T) {
	t.Parallel()
	command := func(args ...string) func(*Options) {
		return func(o *Options) { o.Agents["scripted"] = Agent{Command: args} }
	}
	for name, c := range map[string]struct {
		lacks  string
		req    wire.AgentRequest
		adjust func(*Options)
		reason wire.StopReason
		says   string
	}{
		"unknown session": {req: wire.AgentRequest{Resume: "gone"}, reason: wire.StopNoSession, says: "resuming the session gone"},
		"unknown origin":  {req: wire.AgentRequest{Fork: "gone"}, reason: wire.StopNoSession, says: "forking the session gone"},
		"no resume":       {lacks: "'resume', 'load'", req: wire.AgentRequest{Resume: "x"}, reason: wire.StopNoSession, says: "cannot resume"},
		"no fork":         {lacks: "'fork'", req: wire.AgentRequest{Fork: "x"}, reason: wire.StopNoSession, says: "cannot fork"},
		"fork at":         {req: wire.AgentRequest{Fork: "x", ForkAt: "m"}, reason: wire.StopSetup, says: "ForkAt is not supported"},
		"tools":           {lacks: "'restrictions'", req: wire.AgentRequest{Tools: []wire.AgentTool{}}, reason: wire.StopSetup, says: "Tools is not supported"},
		"value":           {lacks: "'mcp'", req: wire.AgentRequest{Schema: json.RawMessage("{}")}, reason: wire.StopSetup, says: "agent.Get is not supported"},
		"codex tools":     {req: wire.AgentRequest{Profile: "codex", Tools: []wire.AgentTool{"read"}}, reason: wire.StopSetup, says: "Tools is not supported"},
		"gemini cost":     {req: wire.AgentRequest{Profile: "gemini", MaxCostUSD: 1}, reason: wire.StopSetup, says: "MaxCostUSD is not supported"},
		"no profile":      {adjust: func(o *Options) { o.DefaultAgent = "" }, reason: wire.StopSetup, says: "default_agent"},
		"wrong profile":   {req: wire.AgentRequest{Profile: "clod"}, reason: wire.StopSetup, says: "claude, codex, demo, gemini, opencode, scripted"},
		"no program":      {adjust: command("no-such-agent"), reason: wire.StopSetup, says: "[agents.scripted]"},
		"dies at start":   {adjust: command("sh", "-c", "echo usage: x; echo bad flag >&2; exit 2"), reason: wire.StopSetup, says: "bad flag"},
		"no directory":    {req: wire.AgentRequest{Dir: "missing"}, reason: wire.StopSetup, says: "not a directory"},
		"no repository":   {req: wire.AgentRequest{Isolate: true}, reason: wire.StopSetup, says: "git repository"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if c.adjust == nil {
				c.adjust = func(*Options) {}
			}
			r := newRig(t, "lacks = ["+c.lacks+"]\n"+echo, c.adjust)
			res := r.result(r.step(r.job(c.req)))
			require.Equal(t, c.reason, res.StopReason, res.Error)
			require.Contains(t, res.Error, c.says)
			require.Empty(t, r.agent.Seen())
		})
	}
}

func TestMissingAdapterNamesItsInstallCommand(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	res := newRig(t, echo).call(wire.AgentRequest{Profile: "claude"})
	require.Contains(t, res.Error, "npm install -g @agentclientprotocol/claude-agent-acp@")
}

func TestEndings(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		steps  string
		req    wire.AgentRequest
		reason wire.StopReason
	}{
		"refusal":   {`{stop = "refusal"}`, wire.AgentRequest{}, wire.StopRefusal},
		"tokens":    {`{stop = "max_tokens"}`, wire.AgentRequest{}, wire.StopMaxTokens},
		"bad key":   {`{fail = "no", kind = "authentication_failed"}`, wire.AgentRequest{}, wire.StopSetup},
		"turns":     {`{tool = "look", repeat = 2}, {wait = "never"}`, wire.AgentRequest{MaxTurns: 2}, wire.StopMaxTurns},
		"cost":      {`{cost = 0.6, repeat = 2}, {wait = "never"}`, wire.AgentRequest{MaxCostUSD: 1}, wire.StopMaxCost},
		"timeout":   {`{wait = "never"}`, wire.AgentRequest{Timeout: 300 * time.Millisecond}, wire.StopTimeout},
		"puzzling":  {`{fail = "odd", kind = "unknown", repeat = 9}`, wire.AgentRequest{}, wire.StopError},
		"last turn": {`{tool = "look"}, {say = "done"}`, wire.AgentRequest{MaxTurns: 2}, wire.StopEndTurn},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			res := newRig(t, "[[reply]]\nsteps = ["+c.steps+"]").call(c.req)
			require.Equal(t, c.reason, res.StopReason, res.Error)
			require.Equal(t, c.reason == wire.StopEndTurn, res.OK)
		})
	}
}

func TestInterruptionsContinueTheSameSession(t *testing.T) {
	t.Parallel()
	r := newRig(t, `[[reply]]
steps = [
  {say = "First."}, {run = "echo x >> effects"}, {cost = 0.25}, {crash = "out of memory"},
  {say = "API Error: 529"}, {fail = "overloaded", repeat = 2}, {cost = 0.5},
]
say = "Last."`)
	job := r.job(wire.AgentRequest{})
	crashed := r.step(job)
	require.Equal(t, wire.SessionInterrupted, crashed.Kind)
	require.Contains(t, crashed.Error, "out of memory")
	require.Equal(t, 0.25, *crashed.Progress.CostUSD)
	require.Less(t, len(crashed.Progress.Runner), 2<<10)

	job.Progress, job.Interruptions = crashed.Progress, 1
	res := r.finish(job)
	require.Equal(t, "First.\n\nLast.", res.Text)
	require.Equal(t, 0.75, *res.CostUSD)
	require.Equal(t, 4, res.Attempts)
	for _, seen := range r.agent.Seen()[1:] {
		require.Equal(t, []any{res.SessionID, true, ""}, []any{seen.Session, seen.Interrupted, seen.Prompt})
	}
	effects, err := os.ReadFile(filepath.Join(r.workspace, "effects"))
	require.NoError(t, err)
	require.Equal(t, "x\n", string(effects))

	// The host was lost before it could report the end.
	job.Progress, job.Interruptions = r.lastSaved(), 3
	require.Equal(t, res, r.finish(job))
	require.Len(t, r.agent.Seen(), 4)
}

func TestKilledHostLosesNoFinishedMessage(t *testing.T) {
	t.Parallel()
	r := newRig(t, "[[reply]]\nsteps = [{say = 'One.'}, {tool = 'look'}, {say = 'Tw'}, {wait = 'go'}, {say = 'Two.'}]")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	job := r.job(wire.AgentRequest{})
	first := r.start(ctx, job)
	require.Eventually(t, func() bool { return r.shown(wire.ChunkText) == "One.Tw" }, time.Minute, 10*time.Millisecond)
	job.Progress = r.lastSaved() // all that a kill would leave
	cancel()
	<-first
	r.agent.Release("go")
	require.Regexp(t, `^One\.\n\n(Tw)?Two\.$`, r.finish(job).Text)
}

func TestAuthorsToolServer(t *testing.T) {
	t.Parallel()
	server := mcp.NewServer(&mcp.Implementation{Name: "db"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "whoami"}, func(_ context.Context, req *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, any, error) {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: req.Extra.Header.Get("X-User")}}}, nil, nil
	})
	db := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil))
	defer db.Close()
	r := newRig(t, "[[reply]]\nsteps = [{call = 'db/whoami'}]\nsay = '{{result}}'")
	servers := []wire.MCPServer{{Name: "db", URL: db.URL, Headers: map[string]string{"X-User": "reader"}}}
	require.Equal(t, "reader", r.call(wire.AgentRequest{MCPServers: servers}).Text)
}

func TestProviderNoticeIsNotAResult(t *testing.T) {
	t.Parallel()
	r := newRig(t, `[[reply]]
match = "explain"
steps = [{tokens = [5, 9]}]
say = "API Error: 429 means that you should slow down."
[[reply]]
say = "You've hit your limit · resets soon"`)
	job := r.job(wire.AgentRequest{})
	o := r.step(job)
	require.Equal(t, wire.SessionInterrupted, o.Kind)
	require.Zero(t, o.Progress.Work, "progress would reset the back-off")

	job.Progress, job.Outage = o.Progress, time.Hour
	res := r.result(r.step(job))
	require.Equal(t, wire.StopUnavailable, res.StopReason)
	require.Contains(t, res.Error, "resets soon")
	require.Empty(t, res.Text)

	require.True(t, r.call(wire.AgentRequest{Prompt: "explain"}).OK, "the model's own words are a result")
}

func TestValueAndRepairs(t *testing.T) {
	t.Parallel()
	r := newRig(t, `[[reply]]
opening = "stubborn"
steps = [{submit = {n = "one"}}]
say = '{"n": 1}'
[[reply]]
turn = 1
steps = [{submit = {n = "one"}}]
[[reply]]
match = "^No value has been accepted: n "
steps = [{submit = {n = 9007199254740993}}]`)
	schema := json.RawMessage(`{"type":"object","properties":{"n":{"type":"integer"}},"required":["n"]}`)
	res := r.call(wire.AgentRequest{Schema: schema})
	require.Equal(t, `{"n":9007199254740993}`, string(res.Value), res.Error)
	require.Contains(t, r.shown(wire.ChunkToolResult), "does not fit")

	res = r.call(wire.AgentRequest{Prompt: "stubborn", Schema: schema})
	require.Equal(t, wire.StopNoValue, res.StopReason)
	require.Nil(t, res.Value)
	require.Len(t, r.agent.Seen(), 2+3)
}

func TestSlotsBudgetAndSessionLock(t *testing.T) {
	t.Parallel()
	r := newRig(t, "[[reply]]\nmatch = 'hold'\nsteps = [{wait = 'go'}]\nsay = 'held'\n"+echo, func(o *Options) { o.MaxAgents = 1 })
	holder := r.start(t.Context(), r.job(wire.AgentRequest{Prompt: "hold"}))
	id := r.agent.Await(1)[0].Session

	brief, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	require.Equal(t, wire.SessionHeld, r.Run(brief, r.job(wire.AgentRequest{}), r).Kind)

	other, err := New(r.opts) // another host on the same directory, with a slot to spare
	require.NoError(t, err)
	second := make(chan wire.SessionOutcome, 1)
	go func() { second <- other.Run(t.Context(), r.job(wire.AgentRequest{Resume: id}), r) }()
	require.Eventually(t, func() bool { return strings.Contains(r.shown(wire.ChunkNotice), "in use") }, time.Minute, 10*time.Millisecond)
	require.Len(t, r.agent.Seen(), 1)
	r.agent.Release("go")
	require.True(t, r.result(<-holder).OK)
	require.Equal(t, "2:work", r.result(<-second).Text)

	job := r.job(wire.AgentRequest{})
	job.Budgeted, r.overBudget = true, true
	require.Equal(t, wire.SessionHeld, r.step(job).Kind)
	require.Len(t, r.agent.Seen(), 2)
}
