package graph_test

import (
	"context"
	"errors"
	"fmt"
	"math/big"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/graph/graphtest"
)

func single(body any, options ...graph.Option) *graph.Workflow {
	return graph.New("w", a(body, options...))
}

func echoPrompts() graphtest.Option {
	return graphtest.Answers(func(q graphtest.Question) any { return "re:" + q.Prompt })
}

func prompts(r *graphtest.Result) string {
	var all []string
	for _, q := range r.Questions {
		all = append(all, q.Prompt)
	}
	return strings.Join(all, ",")
}

func TestReplayRepeatsNoQuestionOnceOrLogLine(t *testing.T) {
	t.Parallel()
	starts, resets := 0, 0
	r := graphtest.Run(t, single(func(c ctx) (string, error) {
		starts++
		graph.Log(c, "begun")
		first, err1 := graph.Ask[string](c, "one")
		inner, err2 := graph.Once(c, "reset", func(c ctx) (string, error) {
			answer, err := graph.Ask[string](c, "inside")
			if err == nil {
				resets++
			}
			return answer, err
		})
		err3 := graph.Sleep(c, 72*time.Hour)
		last, err4 := graph.Ask[string](c, "two")
		return first + " " + inner + " " + last, errors.Join(err1, err2, err3, err4)
	}), nil, graphtest.Crashes(), echoPrompts())

	if got := graphtest.Output[string](t, r); got != "re:one re:inside re:two" {
		t.Errorf("output %q", got)
	}
	if starts != 6 || resets != 1 || prompts(r) != "one,inside,two" {
		t.Errorf("%d starts, %d resets, questions %s", starts, resets, prompts(r))
	}
	if n := strings.Count(strings.Join(r.Log, "\n"), "begun"); n != 1 {
		t.Errorf("the first line was logged %d times", n)
	}
}

func TestRecordOfAnotherCallIsDropped(t *testing.T) {
	t.Parallel()
	starts := 0
	r := graphtest.Run(t, single(func(c ctx) ([]string, error) {
		starts++
		second := "delete a?"
		if starts > 3 {
			second = "delete b?"
		}
		var answers []string
		for _, prompt := range []string{"name?", second, "sure?"} {
			answer, err := graph.Ask[string](c, prompt)
			if err != nil {
				return nil, err
			}
			answers = append(answers, answer)
		}
		return answers, nil
	}), nil, graphtest.Crashes(), echoPrompts())

	if got := graphtest.Output[[]string](t, r); !slices.Equal(got, []string{"re:name?", "re:delete b?", "re:sure?"}) {
		t.Errorf("output %q", got)
	}
	if prompts(r) != "name?,delete a?,sure?,delete b?,sure?" {
		t.Errorf("questions %s", prompts(r))
	}
	if log := strings.Join(r.Log, "\n"); !strings.Contains(log, "call 2, graph.Ask, differs") {
		t.Errorf("the log does not say so:\n%s", log)
	}
}

func TestOnceThatFailedIsNotRunAgainByAReplay(t *testing.T) {
	t.Parallel()
	tries := 0
	r := graphtest.Run(t, single(func(c ctx) (string, error) {
		_, _ = graph.Once(c, "optional", func(ctx) (int, error) {
			if tries++; tries == 1 {
				return 0, errors.New("not yet")
			}
			return tries, nil
		})
		return graph.Ask[string](c, "go on?")
	}), nil, graphtest.Crashes(), echoPrompts())
	if graphtest.Output[string](t, r) != "re:go on?" || prompts(r) != "go on?" || tries != 1 {
		t.Errorf("questions %s after %d tries", prompts(r), tries)
	}
}

