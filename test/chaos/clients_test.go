package chaos

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/cli/apiclient"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/view"
	"github.com/trellis-flow/trellis/internal/wire"
	"github.com/trellis-flow/trellis/test/chaos/internal/flows"
)

// clients are the people who submit runs and answer them, one for each run.
type clients struct {
	running sync.WaitGroup
	// runs counts all runs, and others those that no fault is aimed at.
	runs, others int
	calls        atomic.Int64
	open         sync.Map // by the ids of runs
}

func (c *clients) openRuns() (ids []string) {
	for id := range c.open.Range {
		ids = append(ids, fmt.Sprint(id))
	}
	return ids
}

// job is a run that the suite has named, and may have submitted.
type job struct {
	workflow, id string
	plan         flows.Plan
}

func (c *cluster) newJob(workflow string, plan flows.Plan) job {
	c.runs++
	return job{workflow, fmt.Sprintf("%s-%s-%d", workflow, plan.Shape, c.runs), plan}
}

// launch starts a run with a client to follow it, and returns its id.
func (c *cluster) launch(workflow string, plan flows.Plan) string {
	j := c.newJob(workflow, plan)
	c.follow(j, 0)
	return j.id
}

// start starts a run outside the pool, and leaves it to the caller to answer or follow it.
func (c *cluster) start(plan flows.Plan) job {
	j := c.newJob("free", plan)
	_, err := c.submit(c.t.Context(), j)
	require.NoError(c.t, err)
	return j
}

// follow sets a client going.
func (c *cluster) follow(j job, delay time.Duration) {
	c.open.Store(j.id, nil)
	c.running.Go(func() {
		defer c.open.Delete(j.id)
		time.Sleep(delay)
		if err := c.finish(c.t.Context(), j); err != nil && c.t.Context().Err() == nil {
			c.t.Errorf("run %s: %v", j.id, err)
		}
	})
}

// await waits until the clients of some runs have seen them end.
func (c *cluster) await(runs ...string) {
	for _, id := range runs {
		c.until(id+" has ended", func() bool { return !slices.Contains(c.openRuns(), id) })
	}
}

func (c *cluster) submit(ctx context.Context, j job) (view.Run, error) {
	input, err := json.Marshal(j.plan)
	if err != nil {
		return view.Run{}, err
	}
	return callAny(ctx, c, func(ctx context.Context, api *apiclient.Client) (view.Run, error) {
		return api.Submit(ctx, j.workflow, view.Submission{ID: j.id, Input: input, Workspace: c.dir})
	})
}

// finish submits a run unless that has been done, answers it and checks how it ends.
func (c *cluster) finish(ctx context.Context, j job) error {
	id, plan := j.id, j.plan
	if _, err := c.submit(ctx, j); err != nil {
		return fmt.Errorf("submitting it: %w", err)
	}
	if plan.Shape == flows.Signals {
		if err := c.sendSignals(ctx, j); err != nil {
			return err
		}
	}
	run, err := c.attend(ctx, j)
	if err == nil && plan.Shape == flows.Tolerant {
		run, err = c.retryTolerated(ctx, j, run)
	}
	if err != nil || (plan.Shape == flows.Abandoned && run.Status == machine.Cancelled) {
		return err
	}
	if want, ok := map[flows.Shape]string{flows.Exit: id + "/crash exits", flows.Panic: id + "/crash panics"}[plan.Shape]; ok {
		if run.Error == nil || !strings.Contains(run.Error.Message, want) {
			return fmt.Errorf("it is %s with the error %+v, want one that says %q", run.Status, run.Error, want)
		}
		return nil
	}
	var got flows.Payload
	if err := json.Unmarshal(run.Output, &got); err != nil {
		return fmt.Errorf("it is %s: %+v", run.Status, run.Error)
	}
	c.note("used", got.Key, got.Nonce)
	if want := wantText(plan); got.Text != want || got.Plan != plan {
		return fmt.Errorf("its output is %q with %d bytes of padding, want %q with %d", got.Text, len(got.Plan.Padding), want, len(plan.Padding))
	}
	return nil
}

func (c *cluster) read(ctx context.Context, id string) (view.Run, error) {
	return callAny(ctx, c, func(ctx context.Context, api *apiclient.Client) (view.Run, error) { return api.Run(ctx, id) })
}

