package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/trellis-flow/trellis/internal/testkit/hosttest"
)

// shape is flows.Shape.
type shape struct{ Branches, Bytes int }

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// serve starts a host, with its own Temporal, for some of the workflows in testdata/flows. Pooled is in the pool p.
func serve(tb testing.TB, capacity int, names ...string) *hosttest.Process {
	tb.Helper()
	dir := tb.TempDir()
	settings := fmt.Sprintf("log_level = \"warn\"\nmax_tasks = 1000000\n[pools.p]\ncapacity = %d\n", capacity)
	for _, name := range names {
		if name == "beside" {
			settings = strings.Replace(settings, "[pools", hosttest.ScriptedAgent(tb, dir, `reply = [{ steps = [{ wait = "go" }], say = "Done." }]`)+"[pools", 1)
		}
		target := filepath.Join(hosttest.Root(), "test", "bench", "testdata", "flows") + ":" + string(name[0]-'a'+'A') + name[1:]
		settings += fmt.Sprintf("[workflows.%s]\ntarget = %q\n", name, target)
		if name == "pooled" {
			settings += "pool = \"p\"\n"
		}
	}
	check(tb, os.WriteFile(filepath.Join(dir, "trellis.toml"), []byte(settings), 0o600))
	return hosttest.Spawn(tb, dir)
}

// output waits for a run for as long as it takes, and returns its output.
func output(tb testing.TB, h *hosttest.Process, id string) string {
	tb.Helper()
	for {
		run, err := h.API.Wait(tb.Context(), id, 30*time.Second)
		if err != nil || run.Status.Ended() {
			if err != nil || run.Output == nil {
				tb.Errorf("run %s is %s: %v %+v", id, run.Status, err, run.Error)
			}
			return string(run.Output)
		}
	}
}

// each calls do with 0 to n-1, from so many goroutines.
func each(n, goroutines int, do func(i int)) {
	var wg sync.WaitGroup
	for g := range goroutines {
		wg.Go(func() {
			for i := g; i < n; i += goroutines {
				do(i)
			}
		})
	}
	wg.Wait()
}
