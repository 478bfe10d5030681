package triggers

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis"
	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/graph/plugin"
	"github.com/trellis-flow/trellis/internal/testkit/faketest"
	"github.com/trellis-flow/trellis/internal/testkit/hosttest"
	"github.com/trellis-flow/trellis/internal/testkit/temporaltest"
	"github.com/trellis-flow/trellis/internal/view"
)

func hook(handle func(context.Context, plugin.Delivery) error) graph.Part {
	return plugin.Webhook("in", plugin.GitHub("HOOK"), handle)
}

// deliver sends a signed body to the webhook in, which must accept it.
func deliver(t *testing.T, h *hosttest.Host, workflow, id, body string, headers ...string) (accepted view.Accepted) {
	t.Helper()
	status, text, err := hosttest.Deliver(t.Context(), h.Info.URL+"/hooks/"+workflow+"/in", []byte(body), append(hosttest.GitHub(hookSecret, id, "issues", []byte(body)), headers...)...)
	require.NoError(t, err)
	require.Equal(t, http.StatusAccepted, status, text)
	require.NoError(t, json.Unmarshal([]byte(text), &accepted))
	return accepted
}

func settled(t *testing.T, h *hosttest.Host, id string) (d view.Delivery) {
	t.Helper()
	h.Until("the delivery is no longer pending", func() bool {
		d = must(h.API.Delivery(t.Context(), id))(t)
		return d.Status != view.DeliveryPending
	})
	return d
}

func TestARetryOrARedeliveryDoesNothingTwice(t *testing.T) {
	t.Parallel()
	var (
		mended     atomic.Bool
		repository = faketest.Repository(t, nil)
	)
	workflow := func() *graph.Workflow {
		return single("waiting", func(ctx context.Context, _ *int) (int, error) { return graph.Await[int](ctx, "end") }, hook(func(ctx context.Context, _ plugin.Delivery) error {
			first, err := plugin.Submit(ctx, plugin.Submission{Workspace: repository, Worktree: true, BudgetUSD: 3})
			_, second := plugin.Submit(ctx, plugin.Submission{})
			if err := errors.Join(err, second, plugin.Signal(ctx, first.ID, "unread", 1)); err != nil || mended.Load() {
				return err
			}
			return errors.New("not yet")
		}))
	}
	h := hosttest.Start(t, secrets, workflow())
	id := deliver(t, h, "waiting", "d1", "{}").ID
	h.Until("it has been tried twice", func() bool {
		d := must(h.API.Delivery(t.Context(), id))(t)
		return d.Count >= 2 && d.Error == "webhook in failed: not yet"
	})
	h.Restart(workflow())
	assert.Equal(t, view.Accepted{ID: id, Duplicate: true}, deliver(t, h, "waiting", "d1", "{}"))
	must(h.API.RetryDelivery(t.Context(), id))(t)
	mended.Store(true)

	d := settled(t, h, id)
	require.Equal(t, view.DeliveryHandled, d.Status)
	require.Len(t, d.RunIDs, 2)
	assert.Len(t, allRuns(t, h.Client, "waiting"), 2)
	run := h.Run(d.RunIDs[0])
	assert.Equal(t, []any{"in", id, 3.0, 1, true}, []any{run.Webhook, run.Delivery, *run.BudgetUSD, run.UnreadSignals, run.Branch != ""})
	assert.True(t, deliver(t, h, "waiting", "d1", "{}").Duplicate)
	_, err := h.API.RetryDelivery(t.Context(), id)
	assert.Equal(t, view.CodeConflict, view.CodeOf(err))
}

func TestAnotherTryDoesNotBringBackADeletedRun(t *testing.T) {
	t.Parallel()
	h := hosttest.Start(t, secrets, echo(hook(func(ctx context.Context, d plugin.Delivery) error {
		_, err := plugin.Submit(ctx, plugin.Submission{ID: string(d.Body), Input: 1})
		return cmp.Or(err, errors.New("not yet"))
	})))
	id := deliver(t, h, "echo", "d1", "r1").ID
	h.Until("the pending delivery names its run", func() bool { return slices.Equal(must(h.API.Delivery(t.Context(), id))(t).RunIDs, []string{"r1"}) })
	require.NoError(t, h.API.Delete(t.Context(), "r1"))
	assert.Contains(t, settled(t, h, id).Error, "run r1 was started by an earlier try and has been deleted")
	_, err := h.API.Run(t.Context(), "r1")
	assert.Equal(t, view.CodeNotFound, view.CodeOf(err))

	malformed := settled(t, h, deliver(t, h, "echo", "d2", "a b/c").ID)
	assert.Equal(t, []any{view.DeliveryFailed, 1}, []any{malformed.Status, malformed.Count}, malformed.Error)
}

