package triggers

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/testkit/hosttest"
	"github.com/trellis-flow/trellis/internal/testkit/temporaltest"
	"github.com/trellis-flow/trellis/internal/view"
)

const draft = `package flows

import (
	"context"
	"errors"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/graph/agent"
)

var Workflow = graph.New("draft", graph.Node(first, graph.Start()), graph.Node(last, graph.Retries(0)))

func first(ctx context.Context, _ struct{ Lest graph.Edge[int64] }, n int64) (int64, error) {
	println("noise on the host's side")
	_, err := graph.Ask[bool](ctx, "Go on?")
	if err == nil {
		_, err = graph.Await[struct{}](ctx, "go")
	}
	if err == nil {
		_, err = agent.Run(ctx, agent.Spec{}, "Work.")
	}
	return n, err
}

func last(ctx context.Context, n int64) (int64, error) { return n, errors.Join(errors.New("broken")) }
`

// operator is the official client on `trellis mcp`.
type operator struct {
	*mcp.ClientSession
	t *testing.T
}

func connect(t *testing.T, dir string, flags ...string) operator {
	return connectWith(t, dir, "", flags...)
}

func connectWith(t *testing.T, dir, token string, flags ...string) operator {
	cmd := exec.Command(hosttest.Binary(t), append([]string{"mcp"}, flags...)...)
	cmd.Dir, cmd.Env = dir, slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "TRELLIS_") })
	cmd.Env = append(cmd.Env, "TRELLIS_TOKEN="+token)
	session := must(mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(t.Context(), &mcp.CommandTransport{Command: cmd, TerminateDuration: time.Minute}, nil))(t)
	t.Cleanup(func() { assert.NoError(t, session.Close()) })
	return operator{session, t}
}

func (o operator) tools() (names []string) {
	for _, tool := range must(o.ListTools(o.t.Context(), nil))(o.t).Tools {
		names = append(names, tool.Name)
	}
	return slices.Sorted(slices.Values(names))
}

type args = map[string]any

// call returns a tool's reply, which begins with "error: " if it is one.
func (o operator) call(tool string, arguments args) string {
	result := must(o.CallTool(o.t.Context(), &mcp.CallToolParams{Name: tool, Arguments: arguments}))(o.t)
	return map[bool]string{true: "error: "}[result.IsError] + result.Content[0].(*mcp.TextContent).Text
}

// follow shows a run until the reply matches, and returns the pattern's last group.
func (o operator) follow(run, pattern string) string {
	o.t.Helper()
	var reply string
	for began := time.Now(); time.Since(began) < 3*time.Minute; time.Sleep(50 * time.Millisecond) {
		reply = o.call("show", args{"run": run, "wait_seconds": 1})
		if match := regexp.MustCompile(pattern).FindStringSubmatch(reply); match != nil {
			return match[len(match)-1]
		}
	}
	o.t.Fatalf("no match for %s in:\n%s", pattern, reply)
	return ""
}

