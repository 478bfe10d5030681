package session

import (
	"context"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/testkit/faketest"
	"github.com/trellis-flow/trellis/internal/wire"
)

func TestPermissions(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		policy  wire.Permissions
		answer  wire.Value
		written bool
		logged  string
	}{
		"allowed":    {wire.PermitAsk, wire.Text("allow"), true, "person: permission allowed: Write a.txt"},
		"denied":     {wire.PermitAsk, wire.Text("deny"), false, "person: permission denied: Write a.txt"},
		"unanswered": {wire.PermitAsk, wire.Value{}, false, "engine: permission denied, as nobody answered in time: Write a.txt"},
		"allow all":  {wire.PermitAllow, wire.Value{}, true, "agent: own tools need none"},
		"deny all":   {wire.PermitDeny, wire.Value{}, false, "engine: permission denied by the spec's Permissions: Write a.txt"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, `[[reply]]
steps = [{write = "a.txt", text = "A", permission = true}, {log = "own tools need none", permission = true}]`)
			var asked []wire.Question
			r.permit = func(_ context.Context, q wire.Question) (wire.Reply, error) {
				asked = append(asked, q)
				return wire.Reply{Value: c.answer}, nil
			}
			res := r.call(wire.AgentRequest{Permissions: c.policy, Within: time.Minute})
			require.True(t, res.OK, res.Error)
			require.Subset(t, r.logged(), []string{c.logged, "agent: own tools need none"})
			if path := filepath.Join(r.workspace, "a.txt"); c.written {
				require.FileExists(t, path)
				require.Empty(t, res.Denied)
			} else {
				require.NoFileExists(t, path)
				require.Equal(t, []string{"Write a.txt"}, res.Denied)
			}
			if c.policy != wire.PermitAsk {
				require.Empty(t, asked)
				return
			}
			require.Len(t, asked, 1)
			require.Equal(t, time.Minute, asked[0].Within)
			require.JSONEq(t, `{"title":"Write a.txt","kind":"edit","input":{"path":"a.txt","content":"A"}}`, string(asked[0].Detail.JSON))
		})
	}
}

func TestToolsOutrankAllow(t *testing.T) {
	t.Parallel()
	r := newRig(t, `[[reply]]
steps = [{tool = "trellis/log", kind = "execute", permission = true}]`)
	res := r.call(wire.AgentRequest{Permissions: wire.PermitAllow, Tools: []wire.AgentTool{wire.ToolRead}})
	require.Equal(t, []string{"trellis/log"}, res.Denied)
}

func TestReadOnlySuitsAnyAgent(t *testing.T) {
	t.Parallel()
	const script = `[[reply]]
steps = [{tool = "Look", kind = "read", permission = true}, {write = "a.txt", text = "A", permission = true}]`
	plain := newRig(t, "lacks = ['restrictions']\n"+script)
	res := plain.call(wire.AgentRequest{Permissions: wire.PermitReadOnly})
	require.True(t, res.OK, res.Error)
	require.Equal(t, []string{"Write a.txt"}, res.Denied)

	restricted := newRig(t, script)
	restricted.call(wire.AgentRequest{Permissions: wire.PermitReadOnly})
	restricted.call(wire.AgentRequest{Permissions: wire.PermitReadOnly, Tools: []wire.AgentTool{wire.ToolRead, wire.ToolEdit}})
	require.EqualValues(t, []string{"read", "search"}, restricted.agent.Seen()[0].Tools)
	require.EqualValues(t, []string{"read"}, restricted.agent.Seen()[1].Tools)
	require.NoFileExists(t, filepath.Join(restricted.workspace, "a.txt"))
}