func TestASubmissionThatMeetsItsRunsDeletionDoesNotStartItAgain(t *testing.T) {
	t.Parallel()
	h := hosttest.Start(t, secrets, echo(hook(func(ctx context.Context, d plugin.Delivery) (err error) {
		for err == nil {
			_, err = plugin.Submit(ctx, plugin.Submission{ID: string(d.Body), Input: 1})
		}
		return err
	})))
	for i := range 8 {
		run := fmt.Sprint("r", i)
		id := deliver(t, h, "echo", run, run).ID
		h.Until("the delivery names its run", func() bool { return len(must(h.API.Delivery(t.Context(), id))(t).RunIDs) > 0 })
		require.NoError(t, h.API.Delete(t.Context(), run))
		require.Contains(t, settled(t, h, id).Error, "has been deleted")
	}
}

func TestAnotherCommandsServerLeavesDeliveriesAndOlderRunsNotifications(t *testing.T) {
	t.Parallel()
	var tries, passive atomic.Int32
	workflow := func(count *atomic.Int32) *graph.Workflow {
		return single("waiting", func(ctx context.Context, _ *int) (int, error) { return graph.Await[int](ctx, "end") },
			hook(func(context.Context, plugin.Delivery) error {
				count.Add(1)
				return errors.New("not yet")
			}))
	}
	chat := hosttest.NewChat(t)
	h := hosttest.Start(t, fmt.Sprintf("notify.team = { url = %q, on = ['completed'] }\n", chat.URL)+secrets, workflow(&tries))
	older, id := h.Submit("waiting", nil), deliver(t, h, "waiting", "d1", "{}").ID
	h.Until("it has been tried", func() bool { return tries.Load() > 0 })
	require.NoError(t, h.Server.Close())

	other := servePassively(t, h, workflow(&passive))
	own := h.Submit("waiting", nil)
	for _, run := range []string{own, older} {
		must(h.API.Signal(t.Context(), run, view.Signal{Key: "end", Value: []byte("1")}))(t)
		h.Output(run)
	}
	h.Until("the next try has been handed to it", func() bool {
		return strings.Contains(h.Temporal.CLI(t, "workflow", "describe", "-w", "trellis-delivery:"+id, "-o", "json"), "PENDING_ACTIVITY_STATE_STARTED")
	})
	require.NoError(t, other.Close())
	assert.Zero(t, passive.Load())

	h.Restart(workflow(&tries))
	h.Until("the chat is told of the older run", func() bool { return len(chat.Taken(older)) > 0 })
	assert.Empty(t, chat.Posts(own))
}

