package runs

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/trellis-flow/trellis/internal/machine"
)

const (
	// resultsPage keeps a query's reply, with its inline values, under Temporal's limit on a payload.
	resultsPage = 100
	// maxResults bounds, in bytes, what Results loads.
	maxResults = 64 << 20
)

// Results returns the values of a node's finished tasks: in branch order, and within a branch oldest first.
func (s *Service) Results(ctx context.Context, id, node string) ([]json.RawMessage, error) {
	var done []*machine.Task
	var size int64
	for q := (machine.TaskQuery{Node: node, Status: machine.TaskDone, WithValues: true, Limit: resultsPage}); ; {
		page, _, err := s.tasks(ctx, id, q)
		if err != nil {
			return nil, err
		}
		for _, t := range page {
			if q.After = t.N; !t.Result.IsZero() {
				done = append(done, &machine.Task{Branch: t.Branch, Result: t.Result})
				size += max(t.Result.Size, int64(len(t.Result.JSON)))
			}
		}
		if size > maxResults {
			return nil, fmt.Errorf("the results of node %s are over the limit of %d MiB", node, maxResults>>20)
		}
		if len(page) < q.Limit {
			break
		}
	}
	slices.SortStableFunc(done, func(a, b *machine.Task) int {
		return slices.CompareFunc(a.Branch, b.Branch, func(x, y machine.BranchIndex) int { return x.Index - y.Index })
	})
	results := make([]json.RawMessage, len(done))
	for i, t := range done {
		var err error
		if results[i], err = s.o.Values.Load(ctx, id, t.Result); err != nil {
			return nil, err
		}
	}
	return results, nil
}