func TestMisuseIsAGraphErrorEvenIfIgnored(t *testing.T) {
	t.Parallel()
	one := func(ctx) (int, error) { return 1, nil }
	for want, body := range map[string]func(ctx){
		`the name "x" twice`: func(c ctx) {
			_, _ = graph.Once(c, "x", one)
			_, _ = graph.Once(c, "x", one)
		},
		"fan-out or agent.All": func(c ctx) {
			var wg sync.WaitGroup
			inside := make(chan struct{})
			wg.Go(func() {
				_, _ = graph.Once(c, "x", func(c ctx) (int, error) {
					close(inside)
					<-c.Done()
					return 0, c.Err()
				})
			})
			<-inside
			_, _ = graph.Ask[bool](c, "meanwhile?")
			wg.Wait()
		},
		"Options needs a string type": func(c ctx) { _, _ = graph.Ask[int](c, "n?", graph.Options("1")) },
		"cannot be recorded":          func(c ctx) { _, _ = graph.Once(c, "x", func(ctx) (any, error) { return func() {}, nil }) },
		"input does not fit int":      func(c ctx) { _, _ = graph.Input[int](c) },
	} {
		r := graphtest.Run(t, single(func(c ctx) error { body(c); return nil }), "text")
		if r.Err == nil || !strings.Contains(r.Err.Error(), want) || r.Tasks[0].Attempts != 1 {
			t.Errorf("want %q at the first attempt, got %v after %d", want, r.Err, r.Tasks[0].Attempts)
		}
	}
}

func TestCallsOutsideABodySaySo(t *testing.T) {
	t.Parallel()
	if _, err := graph.Ask[bool](t.Context(), "?"); err == nil || !strings.Contains(err.Error(), "context of a node's body") {
		t.Errorf("got %v", err)
	}
}

func TestAnswerThatOnlyTheTypeRefusesIsAskedAgain(t *testing.T) {
	t.Parallel()
	r := graphtest.Run(t, single(func(c ctx) (netip.Addr, error) { return graph.Ask[netip.Addr](c, "where?") }), nil,
		graphtest.Answer("where?", "here"), graphtest.Answer("could not be used", "::1"))
	if got := graphtest.Output[netip.Addr](t, r); !got.IsLoopback() {
		t.Errorf("got %v", got)
	}
}

func TestDeadlineOnTheContextLimitsAWait(t *testing.T) {
	t.Parallel()
	r := graphtest.Run(t, single(func(c ctx) (string, error) {
		c, cancel := context.WithTimeout(c, time.Hour)
		defer cancel()
		_, asked := graph.Ask[bool](c, "there?")
		return fmt.Sprint(asked, "; ", graph.Sleep(c, 48*time.Hour)), nil
	}), nil, graphtest.Answer("there?", nil))
	if got := graphtest.Output[string](t, r); got != "nobody answered in time; context deadline exceeded" {
		t.Errorf("got %q", got)
	}
}

func TestTimeoutDoesNotWaitForABodyThatIgnoresIt(t *testing.T) {
	if testing.Short() {
		t.Skip("it waits out the grace that a body has to return")
	}
	t.Parallel()
	r := graphtest.Run(t, single(func(ctx) error {
		<-t.Context().Done()
		return nil
	}, graph.Timeout(time.Millisecond), graph.Retries(0)), nil)
	if r.Err == nil || !strings.Contains(r.Err.Error(), "timed out after 1ms") {
		t.Errorf("got %v", r.Err)
	}
}

func TestSleepUntilASetTimeKeepsItsRecord(t *testing.T) {
	t.Parallel()
	starts, until := 0, time.Now().Add(time.Hour)
	r := graphtest.Run(t, single(func(c ctx) error {
		if starts++; starts > 2 {
			return graph.NonRetryable(errors.New("the sleep was slept again"))
		}
		return graph.Sleep(c, time.Until(until))
	}), nil, graphtest.Crashes())
	if r.Err != nil {
		t.Error(r.Err)
	}
}

func TestMarshalerOnAPointerIsFoundInAValue(t *testing.T) {
	t.Parallel()
	type amount struct{ N big.Int }
	r := graphtest.Run(t, single(func(ctx) (amount, error) { return amount{*big.NewInt(5)}, nil }), nil)
	if string(r.Output) != `{"N":5}` {
		t.Errorf("got %s, %v", r.Output, r.Err)
	}
}