func TestWhatIsRefusedLeavesNothing(t *testing.T) {
	t.Parallel()
	got := make(chan plugin.Delivery, 10)
	h := hosttest.Start(t, secrets, echo(hook(func(_ context.Context, d plugin.Delivery) error {
		got <- d
		return nil
	})))
	large, huge := bytes.Repeat([]byte{0xff, 0}, 4<<20), make([]byte, 8<<20+1)
	for _, c := range []struct {
		want    int
		path    string
		body    []byte
		headers []string
	}{
		{http.StatusUnauthorized, "echo/in", []byte("{}"), []string{"Authorization", "Bearer " + h.Info.Token}},
		{http.StatusUnauthorized, "echo/in", large, hosttest.GitHub("another secret", "a", "issues", large)},
		{http.StatusRequestEntityTooLarge, "echo/in", huge, hosttest.GitHub(hookSecret, "b", "issues", huge)},
		{http.StatusNotFound, "echo/out", nil, hosttest.GitHub(hookSecret, "c", "issues", nil)},
		{http.StatusNotFound, "", nil, nil},
	} {
		status, text, err := hosttest.Deliver(t.Context(), h.Info.URL+"/hooks/"+c.path, c.body, append(c.headers, "Expect", "100-continue")...)
		require.NoError(t, err)
		assert.Equal(t, c.want, status, text)
	}
	stored := must(filepath.Glob(filepath.Join(h.Dir, "data", "blobs", "trellis-delivery*")))(t)
	assert.Empty(t, stored)

	ping := deliver(t, h, "echo", "ping", "{}", "X-GitHub-Event", "ping")
	assert.Equal(t, view.DeliveryHandled, settled(t, h, ping.ID).Status)
	deliver(t, h, "echo", "form", url.Values{"payload": {`{"a":"b & c"}`}}.Encode(), "Content-Type", "application/x-www-form-urlencoded", "Host", "tunnel.example.com", "Cookie", "a=b")
	d := <-got
	assert.Equal(t, []string{"form", `{"a":"b & c"}`, "application/json", "issues", ""},
		[]string{d.ID, string(d.Body), d.Header.Get("Content-Type"), d.Header.Get("X-GitHub-Event"), d.Header.Get("Cookie") + d.Header.Get("X-Hub-Signature-256")})
	deliver(t, h, "echo", "large", string(large))
	assert.True(t, bytes.Equal(large, (<-got).Body))

	var listed []string
	h.Until("the list has the three, page by page", func() bool {
		listed = nil
		for q := (view.DeliveryQuery{Page: view.Page{Limit: 2}, Status: view.DeliveryHandled}); ; {
			list := must(h.API.Deliveries(t.Context(), q))(t)
			for _, d := range list.Deliveries {
				listed = append(listed, d.SenderID)
			}
			if q.Token = list.NextPageToken; q.Token == "" {
				return len(listed) >= 3
			}
		}
	})
	assert.Equal(t, []string{"large", "form", "ping"}, listed)
	assert.Len(t, must(h.API.Deliveries(t.Context(), view.DeliveryQuery{}))(t).Deliveries, 3)
	_, err := h.API.Deliveries(t.Context(), view.DeliveryQuery{Page: view.Page{Token: "bm9uc2Vuc2U"}})
	assert.Equal(t, view.CodeBadRequest, view.CodeOf(err))
}

func TestASignalReachesTheWorkflowsOwnRunsAndTheirDescendants(t *testing.T) {
	t.Parallel()
	child := single("child", func(ctx context.Context, _ *int) (int, error) { return graph.Await[int](ctx, "n") })
	parent := single("parent", func(ctx context.Context, _ *int) (int, error) { return graph.Call[int](ctx, "child", nil) },
		hook(func(ctx context.Context, d plugin.Delivery) error { return plugin.Signal(ctx, string(d.Body), "n", 7) }))
	h := hosttest.Start(t, secrets, parent, child)
	root, stranger := h.Submit("parent", nil), h.Submit("child", nil)
	var called string
	h.Until("the child is called", func() bool {
		called = h.Tasks(root, view.TaskQuery{})[0].Calls
		return called != ""
	})
	assert.Equal(t, []string{called}, settled(t, h, deliver(t, h, "parent", "1", called).ID).RunIDs)
	assert.Equal(t, "7", h.Output(root))

	late := settled(t, h, deliver(t, h, "parent", "2", root).ID)
	assert.Equal(t, []any{view.DeliveryFailed, 1}, []any{late.Status, late.Count})
	assert.Contains(t, late.Error, "the run has ended")

	foreign := deliver(t, h, "parent", "3", stranger).ID
	h.Until("it is refused, for now", func() bool {
		return strings.Contains(must(h.API.Delivery(t.Context(), foreign))(t).Error, "no such run")
	})
	assert.False(t, h.Run(stranger).Status.Ended())
}

func TestAFailedDeliveryIsNotifiedAndTriedAgainOnNewCode(t *testing.T) {
	t.Parallel()
	chat := hosttest.NewChat(t)
	blobs := fmt.Sprintf("blobs = %q\nnotify.team.url = %q\n", t.TempDir(), chat.URL)
	front := hosttest.Start(t, blobs+secrets)
	back := front.Beside(blobs+secrets, echo(hook(func(context.Context, plugin.Delivery) error { return graph.NonRetryable(errors.New("no good")) })))
	front.Until("it knows of the other's workflow", func() bool { return len(must(front.API.Workflows(t.Context()))(t)) == 1 })

	id := deliver(t, front, "echo", "d", strings.Repeat("x", 20_000)).ID
	assert.Equal(t, "webhook in failed: no good", settled(t, front, id).Error)
	front.Until("the chat is told", func() bool { return len(chat.Taken(`"type":"failed"`, id, "no good")) > 0 })
	front.Until("it is listed as failed", func() bool {
		return len(must(front.API.Deliveries(t.Context(), view.DeliveryQuery{Status: view.DeliveryFailed}))(t).Deliveries) == 1
	})

	require.NoError(t, back.Server.Replace(t.Context(), echo(hook(func(ctx context.Context, d plugin.Delivery) error {
		_, err := plugin.Submit(ctx, plugin.Submission{Input: len(d.Body)})
		return err
	}))))
	must(front.API.RetryDelivery(t.Context(), id))(t)
	d := settled(t, front, id)
	require.Empty(t, d.Error)
	assert.Equal(t, "20000", front.Output(d.RunIDs[0]))
}

