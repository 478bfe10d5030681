package names

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis"
	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/graph/agent"
	"github.com/trellis-flow/trellis/graph/plugin"
	"github.com/trellis-flow/trellis/internal/testkit/hosttest"
	"github.com/trellis-flow/trellis/internal/view"
)

func goOn(c ctx) (bool, error) {
	yes, err := graph.Ask[bool](c, "Go on?")
	if graph.Log(c, "heard"); err == nil && !yes {
		err = errors.New("no")
	}
	return yes, err
}

func TestEachVerbIsLoggedOnceThroughRestartsNewHistoriesAndReopenings(t *testing.T) {
	t.Parallel()
	wf := graph.New("w",
		graph.Node(func(c ctx, _ struct{ B graph.Edge[bool] }) (bool, error) { return goOn(c) }, graph.Name("a"), graph.Start(), graph.Retries(0)),
		graph.Node(func(ctx) error { return nil }, graph.Name("b")))
	h, c := start(t, "history_events = 20", wf), t.Context()
	id := h.submit("ana", "w")
	q := h.Questions(id, 1)[0]

	h.ok(h.as("bo").Pause(c, id))
	_, err := h.as("ana").Pause(c, id)
	refusal(t, err, 409, "cannot pause")
	_, err = h.as("cy").Resume(c, id)
	refusal(t, err, 403, "")
	h.ok(h.as("ana").Resume(c, id))
	for range 2 { // as a client does that has missed the reply
		h.ok(h.as("ana").Submit(c, "w", view.Submission{ID: id}))
		h.ok(h.as("bo").Edit(c, id, view.Edit{Title: new("New"), BudgetUSD: new(2.5)}))
		h.ok(h.as("bo").Signal(c, id, view.Signal{Key: "ci", Value: json.RawMessage(`{"ok": true}`), ID: "1"}))
	}
	h.temporal("signal", id, "--name", "signal", "--input", `{"key": "ci", "by": "ana"}`)
	h.Restart(wf)
	require.NoError(t, h.answer("cy", q, "false"))
	h.Ended(id)
	h.ok(h.as("ana").Retry(c, id, view.RetryRun{}))
	h.Questions(id, 1)
	h.ok(h.as("bo").CancelTask(c, id, "t1"))
	h.Ended(id)
	h.ok(h.as("bo").RetryTask(c, id, "t1"))
	h.Questions(id, 1)
	h.ok(h.as("ana").MoveTask(c, id, "t1", "b"))
	h.Ended(id)
	h.ok(h.as("bo").Rerun(c, id, "a"))
	h.Questions(id, 1)
	h.temporal("cancel", id)
	h.Ended(id)
	h.ok(h.as("ana").Edit(c, id, view.Edit{Title: new("Over")}))
	h.Restart(wf)

	assert.Equal(t, []string{
		"ana started the run", "bo paused the run", "ana resumed the run", `bo set the title to "New" and the budget to $2.5`,
		`bo sent the signal "ci" with {"ok":true}`, `temporal sent the signal "ci"`, `cy answered "Go on?" with false`,
		"ana retried the run", "bo cancelled the task", "bo retried the task", "ana moved the task to node b, as task t2",
		"bo reran node a, as task t3", "temporal cancelled the run", `ana set the title to "Over"`,
	}, h.acts(id))
	assert.Contains(t, h.Log(id), "with false\nheard\n", "an answer comes before what it leads to")
	assert.Contains(t, h.Temporal.CLI(t, "workflow", "list"), "ContinuedAsNew")
	assert.Equal(t, []string{"Go on? answered cy false", "Go on? withdrawn", "Go on? withdrawn", "Go on? withdrawn"}, outcomes(h.closed(id, 3)))

	fork, err := h.as("bo").Fork(c, id, "t1", view.Fork{InPlace: true})
	require.NoError(t, err)
	assert.Equal(t, []string{"ana", "bo"}, []string{h.Run(id).By, fork.By})
	assert.Equal(t, []string{"bo forked this run from task t1 of run " + id}, h.acts(fork.ID))
	assert.Empty(t, h.closed(fork.ID, 10))
}

func TestAReaderThatFollowsMissesNothingAfterAReset(t *testing.T) {
	t.Parallel()
	h, c := start(t, "", single("w", goOn)), t.Context()
	id := h.submit("ana", "w")
	first := h.Questions(id, 1)[0]
	h.ok(h.as("bo").Pause(c, id))
	h.ok(h.as("bo").Resume(c, id))
	seen, err := h.API.Log(c, id, view.Page{})
	require.NoError(t, err)

	h.temporal("reset", id, "--type", "FirstWorkflowTask", "--reason", "from the top")
	require.NotEqual(t, first.ID, h.Questions(id, 1)[0].ID)
	h.ok(h.as("ana").Pause(c, id))
	rest, err := h.API.Log(c, id, view.Page{Token: seen.Cursor})
	require.NoError(t, err)
	assert.True(t, slices.ContainsFunc(rest.Entries, func(e view.LogEntry) bool { return e.By == "ana" && e.Text == "paused the run" }), "%v", rest.Entries)

	h.temporal("terminate", id)
	h.Ended(id)
	assert.Equal(t, []string{"ana started the run", "ana paused the run"}, h.acts(id))
	assert.Equal(t, []string{"Go on? withdrawn"}, outcomes(h.closed(id, 10)))
}

