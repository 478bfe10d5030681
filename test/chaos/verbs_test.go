package chaos

import (
	"sync"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/cli/apiclient"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/view"
	"github.com/trellis-flow/trellis/internal/wire"
	"github.com/trellis-flow/trellis/test/chaos/internal/flows"
)

type verb func(*apiclient.Client) error

func errorOf[T any](_ T, err error) error { return err }

// race sends two verbs through different hosts, one up to skew after the other, and reports which were carried out.
// A refusal must be a conflict, or one of the other codes.
func (c *cluster) race(at *target, skew time.Duration, a, b verb, refusals ...view.Code) (aWon, bWon bool) {
	c.t.Helper()
	var errs [2]error
	var sending sync.WaitGroup
	first := at.random.IntN(2)
	for i, send := range []verb{a, b} {
		delay := time.Duration(at.random.Float64() * float64(skew))
		sending.Go(func() {
			time.Sleep(delay)
			errs[i] = send(c.hosts[(first+i)%2].API)
		})
	}
	sending.Wait()
	for _, err := range errs {
		if err != nil {
			require.Contains(c.t, append(refusals, view.CodeConflict), view.CodeOf(err), "a verb that lost a race: %v", err)
		}
	}
	return errs[0] == nil, errs[1] == nil
}

// shown returns a run as each host shows it.
func (c *cluster) shown(id string) (runs [2]view.Run) {
	for i, h := range c.hosts {
		var err error
		runs[i], err = h.API.Run(c.t.Context(), id)
		require.NoError(c.t, err)
	}
	return runs
}

// racePause pauses and resumes the held run. What was acknowledged must add up to its status.
func racePause(c *cluster, at *target) func() {
	ctx := c.t.Context()
	pause := func(api *apiclient.Client) error { return errorOf(api.Pause(ctx, at.run)) }
	resume := func(api *apiclient.Client) error { return errorOf(api.Resume(ctx, at.run)) }
	isPaused := func(want bool) {
		for _, run := range c.shown(at.run) {
			require.Equal(c.t, want, run.Status == machine.Paused, "%s is %s", at.run, run.Status)
		}
	}
	for range 3 {
		paused, resumed := c.race(at, 0, pause, resume)
		require.True(c.t, paused)
		if isPaused(!resumed); resumed {
			a, b := c.race(at, 0, pause, pause)
			require.NotEqual(c.t, a, b, "exactly one pause of %s wins", at.run)
			isPaused(true)
		}
		a, b := c.race(at, 0, resume, resume)
		require.NotEqual(c.t, a, b, "exactly one resume of %s wins", at.run)
		isPaused(false)
	}
	return noRepair
}

// interviewTask is the task that asks an interview's questions.
const interviewTask = "t2"

// raceAnswer takes one run through an answer against an answer, a cancel against an answer, and a retry against a retry.
func raceAnswer(c *cluster, at *target) func() {
	ctx, j := c.t.Context(), c.start(flows.Plan{Shape: flows.Interview, Size: 3})
	answer := func(q view.Request, value string) verb {
		c.note("offered", q.Prompt, value)
		return func(api *apiclient.Client) error {
			_, err := api.Answer(ctx, q.ID, wire.Text(value).JSON)
			if err != nil {
				c.note("refused", q.Prompt, value)
			}
			return err
		}
	}
	q := c.untilRequest(j.id, "/question0")
	yes, no := c.race(at, 0, answer(q, "yes"), answer(q, "no"))
	require.NotEqual(c.t, yes, no, "exactly one answer to %s wins", q.Prompt)
	c.note("acked", q.Prompt, map[bool]string{true: "yes", false: "no"}[yes])

	q = c.untilRequest(j.id, "/question1")
	cancelled, _ := c.race(at, 5*time.Millisecond, func(api *apiclient.Client) error { return errorOf(api.Cancel(ctx, j.id)) }, answer(q, "late"))
	require.True(c.t, cancelled)
	for _, run := range c.shown(j.id) {
		require.Equal(c.t, machine.Cancelled, run.Status, j.id)
		require.Zero(c.t, run.Requests, j.id)
	}
	c.untilClosed(j.id)

	c.note("retried", j.id+"/interview", "")
	retry := func(api *apiclient.Client) error { return errorOf(api.RetryTask(ctx, j.id, interviewTask)) }
	a, b := c.race(at, 0, retry, retry)
	require.NotEqual(c.t, a, b, "exactly one retry of %s wins", j.id)
	c.untilRequest(j.id, "/question0")
	task, err := at.host.API.Task(ctx, j.id, interviewTask)
	require.NoError(c.t, err)
	require.Equal(c.t, 2, task.Attempt, j.id)
	c.follow(j, 0)
	return noRepair
}

