package plugins

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/trellis-flow/trellis/internal/catalog/registry"
	"github.com/trellis-flow/trellis/internal/link"
	"github.com/trellis-flow/trellis/internal/view"
	"github.com/trellis-flow/trellis/internal/wire"
)

// Runs is what plugins need of a runs.Service.
type Runs interface {
	Get(ctx context.Context, id string) (view.Run, error)
	List(ctx context.Context, q view.RunQuery) (view.RunList, error)
	Results(ctx context.Context, id, node string) ([]json.RawMessage, error)
	Request(ctx context.Context, id string) (view.Request, error)
	SubmitFor(ctx context.Context, by wire.Trigger, workflow string, s view.Submission) (run view.Run, created bool, err error)
	Signal(ctx context.Context, id string, in view.Signal) (view.Signalled, error)
	Workflows(ctx context.Context, id string) ([]string, error)
}

// run reads a run, unless it is another workflow's.
func (s *Service) run(ctx context.Context, workflow, id string) (view.Run, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	run, err := s.Runs.Get(ctx, id)
	if err == nil && run.Workflow != workflow {
		return view.Run{}, view.Errorf(view.CodeNotFound, "run %s belongs to workflow %s, not to %s", id, run.Workflow, workflow)
	}
	return run, err
}

func runInfo(r view.Run) wire.RunInfo {
	info := wire.RunInfo{
		ID: r.ID, Title: r.Title, Status: string(r.Status), Workspace: r.Workspace, CostUSD: r.CostUSD, Created: r.Created, Ended: r.Ended,
	}
	if r.Error != nil {
		info.Error = r.Error.Message
	}
	return info
}

func (s *Service) host(w registry.Workflow) wire.PluginHost {
	return func(ctx context.Context, q wire.PluginQuery) (answer wire.PluginAnswer, err error) {
		switch q.Kind {
		case wire.QueryRecent:
			answer.Runs, err = s.recent(ctx, w.Name(), q.Limit)
			return answer, err
		case wire.QuerySignal:
			return s.signal(ctx, w.Name(), q)
		case wire.QuerySubmit, wire.QuerySubmitWith:
			run, _, err := s.Runs.SubmitFor(ctx, q.Trigger, w.Name(), view.Submission{
				ID: q.Run, Input: q.Input, Title: q.Title, Workspace: q.Workspace, Worktree: q.Worktree, BudgetUSD: q.BudgetUSD,
			})
			return wire.PluginAnswer{Runs: []wire.RunInfo{runInfo(run)}}, err
		default:
			answer, err = s.read(ctx, w, q)
			if view.CodeOf(err) == view.CodeNotFound {
				return wire.PluginAnswer{Missing: true}, nil
			}
			return answer, err
		}
	}
}

func (s *Service) signal(ctx context.Context, workflow string, q wire.PluginQuery) (answer wire.PluginAnswer, _ error) {
	lineage, err := s.Runs.Workflows(ctx, q.Run)
	if view.CodeOf(err) == view.CodeNotFound || (err == nil && !slices.Contains(lineage, workflow)) {
		return wire.PluginAnswer{Missing: true}, nil
	} else if err != nil {
		return answer, err
	}
	_, err = s.Runs.Signal(ctx, q.Run, view.Signal{Key: q.Key, Value: q.Input, ID: q.ID})
	if view.CodeOf(err) == view.CodeConflict {
		if run, _ := s.Runs.Get(ctx, q.Run); run.Status.Ended() {
			return wire.PluginAnswer{Ended: true}, nil
		}
	}
	return answer, err
}

// read answers a query about one run.
func (s *Service) read(ctx context.Context, w registry.Workflow, q wire.PluginQuery) (answer wire.PluginAnswer, _ error) {
	run, err := s.run(ctx, w.Name(), q.Run)
	if err != nil {
		return answer, err
	}
	var value json.RawMessage
	switch q.Kind {
	case wire.QueryRun:
		answer.Runs = []wire.RunInfo{runInfo(run)}
	case wire.QueryInput:
		value = run.Input
	case wire.QueryOutput:
		value = run.Output
	case wire.QueryResults:
		answer.Values, err = s.Runs.Results(ctx, q.Run, q.Node)
		// An old run may have results of a node that is gone.
		if err == nil && len(answer.Values) == 0 && w.Description.Graph.Node(q.Node) == nil || q.Node == "" {
			return wire.PluginAnswer{}, fmt.Errorf("the workflow has no node %q", q.Node)
		}
	default:
		err = errors.New("the host does not know this query; " + link.Rebuild)
	}
	if len(value) > 0 {
		answer.Values = []json.RawMessage{value}
	}
	return answer, err
}

// maxRecent bounds the runs in one answer.
const maxRecent = 1000

func (s *Service) recent(ctx context.Context, workflow string, n int) ([]wire.RunInfo, error) {
	var all []wire.RunInfo
	for q := (view.RunQuery{Workflow: workflow}); ; {
		q.Limit = min(n, maxRecent) - len(all)
		list, err := s.Runs.List(ctx, q)
		if err != nil {
			return nil, err
		}
		for _, run := range list.Runs {
			all = append(all, runInfo(run))
		}
		if q.Token = list.NextPageToken; q.Token == "" || len(list.Runs) >= q.Limit {
			return all, nil
		}
	}
}
