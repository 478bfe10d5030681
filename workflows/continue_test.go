package workflows_test

import (
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/trellis-flow/trellis"
	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/graph/agent"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/testkit/hosttest"
	"github.com/trellis-flow/trellis/internal/view"
)

const longScript = `
record = "seen.jsonl"

[[reply]]
steps = [{ tool = "First", kind = "execute", permission = true }, { wait = "go" }, { tool = "Second", kind = "execute", permission = true }, { cost = 0.5 }]
say = "done"
`

// Each history has room for a few passes of the loop, so a body, a session and its permission request cross several.
func TestLongWorkHoldsUpNoSiblingAndNoNewHistory(t *testing.T) {
	t.Parallel()
	for name, options := range map[string][]trellis.Option{"in no pool": nil, "in a pool": {trellis.InPool("p", 3)}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir, release, looped := t.TempDir(), make(chan struct{}), make(chan struct{})
			var starts atomic.Int32
			h := hosttest.Start(t, "history_events = 50\n"+hosttest.ScriptedAgent(t, dir, longScript))
			h.Add(graph.New("w",
				start(func(_ ctx, to struct{ Body, Session, Loop graph.Edge[int] }) (graph.Fanout, error) {
					return graph.Fanout{to.Body(0), to.Session(0), to.Loop(0)}, nil
				}),
				node("body", func(c ctx) (int32, error) {
					starts.Add(1)
					select {
					case <-release:
					case <-c.Done():
					}
					return starts.Load(), c.Err()
				}),
				node("session", func(c ctx) (int, error) {
					res, err := agent.Run(c, agent.Spec{}, "work", agent.In(dir))
					return res.Attempts, err
				}),
				node("loop", func(c ctx, to struct{ Loop graph.Edge[int] }, n int) (graph.Route, error) {
					if n == 0 {
						_, err := graph.Ask[bool](c, "begin?")
						return to.Loop(1), err
					}
					if n < 25 {
						return to.Loop(n + 1), nil
					}
					close(looped)
					return graph.End(n), nil
				}),
			), options...)
			id := h.Submit("w", nil)
			open := h.Questions(id, 2)
			if open[0].Session != "" {
				open[0], open[1] = open[1], open[0]
			}
			h.Answer(open[0], true)
			<-looped
			h.Until("the run has had several histories", func() bool { return strings.Count(h.Temporal.CLI(t, "workflow", "list"), "ContinuedAsNew") > 1 })
			if options != nil && poolOf(t, h).InUse == 0 {
				t.Error("the running body holds no slot")
			}

			h.Answer(open[1], "allow")
			check(t, os.WriteFile(filepath.Join(dir, "go"), nil, 0o600))
			h.Answer(h.Questions(id, 1)[0], "allow")
			close(release)
			if got := h.Output(id); got != "[1,1,25]" || strings.Count(read(dir, "seen.jsonl"), "\n") != 1 || *h.Run(id).CostUSD != 0.5 {
				t.Errorf("output %s, after the prompts\n%s", got, read(dir, "seen.jsonl"))
			}
		})
	}
}

func TestCarriedWorkIsCancelledFailsAndIsLostLikeAnyOther(t *testing.T) {
	t.Parallel()
	ended, fail := make(chan struct{}, 3), make(chan struct{})
	wf := graph.New("w",
		start(func(_ ctx, to toBC[int]) (graph.Fanout, error) {
			return graph.Fanout{to.B(0), to.B(1), to.B(2), to.C(0)}, nil
		}),
		node("b", func(c ctx, n int) (int, error) {
			select {
			case <-map[int]chan struct{}{1: fail}[n]:
				return 0, graph.NonRetryable(os.ErrInvalid)
			case <-c.Done():
				ended <- struct{}{}
				return 0, c.Err()
			}
		}),
		node("c", func(_ ctx, to toC[int], n int) (graph.Route, error) {
			if n < 20 {
				return to.C(n + 1), nil
			}
			return graph.End(n), nil
		}),
	)
	h := hosttest.Start(t, "history_events = 40\n", wf)
	id := h.Submit("w", nil)
	status := func(n int) machine.TaskStatus { return h.Tasks(id, view.TaskQuery{})[n-1].Status }
	h.Until("the loop has ended", func() bool { return len(h.Tasks(id, view.TaskQuery{Status: machine.TaskDone})) == 22 })

	must[view.Acted](t)(h.API.CancelTask(t.Context(), id, "t2"))
	<-ended
	close(fail)
	h.Until("the second has failed", func() bool { return status(3) == machine.TaskDeadLetter })
	h.Restart(graph.New("w", start(both), node("b", echo[int]), node("c", echo[int])))
	h.Ended(id)
	if tasks := h.Tasks(id, view.TaskQuery{}); tasks[2].Error != os.ErrInvalid.Error() || tasks[3].Status != machine.TaskDone || tasks[3].Attempt != 1 {
		t.Errorf("the tasks are %+v", tasks[:4])
	}
}