func TestAWebhookNeedsASecretThatTheHostHas(t *testing.T) {
	t.Parallel()
	h := hosttest.Start(t, secrets)
	for want, verifier := range map[string]plugin.Verifier{"needs a verifier": {}, `no secret "NOPE"`: plugin.GitLab("NOPE"), "HOOK is not base64": plugin.StandardWebhooks("HOOK")} {
		err := h.Server.Add(t.Context(), echo(plugin.Webhook("in", verifier, func(context.Context, plugin.Delivery) error { return nil })))
		require.ErrorAs(t, err, new(*trellis.LoadError))
		assert.ErrorContains(t, err, want)
	}
}

func TestAThousandDeliveriesAtOnceAreEachHandledOnce(t *testing.T) {
	t.Parallel()
	dir, env := t.TempDir(), temporaltest.New(t)
	write(t, dir, "trellis.toml", "heartbeat = '2m'\n"+secrets)
	h := hosttest.Spawn(t, dir, target("Quiet"), "--temporal", env.Address, "--namespace", env.Namespace)
	var (
		want    []string
		senders sync.WaitGroup
	)
	for i := range 1000 {
		id := fmt.Sprintf("d%04d", i)
		want = append(want, id)
		senders.Go(func() {
			deliver := func() (int, string, error) {
				return hosttest.Deliver(t.Context(), h.URL+"/hooks/quiet/note", []byte("{}"), hosttest.GitHub(hookSecret, id, "issues", []byte("{}"))...)
			}
			status, text, err := deliver()
			// A busy machine may not store them all within a call's time limit. That none is refused on a quiet one is for BenchmarkDeliveries.
			if status == http.StatusServiceUnavailable && strings.Contains(text, "send it again") {
				status, text, err = deliver()
			}
			assert.NoError(t, err)
			assert.Equal(t, http.StatusAccepted, status, text)
		})
	}
	senders.Wait()
	require.False(t, t.Failed())
	for _, n := range []int{250, 500, 750, 1000} {
		h.Until(fmt.Sprint(n, " are handled"), func() bool {
			handled, _ := os.ReadFile(filepath.Join(dir, "handled")) // there is none at first
			return bytes.Count(handled, []byte("\n")) >= n
		})
	}
	h.Until("none is pending", func() bool {
		return len(must(h.API.Deliveries(t.Context(), view.DeliveryQuery{Page: view.Page{Limit: 1000}, Status: view.DeliveryHandled}))(t).Deliveries) == 1000
	})
	assert.Equal(t, want, slices.Sorted(strings.FieldsSeq(string(must(os.ReadFile(filepath.Join(dir, "handled")))(t)))))
}

func TestPruningTakesAHandledRequestAndStillKnowsItsDuplicate(t *testing.T) {
	t.Parallel()
	var mended atomic.Bool
	workflow := single("pruned", func(context.Context, *int) (int, error) { return 1, nil }, hook(func(_ context.Context, d plugin.Delivery) error {
		if bytes.Contains(d.Body, []byte("stuck")) && !mended.Load() {
			return errors.New("not yet")
		}
		return nil
	}))
	h := hosttest.Start(t, secrets, workflow)
	large := `{"text": "` + strings.Repeat("x", 20_000) + `"}`
	handled, stuck := deliver(t, h, "pruned", "d1", large).ID, deliver(t, h, "pruned", "d2", strings.Replace(large, "text", "stuck", 1)).ID
	settled(t, h, handled)
	assert.Zero(t, must(h.API.Prune(t.Context(), view.Prune{OlderThan: "1d"}))(t).Deliveries)
	assert.Equal(t, 1, must(h.API.Prune(t.Context(), view.Prune{OlderThan: "0"}))(t).Deliveries)
	assert.NoDirExists(t, filepath.Join(h.Dir, "data", "blobs", "trellis-delivery:"+handled))

	mended.Store(true)
	h.Restart(workflow)
	assert.True(t, deliver(t, h, "pruned", "d1", large).Duplicate)
	assert.Equal(t, view.DeliveryHandled, settled(t, h, stuck).Status)
}
