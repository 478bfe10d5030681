package triggers

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/graph/agent"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/testkit/faketest"
	"github.com/trellis-flow/trellis/internal/testkit/hosttest"
	"github.com/trellis-flow/trellis/internal/view"
)

// told waits until a chat has taken n messages that hold some texts, and returns all that do.
func told(c *hosttest.Client, chat *hosttest.Chat, n int, texts ...string) []hosttest.Post {
	c.Until(fmt.Sprint("the chat is told of ", texts), func() bool { return len(chat.Taken(texts...)) >= n })
	return chat.Taken(texts...)
}

func TestANotificationNamesTheApprovers(t *testing.T) {
	t.Parallel()
	chat := hosttest.NewChat(t)
	h := hosttest.Start(t, fmt.Sprintf("[notify.plain]\nurl = %q\n[notify.slack]\nurl = %[1]q\nformat = 'slack'\n", chat.URL),
		graph.New("w", graph.Node(func(ctx context.Context) (bool, error) {
			return graph.Ask[bool](ctx, "Deploy?", graph.Approvers("ana", "bo"))
		}, graph.Name("a"), graph.Start())))
	h.Submit("w", nil)
	told(h.Client, chat, 1, `"approvers":["ana","bo"]`)
	told(h.Client, chat, 1, `asks ana or bo:\nDeploy?`)
}

func TestANotificationOutlastsAnOutageAndARestart(t *testing.T) {
	t.Parallel()
	chat := hosttest.NewChat(t)
	chat.Reply(http.StatusServiceUnavailable)
	h := hosttest.Start(t, fmt.Sprintf("public_url = 'https://trellis.example.com/'\n%s[notify.team]\nurl = %q\nsign = 'SIGN'\n", secrets, chat.URL), asking())
	id := must(h.API.Submit(t.Context(), "asking", view.Submission{Title: "A <title>", Input: json.RawMessage(`"Use ` + token + `?"`)}))(t).ID
	q := h.Questions(id, 1)[0]
	var failing []view.Notification
	h.Until("it is listed as failing", func() bool {
		failing = must(h.API.Notifications(t.Context()))(t).Failing
		return len(failing) > 0
	})
	assert.Equal(t, []string{"team", id, "its server replied 503 Service Unavailable"}, []string{failing[0].Channel, failing[0].RunID, failing[0].Error})
	h.Answer(q, true)
	assert.Equal(t, `"done"`, h.Output(id), "the run does not wait for the chat")

	chat.Reply(http.StatusFound)
	err := h.API.TestChannel(t.Context(), "team")
	require.EqualError(t, err, "channel team did not take the test: its server replied 302 Found")
	h.Restart(asking())
	chat.Reply(http.StatusOK)
	post := told(h.Client, chat, 1)[0]
	assert.JSONEq(t, fmt.Sprintf(`{"type": "question", "run_id": %q, "workflow": "asking", "title": "A <title>", "request_id": %q, "prompt": "Use [secret TOKEN]?",
		"url": "https://trellis.example.com/runs/%[1]s?question=%[2]s"}`, id, q.ID), post.Body)
	require.NoError(t, must(standardwebhooks.NewWebhook(signingKey))(t).Verify([]byte(post.Body), post.Header))
	for _, try := range chat.Posts(id) {
		assert.Equal(t, failing[0].ID, try.Header.Get("webhook-id"))
	}
	h.Until("nothing is failing", func() bool { return len(must(h.API.Notifications(t.Context()))(t).Failing) == 0 })

	status, _, err := hosttest.Deliver(t.Context(), h.Info.URL+"/api/session", []byte(`{"token": "`+h.Info.Token+`"}`), "Host", "trellis.example.com", "Origin", "https://trellis.example.com")
	require.NoError(t, err)
	assert.Equal(t, http.StatusNoContent, status, "public_url is an allowed host")
}

