package graph_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/graph/graphtest"
)

// A block is a piece of a random program. It is both compiled to a graph and
// evaluated directly, by recursion, which has no order of events to depend on.
type block struct {
	name     string
	kind     string    // step, flaky, ask, fail, end, loop or fan
	parts    [][]block // a loop's body, or a fan-out's branches
	tolerate bool
}

// token is the payload: the way that a branch has come, and the loops that it is in.
type token struct {
	Trace  string
	Passes map[string]int
}

func (t token) with(mark string) token { return token{t.Trace + mark + " ", maps.Clone(t.Passes)} }

type generator struct {
	*rand.Rand
	blocks int
}

func (g *generator) sequence(depth, shortest int) []block {
	blocks := make([]block, shortest+g.IntN(3))
	for i := range blocks {
		g.blocks++
		b := block{name: fmt.Sprint("n", g.blocks), kind: "step", tolerate: g.IntN(3) > 0}
		switch roll := g.IntN(40); {
		case roll < 12 && depth > 0:
			b.kind = "fan"
			for range 1 + g.IntN(3) {
				b.parts = append(b.parts, g.sequence(depth-1, 0))
			}
		case roll < 16 && depth > 0:
			b.kind, b.parts = "loop", [][]block{g.sequence(depth-1, 1)}
		case roll >= 30:
			b.kind = []string{"flaky", "flaky", "ask", "ask", "ask", "fail", "fail", "fail", "end", "end"}[roll-30]
		}
		blocks[i] = b
	}
	return blocks
}

// fate is what became of a branch.
type fate struct {
	token         token
	through       bool // whether it came out at the other end
	dead, stuck   bool
	endings       []string
	questionCount int
}

func evaluate(blocks []block, t token) fate {
	f := fate{token: t, through: true}
	follow := func(inner fate) {
		inner.endings, inner.questionCount = append(f.endings, inner.endings...), f.questionCount+inner.questionCount
		f = inner
	}
	for _, b := range blocks {
		switch b.kind {
		case "fail":
			follow(fate{dead: true})
		case "end":
			follow(fate{endings: []string{f.token.Trace}})
		case "loop":
			for pass := 0; pass < 2 && f.through; pass++ {
				follow(evaluate(b.parts[0], f.token))
			}
		case "fan":
			follow(evaluateFan(b, f.token))
		case "ask":
			f.questionCount++
			fallthrough
		default:
			f.token = f.token.with(b.name)
		}
		if !f.through {
			break
		}
	}
	return f
}

func evaluateFan(b block, t token) (f fate) {
	var traces []string
	arrived := 0
	for _, branch := range b.parts {
		inner := evaluate(branch, t)
		f.dead, f.stuck = f.dead || inner.dead, f.stuck || inner.stuck
		f.endings, f.questionCount = append(f.endings, inner.endings...), f.questionCount+inner.questionCount
		if inner.through {
			traces, arrived = append(traces, inner.token.Trace), arrived+1
		} else if inner.dead && b.tolerate {
			traces = append(traces, "!")
		}
	}
	if len(traces) < len(b.parts) {
		f.stuck = f.stuck || arrived > 0
		return f
	}
	f.token, f.through, f.dead, f.stuck = token{joined(traces), t.Passes}, true, false, false
	return f
}

func joined(traces []string) string { return "(" + strings.Join(traces, "|") + ")" }

// compiler turns blocks into nodes, back to front.
type compiler struct{ parts []graph.Part }

// addNode makes a body whose edges lead to the named nodes.
func addNode[P, R any](c *compiler, name string, targets []string, body func(ctx, []graph.Edge[token], P) (R, error), options ...graph.Option) string {
	fields := make([]reflect.StructField, len(targets))
	for i, to := range targets {
		fields[i] = reflect.StructField{Name: fmt.Sprint("E", i), Type: reflect.TypeFor[graph.Edge[token]](), Tag: reflect.StructTag(`node:"` + to + `"`)}
	}
	fn := reflect.MakeFunc(reflect.FuncOf(
		[]reflect.Type{reflect.TypeFor[ctx](), reflect.StructOf(fields), reflect.TypeFor[P]()},
		[]reflect.Type{reflect.TypeFor[R](), reflect.TypeFor[error]()}, false,
	), func(args []reflect.Value) []reflect.Value {
		var to []graph.Edge[token]
		for _, field := range args[1].Fields() {
			to = append(to, field.Interface().(graph.Edge[token]))
		}
		result, err := body(args[0].Interface().(ctx), to, args[2].Interface().(P))
		return []reflect.Value{reflect.ValueOf(&result).Elem(), reflect.ValueOf(&err).Elem()}
	})
	c.parts = append(c.parts, graph.Node(fn.Interface(), append(options, graph.Name(name))...))
	return name
}

func (c *compiler) sequence(blocks []block, next string) string {
	for _, b := range slices.Backward(blocks) {
		switch b.kind {
		case "loop":
			next = c.loop(b, next)
		case "fan":
			next = c.fan(b, next)
		default:
			next = addNode(c, b.name, []string{next}, b.run)
		}
	}
	return next
}

