package graph_test

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/trellis-flow/trellis/graph"
)

type (
	ctx   = context.Context
	parts = []graph.Part
	toB   = struct{ B graph.Edge[string] }
	tree  struct{ Kids []*tree }
)

// a is the start node and b its neighbour.
func a(body any, options ...graph.Option) graph.Part {
	return graph.Node(body, append(options, graph.Name("a"), graph.Start())...)
}

func b(body any, options ...graph.Option) graph.Part {
	return graph.Node(body, append(options, graph.Name("b"))...)
}

func idle(ctx) error                           { return nil }
func joins(ctx, []graph.Arrival[string]) error { return nil }
func takes[T any](ctx, T) error                { return nil }
func gives[E, T any](ctx, E) (v T, _ error)    { return v, nil }

type service struct{}

func (*service) Fetch_page(ctx) error { return nil } // the underscore is what is tested

func TestCheckNamesEachDefect(t *testing.T) {
	t.Parallel()
	type two = struct {
		B graph.Edge[any]
		C graph.Edge[any] `node:"b"`
	}
	for want, nodes := range map[string]parts{
		"workflow w: it has no start":                         {graph.Node(idle)},
		"node b: node a is already the start":                 {a(idle), b(idle, graph.Start())},
		"node b: the name is taken by the node at check_test": {a(gives[toB, string]), b(idle), b(idle)},
		"node a: edge B names no node; pass":                  {a(gives[toB, string])},
		"edge Chek names no node; did you mean check?": {
			a(gives[struct{ Chek graph.Edge[any] }, any]), graph.Node(idle, graph.Name("check")),
		},
		"node b: it is unreachable":                    {a(idle), b(idle)},
		"a closure needs graph.Name":                   {graph.Node(func(ctx) error { return nil }, graph.Start())},
		"it is variadic":                               {a(func(ctx, ...int) error { return nil })},
		"its body is nil":                              {a(nil)},
		"its body is a int, not a function":            {a(3)},
		"first parameter is not a context.Context":     {a(func() error { return nil })},
		"does not return (T, error) or error":          {a(func(ctx) int { return 0 })},
		"more than one payload":                        {a(func(ctx, int, int) error { return nil })},
		"its edges come after its payload":             {a(func(ctx, int, toB) error { return nil })},
		"a join's payload must be a []graph.Arrival":   {a(gives[toB, string]), b(takes[[]string], graph.Join())},
		"a join cannot be the start":                   {a(takes[[]graph.Arrival[int]], graph.Join())},
		"Tolerate is for joins":                        {a(idle, graph.Tolerate())},
		"First is 0; it must be at least 1":            {a(gives[toB, graph.Fanout]), b(joins, graph.Join(), graph.First(0))},
		"Deadline is 0s; it must be positive":          {a(gives[toB, graph.Fanout]), b(joins, graph.Join(), graph.Deadline(0))},
		"Limit is 0; it must be at least 1":            {a(idle, graph.Limit(0))},
		"node a: First and Deadline are for joins":     {a(idle, graph.Deadline(time.Hour))},
		"node b: First and Deadline are for joins":     {a(gives[toB, string]), b(idle, graph.First(1))},
		"node b is already the Finally node":           {a(idle), b(idle, graph.Finally()), graph.Node(idle, graph.Finally())},
		"node a: edge B leads to the Finally node":     {a(gives[toB, string]), b(idle, graph.Finally())},
		"the Finally node cannot have edges":           {a(idle), b(takes[struct{ A graph.Edge[any] }], graph.Finally())},
		"node a: the Finally node cannot be the start": {a(idle, graph.Finally())},
		"node b: the Finally node cannot be the start": {a(idle), b(joins, graph.Finally(), graph.Join())},
		"takes a graph.Ending or nothing, not string":  {a(idle), b(takes[string], graph.Finally())},
		"Retries is -1":                                {a(idle, graph.Retries(-1))},
		"Timeout is -1s":                               {a(idle, graph.Timeout(-time.Second))},
		"2 edges, but its result can never be a rout":  {a(gives[two, string]), b(idle)},
		"edge B carries string, but node b takes int":  {a(gives[toB, graph.Route]), b(takes[int])},
		"carries string, but node b takes bool":        {a(gives[toB, graph.Route]), b(takes[[]graph.Arrival[bool]], graph.Join())},
		"returns int, but its only edge, B, carries":   {a(gives[toB, int]), b(takes[string])},
		"it returns no value, but node b":              {a(takes[toB]), b(takes[string])},
		"field C: JSON cannot carry chan int":          {a(takes[struct{ C chan int }])},
		"into the interface io.Reader":                 {a(takes[io.Reader])},
		"a map with float64 keys":                      {a(takes[map[float64]int])},
		"has no exported field":                        {a(takes[struct{ hidden int }])},
		"its result func() cannot be passed as JSON":   {a(gives[struct{}, func()])},
		"edge b is not exported":                       {a(takes[struct{ b graph.Edge[any] }]), b(idle)},
		"a part is empty":                              {a(idle), {}},
		"workflow w: step x is named twice":            {a(idle), graph.Invalid("step x is named twice")},
		"field N of its edges is a int": {a(takes[struct {
			B graph.Edge[any]
			N int
		}]), b(idle)},
	} {
		failure, ok := errors.AsType[*graph.Error](graph.New("w", nodes...).Check())
		if !ok || len(failure.Defects) != 1 || !strings.Contains(failure.Error(), want) {
			t.Errorf("want the one defect %q, got: %v", want, failure)
			continue
		}
		if d := failure.Defects[0]; filepath.Base(d.File) != "check_test.go" || d.Line == 0 {
			t.Errorf("%q is placed at %s:%d", want, d.File, d.Line)
		}
	}
}

