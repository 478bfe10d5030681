package steps

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/internal/flow"
)

// Option configures a [Chain].
type Option struct{ apply func(*chain) }

// Fresh makes each run of a chain start new sessions.
func Fresh() Option { return Option{func(ch *chain) { ch.fresh = true }} }

// Takes declares the type of a chain's input, so that a run whose input does not fit is refused. By default any will do.
func Takes[T any]() Option { return Option{func(ch *chain) { ch.input = reflect.TypeFor[T]() }} }

// With adds parts to a chain's workflow, such as the declarations of package plugin.
func With(parts ...graph.Part) Option {
	return Option{func(ch *chain) { ch.extras = append(ch.extras, parts...) }}
}

type chain struct {
	extras []graph.Part
	steps  []Step
	fresh  bool
	input  reflect.Type
}

// Chain builds a workflow with a node for each step, in order. Its output is an object of the steps' values.
// Run again in the same workspace, each step continues its last session, unless the chain or the run is fresh.
// Like graph.New, it leaves mistakes to Check.
func Chain(name string, steps []Step, options ...Option) *graph.Workflow {
	ch := &chain{input: reflect.TypeFor[json.RawMessage]()}
	for _, o := range options {
		if o.apply != nil {
			o.apply(ch)
		}
	}
	parts := ch.extras
	for i, s := range steps {
		for _, problem := range ch.problems(s) {
			parts = append(parts, graph.Invalid(fmt.Sprintf("step %d, %q: %s", i+1, s.Name, problem)))
		}
		if s.Name != "" && !ch.has(s.Name) {
			ch.steps = append(ch.steps, s)
		}
	}
	if len(ch.steps) == 0 {
		// The node spares the author a second defect, about a start.
		return graph.New(name, append(parts, graph.Invalid("a chain needs at least one step"),
			graph.Node(func(context.Context) error { return nil }, graph.Name("none"), graph.Start()))...)
	}
	for i := range ch.steps {
		parts = append(parts, ch.node(i))
	}
	return graph.New(name, parts...)
}

func (ch *chain) has(name string) bool {
	return slices.ContainsFunc(ch.steps, func(s Step) bool { return s.Name == name })
}

// problems lists what is wrong with s as the chain's next step.
func (ch *chain) problems(s Step) (problems []string) {
	if err := s.check(); err != nil {
		problems = strings.Split(err.Error(), "\n")
	}
	if ch.has(s.Name) {
		problems = append(problems, "an earlier step has the same name")
	}
	if s.ResumeFrom != "" && !ch.has(s.ResumeFrom) {
		problems = append(problems, fmt.Sprintf("ResumeFrom is %q, which names no earlier step", s.ResumeFrom))
	}
	for _, name := range s.needs {
		if !ch.has(name) {
			problems = append(problems, fmt.Sprintf("it needs the step %q to come before it", name))
		}
	}
	return problems
}

// node makes a step's body by reflection, since an edge's target is part of a body's type.
func (ch *chain) node(i int) graph.Part {
	first, last := i == 0, i == len(ch.steps)-1
	options := []graph.Option{graph.Name(ch.steps[i].Name), graph.Retries(0)}
	edges, payload, result := reflect.TypeFor[struct{}](), reflect.TypeFor[state](), reflect.TypeFor[map[string]json.RawMessage]()
	if first {
		options, payload = append(options, graph.Start()), ch.input
	}
	if !last {
		result = reflect.TypeFor[state]()
		edges = reflect.StructOf([]reflect.StructField{{
			Name: "Next", Type: reflect.TypeFor[graph.Edge[state]](), Tag: reflect.StructTag(fmt.Sprintf("node:%q", ch.steps[i+1].Name)),
		}})
	}
	signature := reflect.FuncOf([]reflect.Type{reflect.TypeFor[context.Context](), edges, payload}, []reflect.Type{result, reflect.TypeFor[error]()}, false)
	return graph.Node(reflect.MakeFunc(signature, func(args []reflect.Value) []reflect.Value {
		ctx, _ := reflect.TypeAssert[context.Context](args[0]) // by the signature
		st, _ := reflect.TypeAssert[state](args[2])            // the first node has none
		err := ch.run(ctx, i, &st)
		var value any = st
		if last {
			value = ch.output(st)
		}
		return []reflect.Value{reflect.ValueOf(value), reflect.ValueOf(&err).Elem()}
	}).Interface(), options...)
}

func (ch *chain) run(ctx context.Context, i int, st *state) error {
	for _, s := range ch.steps {
		st.put(s.Name, st.Names[s.Name])
	}
	for _, e := range st.Names {
		if e.Result != nil && e.Result.Dir != "" && e.Result.Branch == "" { // so that a fork's gates do not run in the original
			e.Result.Dir = flow.Task(ctx).Path(e.Result.Dir)
		}
	}
	c := NewContext(ctx)
	c.state, c.continueSessions = st, !ch.fresh
	if err := c.countOnce(); err != nil {
		return err
	}
	_, err := Run(c, ch.steps[i])
	return err
}

func (ch *chain) output(st state) map[string]json.RawMessage {
	values := map[string]json.RawMessage{}
	for _, s := range ch.steps {
		if v := st.Names[s.Name].Value; v != nil {
			values[s.Name] = v
		}
	}
	return values
}
