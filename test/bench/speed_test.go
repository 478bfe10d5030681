package bench

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/trellis-flow/trellis/internal/testkit/hosttest"
	"github.com/trellis-flow/trellis/internal/view"
)

// compare times two pieces of work by turns, several times each, and reports the medians and their ratio.
// Each gets three turns, and up to nine while that takes under a minute.
func compare(b *testing.B, name, against string, work, other func()) {
	compareAfter(b, name, against, func() {}, work, other)
}

// compareAfter is compare with something to wait for, untimed, before each turn.
func compareAfter(b *testing.B, name, against string, settle, work, other func()) {
	b.Run(name, func(b *testing.B) {
		var times [2][]float64
		for turn, start := 0, time.Now(); turn < 3*b.N || turn%2 == 0 || (turn < 9 && time.Since(start) < time.Minute); turn++ {
			for i, do := range []func(){work, other} {
				settle()
				began := time.Now()
				do()
				times[i] = append(times[i], time.Since(began).Seconds())
			}
		}
		median := func(i int) float64 { return slices.Sorted(slices.Values(times[i]))[len(times[i])/2] }
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(median(0), "s")
		b.ReportMetric(median(1), "s-"+against)
		b.ReportMetric(median(0)/median(1), "ratio")
	})
}

func runs(b *testing.B, h *hosttest.Process, workflow string, input any) func() {
	return func() { output(b, h, h.Submit(workflow, input)) }
}

func BenchmarkOverhead(b *testing.B) {
	h := serve(b, 1, "chain", "pooled", "fan")
	health, err := h.API.Health(b.Context())
	check(b, err)
	hand := startByHand(b, health.Temporal.Address)
	chain := runs(b, h, "chain", 200)
	runs(b, h, "pooled", 5)() // so that neither side pays for warming up
	hand.run(chainByHand, 5)

	compare(b, "chain_of_200", "by-hand", chain, func() { hand.run(chainByHand, 200) })
	compare(b, "fanout_of_500", "by-hand", runs(b, h, "fan", shape{Branches: 500}), func() { hand.run(fanByHand, 500) })
	compare(b, "chain_of_200_in_a_pool", "no-pool", runs(b, h, "pooled", 200), chain)
	compare(b, "100_runs_of_5", "by-hand",
		func() { each(100, 100, func(int) { runs(b, h, "chain", 5)() }) },
		func() { each(100, 100, func(int) { hand.run(chainByHand, 5) }) })
}

func BenchmarkStockServer(b *testing.B) {
	h := serve(b, 1, "chain")
	address, _ := startStock(b, filepath.Join(b.TempDir(), "stock.db"))
	stock := startByHand(b, address)
	compare(b, "chain_of_200_by_hand", "trellis", func() { stock.run(chainByHand, 200) }, runs(b, h, "chain", 200))
}

func BenchmarkGrowth(b *testing.B) {
	h := serve(b, 1, "chain", "fan")
	compare(b, "fanout_of_10000", "of-1000", runs(b, h, "fan", shape{Branches: 10_000}), runs(b, h, "fan", shape{Branches: 1000}))
	compare(b, "loop_of_1000", "of-100", runs(b, h, "chain", 1000), runs(b, h, "chain", 100))
}

func BenchmarkChildren(b *testing.B) {
	h := serve(b, 1, "chain", "parent")
	children := func(n int) func() {
		return func() { expect(b, h, "parent", shape{Branches: n}, shape{Branches: n}.total()) }
	}
	children(5)() // so that neither side pays for warming up

	compare(b, "fanout_of_500", "submitted", children(500), func() { each(500, 100, func(int) { runs(b, h, "chain", 1)() }) })
	compare(b, "fanout_of_1000", "of-100", children(1000), children(100))
}

// The plain build is of the same file as a program, in a module that has Trellis's checkout as a dependency.
func BenchmarkReload(b *testing.B) {
	source, err := os.ReadFile(filepath.Join("testdata", "flows", "flows.go"))
	check(b, err)
	source = bytes.Replace(source, []byte("package flows"), []byte("package main"), 1)
	dir := b.TempDir()
	file := filepath.Join(dir, "flows.go")
	edit := func() {
		check(b, os.WriteFile(file, fmt.Appendf(source, "\nfunc main() { println(Chain.Name(), %d) }\n", time.Now().UnixNano()), 0o600))
	}
	goCommand := func(args ...string) {
		cmd := exec.CommandContext(b.Context(), "go", args...)
		cmd.Dir = dir
		if out, err := cmd.CombinedOutput(); err != nil {
			b.Fatalf("%v: %s", err, out)
		}
	}
	edit()
	goCommand("mod", "init", "reload")
	goCommand("mod", "edit", "-replace", "github.com/trellis-flow/trellis="+hosttest.Root())
	goCommand("mod", "tidy")
	goCommand("build", "-o", "program")
	h := hosttest.Spawn(b, b.TempDir(), file+":Chain")

	compare(b, "edited_file", "go-build", func() {
		edit()
		_, err := h.API.ReplaceWorkflow(b.Context(), "chain", view.Registration{})
		check(b, err)
	}, func() {
		edit()
		goCommand("build", "-o", "program")
	})
}
