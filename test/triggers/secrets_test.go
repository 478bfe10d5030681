package triggers

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"google.golang.org/protobuf/proto"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/graph/agent"
	"github.com/trellis-flow/trellis/internal/logging"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/testkit/faketest"
	"github.com/trellis-flow/trellis/internal/testkit/hosttest"
	"github.com/trellis-flow/trellis/internal/view"
	"github.com/trellis-flow/trellis/internal/wire"
)

// The agent reads the secret from its environment, and then prints and says it in two pieces, with a thought between them.
const leakingScript = `
[[reply]]
match = "^Look"
steps = [{ run = 'echo "without: ($TOKEN$TEST_TOKEN)"' }]

[[reply]]
match = "^Leak"
steps = [
  { run = 'echo "whole: $TOKEN" | tee leaked.txt', permission = true },
  { tool = "Use {{result}}", kind = "execute", args = { header = "{{result}}" }, text = "used", permission = true },
  { run = 'printf %s "$TOKEN" | cut -c-5 | tr -d "\n"' }, { run = 'printf %s "$TOKEN" | cut -c6-' },
  { say = "In pieces: FIRST" }, { think = "Hm." }, { say = "SECOND." },
  { run = 'echo "$TOKEN"' }, { log = "noted {{result}}" }, { ask = "Is it {{result}}?" },
]

[[reply]]
match = "^The person answered"
steps = [{ say = "Again: FIRST" }, { say = "SECOND!" }]
`

func TestASecretThatAToolPrintsInPiecesIsNowhere(t *testing.T) {
	t.Parallel()
	dir, repository, chat := t.TempDir(), faketest.Repository(t, nil), hosttest.NewChat(t)
	chat.Reply(http.StatusNotFound)
	script := strings.NewReplacer("FIRST", token[:7], "SECOND", token[7:]).Replace(leakingScript)
	write(t, dir, "chat", chat.URL)
	write(t, dir, "trellis.toml", "log_level = 'debug'\n"+hosttest.ScriptedAgent(t, t.TempDir(), script)+secrets+"CHAT.file = 'chat'\n[notify.team]\nurl_secret = 'CHAT'\n")
	h := hosttest.Spawn(t, dir, target("Leaky"))

	status, reply, err := hosttest.Deliver(t.Context(), h.URL+"/hooks/leaky/in", nil, "Authorization", "Bearer "+token, "X-Also", token)
	require.NoError(t, err)
	require.Equal(t, http.StatusAccepted, status, reply)
	id := must(h.API.Submit(t.Context(), "leaky", view.Submission{Workspace: repository}))(t).ID
	var asked []view.Request
	for _, answer := range []string{"allow", "allow", "yes"} {
		asked = append(asked, h.Questions(id, 1)[0])
		h.Answer(asked[len(asked)-1], answer)
	}
	assert.Contains(t, string(asked[1].Detail), `"header":"whole: [secret TOKEN]`)
	assert.Regexp(t, `(?s)failed with "\[secret TOKEN\]" after In pieces: \[secret TOKEN\]\..*Again: \[secret TOKEN\]!`, h.Ended(id).Error.Message)
	assert.Regexp(t, `(?s)body: \[secret TOKEN\], inherited: \(\).*noted \[secret TOKEN\]`, h.Log(id))
	h.Until("the chat has refused both failures", func() bool {
		return len(chat.Posts("handler: [secret TOKEN]")) > 0 && len(chat.Posts("failed with")) > 0
	})

	diff := must(h.API.Diff(t.Context(), id, view.DiffQuery{}))(t)
	require.Len(t, diff.Files, 1)
	assert.Contains(t, diff.Files[0].Patch, "+whole: [secret TOKEN]")
	assert.Equal(t, []any{true, view.MaskedNote}, []any{diff.Files[0].Masked, diff.Note})
	assert.Equal(t, "whole: "+token+"\n", string(must(os.ReadFile(filepath.Join(repository, "leaked.txt")))(t)), "the agent had the real one")

	places := histories(t, must(h.API.Health(t.Context()))(t).Temporal.Address)
	require.GreaterOrEqual(t, len(places), 7, "a run, a delivery and five notifications")
	h.Signal(syscall.SIGTERM)
	places["the host's log"], places["the chat"] = h.HostLog(), fmt.Sprint(chat.Posts())
	assert.Contains(t, h.HostLog(), "printed: [secret TOKEN]")
	require.NoError(t, filepath.WalkDir(filepath.Join(dir, ".trellis"), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			places[path] = string(must(os.ReadFile(path))(t))
		}
		return err
	}))
	var transcript string
	for place, text := range places {
		if strings.Contains(place, "transcript-t1") {
			transcript = text
		}
		for _, leak := range []string{token[:len(token)/2], token[len(token)/2:], hosttest.ChatPath} {
			assert.False(t, holds(text, leak), "%s holds %s", place, leak)
		}
	}
	assert.Regexp(t, `(?s)without: \(\).*whole: \[secret TOKEN\]`, transcript)
}

