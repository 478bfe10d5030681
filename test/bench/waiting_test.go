package bench

import (
	"slices"
	"testing"
	"time"

	"github.com/shirou/gopsutil/v4/process"

	"github.com/trellis-flow/trellis/internal/testkit/hosttest"
	"github.com/trellis-flow/trellis/internal/view"
)

// usage sums the resident megabytes and the CPU seconds of a host and its flow programs.
func usage(tb testing.TB, h *hosttest.Process) (megabytes, seconds float64) {
	tb.Helper()
	host := &process.Process{Pid: int32(h.PID())}
	children, err := host.Children()
	check(tb, err)
	for _, p := range append(children, host) {
		if args, _ := p.CmdlineSlice(); slices.Contains(args, "start-dev") {
			continue
		}
		memory, err := p.MemoryInfo()
		check(tb, err)
		times, err := p.Times()
		check(tb, err)
		megabytes, seconds = megabytes+float64(memory.RSS)/1e6, seconds+times.User+times.System
	}
	return megabytes, seconds
}

// BenchmarkWaiting measures a host with 5,000 waiting runs, and then answers them all.
func BenchmarkWaiting(b *testing.B) {
	const waiting, quiet = 5000, 30 * time.Second
	h := serve(b, 1, "wait")
	ids := make([]string, waiting)
	each(waiting, 16, func(i int) {
		ids[i] = h.Submit("wait", nil)
		h.Questions(ids[i], 1)
	})
	_, before := usage(b, h)
	time.Sleep(quiet)
	megabytes, after := usage(b, h)

	began := time.Now()
	_, err := h.API.Runs(b.Context(), view.RunQuery{})
	check(b, err)
	listed := time.Now()
	_, err = h.API.Requests(b.Context(), view.RequestQuery{})
	check(b, err)
	b.ReportMetric(listed.Sub(began).Seconds(), "s-run-list")
	b.ReportMetric(time.Since(listed).Seconds(), "s-inbox")

	each(waiting, 16, func(i int) {
		h.Answer(h.Questions(ids[i], 1)[0], ids[i])
		if got := output(b, h, ids[i]); got != `"`+ids[i]+`"` {
			b.Errorf("run %s gave %s", ids[i], got)
		}
	})
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(megabytes, "MB")
	b.ReportMetric(100*(after-before)/quiet.Seconds(), "%-of-a-core")
}
