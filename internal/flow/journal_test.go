package flow_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/graph/agent"
	"github.com/trellis-flow/trellis/internal/flow"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/wire"
)

// ask notes what a question got.
func ask(ctx context.Context, got *string, prompt string) {
	answer, err := graph.Ask[string](ctx, prompt)
	*got += fmt.Sprintf("(%s %v)", answer, err)
}

func TestACrashBeforeTheLastAnswerChangesNothingAfter(t *testing.T) {
	t.Parallel()
	for name, body := range map[string]func(context.Context, *world) (string, error){
		"a session that finished before a deadline that has passed since": func(ctx context.Context, _ *world) (got string, _ error) {
			end, _ := graph.Once(ctx, "end", func(context.Context) (time.Time, error) { return time.Now().Add(100 * time.Hour), nil })
			limited, cancel := context.WithDeadline(ctx, end)
			defer cancel()
			first, err := agent.Run(limited, agent.Spec{}, "one")
			got = fmt.Sprint(first.Text, err, graph.Sleep(limited, time.Hour), graph.Sleep(ctx, 200*time.Hour))
			ask(ctx, &got, "well?")
			return got, nil
		},
		"a question that a timeout refused, which begins anew": func(ctx context.Context, _ *world) (got string, _ error) {
			limited, cancel := context.WithTimeout(ctx, time.Hour)
			defer cancel()
			got = fmt.Sprint(graph.Sleep(limited, 2*time.Hour))
			_, _ = graph.Once(ctx, "wait", func(context.Context) (bool, error) { <-limited.Done(); return true, nil })
			ask(limited, &got, "deploy?")
			ask(ctx, &got, "deploy?")
			return got, nil
		},
		"a Once that failed with a question in it, and then succeeded": func(ctx context.Context, w *world) (got string, _ error) {
			for err := os.ErrInvalid; err != nil && ctx.Err() == nil; {
				_, err = graph.Once(ctx, "build", func(ctx context.Context) (bool, error) {
					ask(ctx, new(""), "deploy?")
					if w.finished["build"]++; w.finished["build"] == 1 {
						_, err := os.Stat("/no/such/file")
						return false, err
					}
					return true, nil
				})
				if path, ok := errors.AsType[*fs.PathError](err); ok {
					got += fmt.Sprint(path, errors.Is(err, fs.ErrNotExist))
				}
			}
			ask(ctx, &got, "deploy?")
			return got, nil
		},
	} {
		want := play(t, 1, body, never)
		got := play(t, 1, body, at(want.steps))
		if !slices.Equal(got.events, want.events) || !strings.Contains(want.events[len(want.events)-1], "(answer") {
			t.Errorf("%s:\ngot  %q\nwant %q", name, got.events, want.events)
		}
	}
}

// What a Once's function reads may differ at each start, and so may its calls.
func TestAnAnswerInsideOnceGoesToNoQuestionOutside(t *testing.T) {
	t.Parallel()
	starts := 0
	w := play(t, 1, func(ctx context.Context, _ *world) (got string, _ error) {
		_, err := graph.Once(ctx, "check", func(ctx context.Context) (bool, error) {
			if starts++; starts == 1 {
				ask(ctx, new(""), "sure?")
			}
			return true, nil
		})
		ask(ctx, &got, "sure?")
		return got, err
	}, always)
	if len(w.events) != 3 || !strings.Contains(w.events[2], "answer 2") {
		t.Errorf("got %q", w.events)
	}
}

// step starts a body once, from a journal.
func step(ctx context.Context, t *testing.T, format int, journal []wire.Record, body func(context.Context) (string, error)) (wire.Outcome, error) {
	t.Helper()
	r, err := flow.NewRuntime((*flow.Definition)(graph.New("w", graph.Node(body, graph.Name("body"), graph.Start()))), &world{})
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	return r.Step(ctx, wire.Step{TaskRef: wire.TaskRef{Node: "body", Format: format}, Replay: &wire.Replay{Journal: journal}})
}

func TestRecordsOfTheFirstReleaseReplay(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		asked, _ := step(t.Context(), t, 0, nil, func(ctx context.Context) (string, error) { return graph.Ask[string](ctx, "?") })
		answer := wire.Record{Call: asked.Yield.Call, Values: []wire.Value{wire.Text("yes")}}
		journal := []wire.Record{{Call: "sleep:48h0m0s"}, {Call: "sleep:1h0m0s"}, answer, answer}
		o, err := step(t.Context(), t, machine.Format, journal, func(ctx context.Context) (got string, _ error) {
			relative, cancel := context.WithTimeout(ctx, time.Hour)
			defer cancel()
			passed, cancel := context.WithDeadline(ctx, time.Now().Add(-time.Hour))
			defer cancel()
			got = fmt.Sprint(graph.Sleep(relative, 48*time.Hour), graph.Sleep(passed, time.Hour))
			ask(passed, &got, "?")
			return graph.Once(ctx, "last", func(ctx context.Context) (string, error) { ask(ctx, &got, "?"); return got, nil })
		})
		if want := `"context deadline exceeded <nil>(yes <nil>)(yes <nil>)"`; err != nil || o.Yield == nil || o.Yield.Once == nil || string(o.Yield.Once.Value.JSON) != want {
			t.Errorf("got %+v, %v; want the value %s", o.Yield, err, want)
		}
	})
}

func TestAnOlderHostIsSentNoRecordOfAnError(t *testing.T) {
	t.Parallel()
	for format, want := range map[int]wire.OutcomeKind{0: wire.Failed, machine.Format: wire.Yielded} {
		o, err := step(t.Context(), t, format, nil, func(ctx context.Context) (string, error) {
			return graph.Once(ctx, "x", func(context.Context) (string, error) { return "", errBroken })
		})
		if err != nil || o.Kind != want {
			t.Errorf("in format %d: got %+v, %v", format, o, err)
		}
	}
}

func TestAValueMadeOfAnInterruptionIsNotRecorded(t *testing.T) {
	t.Parallel()
	ctx, interrupt := context.WithCancel(t.Context())
	o, _ := step(ctx, t, machine.Format, nil, func(ctx context.Context) (string, error) {
		return graph.Once(ctx, "approved", func(ctx context.Context) (got string, _ error) {
			interrupt()
			<-ctx.Done()
			ask(ctx, &got, "?")
			return got, nil
		})
	})
	if o.LateOnce != nil {
		t.Errorf("the record is %s", o.LateOnce.Once.Value.JSON)
	}
}
