//go:build record

package compat

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/testkit/hosttest"
	"github.com/trellis-flow/trellis/internal/view"
)

// playVoyage plays what came with v0.2.0, on a host with a webhook's secret and a channel.
func (r *recorder) playVoyage() {
	const secret = "the-secret-of-the-hook"
	r.t.Setenv("COMPAT_HOOK", secret)
	chat := hosttest.NewChat(r.t)
	r.restart(fmt.Sprintf(`secrets.HOOK.env = "COMPAT_HOOK"
		notify.team = { url = %q, format = "json", on = ["question", "failed", "completed"] }`, chat.URL))
	require.NoError(r.t, r.server.Add(r.t.Context(), tour("tour")))
	require.NoError(r.t, r.server.Add(r.t.Context(), voyage))

	for _, scene := range []string{"quick", "first", "deadline", "call-sessions"} {
		r.Output(r.submit("voyage", scene, scene))
	}
	r.playChildren()
	r.playMessages()
	r.playFiles()
	r.playSchedule()
	r.playDeliveries(secret)
	r.Until("the channel has been told", func() bool { return len(chat.Taken("delivered")) > 0 })
}

func (r *recorder) playChildren() {
	ctx := r.t.Context()
	r.Questions(r.submit("voyage", "call-paused", "call-ask"), 1)
	r.ok(r.API.Pause(ctx, "call-paused"))
	r.answer("call-paused", "left")
	r.ok(r.API.Resume(ctx, "call-paused"))
	r.Output("call-paused")

	r.Questions(r.submit("voyage", "call-cancelled", "call-ask"), 1)
	r.ok(r.API.Cancel(ctx, "call-cancelled"))
	r.Ended("call-cancelled")

	r.Ended(r.submit("voyage", "call-retried", "call-fail"))
	r.ok(r.API.Retry(ctx, "call-retried", view.RetryRun{}))
	r.Ended("call-retried")

	r.Questions(r.submit("voyage", "call-open", "call-ask"), 1)
}

func (r *recorder) playMessages() {
	ctx := r.t.Context()
	r.submit("voyage", "await", "await")
	r.Until("the run awaits a number", func() bool {
		return slices.ContainsFunc(r.Tasks("await", view.TaskQuery{}), func(t view.Task) bool { return t.Awaits == "number" })
	})
	for _, value := range []string{`"no number"`, "7"} {
		r.ok(r.API.Signal(ctx, "await", view.Signal{Key: "number", Value: []byte(value)}))
	}
	r.Output("await")

	permission := r.Questions(r.submit("voyage", "steered", "steered"), 1)[0]
	r.ok(r.API.Steer(ctx, "steered", permission.TaskID, view.Message{Text: "Be careful."}))
	r.Answer(permission, "allow")
	r.Output("steered")
}

func (r *recorder) playFiles() {
	ctx := r.t.Context()
	r.makeProject()
	r.ok(r.API.Submit(ctx, "notes", view.Submission{ID: "worktree", Input: quoted("by the run"), Workspace: project, Worktree: true}))
	r.Output("worktree")
	r.ok(r.API.Fork(ctx, "worktree", machine.TaskID(1), view.Fork{ID: "fork", Payload: quoted("by the fork")}))
	r.Output("fork")
	r.ok(r.API.Fork(ctx, "quick", machine.TaskID(5), view.Fork{ID: "fork-in-place", InPlace: true}))
	r.Output("fork-in-place")
}

// playSchedule has ticks start a run, wait for it and be skipped. The schedule's workflow is left open.
func (r *recorder) playSchedule() {
	ctx := r.t.Context()
	r.ok(r.API.PutSchedule(ctx, "often", view.ScheduleSpec{Workflow: "tour", Input: quoted("ask"), Workspace: "/", Every: "1s", Overlap: "queue"}))
	await := func(outcome view.TickOutcome, n int) (ticks []view.Tick) {
		r.Until("a tick is "+string(outcome), func() bool {
			s, err := r.API.Schedule(ctx, "often")
			require.NoError(r.t, err)
			ticks = slices.DeleteFunc(s.Runs, func(t view.Tick) bool { return t.Outcome != outcome })
			return len(ticks) >= n
		})
		return ticks
	}
	await(view.TickSkipped, 1)
	r.answer(await(view.TickStarted, 1)[0].RunID, "left")
	await(view.TickStarted, 2)
	r.ok(r.API.PauseSchedule(ctx, "often"))
	r.runSchedule("often")
}

func (r *recorder) playDeliveries(secret string) {
	ctx := r.t.Context()
	await := func(status view.DeliveryStatus) (id string) {
		r.Until("a delivery is "+string(status), func() bool {
			list, err := r.API.Deliveries(ctx, view.DeliveryQuery{Status: status})
			require.NoError(r.t, err)
			for _, d := range list.Deliveries {
				id = d.ID
			}
			return id != ""
		})
		return id
	}
	for _, body := range []string{"bad", large} {
		status, text, err := hosttest.Deliver(ctx, strings.TrimSuffix(r.info.URL, "/")+view.HooksPath+"voyage/forge", []byte(body), "Authorization", "Bearer "+secret)
		require.NoError(r.t, err)
		require.Equal(r.t, http.StatusAccepted, status, text)
	}
	r.ok(r.API.RetryDelivery(ctx, await(view.DeliveryFailed)))
	await(view.DeliveryHandled)
	r.Output("delivered")
}