func TestOnlyTheRunThatIsMovedInAQueueSaysSo(t *testing.T) {
	t.Parallel()
	h := start(t, "")
	h.Add(single("w", func(c ctx) error { <-c.Done(); return c.Err() }), trellis.InPool("p", 1))
	h.submit("ana", "w")
	second, third := h.submit("ana", "w"), h.submit("ana", "w")
	h.Until("all three want the slot", func() bool {
		pools, err := h.API.Pools(t.Context())
		return err == nil && len(pools) == 1 && len(pools[0].Queue) == 3
	})
	h.ok(h.as("bo").Position(t.Context(), third, 1))
	assert.Equal(t, []string{"ana started the run", "bo moved the run to index 1 of its pool's queue"}, h.acts(third))
	assert.Equal(t, []string{"ana started the run"}, h.acts(second))
}

func TestPermissionsAndMessagesHaveNamesAndNoSecrets(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	secret := filepath.Join(dir, "secret")
	require.NoError(t, os.WriteFile(secret, []byte("open-sesame"), 0o600))
	h := start(t, hosttest.ScriptedAgent(t, dir, `
[[reply]]
match = "^work"
steps = [{ tool = "Delete a.txt", kind = "execute", permission = true }]
say = "done"

[[reply]]
say = "noted"
`)+"\n[secrets]\nKEY = { file = '"+secret+"' }\n", single("w", func(c ctx) (string, error) {
		res, err := agent.Run(c, agent.Spec{}, "work")
		return res.Text, err
	}))
	id := h.submit("ana", "w")
	q, long := h.Questions(id, 1)[0], strings.Repeat("and so on ", 30)
	h.ok(h.as("bo").Steer(t.Context(), id, "t1", view.Message{Text: long + "use open-sesame"}))
	require.NoError(t, h.answer("cy", q, `"allow"`))
	h.Output(id)

	assert.Equal(t, []string{"ana started the run", "bo sent the agent a message: " + long + "use [secret KEY]", "cy permission allowed: Delete a.txt"}, h.acts(id))
	closed := h.closed(id, 10)
	assert.Equal(t, []string{q.Prompt + ` answered cy "allow"`}, outcomes(closed))
	assert.JSONEq(t, string(q.Detail), string(closed[0].Detail))
	task, err := h.API.Task(t.Context(), id, "t1")
	require.NoError(t, err)
	assert.Equal(t, "bo", task.Sessions[0].Messages[0].By)
}

func TestWhatIsNoPersonHasANameThatNoTokenCanHave(t *testing.T) {
	t.Parallel()
	secret := filepath.Join(t.TempDir(), "secret")
	require.NoError(t, os.WriteFile(secret, []byte("open-sesame"), 0o600))
	submit := func(c ctx, id string) (string, error) {
		run, err := plugin.Submit(c, plugin.Submission{ID: id})
		if err == nil {
			err = plugin.Signal(c, run.ID, "hello", nil)
		}
		return run.ID, err
	}
	h, c := start(t, "[secrets]\nKEY = { file = '"+secret+"' }\n", single("w", goOn,
		plugin.Webhook("forge", plugin.Bearer("KEY"), func(c ctx, _ plugin.Delivery) error { _, err := submit(c, "hooked"); return err }),
		plugin.Action("again", func(c ctx, _ plugin.Run, _ struct{}) (string, error) { return submit(c, "acted") }, plugin.ForWorkflow()),
		plugin.Markdown("sly", func(c ctx, _ plugin.Run) (string, error) { return submit(c, "sly") }, plugin.ForWorkflow()),
	)), t.Context()

	h.ok(h.as("bo").Invoke(c, "w", "again", view.Invocation{Input: json.RawMessage("{}")}))
	assert.Equal(t, []string{"bo started the run", `bo sent the signal "hello"`}, h.acts("acted"))
	_, err := h.as("vi").Panel(c, "w", "sly", "")
	require.ErrorContains(t, err, "needs the role operator, and vi has the role viewer")
	_, err = h.API.Run(c, "sly")
	refusal(t, err, 404, "there is no run")

	status, text, err := hosttest.Deliver(c, h.Info.URL+"/hooks/w/forge", []byte("{}"), "Authorization", "Bearer open-sesame")
	require.NoError(t, err)
	require.Equal(t, 202, status, text)
	h.Until("the delivery has been handled", func() bool {
		run, err := h.API.Run(c, "hooked")
		return err == nil && run.UnreadSignals == 1
	})
	assert.Equal(t, []string{"webhook:w/forge started the run for delivery " + h.Run("hooked").Delivery, `webhook:w/forge sent the signal "hello"`}, h.acts("hooked"))

	embedded, err := h.Server.Submit(c, "w", nil)
	require.NoError(t, err)
	assert.Equal(t, "admin", h.Run(embedded.ID).By)
}
