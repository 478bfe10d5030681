package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/trellis-flow/trellis/internal/blob"
	"github.com/trellis-flow/trellis/internal/testkit/faketest"
	"github.com/trellis-flow/trellis/internal/view"
	"github.com/trellis-flow/trellis/internal/wire"
	"github.com/trellis-flow/trellis/internal/workspace/checkpoint"
)

func BenchmarkCheckpoint(b *testing.B) {
	const size = 50_000
	name := func(i int) string { return fmt.Sprintf("d%d/e%d/f%d.txt", i/1000, i/25%40, i) }
	top := faketest.Repository(b, nil)
	write := func(i int, text string) {
		path := filepath.Join(top, name(i))
		check(b, os.MkdirAll(filepath.Dir(path), 0o700))
		check(b, os.WriteFile(path, []byte(strings.Repeat(name(i)+text+"\n", 50)), 0o600))
	}
	for i := range size {
		write(i, "")
	}
	time.Sleep(time.Second) // git reads again each file that is as new as its index
	faketest.Git(b, top, "-c", "core.bigFileThreshold=1", "add", "--all")
	faketest.Git(b, top, "-c", "gc.auto=0", "commit", "--quiet", "--message=Files")

	recorder := &checkpoint.Recorder{Values: blob.Values{Store: blob.Dir(b.TempDir())}}
	seen := map[string]bool{}
	take := func() {
		c := recorder.Begin(b.Context(), wire.TaskRef{Run: "run", Workspace: top}, fmt.Sprint(len(seen)), top)
		if c == nil || seen[c.Before.Tree] {
			b.Fatalf("the checkpoint is %+v", c)
		}
		seen[c.Before.Tree] = true
	}
	timed := func(do func()) float64 {
		began := time.Now()
		do()
		return time.Since(began).Seconds()
	}
	first := timed(take)

	b.Run("ten_of_50000_changed", func(b *testing.B) {
		var ours, status []float64
		for range 9 * b.N {
			for i := range 10 {
				write(i*size/10+len(seen), " changed")
			}
			status = append(status, timed(func() { faketest.Git(b, top, "status", "--porcelain") }))
			ours = append(ours, timed(take))
		}
		median := func(times []float64) float64 { return slices.Sorted(slices.Values(times))[len(times)/2] }
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(first, "s-first")
		b.ReportMetric(median(ours), "s")
		b.ReportMetric(median(status), "s-git-status")
		b.ReportMetric(median(ours)/median(status), "ratio")
	})

	h := serve(b, 1, "chain")
	chainIn := func(workspace string) func() {
		return func() {
			run, err := h.API.Submit(b.Context(), "chain", view.Submission{Input: []byte("200"), Workspace: workspace})
			check(b, err)
			output(b, h, run.ID)
		}
	}
	runs(b, h, "chain", 5)() // so that neither side pays for warming up
	compare(b, "chain_of_200_in_that_repository", "outside", chainIn(top), chainIn(b.TempDir()))
}
