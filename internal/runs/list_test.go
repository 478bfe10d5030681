package runs

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/catalog"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/view"
)

type everyWorkflow struct{ Catalog }

func (everyWorkflow) Workflow(string) (catalog.Workflow, bool) { return catalog.Workflow{}, true }

// BenchmarkList shows how a page's cost grows with the number of waiting runs.
// A list reads only their memos, so they need no worker.
func BenchmarkList(b *testing.B) {
	s := unserved(b)
	var ids []string
	for _, size := range []int{100, 5000} {
		had := len(ids)
		for i := had; i < size; i++ {
			ids = append(ids, fmt.Sprintf("run%04d", i))
		}
		_, err := each(b.Context(), ids[had:], func(ctx context.Context, id string) (string, error) {
			return s.start(ctx, &machine.State{Format: machine.Format, Submission: machine.Submission{ID: id}}, machine.Summary{ID: id, Workflow: "ask", Status: machine.Waiting, Requests: 1})
		})
		require.NoError(b, err)
		for countListed(b, s) < size {
			time.Sleep(time.Second) // visibility is catching up
		}

		for name, q := range map[string]view.RunQuery{
			"page":   {Status: []machine.RunStatus{machine.Waiting}},
			"prefix": {IDPrefix: "run0007"},
			"search": {Text: "0007"},
		} {
			b.Run(fmt.Sprint(name, "/", size), func(b *testing.B) {
				for b.Loop() {
					list, err := s.List(b.Context(), q)
					require.NoError(b, err)
					require.NotEmpty(b, list.Runs)
				}
			})
		}
	}
}

func countListed(b *testing.B, s *Service) int {
	b.Helper()
	seen := map[string]bool{}
	for q := (view.RunQuery{Page: view.Page{Limit: maxPage}}); ; {
		list, err := s.List(b.Context(), q)
		require.NoError(b, err)
		for _, run := range list.Runs {
			require.False(b, seen[run.ID], "%s is listed twice", run.ID)
			seen[run.ID] = true
		}
		if q.Token = list.NextPageToken; q.Token == "" {
			return len(seen)
		}
	}
}
