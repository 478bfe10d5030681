package bench

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/trellis-flow/trellis/internal/testkit/hosttest"
	"github.com/trellis-flow/trellis/internal/testkit/temporaltest"
	"github.com/trellis-flow/trellis/internal/view"
)

func BenchmarkQuick(b *testing.B) {
	h := serve(b, 1, "quickChain", "quickFan")
	health, err := h.API.Health(b.Context())
	check(b, err)
	hand := startByHand(b, health.Temporal.Address)
	runs(b, h, "quickChain", 5)() // so that neither side pays for warming up
	hand.run(chainByHand, 5)

	compare(b, "chain_of_200", "by-hand", runs(b, h, "quickChain", 200), func() { hand.run(chainByHand, 200) })
	compare(b, "fanout_of_500", "by-hand", runs(b, h, "quickFan", shape{Branches: 500}), func() { hand.run(fanByHand, 500) })
	manyByHand := func() { each(100, 100, func(int) { hand.run(chainByHand, 5) }) }
	compare(b, "100_runs_of_5", "by-hand", func() { each(100, 100, func(int) { runs(b, h, "quickChain", 5)() }) }, manyByHand)
	compare(b, "100_empty_workflows_by_hand", "by-hand", func() { each(100, 100, func(int) { hand.runEmpty() }) }, manyByHand)
	compare(b, "fanout_of_10000", "of-1000", runs(b, h, "quickFan", shape{Branches: 10_000}), runs(b, h, "quickFan", shape{Branches: 1000}))
}

// The memory is the most that the host and its flow program held at any look, in a host that has run nothing else.
func BenchmarkQuickLoop(b *testing.B) {
	peak := func(tasks int) (megabytes float64, took time.Duration) {
		h := serve(b, 1, "quickChain")
		defer h.Signal(syscall.SIGTERM)
		began, ended := time.Now(), make(chan struct{})
		go func() {
			defer close(ended)
			expect(b, h, "quickChain", tasks, fmt.Sprintf(`"t%d"`, tasks))
		}()
		for {
			select {
			case <-ended:
				return megabytes, time.Since(began)
			case <-time.After(250 * time.Millisecond):
				now, _ := usage(b, h)
				megabytes = max(megabytes, now)
			}
		}
	}
	b.Run("memory_for_400000", func(b *testing.B) {
		short, took := peak(100_000)
		long, _ := peak(400_000)
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(took.Seconds(), "s-for-100000")
		b.ReportMetric(short, "MB-for-100000")
		b.ReportMetric(long/short, "ratio")
	})
	// The pauses fall all over the loop, and so also while it continues as new.
	b.Run("verbs", func(b *testing.B) {
		h := serve(b, 1, "quickChain")
		id := h.Submit("quickChain", 1_000_000)
		timed := func(verb func(context.Context, string) (view.Acted, error)) float64 {
			began := time.Now()
			_, err := verb(b.Context(), id)
			check(b, err)
			return time.Since(began).Seconds()
		}
		var slowest float64
		for range 100 {
			slowest = max(slowest, timed(h.API.Pause))
			timed(h.API.Resume)
			time.Sleep(150 * time.Millisecond)
		}
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(float64(h.Run(id).Tasks), "tasks")
		b.ReportMetric(slowest, "s-slowest-pause")
		b.ReportMetric(timed(h.API.Cancel), "s-cancel")
	})
}

// Both have a database already, and the workflow has been built before.
func BenchmarkOneCommand(b *testing.B) {
	dir, database := b.TempDir(), filepath.Join(b.TempDir(), "stock.db")
	run := func() {
		cmd := exec.CommandContext(b.Context(), hosttest.Binary(b), "run", filepath.Join(hosttest.Root(), "test", "bench", "testdata", "flows")+":Chain", "1")
		cmd.Dir, cmd.Env = dir, append(os.Environ(), "TRELLIS_TEMPORAL_CLI="+temporaltest.CLIPath(b))
		if out, err := cmd.CombinedOutput(); err != nil {
			b.Fatalf("%v: %s", err, out)
		}
	}
	bare := func() {
		_, stop := startStock(b, database)
		stop()
	}
	run()
	bare()
	compare(b, "trellis_run", "start-dev", run, bare)
}
