package bench

import (
	"testing"

	"github.com/trellis-flow/trellis/internal/view"
)

func BenchmarkTimeline(b *testing.B) {
	h := serve(b, 1, "quickFan")
	fan := func(n int) string { return expect(b, h, "quickFan", shape{Branches: n}, shape{Branches: n}.total()) }
	wide, narrow := fan(10_000), fan(1000)
	timeline := func(id string, tasks int) func() {
		return func() {
			t, err := h.API.Timeline(b.Context(), id)
			if check(b, err); len(t.Bars) <= tasks {
				b.Fatalf("the timeline has %d bars for %d tasks", len(t.Bars), tasks)
			}
		}
	}
	compare(b, "of_10000_tasks", "of-1000", timeline(wide, 10_000), timeline(narrow, 1000))
	compare(b, "beside_their_list", "list", timeline(wide, 10_000), func() { h.Tasks(wide, view.TaskQuery{Page: view.Page{Limit: 1000}}) })
}
