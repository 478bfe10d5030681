package bench

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/trellis-flow/trellis/internal/blob"
	"github.com/trellis-flow/trellis/internal/costs"
	"github.com/trellis-flow/trellis/internal/view"
	"github.com/trellis-flow/trellis/internal/wire"
)

// BenchmarkCosts times the first report of a host, which has read nothing yet, on sessions that are spread over 30 days.
func BenchmarkCosts(b *testing.B) {
	few, many := recordSessions(b, 10_000), recordSessions(b, 100_000)
	for name, asked := range map[string]view.CostQuery{"by_workflow_and_week": {By: []string{"workflow", "week"}}, "dearest_runs": {By: []string{"run"}, Limit: 10}} {
		q, err := costs.Parse(asked)
		check(b, err)
		timed := func(r *costs.Records, sessions int) float64 {
			runtime.GC()
			began := time.Now()
			report, err := r.Report(b.Context(), q)
			if check(b, err); report.Total.Sessions != sessions {
				b.Fatalf("the report has %d sessions of %d", report.Total.Sessions, sessions)
			}
			return time.Since(began).Seconds()
		}
		b.Run(name, func(b *testing.B) {
			var small, large, again []float64
			for range 45 * b.N {
				small = append(small, timed(costs.New(costs.Options{Store: few}), 10_000))
				r := costs.New(costs.Options{Store: many})
				large, again = append(large, timed(r, 100_000)), append(again, timed(r, 100_000))
			}
			median := func(times []float64) float64 { return slices.Sorted(slices.Values(times))[len(times)/2] }
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(median(large), "s")
			b.ReportMetric(median(again), "s-again")
			b.ReportMetric(median(small), "s-10000")
			b.ReportMetric(median(large)/median(small), "ratio")
			b.ReportMetric(float64(sizeOf(b, many))/100_000, "B/session")
		})
	}
}

// recordSessions gives each run four.
func recordSessions(b *testing.B, n int) blob.Dir {
	store := blob.Dir(b.TempDir())
	r := costs.New(costs.Options{Store: store})
	for i := range n {
		run := i / 4
		created := time.Date(2026, 3, 1+run%30, 12, 0, 0, 0, time.UTC).UnixMilli()
		r.Add(costs.Call{
			Key: fmt.Sprintf("%012d-0", i), Created: created, Run: fmt.Sprintf("%012x", run), RunCreated: created,
			Workflow: fmt.Sprint("workflow", run%7), Agent: fmt.Sprint("agent", i%4), Person: "ana@example.com",
		}, wire.Progress{SessionID: "s", Nonce: "abcdefgh", Profile: "claude", Model: "sonnet", CostUSD: new(float64(i%9973) / 1e4)})
	}
	check(b, r.Flush(b.Context()))
	return store
}

func sizeOf(b *testing.B, store blob.Dir) (size int64) {
	check(b, filepath.Walk(string(store), func(_ string, info fs.FileInfo, err error) error {
		if err == nil {
			size += info.Size()
		}
		return err
	}))
	return size
}
