package runs

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.temporal.io/api/serviceerror"

	"github.com/trellis-flow/trellis/internal/blob"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/schema"
	"github.com/trellis-flow/trellis/internal/view"
	"github.com/trellis-flow/trellis/internal/wire"
)

// forksStream has the id of each run that was, or was about to be, forked from a run.
const forksStream = "forks"

// Fork starts a run that goes on from the beginning of another's task. If the ID is that of an earlier fork from there, it returns that run instead.
func (s *Service) Fork(ctx context.Context, id, task string, f view.Fork) (run view.Run, created bool, err error) {
	if err := s.CheckDisk(); err != nil {
		return run, false, err
	}
	if f.ID == "" {
		f.ID = newID()
	} else if err := checkID(f.ID); err != nil {
		return run, false, err
	} else if run, err := s.existingFork(ctx, f.ID, id, task); !missing(err) {
		return run, false, err
	}
	plan, err := s.planFork(ctx, id, task, f)
	if err == nil {
		err = s.clearLeftovers(ctx, f.ID)
	}
	if err != nil {
		return run, false, err
	}
	// From here on, a caller that goes away must not leave half a fork.
	ctx = context.WithoutCancel(ctx)
	if err := s.furnish(ctx, plan); err != nil {
		if _, absent := s.locate(ctx, f.ID); missing(absent) {
			s.abandon(ctx, f.ID)
		}
		return run, false, err
	}
	_, err = s.start(ctx, plan.fork.State, plan.fork.Summary())
	s.settleWorktrees(ctx, f.ID, err)
	if is[*serviceerror.WorkflowExecutionAlreadyStarted](err) {
		if run, err = s.existingFork(ctx, f.ID, id, task); missing(err) {
			err = view.Errorf(view.CodeConflict, "another Temporal workflow has the id %s; choose a different one", f.ID)
		}
		return run, false, err
	} else if err != nil {
		return run, false, fmt.Errorf("starting run %s: %w", f.ID, err)
	}
	s.Changed(f.ID)
	s.Changed(id)
	s.o.Log.Info().Str("run", f.ID).Str("original", id).Str("task", task).Str("by", actor(ctx)).Msg("run forked")
	run, err = s.Get(ctx, f.ID)
	return run, true, err
}

func (s *Service) existingFork(ctx context.Context, id, original, task string) (view.Run, error) {
	run, err := s.Get(ctx, id)
	if err == nil && (run.ForkedFrom == nil || *run.ForkedFrom != view.Parent{RunID: original, TaskID: task}) {
		return view.Run{}, view.Errorf(view.CodeConflict, "run %s exists, and is no fork from task %s of run %s; choose a different id", id, task, original)
	}
	return run, err
}

// forkPlan is a fork of which nothing is stored yet.
type forkPlan struct {
	fork *machine.Machine
	// files has only a Before, and is nil for a fork in place. when says, for the log, which checkpoint it is.
	files *wire.Change
	when  string
	// places holds the sessions from before the fork.
	places []wire.Place
}

func (s *Service) planFork(ctx context.Context, id, task string, f view.Fork) (*forkPlan, error) {
	state, err := s.wholeState(ctx, id)
	if err != nil {
		return nil, err
	}
	w, err := s.Workflow(state.Graph.Name)
	if err != nil {
		return nil, err
	}
	sub := machine.Submission{
		ID: f.ID, Title: state.Title, Workspace: state.Workspace, Fresh: state.Fresh, Graph: w.Description.Graph, Pool: w.Pool, Limits: s.o.Limits,
		By: actor(ctx),
	}
	if sub.BudgetUSD, err = s.budgetOver(ctx, state); err != nil {
		return nil, err
	}
	plan, at := &forkPlan{}, machine.ForkPoint{Task: task}
	if strings.TrimSpace(f.Say) != "" {
		if at.Say.JSON, err = s.compact("say", wire.Text(f.Say).JSON); err != nil {
			return nil, err
		}
	}
	children := map[string][]string{}
	for _, t := range state.Tasks {
		if children[machine.TaskID(t.N)] = t.Children; machine.TaskID(t.N) != task {
			continue
		}
		if files, ok := state.StartOf(t); ok && !f.InPlace {
			plan.files, plan.when = &files, describeStart(t, state.Graph.Node(t.Node), files.Before)
		}
		if len(f.Payload) > 0 {
			if at.Payload.JSON, err = s.checkPayload(ctx, w.Description, t, f.Payload); err != nil {
				return nil, err
			}
		}
	}
	var receipt machine.Receipt
	if plan.fork, receipt = machine.Fork(state, sub, at, time.Now().UTC()); receipt.Refusal != "" {
		return nil, refusal(receipt, view.CodeInvalid)
	}
	if f.InPlace {
		if _, err := checkWorkspace(sub.Workspace); err != nil {
			return nil, err
		}
	} else if plan.files == nil {
		return nil, view.Errorf(view.CodeConflict, "run %s has no checkpoint from task %s or before it, so its files cannot be brought back; "+
			"they are taken around agent sessions and nodes with graph.Checkpoint(), in a git repository, unless the setting checkpoints is false. "+
			"To fork on the files as they are now, use --in-place (in_place in the API)", id, task)
	}
	plan.places, err = s.inheritedPlaces(ctx, plan.fork, children)
	return plan, err
}

