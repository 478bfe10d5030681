package bot_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/examples/bot"
	"github.com/trellis-flow/trellis/graph/graphtest"
	"github.com/trellis-flow/trellis/graph/plugin"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/testkit/faketest"
	"github.com/trellis-flow/trellis/internal/testkit/hosttest"
	"github.com/trellis-flow/trellis/internal/view"
)

const hookSecret, apiToken = "the-webhooks-secret", "the-token-of-the-api"

func TestMain(m *testing.M) {
	faketest.Main()
	os.Exit(m.Run())
}

func labelled(label, api string) string {
	return fmt.Sprintf(`{"action": "labeled", "label": {"name": %q}, "issue": {"number": 7, "title": "It adds wrongly", "body": null},
		"repository": {"id": 1, "url": %q, "default_branch": "main"}}`, label, api)
}

func finished(branch, commit, conclusion string, from int) string {
	return fmt.Sprintf(`{"action": "completed", "repository": {"id": 1}, "workflow_run": {"name": "CI", "head_branch": %q, "head_sha": %q,
		"conclusion": %q, "html_url": "https://forge.example/runs/%[2]s", "head_repository": {"id": %[4]d}}}`, branch, commit, conclusion, from)
}

func TestOnlyItsOwnEventsCount(t *testing.T) {
	deliver := func(event, body string) graphtest.Delivered {
		return graphtest.Deliver(t, bot.Workflow, "forge", plugin.Delivery{ID: "1", Header: http.Header{"X-Github-Event": {event}}, Body: []byte(body)})
	}
	started := deliver("issues", labelled("bot", "api")).Submissions
	require.Len(t, started, 1)
	assert.Equal(t, []any{"#7 It adds wrongly", true, 5.0}, []any{started[0].Title, started[0].Worktree, started[0].BudgetUSD})
	signals := deliver("workflow_run", finished("bot/r1", "abc", "failure", 1)).Signals
	require.Len(t, signals, 1)
	assert.Equal(t, []string{"r1", "ci abc"}, []string{signals[0].RunID, signals[0].Key})

	assert.Zero(t, deliver("issues", labelled("bug", "api")))
	assert.Zero(t, deliver("workflow_run", finished("main", "abc", "success", 1)))
	assert.Zero(t, deliver("workflow_run", finished("bot/r1", "abc", "success", 2)), "a fork's")
	broken := deliver("issues", "{")
	assert.Equal(t, []bool{true, false}, []bool{broken.Err != nil, broken.Retried})
}

// forge is a repository with an API for pull requests. It sends each of its events again whenever the host has restarted.
type forge struct {
	t         *testing.T
	host      *hosttest.Process
	bare, api string
	events    [][2]string
	// hold keeps back the reply to a new pull request until it is closed.
	hold chan struct{}

	mu    sync.Mutex
	pulls []map[string]string
}

func (f *forge) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	assert.Equal(f.t, []string{"Bearer " + apiToken, "/repos/acme/sums/pulls"}, []string{r.Header.Get("Authorization"), r.URL.Path})
	if r.Method == http.MethodGet {
		_ = json.NewEncoder(w).Encode(slices.DeleteFunc(f.opened(), func(p map[string]string) bool { return "acme:"+p["head"] != r.FormValue("head") }))
		return
	}
	pull := map[string]string{"html_url": "https://forge.example/pull/8"}
	assert.NoError(f.t, json.NewDecoder(r.Body).Decode(&pull))
	f.mu.Lock()
	f.pulls = append(f.pulls, pull)
	f.mu.Unlock()
	<-f.hold
	_ = json.NewEncoder(w).Encode(pull)
}

func (f *forge) opened() []map[string]string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return append([]map[string]string{}, f.pulls...)
}

func (f *forge) send(event, body string) {
	f.events = append(f.events, [2]string{event, body})
	f.deliver(len(f.events) - 1)
}

