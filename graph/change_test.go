package graph_test

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/graph/agent"
	"github.com/trellis-flow/trellis/internal/flow"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/wire"
)

// steered is a run whose code can be replaced between any two steps. Each step starts its body from the top.
type steered struct {
	*machine.Machine
	t *testing.T
	// released drops from each route what the first release did not write.
	released bool
	calls    []string
	log      string
}

func (s *steered) Log(_ context.Context, _ string, e wire.LogEntry) error {
	s.log += e.Text + "\n"
	return nil
}

func (*steered) Secret(context.Context, string) (string, error) { return "", errors.ErrUnsupported }

func (*steered) Load(_ context.Context, _ string, v wire.Value) (json.RawMessage, error) {
	return v.JSON, nil
}

func steer(t *testing.T, wf *graph.Workflow, input string) *steered {
	sub := machine.Submission{ID: "r", Graph: (*flow.Definition)(wf).Spec().Description.Graph, Input: wire.Inline([]byte(input))}
	return &steered{Machine: machine.New(sub, time.Now()), t: t}
}

// run goes on until the run ends or waits for a person. Every session submits {}.
func (s *steered) run(wf *graph.Workflow) {
	runtime, err := flow.NewRuntime((*flow.Definition)(wf), s)
	if err != nil {
		s.t.Fatal(err)
	}
	defer runtime.Close()
	for moved := true; moved; {
		moved = false
		for _, a := range s.Dispatch(time.Now(), machine.Capacity{Activities: math.MaxInt, Slots: math.MaxInt}).Start {
			if moved = true; a.Job != nil {
				s.CompleteJob(a, wire.SessionOutcome{Kind: wire.SessionEnded, Result: wire.Inline([]byte(`{"ok":true,"value":{}}`))}, time.Now())
				continue
			}
			a.Step.Resume = nil
			o, err := runtime.Step(s.t.Context(), *a.Step)
			if err != nil {
				s.t.Fatal(err)
			}
			if o.Yield != nil && o.Yield.Call != "" {
				s.calls = append(s.calls, o.Yield.Call)
			}
			if o.Route != nil && s.released {
				for i, h := range o.Route.Hops {
					o.Route.Hops[i] = wire.Hop{To: h.To, Payload: h.Payload}
				}
			}
			s.CompleteStep(a, o, time.Now())
		}
	}
}

func (s *steered) answer(value string) { s.answerAs("admin", value) }

func (s *steered) answerAs(name, value string) machine.Receipt {
	return s.Answer(machine.Answer{Request: s.Requests[0].ID, By: name, Value: wire.Inline([]byte(value))}, time.Now())
}

func (s *steered) last() *machine.Task { return s.Tasks[len(s.Tasks)-1] }

type (
	oldJob struct {
		Table  string
		DryRun bool
	}
	newJob struct {
		Table   string
		Preview bool
	}
)

// pause makes a paid session, and then waits for a person.
func pause(c ctx) error {
	if _, err := agent.Run(c, agent.Spec{}, "work"); err != nil {
		return err
	}
	_, err := graph.Ask[bool](c, "go on?")
	return err
}

// carriers returns workflows that hold a J while they wait. Those named loose only narrow it.
func carriers[J any]() map[string]*graph.Workflow {
	first, second := []graph.Option{graph.Name("first"), graph.Start()}, graph.Name("second")
	take := graph.Node(func(c ctx, _ J) error { return pause(c) }, second)
	pass := graph.Node(func(_ ctx, _ struct{ Second graph.Edge[J] }, j J) (J, error) { return j, nil }, first...)
	return map[string]*graph.Workflow{
		"start":   graph.New("w", graph.Node(func(c ctx, _ J) error { return pause(c) }, first...)),
		"payload": graph.New("w", pass, take),
		"arrival": graph.New("w",
			graph.Node(func(_ ctx, to struct{ Second graph.Edge[J] }, j J) (graph.Route, error) {
				return graph.Each([]J{j, j}, to.Second), nil
			}, first...),
			graph.Node(func(c ctx, _ []graph.Arrival[J]) error { return pause(c) }, second, graph.Join())),
		"input": graph.New("w", pass, graph.Node(func(c ctx) error {
			if err := pause(c); err != nil {
				return err
			}
			_, _ = graph.Input[J](c)
			return nil
		}, second)),
		"once": graph.New("w", graph.Node(func(c ctx) error {
			if _, err := agent.Run(c, agent.Spec{}, "plan"); err != nil {
				return err
			}
			_, _ = graph.Once(c, "job", graph.Input[J])
			return pause(c)
		}, first...)),
		"loose edge": graph.New("w", take,
			graph.Node(func(_ ctx, _ struct{ Second graph.Edge[any] }, j map[string]any) (any, error) { return j, nil }, first...)),
		"loose input": graph.New("w", graph.Node(func(c ctx, _ oldJob) error {
			_, _ = graph.Input[J](c)
			return pause(c)
		}, first...)),
	}
}