func TestQuestionsHoldNoProcess(t *testing.T) {
	t.Parallel()
	r := newRig(t, `[[reply]]
turn = 1
steps = [{ask = "Colour?", options = ["red", "blue"]}]
[[reply]]
match = "^The person answered: blue$"
steps = [{ask = "Size?"}, {crash = "lost"}]
[[reply]]
match = "^Nobody answered"
say = "Assuming large."`)
	job := r.job(wire.AgentRequest{CanAsk: true, Within: time.Hour})
	o := r.step(job)
	require.Equal(t, wire.SessionAsked, o.Kind, o.Error)
	require.Equal(t, []any{wire.Text("Colour?"), []string{"red", "blue"}, time.Hour}, []any{o.Question.Prompt, o.Question.Options, o.Question.Within})
	require.False(t, faketest.Running(r.agent.Seen()[0].PID))

	job.Progress, job.Reply = o.Progress, &wire.Reply{Value: wire.Text("blue")}
	o = r.step(job)
	require.Equal(t, wire.SessionInterrupted, o.Kind)
	job.Progress = o.Progress // with the same Reply, which is not an answer to the second question
	o = r.step(job)
	require.Equal(t, wire.Text("Size?"), o.Question.Prompt)

	job.Progress, job.Reply = o.Progress, &wire.Reply{}
	res := r.finish(job)
	require.Equal(t, "Assuming large.", res.Text)
	require.Equal(t, []wire.Exchange{{Question: "Colour?", Answer: "blue", Answered: true}, {Question: "Size?"}}, res.Questions)
	require.Equal(t, []string{
		"agent: worker asks: Colour?", `person: answered "Colour?" with "blue"`,
		"agent: worker asks: Size?", `engine: nobody answered "Size?" in time`,
	}, r.logged())
}

func TestOnlySilenceIsIdle(t *testing.T) {
	if testing.Short() {
		t.Skip("it waits out an IdleTimeout")
	}
	t.Parallel()
	const idle = 3 * time.Second
	r := newRig(t, `[[reply]]
match = "silent"
steps = [{wait = "never"}]
[[reply]]
match = "slow"
steps = [`+strings.Repeat(`{think = "."}, {sleep = "100ms"},`, 40)+`]
say = "At last."
[[reply]]
steps = [{tool = "deploy", permission = true}]`)
	r.permit = func(context.Context, wire.Question) (wire.Reply, error) {
		<-time.After(idle + time.Second)
		return wire.Reply{Value: wire.Text("allow")}, nil
	}
	start := func(prompt string) <-chan wire.SessionOutcome {
		return r.start(t.Context(), r.job(wire.AgentRequest{Prompt: prompt, IdleTimeout: idle}))
	}
	silent, slow, waiting := start("silent"), start("slow"), start("waiting")
	require.Equal(t, wire.StopIdle, r.result(<-silent).StopReason)
	require.Equal(t, wire.StopEndTurn, r.result(<-slow).StopReason)
	o := <-waiting
	require.Equal(t, wire.StopEndTurn, r.result(o).StopReason)
	require.Greater(t, o.Progress.Waited, idle)
}

func TestNodeTimeout(t *testing.T) {
	t.Parallel()
	r := newRig(t, "[[reply]]\nsteps = [{wait = 'never'}]")
	job := r.job(wire.AgentRequest{})
	job.TimeLeft = new(300 * time.Millisecond)
	o := r.step(job)
	require.Equal(t, wire.StopTimeout, r.result(o).StopReason)
	require.GreaterOrEqual(t, o.Progress.Duration, *job.TimeLeft)
}

func TestACallGoesBackToItsOwnWorkAfterAnotherCutIn(t *testing.T) {
	t.Parallel()
	for step, end := range map[string]string{`{ask = "Colour?"}`: "\n\nThe person answered: blue", `{say = "Begun."}, {fail = "overloaded"}`: ""} {
		r := newRig(t, "[[reply]]\nturn = 1\nsteps = ["+step+"]\n"+echo)
		job := r.job(wire.AgentRequest{Prompt: "Paint.", CanAsk: true})
		o := r.step(job)
		require.Equal(t, "2:Sweep.", r.call(wire.AgentRequest{Prompt: "Sweep.", Resume: o.Progress.SessionID}).Text)

		if job.Progress = o.Progress; o.Kind == wire.SessionAsked {
			job.Reply = &wire.Reply{Value: wire.Text("blue")}
		}
		require.Contains(t, r.finish(job).Text, "3:"+otherCallMessage+"Paint."+end)
	}
}