func (f *forge) deliver(i int) {
	body := []byte(f.events[i][1])
	status, text, err := hosttest.Deliver(f.t.Context(), f.host.URL+"/hooks/bot/forge", body, hosttest.GitHub(hookSecret, fmt.Sprint("delivery-", i), f.events[i][0], body)...)
	require.NoError(f.t, err)
	require.Equal(f.t, http.StatusAccepted, status, text)
}

// crash kills the host, and with it its Temporal server.
func (f *forge) crash() {
	f.host.Signal(syscall.SIGKILL)
	f.host.Restart()
	for i := range f.events {
		f.deliver(i)
	}
}

// pushed waits until the bot's branch has n commits, and returns it with the last.
func (f *forge) pushed(n int) (branch, commit string) {
	f.host.Until(fmt.Sprint("commit ", n, " is pushed"), func() bool {
		branch = faketest.Git(f.t, f.bare, "for-each-ref", "--format=%(refname:short)", "refs/heads/bot")
		return branch != "" && faketest.Git(f.t, f.bare, "rev-list", "--count", "--grep=^Mend #7", branch) == fmt.Sprint(n)
	})
	return branch, faketest.Git(f.t, f.bare, "rev-parse", branch)
}

// Each turn of the agent leaves a line in the file paid. The first also waits for the test.
const script = `
[[reply]]
match = "^Mend issue #7"
steps = [{ write = "sum.txt", text = "3\n" }, { run = 'echo first >> "$SCRIPT_DIR/paid"' }, { say = "Looking. " }, { wait = "go" }, { cost = 1.0 }]
say = "It adds now."

[[reply]]
match = "^CI has ended in failure"
steps = [{ write = "sum.txt", text = "{{turn}}\n" }, { run = 'echo repair >> "$SCRIPT_DIR/paid"' }, { cost = 0.5 }]
say = "It adds <rightly> now."
`

// setUp follows the guide, in a clone that is behind the forge and has uncommitted work.
func setUp(t *testing.T) (*forge, *faketest.Agent, *hosttest.Chat) {
	t.Parallel()
	f := &forge{t: t, bare: t.TempDir(), hold: make(chan struct{})}
	server := httptest.NewServer(f)
	t.Cleanup(server.Close)
	t.Cleanup(func() { close(f.hold) })
	f.api = server.URL + "/repos/acme/sums"

	upstream, clone := faketest.Repository(t, map[string]string{"sum.txt": "5\n"}), t.TempDir()
	faketest.Git(t, upstream, "clone", "--quiet", "--bare", ".", f.bare)
	faketest.Git(t, clone, "clone", "--quiet", f.bare, ".")
	faketest.Git(t, upstream, "commit", "--allow-empty", "--message=Later")
	faketest.Git(t, upstream, "push", "--quiet", f.bare, "main")

	agent, chat := faketest.New(t, script), hosttest.NewChat(t)
	files := map[string]string{"sum.txt": "a person's edit\n", "FORGE_WEBHOOK_SECRET": hookSecret, "FORGE_TOKEN": apiToken, "CHAT_URL": chat.URL}
	for _, name := range []string{"bot.go", "forge.go", "git.go", "trellis.toml"} {
		text, err := os.ReadFile(name)
		require.NoError(t, err)
		files[filepath.Join("flows", "bot", name)] = string(text)
	}
	files["trellis.toml"] = strings.NewReplacer("{ env =", "{ file =", "hosts = []", fmt.Sprintf("write = [%q]", agent.Path("")),
		`default_agent = "claude"`, "heartbeat = '5s'\n"+agent.Settings()).Replace(files["flows/bot/trellis.toml"])
	require.NoError(t, os.MkdirAll(filepath.Join(clone, "flows", "bot"), 0o700))
	for name, text := range files {
		require.NoError(t, os.WriteFile(filepath.Join(clone, name), []byte(text), 0o600))
	}
	f.host = hosttest.Spawn(t, clone)
	return f, agent, chat
}

