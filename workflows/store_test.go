package workflows_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/internal/testkit/hosttest"
	"github.com/trellis-flow/trellis/internal/view"
)

// breakStore makes a run's blobs impossible to read or write, even for root, until mend is called.
func breakStore(t *testing.T, h *hosttest.Host, id string) (mend func()) {
	t.Helper()
	dir := filepath.Join(h.Dir, "data", "blobs", id)
	check(t, os.MkdirAll(dir, 0o700))
	check(t, errors.Join(os.Rename(dir, dir+".away"), os.Symlink(os.DevNull, dir)))
	return func() { check(t, errors.Join(os.Symlink(dir+".away", dir+".back"), os.Rename(dir+".back", dir))) } // in one step
}

func awaitBlocked(h *hosttest.Host, id, cause string) {
	h.Until("the task says that "+cause, func() bool { return strings.Contains(h.Tasks(id, view.TaskQuery{})[0].Blocked, cause) })
}

func TestAResultWaitsInHandForTheStore(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"value", "wide fan-out", "host stops"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var effects atomic.Int32
			broken := make(chan struct{})
			wf := graph.New("w", start(func(c ctx, to struct{ Join graph.Edge[int] }) (graph.Route, error) {
				<-broken
				if name == "wide fan-out" { // whose values are small, and whose result is not
					effects.Add(1)
					return graph.Each(make([]int, 600), to.Join), nil
				}
				text, err := graph.Once(c, "effect", func(ctx) (string, error) { return strings.Repeat("x", 50_000*int(effects.Add(1))), nil })
				return graph.Each(make([]int, len(text)/50_000*600), to.Join), err
			}, graph.Retries(0)), node("join", func(_ ctx, in []graph.Arrival[int]) (int, error) { return len(in), nil }, graph.Join()))
			h := hosttest.Start(t, "", wf)
			id := h.Submit("w", nil)
			mend := breakStore(t, h, id)
			close(broken)
			awaitBlocked(h, id, "the blob store failed")
			if run := h.Run(id); !strings.Contains(run.Blocked, "the blob store failed") {
				t.Errorf("the run is %+v", run)
			}
			if name == "host stops" {
				h.Restart(wf)
			}
			mend()
			if got := h.Output(id); got != "600" || effects.Load() != 1 || h.Run(id).Blocked != "" {
				t.Errorf("output %s after %d effects", got, effects.Load())
			}
		})
	}
}

func TestRecordsStandWhileABlobIsMissing(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("x", 10_000)
	for name, read := range map[string]func(ctx) (string, error){
		"record": func(c ctx) (string, error) {
			return graph.Once(c, "long", func(ctx) (string, error) { return long, nil })
		},
		"input": graph.Input[string],
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			wf := graph.New("w", start(func(c ctx) (bool, error) {
				text, _ := read(c) // whose error is not the body's to handle
				yes, err := graph.Ask[bool](c, "go?")
				return yes && text == long, err
			}, graph.Retries(0)))
			h := hosttest.Start(t, "", wf)
			id := h.Submit("w", map[string]any{"input": long}[name])
			q := h.Questions(id, 1)[0]
			blob := must[[]string](t)(filepath.Glob(filepath.Join(h.Dir, "data", "blobs", id, strings.Repeat("?", 64))))[0]
			check(t, os.Rename(blob, blob+".away"))
			h.Restart(wf)
			h.Answer(q, true)
			awaitBlocked(h, id, "blob is missing: "+blob)
			h.Until("retry finds the task, which is not blocked during a slow try", func() bool {
				acted, _ := h.API.Retry(t.Context(), id, view.RetryRun{})
				return acted.Retried == 1
			})
			check(t, os.Rename(blob+".away", blob))
			if got := h.Output(id); got != "true" {
				t.Errorf("output %s", got)
			}
		})
	}
}