func TestCheckReportsAllDefectsAtOnce(t *testing.T) {
	t.Parallel()
	err := graph.New("my flow", a(gives[toB, int], graph.Retries(-1)), b(takes[string]), graph.Node(idle)).Check()
	lines := strings.Split(err.Error(), "\n")
	if len(lines) != 4 || !strings.Contains(lines[0], `"my flow" is not an identifier`) || !strings.HasPrefix(lines[3], "check_test.go:") {
		t.Fatalf("got:\n%v", err)
	}
}

func TestCheckAcceptsWhatFits(t *testing.T) {
	t.Parallel()
	for name, nodes := range map[string]parts{
		"any":           {a(gives[toB, any]), b(takes[any])},
		"raw":           {a(gives[toB, json.RawMessage]), b(takes[json.RawMessage])},
		"map":           {a(gives[struct{ B graph.Edge[tree] }, tree]), b(takes[map[string]any])},
		"no payload":    {a(gives[toB, int]), b(idle)},
		"nil payload":   {a(takes[struct{ B graph.Edge[*tree] }]), b(takes[*tree])},
		"join":          {a(gives[toB, graph.Fanout]), b(takes[[]graph.Arrival[string]], graph.Join())},
		"early join":    {a(gives[toB, graph.Fanout], graph.Limit(1)), b(joins, graph.Join(), graph.First(1), graph.Deadline(1))},
		"finally":       {a(idle), b(takes[graph.Ending], graph.Finally())},
		"bare finally":  {a(idle), b(idle, graph.Finally())},
		"own encodings": {a(takes[map[int]time.Time])},
		"method":        {a(takes[struct{ FetchPage graph.Edge[any] }]), graph.Node(new(service).Fetch_page)},
		"generic":       {a(takes[struct{ Takes graph.Edge[any] }]), graph.Node(takes[any])},
		"tag": {a(takes[struct {
			Next graph.Edge[any] `node:"名字"`
		}]), graph.Node(idle, graph.Name("名字"))},
	} {
		if err := graph.New("流程_1", nodes...).Check(); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}
