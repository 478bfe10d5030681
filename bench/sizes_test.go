package bench

import (
	"fmt"
	"testing"
)

// BenchmarkSize runs each size once, on Temporal's default limits, and fails unless the result is right.
func BenchmarkSize(b *testing.B) {
	fan := func(s shape) string { return fmt.Sprintf(`{"Branches":%d,"Bytes":%d}`, s.Branches, s.Branches*s.Bytes) }
	wide, heavy, huge := shape{Branches: 10_000}, shape{300, 200_000}, shape{1, 50_000_000}
	for _, c := range []struct {
		name, workflow string
		input          any
		want           string
	}{
		{"payload_of_50_MB", "fan", huge, fan(huge)},
		{"300_branches_of_200_KB", "fan", heavy, fan(heavy)},
		{"joins_32_deep", "nest", 32, "32"},
		{"fanout_of_10000", "fan", wide, fan(wide)},
		{"loop_of_20000", "chain", 20_000, `"t20000"`},
	} {
		b.Run(c.name, func(b *testing.B) {
			h := serve(b, 1, c.workflow)
			for b.Loop() {
				if got := output(b, h, h.Submit(c.workflow, c.input)); got != c.want {
					b.Errorf("got %s, want %s", got, c.want)
				}
			}
		})
	}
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