func TestFromIssueToPullRequestWithACrashAtEachStage(t *testing.T) {
	f, agent, chat := setUp(t)
	h := f.host
	f.send("ping", `{"zen": "Keep it simple."}`)
	f.send("issues", labelled("bot", f.api))
	f.crash() // with the delivery just stored

	agent.Await(1)
	runs, err := h.API.Runs(t.Context(), view.RunQuery{})
	require.NoError(t, err)
	id := runs.Runs[0].ID
	h.Until("the agent is in the middle of its turn", func() bool {
		transcript, _ := os.ReadFile(filepath.Join(h.Dir, ".trellis", "blobs", id, "transcript-t2.jsonl")) // there is none at first
		return strings.Contains(string(transcript), "Looking.")
	})
	f.crash()
	agent.Release("go")

	branch, first := f.pushed(1)
	require.Equal(t, "bot/"+id, branch)
	f.crash() // as it begins to wait for CI
	f.send("workflow_run", finished(branch, first, "failure", 1))
	_, second := f.pushed(2)
	chat.Reply(http.StatusServiceUnavailable)
	f.send("workflow_run", finished(branch, second, "success", 1))
	f.crash() // with the result just stored

	h.Until("the chat has refused the question", func() bool { return len(chat.Posts("Open a pull request?")) > 0 })
	f.crash()
	chat.Reply(http.StatusOK)
	q := h.Questions(id, 1)[0]
	h.Until("a person is told", func() bool {
		return len(chat.Taken("It adds &lt;rightly&gt; now.", "https://trellis.example.com/runs/"+id+"?question="+q.ID)) > 0
	})
	h.Answer(q, true)
	h.Until("the forge has made the pull request", func() bool { return len(f.opened()) > 0 })
	f.crash() // before its reply

	assert.Equal(t, `"https://forge.example/pull/8"`, h.Output(id))
	f.send("workflow_run", finished(branch, second, "success", 1)) // for the pull request
	f.crash()
	h.Until("the chat is told of the end", func() bool { return len(chat.Taken("has completed")) > 0 })
	h.Until("every delivery is handled", func() bool {
		list, err := h.API.Deliveries(t.Context(), view.DeliveryQuery{Status: view.DeliveryHandled})
		return err == nil && len(list.Deliveries) == len(f.events)
	})

	runs, err = h.API.Runs(t.Context(), view.RunQuery{})
	require.NoError(t, err)
	require.Len(t, runs.Runs, 1)
	assert.Equal(t, []any{"forge", 1.5, 0}, []any{runs.Runs[0].Webhook, *runs.Runs[0].CostUSD, runs.Runs[0].UnreadSignals})
	paid, err := os.ReadFile(agent.Path("paid"))
	require.NoError(t, err)
	assert.Equal(t, "first\nrepair\n", string(paid))
	for _, prompt := range agent.Seen() {
		assert.Equal(t, []string{agent.Seen()[0].Session, runs.Runs[0].Workspace}, []string{prompt.Session, prompt.Dir})
	}
	require.Len(t, f.opened(), 1)
	assert.Equal(t, []string{branch, "main", "It adds <rightly> now.\n\nCloses #7."}, []string{f.opened()[0]["head"], f.opened()[0]["base"], f.opened()[0]["body"]})
	assert.Equal(t, "M\tsum.txt", faketest.Git(t, f.bare, "diff", "--name-status", "main", branch))
	assert.Contains(t, faketest.Git(t, f.bare, "log", "--format=%s", branch), "Later")
	assert.Contains(t, faketest.Git(t, h.Dir, "diff"), "+a person's edit")
}

func TestAfterThreeRepairsItGivesUpAndSaysSo(t *testing.T) {
	f, agent, chat := setUp(t)
	agent.Release("go")
	f.send("issues", labelled("bot", f.api))
	var branch, commit string
	for n := 1; n <= 4; n++ {
		branch, commit = f.pushed(n)
		f.send("workflow_run", finished(branch, commit, "failure", 1))
	}
	assert.Equal(t, machine.Failed, f.host.Ended(strings.TrimPrefix(branch, "bot/")).Status)
	f.host.Until("the chat is told", func() bool { return len(chat.Taken("CI is still red after 3 repairs", commit)) > 0 })
	assert.Len(t, agent.Seen(), 4)
	assert.Empty(t, f.opened())
}
