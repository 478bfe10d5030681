package workflows_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/testkit/hosttest"
	"github.com/trellis-flow/trellis/internal/view"
)

func awaitKey(h *hosttest.Host, id, key string) {
	h.Until("run "+id+" awaits "+key, func() bool {
		tasks := h.Tasks(id, view.TaskQuery{Status: machine.TaskWaiting})
		return len(tasks) > 0 && tasks[0].Awaits == key
	})
}

func TestEachSignalIsTakenOnceAndInOrderAcrossHistories(t *testing.T) {
	t.Parallel()
	const count = 40
	h := hosttest.Start(t, "history_events = 40\n", graph.New("w", start(func(c ctx) (got []int, _ error) {
		for range count {
			n, err := graph.Await[int](c, "n")
			if err != nil {
				return nil, err
			}
			got = append(got, n)
		}
		return got, nil
	})))
	id := h.Submit("w", nil)
	var want []int
	for n := range count {
		signal := view.Signal{Key: "n", Value: json.RawMessage(strconv.Itoa(n)), ID: fmt.Sprint("delivery ", n)}
		first, again := must[view.Signalled](t)(h.API.Signal(t.Context(), id, signal)), must[view.Signalled](t)(h.API.Signal(t.Context(), id, signal))
		if want = append(want, n); first.Duplicate || !again.Duplicate {
			t.Errorf("signal %d got %+v, and its repeat %+v", n, first, again)
		}
	}
	if got := h.Output(id); got != string(must[[]byte](t)(json.Marshal(want))) {
		t.Errorf("output %s", got)
	}
	h.Until("the run is listed as having continued as new", func() bool {
		return strings.Contains(h.Temporal.CLI(t, "workflow", "list"), "ContinuedAsNew")
	})
	if !must[view.Signalled](t)(h.API.Signal(t.Context(), id, view.Signal{Key: "n", ID: "delivery 0"})).Duplicate {
		t.Error("a repeat after the end is no duplicate")
	}
	if _, err := h.API.Signal(t.Context(), id, view.Signal{Key: "n"}); view.CodeOf(err) != view.CodeConflict {
		t.Errorf("a signal after the end: %v", err)
	}
}

func TestAWaitOutlastsBadSignalsAndARestart(t *testing.T) {
	t.Parallel()
	type build struct{ Log string }
	wf := graph.New("w", start(func(c ctx) (string, error) {
		if _, err := graph.Await[bool](c, "never", graph.Within(time.Millisecond)); !errors.Is(err, graph.ErrNoSignal) {
			return "", fmt.Errorf("the first wait gave %w", err)
		}
		long, err := graph.Await[build](c, "ci")
		if err != nil {
			return "", err
		}
		short, err := graph.Await[build](c, "by hand")
		return fmt.Sprint(len(long.Log), " ", short.Log), err
	}))
	h := hosttest.Start(t, "max_payload = \"64KiB\"\n", wf)
	id := h.Submit("w", nil)
	awaitKey(h, id, "ci")
	text := func(n int) json.RawMessage {
		return json.RawMessage(`{"Extra":1,"Log":"` + strings.Repeat("x", n) + `"}`)
	}
	for cause, s := range map[string]view.Signal{
		"the key is empty":      {},
		"the key has 501 bytes": {Key: strings.Repeat("k", 501)},
		"its id has 501 bytes":  {Key: "ci", ID: strings.Repeat("k", 501)},
		"max_payload":           {Key: "ci", Value: text(70_000)},
	} {
		if _, err := h.API.Signal(t.Context(), id, s); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %s", err, cause)
		}
	}
	for _, value := range []json.RawMessage{nil, json.RawMessage(`{"Log":7}`), text(20_000)} {
		must[view.Signalled](t)(h.API.Signal(t.Context(), id, view.Signal{Key: "ci", Value: value}))
	}
	awaitKey(h, id, "by hand")
	if run := h.Run(id); run.Status != machine.Running || run.Requests > 0 || strings.Count(h.Log(id), `dropped the signal "ci"`) != 2 {
		t.Errorf("%+v\n%s", run, h.Log(id))
	}
	h.Restart(wf)
	h.Temporal.CLI(t, "workflow", "signal", "-w", id, "--name", "signal", "--input", `{"key": "by hand", "value": {"Log": "green"}}`)
	if got := h.Output(id); got != `"20000 green"` {
		t.Errorf("output %s", got)
	}
}