// holds also looks in base64, as which JSON keeps bytes.
func holds(text, part string) bool {
	for skip := range 3 {
		if rest := part[skip:]; strings.Contains(text, base64.StdEncoding.EncodeToString([]byte(rest[:len(rest)/3*3]))) {
			return true
		}
	}
	return strings.Contains(text, part)
}

// histories returns the bytes of each workflow's history.
func histories(t *testing.T, address string) map[string]string {
	temporal := must(client.DialContext(t.Context(), client.Options{HostPort: address, Logger: logging.Temporal(zerolog.Nop())}))(t)
	defer temporal.Close()
	all := map[string]string{}
	for _, info := range must(temporal.ListWorkflow(t.Context(), &workflowservice.ListWorkflowExecutionsRequest{}))(t).GetExecutions() {
		e := info.GetExecution()
		for events := temporal.GetWorkflowHistory(t.Context(), e.GetWorkflowId(), e.GetRunId(), false, enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT); events.HasNext(); {
			all[e.GetWorkflowId()] += string(must(proto.Marshal(must(events.Next())(t)))(t))
		}
	}
	return all
}

func TestAMissingSecretCostsNoSecondSession(t *testing.T) {
	t.Parallel()
	script := faketest.New(t, `reply = [{ say = "Done." }]`)
	workflow := func() *graph.Workflow {
		return single("needy", func(ctx context.Context, inOnce bool) (n int, err error) {
			if _, err := agent.Run(ctx, agent.Spec{}, "Work."); err != nil {
				return 0, err
			}
			read := func(ctx context.Context) (int, error) {
				value, err := graph.Secret(ctx, "HOOK")
				return len(value), err
			}
			if inOnce {
				return graph.Once(ctx, "read", read)
			}
			return read(ctx)
		})
	}
	lacking := single("lacking", func(ctx context.Context, _ *int) (agent.Result, error) {
		return agent.Run(ctx, agent.Spec{Secrets: []string{"HOOK"}}, "Never.")
	})
	h := hosttest.Start(t, script.Settings(), workflow(), lacking)
	submit := func(workflow, input string) string {
		return must(h.API.Submit(t.Context(), workflow, view.Submission{Input: json.RawMessage(input), Workspace: t.TempDir()}))(t).ID
	}
	ids := []string{submit("needy", "false"), submit("needy", "true")}
	for _, id := range append(ids, submit("lacking", "null")) {
		run := h.Ended(id)
		require.Equal(t, machine.Failed, run.Status)
		assert.Contains(t, run.Error.Message, `there is no secret "HOOK"`)
	}
	write(t, h.Dir, "trellis.toml", script.Settings()+secrets)
	h.Restart(workflow())
	for _, id := range ids {
		must(h.API.Retry(t.Context(), id, view.RetryRun{}))(t)
		assert.Equal(t, fmt.Sprint(len(hookSecret)), h.Output(id))
	}
	assert.Len(t, script.Seen(), 2)
}

func TestAHostThatKnowsNoSecretsRefusesACallThatNeedsThem(t *testing.T) {
	raw := must(json.Marshal(wire.AgentRequest{Prompt: "Work.", Secrets: []string{"A"}, Env: map[string]string{"B": "1"}}))(t)
	var old struct{ Env map[string]string }
	require.NoError(t, json.Unmarshal(raw, &old))
	require.ErrorContains(t, (&wire.AgentRequest{Prompt: "Work.", Env: old.Env}).Check(), "need a newer host")
	var read wire.AgentRequest
	require.NoError(t, json.Unmarshal(raw, &read))
	assert.Equal(t, map[string]string{"B": "1"}, read.Env)
}