// attend answers a run and its descendants until it ends.
func (c *cluster) attend(ctx context.Context, j job) (run view.Run, err error) {
	for !run.Status.Ended() {
		time.Sleep(time.Second / 2)
		if run, err = c.read(ctx, j.id); err != nil {
			return run, fmt.Errorf("reading it, after it was acknowledged: %w", err)
		}
		if run.Requests > 0 {
			if err := c.answer(ctx, j); err != nil {
				return run, err
			}
		}
	}
	if inPool(j.id) {
		c.note("ended", j.id, string(run.Status))
	}
	if run.Requests > 0 || run.UnreadSignals > 0 || run.FinallyError != "" {
		err = fmt.Errorf("it has ended with %d requests, %d unread signals and the finally_error %q", run.Requests, run.UnreadSignals, run.FinallyError)
	}
	return run, err
}

// answer gives each try an answer of its own, so that the ledger shows which one counted.
func (c *cluster) answer(ctx context.Context, j job) error {
	open, err := callAny(ctx, c, func(ctx context.Context, api *apiclient.Client) (view.RequestList, error) {
		return api.Requests(ctx, view.RequestQuery{Run: j.id})
	})
	if err != nil {
		return fmt.Errorf("listing its requests: %w", err)
	}
	for _, q := range open.Requests {
		c.note("asked", questionKey(q), q.ID)
		if strings.HasSuffix(q.Prompt, flows.Unanswered) {
			if err := c.leaveUnanswered(ctx, j); err != nil {
				return fmt.Errorf("leaving %q unanswered: %w", q.Prompt, err)
			}
			continue
		}
		_, err := callAny(ctx, c, func(ctx context.Context, api *apiclient.Client) (view.Answered, error) {
			if q.Mode == wire.ModePermission {
				return api.Answer(ctx, q.ID, wire.Text(q.Options[0]).JSON)
			}
			value := rand.Text()[:8]
			c.note("offered", q.Prompt, value)
			answered, err := api.Answer(ctx, q.ID, wire.Text(value).JSON)
			if err == nil {
				c.note("acked", q.Prompt, value)
			}
			return answered, err
		})
		// A conflict follows a try that counted although its reply was lost.
		if refusal, ok := errors.AsType[*view.Error](err); err != nil && (!ok || refusal.Code != view.CodeConflict) {
			return fmt.Errorf("answering %q: %w", q.Prompt, err)
		}
	}
	return nil
}

func questionKey(q view.Request) string {
	if q.Mode == wire.ModePermission {
		return q.RunID + "/" + q.Node + "/permission"
	}
	return q.Prompt
}

// callAny calls the hosts in turn, with a growing timeout, until one accepts or refuses.
func callAny[T any](ctx context.Context, c *cluster, call func(context.Context, *apiclient.Client) (T, error)) (T, error) {
	for turn, timeout := c.calls.Add(1), 3*time.Second; ; turn, timeout = turn+1, timeout+time.Second {
		try, cancel := context.WithTimeout(ctx, timeout)
		reply, err := call(try, c.hosts[turn%2].api.Load())
		cancel()
		refusal, refused := errors.AsType[*view.Error](err)
		if err == nil || ctx.Err() != nil || (refused && refusal.Status < http.StatusInternalServerError) {
			return reply, err
		}
		time.Sleep(250 * time.Millisecond)
	}
}

// wantText is the text of a plan's right output.
func wantText(p flows.Plan) string {
	switch p.Shape {
	case flows.Loop:
		return strings.Repeat("pass ", p.Size) + "attempt 2"
	case flows.Relay:
		return strings.Repeat("lap ", flows.Laps*p.Size)
	case flows.Interview:
		return strings.Repeat("answer ", p.Size) + "advice true"
	case flows.Family, flows.Tolerant:
		return wantCalls(p, 0)
	case flows.Signals:
		return strings.Repeat("signal ", p.Size)
	case flows.Narrow:
		return "(answer" + strings.Repeat(" answer", flows.Limit+p.Size-1) + ")"
	case flows.Tree:
		var groups []string
		for i := range p.Size {
			var leaves []string
			for j := range p.Size {
				leaves = append(leaves, fmt.Sprintf(".%d.%d", i, j))
			}
			groups = append(groups, "("+strings.Join(leaves, " ")+")")
		}
		return "(" + strings.Join(groups, " ") + ")"
	default:
		return map[flows.Shape]string{
			flows.Held: "(body agent)", flows.Rebuild: "rebuilt", flows.Deadline: "expired", flows.Permission: "denied 0",
			flows.LargeOnce: "recorded", flows.LargeSession: "echoed true", flows.LargePayload: "intact true",
			flows.Race: "(winner)", flows.Late: "(punctual)", flows.Brittle: "attempt 2",
		}[p.Shape]
	}
}
