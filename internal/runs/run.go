package runs

import (
	"context"
	"encoding/json"
	"net/url"
	"slices"
	"strings"
	"time"

	"go.temporal.io/api/serviceerror"

	"github.com/trellis-flow/trellis/internal/clock"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/protocol"
	"github.com/trellis-flow/trellis/internal/view"
	"github.com/trellis-flow/trellis/internal/wire"
)

func (s *Service) detail(ctx context.Context, id string) (machine.Detail, *execution, error) {
	d, e, err := read(ctx, s, id, (*final).detail, protocol.QueryDetail)
	if err == nil && len(d.Jobs) > 0 {
		for key, p := range s.gauges(ctx, e) {
			d.Update(key, p)
		}
	}
	return d, e, err
}

// Get returns a run with its input and output. If only those cannot be read, the error comes with the rest.
func (s *Service) Get(ctx context.Context, id string) (view.Run, error) {
	d, e, err := s.detail(ctx, id)
	if err != nil {
		return view.Run{}, err
	}
	return s.presentDetail(ctx, d, e)
}

func (s *Service) presentDetail(ctx context.Context, d machine.Detail, e *execution) (run view.Run, err error) {
	run = s.present(d.Summary, e.id)
	run.Tolerated, run.Sessions = d.Tolerated, len(d.Jobs)
	if run.Input, err = s.o.Values.Load(ctx, e.run, d.Input); err != nil || d.Status != machine.Completed {
		return run, err
	}
	run.Output, err = s.output(ctx, e.run, d.Output)
	return run, err
}

func (s *Service) output(ctx context.Context, id string, ends []wire.Value) (json.RawMessage, error) {
	ends = slices.Clone(ends)
	for i := range ends {
		if err := s.o.Values.Expand(ctx, id, &ends[i]); err != nil {
			return nil, err
		}
	}
	return wire.Output(ends), nil
}

// Statuses returns the state of each of these runs that exists. It replays none.
func (s *Service) Statuses(ctx context.Context, ids []string) (map[string]machine.RunStatus, error) {
	found, err := each(ctx, ids, func(ctx context.Context, id string) (*execution, error) {
		e, err := s.locate(ctx, id)
		if missing(err) {
			err = nil
		}
		return e, err
	})
	statuses := map[string]machine.RunStatus{}
	for _, e := range found {
		if e != nil {
			statuses[e.run] = e.summary.Status
		}
	}
	return statuses, err
}

// Created returns when a run was.
func (s *Service) Created(ctx context.Context, id string) (time.Time, error) {
	e, err := s.locate(ctx, id)
	if err != nil {
		return time.Time{}, err
	}
	return e.summary.Created, nil
}

// Workflows returns the workflow of a run, and those of its ancestors that exist. It sends no query, so the run's own local activities may call it.
func (s *Service) Workflows(ctx context.Context, id string) ([]string, error) {
	e, err := s.locate(ctx, id)
	if err != nil {
		return nil, err
	}
	names := []string{e.summary.Workflow}
	for _, ancestor := range ancestors(e.summary) {
		if e, err := s.locate(ctx, ancestor); err == nil {
			names = append(names, e.summary.Workflow)
		} else if !missing(err) {
			return nil, err
		}
	}
	return names, nil
}

// Wait returns a run once it has ended. It waits out a Temporal that is away, for as long as ctx lasts.
func (s *Service) Wait(ctx context.Context, id string) (view.Run, error) {
	for {
		run, err := s.awaitExecution(ctx, id)
		switch {
		case err == nil && run.Status.Ended():
			return run, nil
		case ctx.Err() != nil:
			return view.Run{}, ctx.Err()
		case transient(err):
			_ = clock.Sleep(ctx, 250*time.Millisecond)
		case err != nil && !is[*serviceerror.NotFound](err):
			return view.Run{}, err
		}
	}
}

// awaitExecution returns a run as its current execution leaves it, or nothing if that does not say. It makes two calls
// of Temporal, since each is a good part of what a short run costs.
func (s *Service) awaitExecution(ctx context.Context, id string) (view.Run, error) {
	e, err := s.locate(ctx, id)
	if err != nil {
		return view.Run{}, err
	}
	var f *final
	if e.open() {
		f, err = s.awaitFinal(ctx, e)
	} else {
		f, err = s.final(ctx, e)
	}
	if f == nil {
		return view.Run{}, err
	}
	return s.presentDetail(ctx, f.detail(), e)
}

func (s *Service) present(m machine.Summary, execution string) view.Run {
	_, served := s.o.Catalog.Workflow(m.Workflow)
	run := view.Run{
		ID: m.ID, Workflow: m.Workflow, Version: m.Version, Title: m.Title, Status: m.Status, Workspace: m.Workspace,
		Unregistered: !served,
		Spend:        view.NewSpend(m.Spend), BudgetUSD: m.BudgetUSD, OverBudget: m.OverBudget, Blocked: m.Blocked, Pool: m.Pool,
		Nodes: append([]string{}, m.Nodes...), Requests: m.Requests + m.ChildRequests, Tasks: m.Tasks, Created: m.Created, Ended: m.Ended,
		HeldBy: m.HeldBy, Children: m.Children, UnreadSignals: m.Signals, Ending: m.Ending, FinallyError: m.FinallyError,
		Schedule: m.Trigger.Schedule, Webhook: m.Trigger.Webhook, Delivery: m.Trigger.Delivery, LimitedUntil: m.LimitedUntil, By: m.By,
	}
	if m.Parent != nil {
		run.Parent = &view.Parent{RunID: m.Parent.Run(), TaskID: m.Parent.Task}
	}
	if run.Branch = m.Branch; m.Origin != nil {
		run.ForkedFrom = &view.Parent{RunID: m.Origin.Run, TaskID: m.Origin.Task}
	}
	if m.Error != nil {
		run.Error = &view.Failure{Code: m.Error.Code, Message: m.Error.Message, TaskID: m.Error.Task}
	}
	if t := s.o.Temporal; t.UI != "" {
		run.TemporalURL = strings.TrimSuffix(t.UI, "/") + "/namespaces/" + url.PathEscape(t.Namespace) +
			"/workflows/" + m.ID + "/" + execution + "/history"
	}
	return run
}

// Graph returns the graph that a run follows, with the state of each node.
func (s *Service) Graph(ctx context.Context, id string) (view.RunGraph, error) {
	d, _, err := s.detail(ctx, id)
	if err != nil {
		return view.RunGraph{}, err
	}
	var docs map[string]wire.NodeDoc
	if w, ok := s.o.Catalog.Workflow(d.Workflow); ok {
		docs = w.Description.Docs
	}
	g := view.RunGraph{Workflow: d.Workflow, Version: d.Version, Start: d.Graph.Start}
	for _, n := range d.Graph.Nodes {
		node := view.RunNode{Node: view.NewNode(n, docs[n.Name]), Tasks: map[machine.TaskStatus]int{}}
		node.Tolerated, node.Replaced = d.Excused[n.Name].Tolerated, d.Excused[n.Name].Replaced
		if stats := d.NodeStats[n.Name]; stats != nil {
			node.Tasks, node.Spend = stats.Tasks, view.NewSpend(stats.Spend)
			if stats.Last > 0 {
				node.LastTaskID = machine.TaskID(stats.Last)
			}
		}
		for _, j := range d.Joins {
			if j.Node == n.Name {
				node.Arrived, node.Expected = j.Arrived, j.Of
			}
		}
		g.Nodes = append(g.Nodes, node)
	}
	return g, nil
}
