package chaos

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/cli/apiclient"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/view"
	"github.com/trellis-flow/trellis/internal/wire"
	"github.com/trellis-flow/trellis/test/chaos/internal/flows"
)

// descend aims the faults after it at a held grandchild, while its root is about to call another child.
// Their inputs and outputs need the store.
func descend(c *cluster, at *target) func() {
	workflow := "capped"
	if inPool(at.run) { // it has no room for both
		workflow = "free"
	}
	root := c.launch(workflow, flows.Plan{Shape: flows.Family, Size: 2, Hold: true, Padding: flows.Data})
	c.findBody(root)
	caller := root + "/call.0/call.0"
	at.heldRun = c.findHeld(caller)
	at.run = c.ledger().about("child", caller)[0].value
	at.host = []*host{at.program.host, at.agent.host}[at.random.IntN(2)]
	return func() {
		c.release(root)
		c.await(root)
	}
}

// ascend releases the tree of descend, so that one child starts and others end amid the round's faults.
func ascend(c *cluster, at *target) func() {
	root, _, _ := strings.Cut(at.program.task, "/")
	c.release(root)
	time.Sleep(time.Duration(at.random.Float64() * float64(time.Second)))
	return noRepair
}

// keepSignals has unread signals and their ids carried to a new execution. Its client then repeats them all.
func keepSignals(c *cluster, _ *target) func() {
	j := c.start(flows.Plan{Shape: flows.Signals, Size: 3, Hold: true, Padding: flows.Data})
	require.NoError(c.t, c.sendSignals(c.t.Context(), j))
	c.findBody(j.id)
	execution := func() string {
		found, err := c.sdk.DescribeWorkflow(c.t.Context(), j.id, "")
		require.NoError(c.t, err)
		return found.WorkflowExecution.RunID
	}
	first := execution()
	c.until(j.id+" has continued as new", func() bool {
		require.NoError(c.t, errorOf(c.nextAPI().Edit(c.t.Context(), j.id, view.Edit{Title: new(j.id)})))
		return execution() != first
	})
	for _, run := range c.shown(j.id) {
		require.Equal(c.t, j.plan.Size-1, run.UnreadSignals, j.id)
	}
	c.follow(j, 0)
	return func() {
		c.release(j.id)
		c.await(j.id)
	}
}

// sendSignals repeats the id of each signal with another value, which the run must drop even if it has ended.
func (c *cluster) sendSignals(ctx context.Context, j job) error {
	for i := range j.plan.Size {
		key := fmt.Sprint(j.id, "/listen/signal", i)
		for _, value := range []string{fmt.Sprint("first", i), "repeat"} {
			c.note("offered", key, value)
			sent, err := c.signal(ctx, j.id, view.Signal{Key: flows.News, ID: key, Value: wire.Text(value + j.plan.Padding).JSON})
			switch {
			case err != nil:
				return fmt.Errorf("sending %s: %w", key, err)
			case value != "repeat":
				c.note("acked", key, value)
			case sent.Duplicate:
				c.note("refused", key, value)
			default:
				return fmt.Errorf("%s was accepted twice", key)
			}
		}
	}
	return nil
}

func (c *cluster) signal(ctx context.Context, run string, s view.Signal) (view.Signalled, error) {
	return callAny(ctx, c, func(ctx context.Context, api *apiclient.Client) (view.Signalled, error) {
		return api.Signal(ctx, run, s)
	})
}

// leaveUnanswered has a descendant cancelled while its question is open, if that is the plan.
func (c *cluster) leaveUnanswered(ctx context.Context, j job) error {
	switch j.plan.Shape {
	case flows.Race:
		return errorOf(c.signal(ctx, j.id, view.Signal{Key: flows.Go, ID: flows.Go}))
	case flows.Abandoned:
		return c.act(ctx, func(ctx context.Context, api *apiclient.Client) (view.Acted, error) { return api.Cancel(ctx, j.id) })
	default:
		return nil
	}
}

// act accepts a conflict, which follows a try that counted although its reply was lost.
func (c *cluster) act(ctx context.Context, do func(context.Context, *apiclient.Client) (view.Acted, error)) error {
	if _, err := callAny(ctx, c, do); view.CodeOf(err) != view.CodeConflict {
		return err
	}
	return nil
}

