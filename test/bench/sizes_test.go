package bench

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/testkit/hosttest"
	"github.com/trellis-flow/trellis/internal/view"
)

// expect runs a workflow, and fails unless it gives the output.
func expect(tb testing.TB, h *hosttest.Process, workflow string, input any, want string) (id string) {
	tb.Helper()
	id = h.Submit(workflow, input)
	if got := output(tb, h, id); got != want {
		tb.Errorf("%s gave %.200s, want %s", workflow, got, want)
	}
	return id
}

// total is the output of the workflow fan.
func (s shape) total() string {
	return fmt.Sprintf(`{"Branches":%d,"Bytes":%d}`, s.Branches, s.Branches*s.Bytes)
}

func storedBytes(t testing.TB, h *hosttest.Process, run string) (total int64) {
	t.Helper()
	check(t, filepath.Walk(filepath.Join(h.Dir, ".trellis", "blobs"), func(path string, info fs.FileInfo, err error) error {
		if err == nil && !info.IsDir() && strings.Contains(path, run) {
			total += info.Size()
		}
		return err
	}))
	return total
}

// Each size is just past a default limit of Temporal: on a payload, a request, pending activities and a history.
func BenchmarkPastTemporalsLimits(b *testing.B) {
	h := serve(b, 1, "fan", "carry", "quickChain")
	expect(b, h, "quickChain", 100_000, `"t100000"`)
	for _, s := range []shape{{1, 5_000_000}, {20, 500_000}, {Branches: 2500}} {
		expect(b, h, "fan", s, s.total())
	}

	const size = 500_000
	id := expect(b, h, "carry", strings.Repeat("x", size), fmt.Sprint(size))
	if n := storedBytes(b, h, id); n < size || n > size*3/2 {
		b.Errorf("%d bytes are stored for a value of %d that passed through 200 tasks", n, size)
	}
	check(b, h.API.Delete(b.Context(), id))
	if n := storedBytes(b, h, id); n > 0 {
		b.Errorf("%d bytes are left of a deleted run", n)
	}
}

// BenchmarkSize runs each size once, on Temporal's default limits, and fails unless the result is right.
func BenchmarkSize(b *testing.B) {
	wide, heavy, huge := shape{Branches: 10_000}, shape{300, 200_000}, shape{1, 50_000_000}
	for _, c := range []struct {
		name, workflow string
		input          any
		want           string
	}{
		{"payload_of_50_MB", "fan", huge, huge.total()},
		{"300_branches_of_200_KB", "fan", heavy, heavy.total()},
		{"joins_32_deep", "nest", 32, "32"},
		{"fanout_of_10000", "fan", wide, wide.total()},
		{"loop_of_20000", "chain", 20_000, `"t20000"`},
	} {
		b.Run(c.name, func(b *testing.B) {
			h := serve(b, 1, c.workflow)
			for b.Loop() {
				expect(b, h, c.workflow, c.input, c.want)
			}
		})
	}
	b.Run("fanout_of_10000_beside_a_session", func(b *testing.B) {
		h := serve(b, 1, "beside")
		id := h.Submit("beside", wide)
		for len(h.Tasks(id, view.TaskQuery{Node: "sum", Status: machine.TaskDone})) == 0 {
			if run := h.Run(id); run.Status.Ended() {
				b.Fatalf("the run is %s: %+v", run.Status, run.Error)
			}
			time.Sleep(5 * time.Second)
		}
		check(b, os.WriteFile(filepath.Join(h.Dir, "go"), nil, 0o600))
		if got, want := output(b, h, id), "[1,"+wide.total()+"]"; got != want {
			b.Errorf("got %s, want %s", got, want)
		}
	})
	b.Run("1000_runs_on_a_pool", func(b *testing.B) {
		h := serve(b, 0, "pooled")
		ids := make([]string, 1000)
		each(len(ids), 8, func(i int) { ids[i] = h.Submit("pooled", 1) })
		h.Until("all are queued", func() bool {
			pools, err := h.API.Pools(b.Context())
			return err == nil && len(pools[0].Queue) == len(ids)
		})
		b.ResetTimer()
		_, err := h.API.SetPool(b.Context(), "p", 8)
		check(b, err)
		for _, id := range ids {
			if got := output(b, h, id); got != `"t1"` {
				b.Errorf("run %s gave %s", id, got)
			}
		}
	})
}
