//go:build record

package compat

import (
	"crypto/rand"

	"github.com/stretchr/testify/require"
	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/workflowservice/v1"

	"github.com/trellis-flow/trellis"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/view"
)

// playScenes takes every type of workflow through what it does. The run called last is the newest.
func (r *recorder) playScenes() {
	require.NoError(r.t, r.server.Add(r.t.Context(), tour("tour")))
	r.playBodies()
	r.playVerbs()

	r.Questions(r.submit("tour", "restart-parked", "ask"), 1)
	running := r.awaitTask(r.submit("tour", "restart-running", "hold"), machine.TaskRunning)
	r.restart("history_events = 120")
	r.answer("restart-parked", "left") // while no host serves it
	require.NoError(r.t, r.server.Add(r.t.Context(), tour("tour")))
	r.Output("restart-parked")
	r.ok(r.API.CancelTask(r.t.Context(), "restart-running", running.ID))
	r.Ended("restart-running")

	// A question and a half-full join are carried from one execution to the next.
	r.submit("tour", "loop", "loop")
	r.Until("the loop has ended", func() bool { return r.Run("loop").Status == machine.Waiting })
	r.answer("loop", "word")
	r.Output("loop")

	require.NoError(r.t, r.server.Add(r.t.Context(), tour("pooled"), trellis.InPool("lane", 1)))
	r.playPool()
	r.playReset()
	r.playVoyage()

	require.NoError(r.t, r.server.Add(r.t.Context(), tour("pooled"), trellis.InPool("lane", 1)))
	r.awaitTask(r.submit("tour", "open-asleep", "sleep"), machine.TaskWaiting)
	r.Questions(r.submit("pooled", "last", "ask"), 1)
}

func (r *recorder) awaitTask(id string, status machine.TaskStatus) view.Task {
	return r.awaitTasks(id, status, 1)[0]
}

func (r *recorder) awaitTasks(id string, status machine.TaskStatus, n int) (tasks []view.Task) {
	r.Until("a task of "+id+" is "+string(status), func() bool {
		tasks = r.Tasks(id, view.TaskQuery{Status: status})
		return len(tasks) >= n
	})
	return tasks
}

func (r *recorder) playBodies() {
	for _, scene := range []string{"timers", "retry", "retry-after-record", "sessions"} {
		r.Output(r.submit("tour", scene, scene))
	}
	for scene, answer := range map[string]string{"ask": "left", "fan": large, "permission": "allow", "curious": "North"} {
		r.answer(r.submit("tour", scene, scene), answer)
		r.Output(scene)
	}
	require.Equal(r.t, machine.Failed, r.Ended(r.submit("tour", "timeout", "timeout")).Status)

	ctx := r.t.Context()
	r.ok(r.API.Submit(ctx, "tour", view.Submission{ID: "budget", Input: []byte(`"sessions"`), Workspace: "/", BudgetUSD: new(0.1)}))
	r.Until("the budget is spent", func() bool { return r.Run("budget").OverBudget })
	r.ok(r.API.Edit(ctx, "budget", view.Edit{BudgetUSD: new(5.0), Title: new("Raised")}))
	r.Output("budget")
}

func (r *recorder) playVerbs() {
	ctx := r.t.Context()
	r.Questions(r.submit("tour", "pause", "ask"), 1)
	r.ok(r.API.Pause(ctx, "pause"))
	r.answer("pause", "right")
	r.ok(r.API.Resume(ctx, "pause"))
	r.Output("pause")
	r.ok(r.API.Rerun(ctx, "pause", "play"))
	r.answer("pause", "left")
	r.Output("pause")

	r.ok(r.API.RetryTask(ctx, "retry-move", r.Ended(r.submit("tour", "retry-move", "fail")).Error.TaskID))
	r.ok(r.API.MoveTask(ctx, "retry-move", r.Ended("retry-move").Error.TaskID, "stall"))
	r.Ended("retry-move")

	r.awaitTask(r.submit("tour", "cancel", "hold"), machine.TaskRunning)
	r.ok(r.API.Cancel(ctx, "cancel"))
	r.Ended("cancel")
	r.Questions(r.submit("tour", "temporal-cancel", "permission"), 1)
	require.NoError(r.t, r.temporal.CancelWorkflow(ctx, "temporal-cancel", ""))
	r.Ended("temporal-cancel")
}

func (r *recorder) playReset() {
	ctx := r.t.Context()
	question := r.Questions(r.submit("pooled", "temporal-reset", "ask"), 1)[0]
	require.NoError(r.t, r.temporal.SignalWorkflow(ctx, "temporal-reset", "", "answer", map[string]any{"request": question.ID, "value": 7}))
	first := &commonpb.WorkflowExecution{WorkflowId: "temporal-reset"}
	reset := &workflowservice.ResetWorkflowExecutionRequest{Namespace: r.info.Namespace, WorkflowExecution: first, Reason: "recording", RequestId: rand.Text()}
	for _, event := range r.history(first).GetEvents() {
		if event.GetEventType() == enums.EVENT_TYPE_WORKFLOW_TASK_COMPLETED && reset.WorkflowTaskFinishEventId == 0 {
			reset.WorkflowTaskFinishEventId = event.GetEventId()
		}
	}
	r.ok(r.temporal.ResetWorkflowExecution(ctx, reset))
	r.answer("temporal-reset", "left")
	r.Output("temporal-reset")
}

func (r *recorder) playPool() {
	ctx := r.t.Context()
	r.awaitTask(r.submit("pooled", "pool-terminated", "hold"), machine.TaskRunning)
	r.submit("pooled", "pool-fan", "fan")
	r.submit("pooled", "pool-moved", "timers")
	r.Until("the queue is whole", func() bool {
		_, err := r.API.Position(ctx, "pool-moved", 0)
		return err == nil
	})
	require.NoError(r.t, r.temporal.TerminateWorkflow(ctx, "pool-terminated", "", "recording"))
	r.Output("pool-moved")
	r.ok(r.API.SetPool(ctx, "lane", 0))
	r.ok(r.API.SetPool(ctx, "lane", 3))
	r.answer("pool-fan", "word")
	r.Output("pool-fan")
}