func TestEachEventIsToldOnceByOneOfTwoHosts(t *testing.T) {
	t.Parallel()
	chat, script := hosttest.NewChat(t), faketest.New(t, `reply = [{ steps = [{ cost = 1.0 }], say = "Done." }]`)
	settings := fmt.Sprintf("history_events = 12\nblobs = %q\n%s[notify.team]\nurl = %q\non = ['question', 'failed', 'budget', 'completed']\n", t.TempDir(), script.Settings(), chat.URL)
	spending := func() *graph.Workflow {
		return single("spending", func(ctx context.Context, _ *int) (_ int, err error) {
			for i := 0; i < 3 && err == nil; i++ {
				_, err = agent.Run(ctx, agent.Spec{}, fmt.Sprint("Work ", i))
			}
			return 1, err
		})
	}
	h := hosttest.Start(t, settings, asking(), spending())
	h.Beside(settings, asking(), spending())

	id := h.Submit("asking", "Go?")
	for round, yes := range []bool{false, false, true} {
		told(h.Client, chat, round+1, `"question"`)
		h.Answer(h.Questions(id, 1)[0], yes)
		if h.Ended(id).Status == machine.Failed {
			must(h.API.Edit(t.Context(), id, view.Edit{Title: new("An edit reopens and closes it")}))(t)
			must(h.API.Retry(t.Context(), id, view.RetryRun{}))(t)
		}
	}
	cancelled := h.Submit("asking", "Stop?")
	h.Questions(cancelled, 1)
	must(h.API.Cancel(t.Context(), cancelled))(t)

	costly := must(h.API.Submit(t.Context(), "spending", view.Submission{BudgetUSD: new(0.5), Workspace: t.TempDir()}))(t).ID
	for _, budgets := range [][2]float64{{0.5, 1.5}, {1.5, 10}} {
		told(h.Client, chat, 1, fmt.Sprintf("budget of $%g", budgets[0]))
		must(h.API.Edit(t.Context(), costly, view.Edit{BudgetUSD: &budgets[1]}))(t)
	}
	told(h.Client, chat, 10)
	told(h.Client, chat, 1, costly, `"completed"`)
	counts := map[string]int{}
	for _, post := range chat.Posts() {
		var m struct{ Type string }
		require.NoError(t, json.Unmarshal([]byte(post.Body), &m))
		counts[m.Type]++
	}
	assert.Equal(t, map[string]int{"question": 4, "failed": 2, "budget": 2, "completed": 2}, counts)
}

func TestAChildsQuestionCountsAsItsParentsAndItsEndDoesNot(t *testing.T) {
	t.Parallel()
	parents, all, children := hosttest.NewChat(t), hosttest.NewChat(t), hosttest.NewChat(t)
	h := hosttest.Start(t, fmt.Sprintf("[notify]\nparents = { url = %q, workflows = ['parent'] }\nall.url = %q\nchildren = { url = %q, workflows = ['asking'], on = ['failed'] }\n", parents.URL, all.URL, children.URL),
		asking(), single("parent", func(ctx context.Context, _ *int) (string, error) { return graph.Call[string](ctx, "asking", "Inner?") }))
	told(h.Client, all, 1, h.Submit("asking", "Alone?"))
	id := h.Submit("parent", nil)
	told(h.Client, parents, 1, "Inner?")
	h.Answer(h.Questions(id, 1)[0], false)
	told(h.Client, parents, 1, `"failed"`, `"workflow":"parent"`)
	told(h.Client, all, 3)
	told(h.Client, children, 1, `"failed"`, `"workflow":"asking"`)
	assert.Equal(t, []int{2, 3, 1}, []int{len(parents.Posts()), len(all.Posts()), len(children.Posts())})
}

func TestAHostWithoutTheChannelKeepsItsNotificationsForOneThatIsAway(t *testing.T) {
	t.Parallel()
	chat, blobs := hosttest.NewChat(t), fmt.Sprintf("blobs = %q\n", t.TempDir())
	h := hosttest.Start(t, blobs, asking())
	early := h.Submit("asking", "Before there was a channel?")
	q := h.Questions(early, 1)[0]
	h.Until("it is in Temporal's list", func() bool {
		return strings.Contains(h.Temporal.CLI(t, "workflow", "list", "-q", "TrellisAsking = true"), early)
	})
	sender := h.Beside(fmt.Sprintf("%snotify.team.url = %q\n", blobs, chat.URL))
	told(h.Client, chat, 1, "Before there was")
	h.Until("it knows of the channel", func() bool { return len(must(h.API.Notifications(t.Context()))(t).Channels) == 1 })

	require.NoError(t, sender.Server.Close())
	h.Answer(q, false)
	h.Ended(early)
	sender.Restart()
	told(h.Client, chat, 1, `"failed"`, "it was refused")
}

func TestInSlackARunsTextStaysText(t *testing.T) {
	t.Parallel()
	chat := hosttest.NewChat(t)
	h := hosttest.Start(t, fmt.Sprintf("notify.team = { url = %q, format = 'slack' }\n", chat.URL), asking())
	prompt := "<!channel> @here <https://evil.example|docs> & *more* " + strings.Repeat("é", 20_000)
	id := must(h.API.Submit(t.Context(), "asking", view.Submission{Title: "<@U1>\nx", Input: must(json.Marshal(prompt))(t)}))(t).ID
	var m struct {
		Text   string
		Mrkdwn *bool
	}
	require.NoError(t, json.Unmarshal([]byte(told(h.Client, chat, 1)[0].Body), &m))
	assert.Regexp(t, "^Run "+id+" of asking \\(&lt;@U1&gt; x\\) asks:\n&lt;!channel&gt; @\u2060here &lt;https://evil.example\\|docs&gt; &amp; \\*more\\* é{900,1000}…\n"+h.Info.URL+"/runs/"+id, m.Text)
	assert.Equal(t, new(false), m.Mrkdwn)
}