// describeStart says how near a checkpoint is to the beginning of a task.
func describeStart(t *machine.Task, node *wire.Node, c wire.Checkpoint) string {
	switch {
	case !slices.ContainsFunc(t.Changes, func(c wire.Change) bool { return c.Workspace }):
		return "of the newest checkpoint before it, from " + c.At.UTC().Format(time.DateTime) + " UTC"
	case node != nil && node.Checkpoint:
		return "as they were when it began"
	}
	return "as they were when its first session began"
}

// budgetOver returns a run's budget or, for a child that has none, its nearest ancestor's.
func (s *Service) budgetOver(ctx context.Context, state *machine.State) (*float64, error) {
	if state.BudgetUSD != nil || state.Parent == nil {
		return state.BudgetUSD, nil
	}
	for _, id := range slices.Backward(state.Parent.Ancestors) {
		if e, err := s.locate(ctx, id); err != nil {
			return nil, err
		} else if e.summary.BudgetUSD != nil {
			return e.summary.BudgetUSD, nil
		}
	}
	return nil, nil //nolint:nilnil // no budget
}

// checkPayload returns a new payload for a task as its node will read it.
func (s *Service) checkPayload(ctx context.Context, d *wire.Description, t *machine.Task, raw []byte) ([]byte, error) {
	raw, err := s.compact("payload", raw)
	if err != nil || len(t.Arrivals) > 0 || d.Graph.Node(t.Node) == nil {
		return raw, err // the machine refuses the last two
	}
	described, ok := d.Payloads[t.Node]
	if !ok {
		return nil, view.Errorf(view.CodeInvalid, "node %s takes no payload", t.Node)
	}
	fit := schema.ReadShape(described, nil).Fit(raw)
	found := slices.Concat(fit.Invalid, fit.Lost)
	problem := schema.Explain(found)
	if problem == "" {
		if problem, err = s.o.Catalog.CheckPayload(ctx, d.Graph.Name, wire.Delivery{Node: t.Node, Payload: wire.Payload{JSON: fit.Value}}); err != nil || problem == "" {
			return fit.Value, err
		}
	}
	invalid := view.Errorf(view.CodeInvalid, "the payload does not fit node %s: %s", t.Node, problem)
	invalid.Problems = problems(found)
	return nil, invalid
}

// abandon removes what was made for a run that could not be started.
func (s *Service) abandon(ctx context.Context, id string) {
	if err := errors.Join(s.o.Checkpoints.Delete(ctx, id), s.o.Worktrees.Abandon(ctx, id), s.o.Values.Delete(ctx, id)); err != nil {
		s.o.Log.Warn().Err(err).Str("run", id).Msg("cannot clean up after a run that did not start")
	}
}

// listForks returns the forks of a run that pass a filter, newest first.
func (s *Service) listForks(ctx context.Context, q view.RunQuery, f filter) (view.RunList, error) {
	list := view.RunList{Runs: []view.Run{}}
	if _, err := s.locate(ctx, q.ForkedFrom); err != nil {
		return list, err
	}
	skip, err := readToken[int](q.Token)
	if err != nil {
		return list, err
	}
	ids, err := blob.ReadJSON[string](ctx, s.o.Values, q.ForkedFrom, forksStream)
	if err != nil {
		return list, err
	}
	seen := map[string]bool{}
	for i, id := range slices.Backward(ids) {
		repeated := seen[id]
		if seen[id] = true; repeated || (skip > 0 && i >= skip) || !strings.HasPrefix(id, q.IDPrefix) {
			continue
		}
		if len(list.Runs) == pageSize(q.Page, 50) {
			list.NextPageToken = writeToken(i + 1)
			break
		}
		if e, err := s.locate(ctx, id); err != nil && !missing(err) {
			return list, err
		} else if err == nil && e.summary.Origin != nil && e.summary.Origin.Run == q.ForkedFrom && f.match(e.summary) {
			list.Runs = append(list.Runs, s.present(e.summary, e.id))
		}
	}
	return list, nil
}
