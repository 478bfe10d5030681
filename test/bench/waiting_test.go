package bench

import (
	"slices"
	"syscall"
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

// park submits n runs, and returns once each has a question open.
func park(h *hosttest.Process, workflow string, n int) []string {
	ids := make([]string, n)
	each(n, 16, func(i int) {
		ids[i] = h.Submit(workflow, nil)
		h.Questions(ids[i], 1)
	})
	return ids
}

// idle returns the megabytes and the percentage of a core that a host takes while nothing happens.
func idle(tb testing.TB, h *hosttest.Process) (megabytes, percent float64) {
	tb.Helper()
	const quiet = 30 * time.Second
	_, before := usage(tb, h)
	time.Sleep(quiet)
	megabytes, after := usage(tb, h)
	return megabytes, 100 * (after - before) / quiet.Seconds()
}

// answerAll fails unless each run gives the answer that it got.
func answerAll(tb testing.TB, h *hosttest.Process, ids []string) {
	each(len(ids), 16, func(i int) {
		h.Answer(h.Questions(ids[i], 1)[0], ids[i])
		if got := output(tb, h, ids[i]); got != `"`+ids[i]+`"` {
			tb.Errorf("run %s gave %s", ids[i], got)
		}
	})
}

// BenchmarkWaiting measures a host with 5,000 waiting runs, and then answers them all.
func BenchmarkWaiting(b *testing.B) {
	h := serve(b, 1, "wait")
	ids := park(h, "wait", 5000)
	megabytes, percent := idle(b, h)

	began := time.Now()
	_, err := h.API.Runs(b.Context(), view.RunQuery{})
	check(b, err)
	listed := time.Now()
	_, err = h.API.Requests(b.Context(), view.RequestQuery{})
	check(b, err)
	b.ReportMetric(listed.Sub(began).Seconds(), "s-run-list")
	b.ReportMetric(time.Since(listed).Seconds(), "s-inbox")

	answerAll(b, h, ids)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(megabytes, "MB")
	b.ReportMetric(percent, "%-of-a-core")
}

// BenchmarkWaitingParents compares two hosts with 1,000 open runs. On one all wait for an answer; on the other, half wait for a child that does.
func BenchmarkWaitingParents(b *testing.B) {
	const open = 1000
	measure := func(workflow string, roots int) (megabytes, percent float64) {
		h := serve(b, 1, "wait", "delegate")
		defer h.Signal(syscall.SIGTERM)
		ids := park(h, workflow, roots)
		defer answerAll(b, h, ids)
		return idle(b, h)
	}
	megabytes, percent := measure("delegate", open/2)
	plainMegabytes, plainPercent := measure("wait", open)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(megabytes, "MB")
	b.ReportMetric(plainMegabytes, "MB-no-parents")
	b.ReportMetric(megabytes/plainMegabytes, "ratio")
	b.ReportMetric(percent, "%-of-a-core")
	b.ReportMetric(plainPercent, "%-of-a-core-no-parents")
}
