package flow_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/graph/graphtest"
)

var (
	cases = flag.Uint64("cases", 100, "how many bodies to generate")
	seed  = flag.Uint64("seed", 0, "the seed of the first")
)

func TestACrashChangesNothingThatABodySees(t *testing.T) {
	t.Parallel()
	seen, signs := map[string]int{}, []string{
		"deadline exceeded", "context canceled", "nobody answered", "exit 1", "try 2", "slept", "failed",
		"no signal came", "received the signal", "dropped the signal", "output ", "dead_letter\\\"", "not_found", "its run is cancelled",
	}
	for n := range *cases {
		seed := *seed + n
		g := &generator{Rand: rand.New(rand.NewPCG(seed, 1))}
		statements, retried := g.statements(3, 3), g.IntN(5) == 0
		body := func(ctx context.Context, w *world) (string, error) {
			in := &interpreter{body: ctx, finished: w.finished}
			if in.run(ctx, "", statements); retried && graph.Task(ctx).Attempt == 1 {
				return "", fmt.Errorf("once more: %w", in.lastErr)
			}
			return strings.Join(in.results, "\n"), nil
		}
		want := play(t, seed, body, never)
		if want.checkSignals(t); t.Failed() {
			t.Fatalf("-seed %d, with no crash:\n%v\n%s", seed, statements, strings.Join(want.events, "\n"))
		}
		compare := func(what string, crash func(int) crash) {
			if got := play(t, seed, body, crash); !slices.Equal(got.events, want.events) {
				t.Fatalf("-seed %d, with a crash %s:\n%v\ngot:\n%s\nwant:\n%s\nlog:\n%s", seed, what, statements,
					strings.Join(got.events, "\n"), strings.Join(want.events, "\n"), strings.Join(got.log, "\n"))
			}
		}
		compare("before every step", always)
		compare("during every step", func(int) crash { return during })
		for step := 2; step <= want.steps; step++ {
			compare(fmt.Sprint("before step ", step), at(step))
		}
		for _, sign := range signs {
			if strings.Contains(want.events[len(want.events)-1]+strings.Join(want.log, "\n"), sign) {
				seen[sign]++
			}
		}
	}
	if *cases >= 100 && len(seen) < len(signs) {
		t.Errorf("the bodies met too few kinds of result: %v", seen)
	}
}

func TestAOnceReplaysTheErrorsOfCallAndAwait(t *testing.T) {
	t.Parallel()
	broken := graph.CallError{Code: "dead_letter", Message: "broken"}
	for name, c := range map[string]struct {
		call   func(context.Context) (string, error)
		script []graphtest.Option
		same   func(error) bool
	}{
		"call": {
			func(ctx context.Context) (string, error) { return graph.Call[string](ctx, "child", nil) },
			[]graphtest.Option{graphtest.Child("child", graphtest.Outcome{Error: broken.Message})},
			func(err error) bool {
				got, ok := errors.AsType[*graph.CallError](err)
				return ok && got.RunID != "" && got.Code == broken.Code && got.Message == broken.Message
			},
		},
		"await": {
			func(ctx context.Context) (string, error) {
				return graph.Await[string](ctx, "ci", graph.Within(time.Hour))
			},
			nil,
			func(err error) bool { return errors.Is(err, graph.ErrNoSignal) },
		},
	} {
		var errs []error // the second comes from the record
		wf := graph.New("w", graph.Node(func(ctx context.Context) error {
			_, err := graph.Once(ctx, "step", c.call)
			if graph.Sleep(ctx, time.Second) == nil {
				errs = append(errs, err)
			}
			return err
		}, graph.Name("body"), graph.Start()))
		for _, options := range [][]graphtest.Option{c.script, append(c.script, graphtest.Crashes())} {
			if r := graphtest.Run(t, wf, nil, options...); r.Err == nil || r.Tasks[0].Attempts != 1 || !c.same(errs[len(errs)-1]) {
				t.Errorf("%s: the body got %v, and the run is %+v", name, errs, r)
			}
		}
		if len(errs) != 2 {
			t.Errorf("%s: a retry was made: %v", name, errs)
		}
	}
}

func TestASignalThatCameInTimeIsTakenBehindOneThatDoesNotFit(t *testing.T) {
	t.Parallel()
	body := func(ctx context.Context, _ *world) (string, error) {
		ctx, cancel := context.WithTimeout(ctx, time.Minute+time.Second/2)
		defer cancel()
		got, err := graph.Await[string](ctx, "ci")
		return fmt.Sprint(got, err), nil
	}
	for seed := range uint64(100) { // some put an outage between the two
		if got, want := play(t, seed, body, never), play(t, seed, body, always); !slices.Equal(got.events, want.events) {
			t.Fatalf("seed %d gave %q, and with crashes %q", seed, got.events, want.events)
		}
	}
}
