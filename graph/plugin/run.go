package plugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/trellis-flow/trellis/internal/flow"
	"github.com/trellis-flow/trellis/internal/schema"
	"github.com/trellis-flow/trellis/internal/wire"
)

// Run is a run of the plugin's workflow, as it was when it was read. [Input], [Output] and [Results] read its values.
type Run struct {
	ID    string
	Title string
	// Status is "queued", "running", "waiting", "paused", "completed", "failed" or "cancelled".
	Status string
	// Workspace is the absolute path of the run's directory.
	Workspace string
	// Error says why the run failed, if it has.
	Error string
	// CostUSD is nil until an agent reports a cost.
	CostUSD *float64
	Created time.Time
	// Ended is zero while the run is open.
	Ended time.Time
}

// ErrNoRun is wrapped by the error for a run that does not exist, or is another workflow's.
var ErrNoRun = errors.New("the workflow has no such run")

// Input returns a run's input; the zero T if it has none.
func Input[T any](ctx context.Context, run Run) (T, error) {
	return first(values[T](ctx, "the input", wire.PluginQuery{Kind: wire.QueryInput, Run: run.ID}))
}

// Output returns a run's output; the zero T unless it has completed.
func Output[T any](ctx context.Context, run Run) (T, error) {
	return first(values[T](ctx, "the output", wire.PluginQuery{Kind: wire.QueryOutput, Run: run.ID}))
}

// Results returns what a node's finished tasks have passed on or ended with so far: in branch
// order, and within a branch oldest first. A task that fanned out or gave no value has no result.
func Results[T any](ctx context.Context, run Run, node string) ([]T, error) {
	return values[T](ctx, "a result of node "+node, wire.PluginQuery{Kind: wire.QueryResults, Run: run.ID, Node: node})
}

// Lookup returns the run that has an id.
func Lookup(ctx context.Context, id string) (Run, error) {
	return first(runs(ctx, wire.PluginQuery{Kind: wire.QueryRun, Run: id}))
}

// Recent returns up to n runs, and at most 1,000: the open ones, newest first, and then those that ended last.
func Recent(ctx context.Context, n int) ([]Run, error) {
	if n <= 0 {
		return nil, nil
	}
	return runs(ctx, wire.PluginQuery{Kind: wire.QueryRecent, Limit: n})
}

// Submission describes a run to start. Every field is optional.
type Submission struct {
	// Input is the start node's payload.
	Input any
	Title string
	// Workspace is a directory on the host; by default the host's working directory.
	Workspace string
	// Worktree gives the run a git worktree and a branch of its own, from the workspace's HEAD.
	Worktree bool
	// ID makes the submission safe to repeat: if the workflow has a run with this id, no other is started.
	// In a webhook's handler it comes from the delivery by default.
	ID string
	// BudgetUSD pauses the run once its agents have cost this much. Zero is no limit.
	BudgetUSD float64
}

// Submit starts a run of the plugin's workflow, and does not wait for it. In a panel, an action or
// a route, the run is by the person who called that, and it is refused unless they are an operator or an admin.
func Submit(ctx context.Context, s Submission) (Run, error) {
	h := handlingOf(ctx)
	q := wire.PluginQuery{Kind: wire.QuerySubmit, Run: cmp.Or(s.ID, h.nextID()), Title: s.Title, Workspace: s.Workspace, Worktree: s.Worktree}
	if s.Input != nil {
		var err error
		if q.Input, err = schema.Encode(s.Input); err != nil {
			return Run{}, fmt.Errorf("encoding the input: %w", err)
		}
	}
	if s.BudgetUSD != 0 {
		q.BudgetUSD = &s.BudgetUSD
	}
	if h != nil {
		q.Trigger = h.trigger
	}
	if s.Worktree || q.BudgetUSD != nil || h != nil {
		q.Kind = wire.QuerySubmitWith
	}
	run, err := first(runs(ctx, q))
	if err == nil {
		h.reach(run.ID)
	} else if errors.Is(err, ErrNoRun) { // an older host takes the query for one about a run
		err = errors.New("a submission with Worktree or BudgetUSD needs a newer host; upgrade Trellis")
	}
	return run, err
}

type hostKey struct{}

func query(ctx context.Context, q wire.PluginQuery) (wire.PluginAnswer, error) {
	host, ok := ctx.Value(hostKey{}).(wire.PluginHost)
	if !ok {
		return wire.PluginAnswer{}, errors.New("package plugin needs the context of a panel, an action, a route or a handler")
	}
	answer, err := host(ctx, q)
	if answer.Missing {
		err = fmt.Errorf("run %q: %w", q.Run, ErrNoRun)
	} else if answer.Refused != "" {
		err = flow.Final(errors.New(answer.Refused))
	}
	return answer, err
}

func runs(ctx context.Context, q wire.PluginQuery) ([]Run, error) {
	answer, err := query(ctx, q)
	var all []Run
	for _, r := range answer.Runs {
		all = append(all, Run(r))
	}
	return all, err
}

func values[T any](ctx context.Context, what string, q wire.PluginQuery) ([]T, error) {
	answer, err := query(ctx, q)
	if err != nil {
		return nil, err
	}
	all := make([]T, len(answer.Values))
	for i, raw := range answer.Values {
		if err := schema.Decode(raw, &all[i]); err != nil {
			return nil, fmt.Errorf("%s does not fit %s: %w", what, schema.Name(reflect.TypeFor[T]()), err)
		}
	}
	return all, nil
}

func first[T any](all []T, err error) (none T, _ error) {
	if err != nil || len(all) == 0 {
		return none, err
	}
	return all[0], nil
}
