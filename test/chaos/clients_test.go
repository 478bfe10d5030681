package chaos

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/trellis-flow/trellis/internal/cli/apiclient"
	"github.com/trellis-flow/trellis/internal/view"
	"github.com/trellis-flow/trellis/internal/wire"
	"github.com/trellis-flow/trellis/test/chaos/internal/subject"
)

// clients are the people who submit runs and answer them, one for each run.
type clients struct {
	running sync.WaitGroup
	runs    int
	calls   atomic.Int64
	open    sync.Map // by the ids of runs
}

func (c *clients) openRuns() (ids []string) {
	for id := range c.open.Range {
		ids = append(ids, fmt.Sprint(id))
	}
	return ids
}

// launch sets a client going, and returns the id of its run.
func (c *cluster) launch(workflow string, plan subject.Plan, delay time.Duration) string {
	c.runs++
	id := fmt.Sprintf("%s-%s-%d", workflow, plan.Shape, c.runs)
	c.open.Store(id, nil)
	c.running.Go(func() {
		defer c.open.Delete(id)
		time.Sleep(delay)
		if err := c.seeThrough(c.t.Context(), workflow, id, plan); err != nil && c.t.Context().Err() == nil {
			c.t.Errorf("run %s: %v", id, err)
		}
	})
	return id
}

// seeThrough submits a run, answers it and checks its output.
func (c *cluster) seeThrough(ctx context.Context, workflow, id string, plan subject.Plan) error {
	input, err := json.Marshal(plan)
	if err != nil {
		return err
	}
	run, err := persist(ctx, c, func(ctx context.Context, api *apiclient.Client) (view.Run, error) {
		return api.Submit(ctx, workflow, view.Submission{ID: id, Input: input, Workspace: c.dir})
	})
	if err != nil {
		return fmt.Errorf("submitting it: %w", err)
	}
	for !run.Status.Ended() {
		if run, err = persist(ctx, c, func(ctx context.Context, api *apiclient.Client) (view.Run, error) {
			time.Sleep(time.Second)
			return api.Run(ctx, id)
		}); err != nil {
			return fmt.Errorf("reading it, after it was acknowledged: %w", err)
		}
		if plan.Shape == subject.Interview && run.Requests > 0 {
			if err := c.answer(ctx, id); err != nil {
				return err
			}
		}
	}
	var got subject.Baton
	if err := json.Unmarshal(run.Output, &got); err != nil {
		return fmt.Errorf("it is %s: %+v", run.Status, run.Error)
	}
	c.note("used", got.Key, got.Proof)
	if want := story(plan); got.Text != want || got.Plan != plan {
		return fmt.Errorf("its output is %q with %d bytes of ballast, want %q with %d", got.Text, len(got.Plan.Ballast), want, len(plan.Ballast))
	}
	return nil
}

// answer gives each try an answer of its own, so that the ledger shows which one counted.
func (c *cluster) answer(ctx context.Context, run string) error {
	open, err := persist(ctx, c, func(ctx context.Context, api *apiclient.Client) (view.RequestList, error) {
		return api.Requests(ctx, view.RequestQuery{Run: run})
	})
	if err != nil {
		return fmt.Errorf("listing its requests: %w", err)
	}
	for _, q := range open.Requests {
		_, err := persist(ctx, c, func(ctx context.Context, api *apiclient.Client) (view.Answered, error) {
			if q.Mode == wire.ModePermission { // it belongs to the agent's process, and goes with that
				return api.Answer(ctx, q.ID, wire.Text(q.Options[0]).JSON)
			}
			value := rand.Text()[:8]
			c.note("asked", q.Prompt, q.ID)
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

// persist calls the hosts in turn, with growing patience, until one accepts or refuses.
func persist[T any](ctx context.Context, c *cluster, call func(context.Context, *apiclient.Client) (T, error)) (T, error) {
	for turn, patience := c.calls.Add(1), 3*time.Second; ; turn, patience = turn+1, patience+time.Second {
		try, cancel := context.WithTimeout(ctx, patience)
		reply, err := call(try, c.hosts[turn%2].api.Load())
		cancel()
		refusal, refused := errors.AsType[*view.Error](err)
		if err == nil || ctx.Err() != nil || (refused && refusal.Status < http.StatusInternalServerError) {
			return reply, err
		}
		time.Sleep(250 * time.Millisecond)
	}
}

// story is the text of a plan's right output.
func story(p subject.Plan) string {
	switch p.Shape {
	case subject.Loop:
		return strings.Repeat("pass ", p.Size) + "attempt 2"
	case subject.Interview:
		return strings.Repeat("answer ", p.Size) + "advice true"
	case subject.Tree:
		var twigs []string
		for i := range p.Size {
			var leaves []string
			for j := range p.Size {
				leaves = append(leaves, fmt.Sprintf(".%d.%d", i, j))
			}
			twigs = append(twigs, "("+strings.Join(leaves, " ")+")")
		}
		return "(" + strings.Join(twigs, " ") + ")"
	default:
		return "(stood attended)"
	}
}