// untilClosed waits until a run's execution has closed, and so no body of it is left.
func (c *cluster) untilClosed(run string) {
	c.until(run+" has closed", func() bool {
		found, err := c.sdk.DescribeWorkflow(c.t.Context(), run, "")
		return err == nil && found.RawResponse.GetWorkflowExecutionInfo().GetCloseTime() != nil
	})
}

// raceDelete deletes cancelled runs while they are retried or rerun. Each is gone, or else ends well with its stored input.
func raceDelete(c *cluster, at *target) func() {
	ctx := c.t.Context()
	var jobs []job
	for range 6 {
		jobs = append(jobs, c.start(flows.Plan{Shape: flows.Interview, Size: 1, Padding: flows.Data}))
	}
	for _, j := range jobs {
		c.untilRequest(j.id, "/question0")
		require.NoError(c.t, errorOf(at.host.API.Cancel(ctx, j.id)))
	}
	for i, j := range jobs {
		c.untilClosed(j.id)
		c.note("retried", j.id+"/interview", "")
		reopen := []verb{
			func(api *apiclient.Client) error { return errorOf(api.RetryTask(ctx, j.id, interviewTask)) },
			func(api *apiclient.Client) error { return errorOf(api.Rerun(ctx, j.id, "interview")) },
		}[i%2]
		remove := func(api *apiclient.Client) error { return api.Delete(ctx, j.id) }
		if deleted, reopened := c.race(at, time.Duration(i)*4*time.Millisecond, remove, reopen, view.CodeNotFound); deleted {
			c.deleted = append(c.deleted, j.id)
		} else {
			require.True(c.t, reopened, "neither verb won on %s", j.id)
			c.shown(j.id) // or its client would submit it anew
			c.follow(j, 0)
		}
	}
	return c.checkDeleted
}

func (c *cluster) checkDeleted() {
	for _, id := range c.deleted {
		for _, h := range c.hosts {
			run, err := h.API.Run(c.t.Context(), id)
			assert.Equal(c.t, view.CodeNotFound, view.CodeOf(err), "%s was deleted, and %s shows it as %q: %v", id, h.name, run.Status, err)
		}
		assert.NoDirExists(c.t, c.path("blobs", id))
	}
}

// terminate ends runs behind Trellis's back, and retries them while their bodies are slow to stop.
// It takes several, since only a retry that goes to the other host can overlap its old body.
func terminate(c *cluster, at *target) func() {
	ctx := c.t.Context()
	var jobs []job
	var old []heldRun
	for range 4 {
		jobs = append(jobs, c.start(flows.Plan{Shape: flows.Held, Hold: true, StopTicks: 12 * graceTicks}))
	}
	for _, j := range jobs {
		held := c.findHeld(j.id)
		old = append(old, held)
		c.note("retried", held.agent.task, "")
		require.NoError(c.t, c.sdk.TerminateWorkflow(ctx, j.id, "", "chaos"))
		require.NoError(c.t, errorOf(at.host.API.Retry(ctx, j.id, view.RetryRun{})))
		c.follow(j, 0)
	}
	return func() {
		for _, held := range old {
			c.untilReplaced(held.program)
			c.untilReplaced(held.agent)
			c.release(held.run)
		}
	}
}
