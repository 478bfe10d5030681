package session

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/blob"
	"github.com/trellis-flow/trellis/internal/testkit/faketest"
	"github.com/trellis-flow/trellis/internal/wire"
)

func TestNoDescendantIsLeft(t *testing.T) {
	if testing.Short() {
		t.Skip("it waits out the grace before SIGKILL")
	}
	t.Parallel()
	for name, kind := range map[string]wire.SessionOutcomeKind{"finish": wire.SessionEnded, "cancel": wire.SessionInterrupted} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, "[[reply]]\nsteps = [{wait = 'go'}]")
			r.opts.Agents["scripted"] = Agent{Command: r.agent.Stubborn()}
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			done := r.start(ctx, r.job(wire.AgentRequest{}))
			pids := r.agent.Family(1)
			if name == "cancel" {
				cancel()
			} else {
				r.agent.Release("go")
			}
			require.Equal(t, kind, (<-done).Kind)
			for _, pid := range pids {
				require.False(t, faketest.Running(pid))
			}
		})
	}
}

func TestNoDescendantOutlivesATimeout(t *testing.T) {
	if testing.Short() {
		t.Skip("it waits out the grace before SIGKILL")
	}
	t.Parallel()
	r := newRig(t, "[[reply]]\nsteps = [{wait = 'never'}]")
	r.opts.Agents["scripted"] = Agent{Command: r.agent.Stubborn()}
	require.Equal(t, wire.StopIdle, r.call(wire.AgentRequest{IdleTimeout: time.Millisecond}).StopReason)
	family, err := os.ReadFile(r.agent.Path("family"))
	require.NoError(t, err)
	var launcher, helper int
	_, err = fmt.Sscan(string(family), &launcher, &helper)
	require.NoError(t, err)
	require.False(t, faketest.Running(launcher) || faketest.Running(helper))
}

func TestDeathIsSeenThoughAnOrphanHoldsThePipe(t *testing.T) {
	t.Parallel()
	r := newRig(t, "[[reply]]\nsteps = [{crash = 'boom'}]")
	r.opts.Agents["scripted"] = Agent{Command: append([]string{"sh", "-c", `sleep 600 & yes noise | head -c 1000000 >&2; exec "$@"`, "sh"}, r.agent.Command...)}
	o := r.step(r.job(wire.AgentRequest{}))
	require.Equal(t, wire.SessionInterrupted, o.Kind)
	require.True(t, strings.HasSuffix(o.Error, "boom"), o.Error)
	require.Less(t, len(o.Error), 4<<10)
}

func TestEnvironment(t *testing.T) {
	for _, name := range []string{"TRELLIS_TOKEN", "TEMPORAL_API_KEY", "CLAUDECODE", "CLAUDE_CODE_SESSION_ID", "PROVIDER_KEY"} {
		t.Setenv(name, "set")
	}
	r := newRig(t, `[[reply]]
steps = [{run = 'echo "$TRELLIS_TOKEN$TEMPORAL_API_KEY$CLAUDECODE$CLAUDE_CODE_SESSION_ID/$PROVIDER_KEY/$EXTRA"'}]
say = "{{result}}"`)
	require.Equal(t, "/set/more", r.call(wire.AgentRequest{Env: map[string]string{"EXTRA": "more"}}).Text)
}

func TestToolTokenServesOneSession(t *testing.T) {
	t.Parallel()
	one, other := &job{}, &job{}
	mine, err := one.serveTools(t.Context())
	require.NoError(t, err)
	theirs, err := other.serveTools(t.Context())
	require.NoError(t, err)
	defer other.closeTools()
	list := func(token string) (int, error) {
		req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, mine.Http.Url, strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"tools/list"}`))
		require.NoError(t, err)
		req.Header = http.Header{"Authorization": {token}, "Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
		resp, err := http.DefaultClient.Do(req)
		if err != nil {
			return 0, err
		}
		return resp.StatusCode, resp.Body.Close()
	}
	for token, want := range map[string]int{mine.Http.Headers[0].Value: 200, theirs.Http.Headers[0].Value: 401, "": 401} {
		got, err := list(token)
		require.NoError(t, err)
		require.Equal(t, want, got)
	}
	one.closeTools()
	got, _ := list(mine.Http.Headers[0].Value)
	require.NotEqual(t, 200, got)
}

type slowDisk struct{ blob.Store }

func (d slowDisk) Append(ctx context.Context, run, stream string, lines ...[]byte) error {
	<-time.After(50 * time.Millisecond)
	return d.Store.Append(ctx, run, stream, lines...)
}

// canned is an agent that answers Trellis's first three requests by their ids,
// and runs the shell commands load and turn ahead of the last two answers.
// They can call "many COUNT TEXT" for many updates, and "long SIZE" for a long one.
func canned(load, turn string) func(*Options) {
	script := fmt.Sprintf(`
answer() { echo '{"jsonrpc":"2.0","id":'$1',"result":'$2'}'; }
open='{"jsonrpc":"2.0","method":"session/update","params":{"sessionId":"s","update":{"sessionUpdate":"agent_message_chunk","content":{"type":"text","text":"'
many() { yes "$open$2\"}}}}" | head -n $1; }
long() { printf %%s "$open"; head -c $1 /dev/zero | tr '\0' x; echo '"}}}}'; }
read -r _; echo starting up; answer 1 '{"protocolVersion":1,"agentCapabilities":{"loadSession":true}}'
read -r _; %s; answer 2 '{"sessionId":"s"}'
read -r _; %s; answer 3 '{"stopReason":"end_turn"}'`, load, turn)
	return func(o *Options) { o.Agents["scripted"] = Agent{Command: []string{"sh", "-c", script}} }
}

func TestBurstWithASlowDisk(t *testing.T) {
	t.Parallel()
	r := newRig(t, echo, canned(":", "many 20000 é."), func(o *Options) { o.Values.Store = slowDisk{o.Values.Store} })
	want := strings.Repeat("é.", 20000)
	require.True(t, want == r.call(wire.AgentRequest{}).Text)
	require.True(t, want == r.shown(wire.ChunkText))
}

func TestReplayedHistoryIsNotTheNewTurn(t *testing.T) {
	t.Parallel()
	r := newRig(t, echo, canned("many 5000 old", "many 1 new"))
	require.Equal(t, "new", r.call(wire.AgentRequest{Resume: "s"}).Text)
	require.Equal(t, "new", r.shown(wire.ChunkText))
}

func TestCancelledTurnIsNeverFinished(t *testing.T) {
	t.Parallel()
	r := newRig(t, echo, canned(":", "many 1 half; read -r _")) // it answers the cancellation with end_turn
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	done := r.start(ctx, r.job(wire.AgentRequest{}))
	require.Eventually(t, func() bool { return r.shown(wire.ChunkText) != "" }, time.Minute, 10*time.Millisecond)
	cancel()
	require.Equal(t, wire.SessionInterrupted, (<-done).Kind)
}

func TestUnknownAgentThatReportsNoCostCannotHaveALimit(t *testing.T) {
	t.Parallel()
	res := newRig(t, echo, canned(":", "many 1 hi")).call(wire.AgentRequest{MaxCostUSD: 1})
	require.Contains(t, res.Error, "MaxCostUSD is not supported")
}