// retryTolerated retries a run that has completed without its first branch, and waits for its next end.
func (c *cluster) retryTolerated(ctx context.Context, j job, run view.Run) (view.Run, error) {
	var got flows.Payload
	if err := json.Unmarshal(run.Output, &got); err != nil || run.Tolerated != 1 || got.Text != wantCalls(j.plan, 1) {
		return run, fmt.Errorf("it is %s with %d tolerated tasks and the output %q: %+v", run.Status, run.Tolerated, got.Text, run.Error)
	}
	c.note("used", got.Key, got.Nonce)
	if err := c.act(ctx, func(ctx context.Context, api *apiclient.Client) (view.Acted, error) {
		return api.Retry(ctx, j.id, view.RetryRun{Tolerated: true})
	}); err != nil {
		return run, fmt.Errorf("retrying it: %w", err)
	}
	run, err := c.attend(ctx, j)
	if err == nil && run.Tolerated > 0 {
		err = errors.New("it still has a tolerated task after its retry")
	}
	return run, err
}

// wantCalls is the text of a join that has the outputs of a plan's children, from one on.
func wantCalls(p flows.Plan, from int) string {
	var texts []string
	for i := from; i < p.Size; i++ {
		texts = append(texts, "["+wantText(p.Child(i))+"]")
	}
	return "(" + strings.Join(texts, " ") + ")"
}

// sessionCost is what testdata/agent.toml has a session report.
const sessionCost = 0.25

// checkTrees checks every run that has called another, once all roots have ended.
func (c *cluster) checkTrees() {
	children := map[string][]string{} // by root
	for _, l := range c.ledger() {
		if root, _, _ := strings.Cut(l.subject, "/"); l.kind == "child" && !slices.Contains(children[root], l.value) {
			children[root] = append(children[root], l.value)
		}
	}
	for root, begun := range children {
		c.untilClosed(root)
		ids, cost := c.checkTree(root)
		assert.Subset(c.t, ids, begun, "%s does not know all of its descendants", root)

		began, finished := map[string]bool{}, map[string]bool{}
		for _, l := range c.lines {
			if strings.HasPrefix(l.subject, root+"/") && strings.HasSuffix(l.subject, "/session") {
				began[l.value] = true
				if l.kind == "used" {
					finished[l.value] = true
				}
			}
		}
		if cost < sessionCost*float64(len(finished)) || cost > sessionCost*float64(len(began)) {
			c.t.Errorf("%s cost %v, for %d sessions of which %d finished", root, cost, len(began), len(finished))
		}
	}
	c.until("no run is open", func() bool {
		open, err := c.nextAPI().Runs(c.t.Context(), view.RunQuery{Status: []machine.RunStatus{machine.Queued, machine.Running, machine.Waiting, machine.Paused}})
		return err == nil && len(open.Runs) == 0
	})
	c.t.Logf("%d runs have called others", len(children))
}

// checkTree returns a closed run's descendants, and the sum of its sessions' costs and theirs.
func (c *cluster) checkTree(id string) (descendants []string, cost float64) {
	ctx := c.t.Context()
	dollars := func(s view.Spend) float64 {
		if s.CostUSD == nil {
			return 0
		}
		return *s.CostUSD
	}
	manifest, err := callAny(ctx, c, func(ctx context.Context, api *apiclient.Client) (view.Manifest, error) { return api.Manifest(ctx, id) })
	require.NoError(c.t, err)
	for _, s := range manifest.Sessions {
		cost += dollars(s.Spend)
	}
	tasks, err := callAny(ctx, c, func(ctx context.Context, api *apiclient.Client) (view.TaskList, error) {
		return api.Tasks(ctx, id, view.TaskQuery{})
	})
	require.NoError(c.t, err)
	for _, task := range tasks.Tasks {
		assert.LessOrEqual(c.t, len(task.Children), 1, "task %s of %s makes one call", task.ID, id)
		for _, child := range task.Children {
			below, spent := c.checkTree(child)
			descendants, cost = append(append(descendants, child), below...), cost+spent
		}
	}
	run, err := c.read(ctx, id)
	require.NoError(c.t, err)
	assert.True(c.t, run.Status.Ended(), "%s is %s, though its root has closed", id, run.Status)
	assert.Zero(c.t, run.Requests, id)
	assert.InDelta(c.t, cost, dollars(run.Spend), 1e-9, "the cost of %s is that of its tree's sessions", id)
	if run.Parent != nil && inPool(run.Workflow) {
		if strings.Contains(string(run.Input), `"`+string(flows.Brittle)+`"`) {
			c.note("ended", id, string(machine.Failed))
		}
		c.note("ended", id, string(run.Status))
	}
	return descendants, cost
}