func TestAnAgentWritesStartsFollowsAndRetriesAWorkflow(t *testing.T) {
	t.Parallel()
	dir, env := t.TempDir(), temporaltest.New(t)
	script := hosttest.ScriptedAgent(t, t.TempDir(), `reply = [{ steps = [{ run = "true", permission = true }], say = "Done." }]`)
	write(t, dir, "trellis.toml", "temporal = '"+env.Address+"'\nnamespace = '"+env.Namespace+"'\n"+script)
	reader, plain, trusted := connect(t, dir, "--read-only"), connect(t, dir), connect(t, dir, "--may-answer")
	assert.Equal(t, []string{"check", "cost", "list", "reference", "show"}, reader.tools())
	assert.Equal(t, []string{"check", "control", "cost", "list", "reference", "register", "show", "signal", "start", "steer"}, plain.tools())
	assert.Equal(t, append([]string{"answer"}, plain.tools()...), trusted.tools())
	assert.Contains(t, reader.call("list", nil), "Start one with `trellis serve`")
	assert.NoDirExists(t, filepath.Join(dir, ".trellis"))
	assert.Contains(t, reader.call("reference", nil), "graph.Await")

	file := args{"target": "draft.go"}
	write(t, dir, "draft.go", draft)
	assert.Regexp(t, `(?s)^error: .*draft.go:\d+: .*edge Lest names no node; did you mean last`, reader.call("check", file))
	source := strings.Replace(draft, "Lest", "Last", 1)
	write(t, dir, "draft.go", source)
	assert.Regexp(t, `^ok: workflow draft\nfirst -> last\nlast -> \(end\)\ninput: .*"integer"`, plain.call("check", file))
	require.Equal(t, "registered draft", plain.call("register", file))
	assert.Regexp(t, "^error: input is not JSON", plain.call("start", args{"workflow": "draft", "input": "one"}))
	assert.Regexp(t, "^error: the input does not fit", plain.call("start", args{"workflow": "draft", "input": `"one"`}))
	assert.Regexp(t, "^run r1 of draft: running\nIts server stops when this session does", plain.call("start", args{"workflow": "draft", "input": "9007199254740993", "id": "r1"}))

	question := reader.follow("r1", `question (\S+), for a person to answer: Go on\?`)
	assert.Equal(t, "run r1 of draft: paused", plain.call("control", args{"run": "r1", "action": "pause"}))
	assert.Regexp(t, "^error: action is", plain.call("control", args{"run": "r1", "action": "resume", "task": "t1"}))
	plain.call("control", args{"run": "r1", "action": "resume"})
	assert.Equal(t, "answered", trusted.call("answer", args{"question": question, "value": "true"}))
	plain.follow("r1", "task t1 at first awaits the signal: go")
	assert.Equal(t, "task t1 got the signal", plain.call("signal", args{"run": "r1", "key": "go"}))

	permission := trusted.follow("r1", `permission request (\S+), for a person to grant`)
	assert.Regexp(t, "^error: .*only a person may answer", trusted.call("answer", args{"question": permission, "value": `"allow"`}))
	person := exec.CommandContext(t.Context(), hosttest.Binary(t), "answer", permission, "allow")
	person.Dir = dir
	must(person.Output())(t)

	plain.follow("r1", "(?s)^run r1 of draft: failed.*task t2 at last failed: broken")
	assert.Contains(t, reader.call("show", args{"run": "r1", "task": "t1"}), "session of agent: ok")
	assert.Regexp(t, `(?m)^r1, agent: \$[\d.]+, sessions: 1`, reader.call("cost", args{"by": []string{"run", "agent"}}))
	write(t, dir, "draft.go", strings.Replace(source, `errors.New("broken")`, "", 1))
	plain.call("register", file)
	plain.call("control", args{"run": "r1", "action": "retry"})
	plain.follow("r1", "output: 9007199254740993")
	assert.Equal(t, "workflows: draft\nrun r1 of draft: completed\n", reader.call("list", nil))
}

func TestTheToolsAreThoseOfTheCallersRole(t *testing.T) {
	t.Parallel()
	h := hosttest.Start(t, "")
	flags := []string{"--may-answer", "--server", h.Info.URL}
	reading := []string{"check", "cost", "list", "reference", "show"}
	want := reading
	for i, more := range [][]string{nil, {"answer"}, {"control", "signal", "start", "steer"}, {"register"}} {
		role := view.Roles[i]
		made := must(h.API.AddToken(t.Context(), view.TokenSpec{Name: "the-" + string(role), Role: role}))(t)
		want = slices.Concat(want, more)
		assert.ElementsMatch(t, want, connectWith(t, t.TempDir(), made.Token, flags...).tools(), role)
	}
	stranger := connectWith(t, t.TempDir(), "wrong", flags...)
	assert.Equal(t, reading, stranger.tools())
	assert.Regexp(t, "^error: the token is wrong", stranger.call("list", nil))
}