func TestALostFieldStopsItsTaskUntilTheLossIsAccepted(t *testing.T) {
	t.Parallel()
	after := carriers[newJob]()
	for name, before := range carriers[oldJob]() {
		for variant, input := range map[string]string{"set": `{"DryRun":true}`, "released": `{"DryRun":true}`, "zero": `{"DryRun":false}`} {
			t.Run(name+"/"+variant, func(t *testing.T) {
				t.Parallel()
				s := steer(t, before, input)
				s.released = variant == "released"
				s.run(before)
				s.answer("true")
				paid := len(s.calls)
				s.run(after[name])
				if variant != "zero" && !strings.HasPrefix(name, "loose") {
					for _, command := range []string{`{"verb":"retry"}`, `{"verb":"retry","accept_loss":true}`} {
						if task := s.last(); task.Status != machine.TaskDeadLetter || !strings.Contains(task.Error, "DryRun") {
							t.Fatalf("before %s, the task is %s: %s", command, task.Status, task.Error)
						}
						c := machine.Command{Task: machine.TaskID(s.last().N)}
						if err := json.Unmarshal([]byte(command), &c); err != nil {
							t.Fatal(err)
						}
						s.Apply(c, time.Now())
						s.run(after[name])
					}
					if !strings.Contains(s.log, "DryRun") {
						t.Errorf("the work log does not name the field: %s", s.log)
					}
				}
				if s.Status() != machine.Completed || len(s.calls) != paid {
					t.Errorf("the run is %s (%s), and made %d calls again", s.Status(), s.last().Error, len(s.calls)-paid)
				}
			})
		}
	}
}

func TestARecordedAnswerOutsideTheOptionsIsAskedAgain(t *testing.T) {
	t.Parallel()
	wf := single(func(c ctx) (string, error) { return graph.Ask[string](c, "which?", graph.Options("a", "b")) })
	s := steer(t, wf, "")
	s.run(wf)
	s.answer(`"zzz"`)
	s.run(wf)
	if len(s.Requests) != 1 || !strings.Contains(string(s.Requests[0].Prompt.JSON), "must be one of") {
		t.Fatalf("the run is %s, with the result %s", s.Status(), s.last().Result.JSON)
	}
}

// Open runs find their records by these, which the first release computed.
func TestDigestsAreThoseOfTheFirstRelease(t *testing.T) {
	t.Parallel()
	type Inner struct{ Note string }
	type plain struct {
		When  time.Time      `json:"when,omitzero" jsonschema:"<when>"`
		Count int            `json:"count,omitempty"`
		Bytes []byte         `json:"bytes,omitempty"`
		ByID  map[int]string `json:"by_id,omitempty"`
	}
	type misdescribed struct {
		Inner `json:"inner"`
		ID    int64 `json:"id,string"`
	}
	wf := single(func(c ctx) error {
		_, _ = graph.Ask[string](c, "text", graph.Within(time.Hour))
		_, _ = graph.Ask[string](c, "choice", graph.Options("a"))
		_, _ = graph.Ask[plain](c, "form")
		_, _ = agent.Run(c, agent.Spec{Name: "a"}, "run")
		_, _, _ = agent.Get[plain](c, agent.Spec{}, "get")
		_, _, _ = agent.Get[plain](c, agent.Spec{}, "get", agent.Schema([]byte(`{"type": "object"}`)))
		_, _, _ = agent.Get[misdescribed](c, agent.Spec{}, "get")
		_, err := graph.Ask[misdescribed](c, "form")
		return err
	})
	s := steer(t, wf, "")
	s.run(wf)
	for _, answer := range []string{`"x"`, `"a"`, `{"count":3.0}`, `{"when":"2031-03-04"}`, `{"bytes":"?"}`, `{}`} {
		s.answer(answer)
		s.run(wf)
	}
	want := `ask:1e4d7422f5be2f47f25552e3
ask:e616e3567840cebf07c5a529
ask:4073a7c010360135faefe892
ask:790d66417b2589e65174893b
ask:91a6fa87bfe7649ddf24ff88
ask:7a3b968ad586179bce1a8b4d
sessions:7e38f3913338320e29218ec3
sessions:227f3ce21f9282f73d1d91e0
sessions:298fc827ec287b5d9f4700b2
sessions:a7046fdf3426de3e38db0f11
ask:1baf2774d7e7e7ee087b0032`
	if got := strings.Join(s.calls, "\n"); got != want {
		t.Errorf("digests:\n%s", got)
	}
}