func (b block) run(c ctx, to []graph.Edge[token], t token) (graph.Route, error) {
	mark, err := b.name, error(nil)
	switch {
	case b.kind == "fail", b.kind == "flaky" && graph.Task(c).Attempt < 3:
		err = errors.New(b.name + " broke")
	case b.kind == "end":
		return graph.End(t.Trace), nil
	case b.kind == "ask":
		mark, err = graph.Ask[string](c, b.name)
	}
	return to[0](t.with(mark)), err
}

func (c *compiler) loop(b block, next string) string {
	head := c.sequence(b.parts[0], b.name)
	addNode(c, b.name, []string{head, next}, func(_ ctx, to []graph.Edge[token], t token) (graph.Route, error) {
		if t.Passes[b.name] = (t.Passes[b.name] + 1) % 2; t.Passes[b.name] == 1 {
			return to[0](t), nil
		}
		return to[1](t), nil
	})
	return head
}

func (c *compiler) fan(b block, next string) string {
	options := []graph.Option{graph.Join()}
	if b.tolerate {
		options = append(options, graph.Tolerate())
	}
	join := addNode(c, b.name+"join", []string{next}, func(_ ctx, _ []graph.Edge[token], arrivals []graph.Arrival[token]) (t token, _ error) {
		traces := make([]string, len(arrivals))
		for _, a := range arrivals {
			if traces[a.Index] = a.Value.Trace; a.Error != "" {
				traces[a.Index] = "!"
			}
		}
		err := json.Unmarshal(arrivals[0].Key, &t)
		return token{joined(traces), t.Passes}, err
	}, options...)
	var heads []string
	for _, branch := range b.parts {
		heads = append(heads, c.sequence(branch, join))
	}
	return addNode(c, b.name, heads, func(_ ctx, to []graph.Edge[token], t token) (routes graph.Fanout, _ error) {
		for _, edge := range to {
			routes = append(routes, edge(t))
		}
		return routes, nil
	})
}

func compile(blocks []block) *graph.Workflow {
	c := &compiler{}
	last := addNode(c, "last", nil, func(_ ctx, _ []graph.Edge[token], t token) (string, error) { return t.Trace, nil })
	addNode(c, "first", []string{c.sequence(blocks, last)}, func(_ ctx, _ []graph.Edge[token], t token) (token, error) { return t, nil }, graph.Start())
	return graph.New("random", c.parts...)
}

func TestOutcomeDoesNotDependOnTheOrderOfTasks(t *testing.T) {
	if testing.Short() {
		t.Skip("it makes 450 runs")
	}
	t.Parallel()
	start := token{Passes: map[string]int{}}
	answer, dir := graphtest.Answers(func(q graphtest.Question) any { return q.Prompt }), graphtest.Workspace(t.TempDir())
	seen := map[string]int{}
	for seed := range uint64(150) {
		blocks := (&generator{Rand: rand.New(rand.NewPCG(seed, 1))}).sequence(3, 1)
		want, wf := evaluate(blocks, start), compile(blocks)
		var first string
		for order := range uint64(3) {
			r := graphtest.Run(t, wf, start, graphtest.Shuffle(order), answer, dir)
			got := fmt.Sprintf("%s %v %v", r.Output, r.Err, slices.Sorted(slices.Values(r.Path())))
			if order == 0 {
				first = got
				seen[want.compare(t, seed, r)]++
			} else if got != first {
				t.Fatalf("program %d, order %d:\n%s\nbut in order 0:\n%s", seed, order, got, first)
			}
		}
	}
	for _, outcome := range []string{"completed", "tolerated", "dead_letter", "join_incomplete"} {
		if seen[outcome] < 3 {
			t.Errorf("too few programs ended as %s: %v", outcome, seen)
		}
	}
}

// compare holds a run against its program's direct evaluation, and names the kind of outcome.
func (f fate) compare(t *testing.T, seed uint64, r *graphtest.Result) string {
	t.Helper()
	if len(r.Questions) != f.questionCount {
		t.Fatalf("program %d asked %d questions, want %d", seed, len(r.Questions), f.questionCount)
	}
	if f.dead || f.stuck {
		code := map[bool]string{true: "dead_letter", false: "join_incomplete"}[f.dead]
		if r.Err == nil || !strings.HasPrefix(r.Err.Error(), code) {
			t.Fatalf("program %d: got %s, %v; want %s", seed, r.Output, r.Err, code)
		}
		return code
	}
	if f.through {
		f.endings = append(f.endings, f.token.Trace)
	}
	var got []string
	if len(f.endings) == 1 {
		got = []string{graphtest.Output[string](t, r)}
	} else {
		got = graphtest.Output[[]string](t, r)
	}
	// An ending inside a tolerated branch comes before or after the others by its branch, which evaluate does not track.
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(f.endings))) {
		t.Fatalf("program %d: got %q, want %q", seed, got, f.endings)
	}
	if strings.Contains(f.token.Trace, "!") {
		return "tolerated"
	}
	return "completed"
}
