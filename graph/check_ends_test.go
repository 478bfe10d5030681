package graph_test

import (
	"errors"
	"reflect"
	"strings"
	"testing"

	"github.com/trellis-flow/trellis/graph"
)

// sketch builds a workflow from nodes such as "a* b c", which has edges to b and c. The first is the start.
// * marks a node that returns a Fanout, and ? one that returns a Route. A name that begins with j is a join, and with first an early one.
func sketch(text string) *graph.Workflow {
	var nodes parts
	for i, line := range strings.Split(text, ";") {
		words := strings.Fields(line)
		name, result := strings.TrimRight(words[0], "*?"), reflect.TypeFor[string]()
		if strings.HasSuffix(words[0], "*") {
			result = reflect.TypeFor[graph.Fanout]()
		} else if strings.HasSuffix(words[0], "?") {
			result = reflect.TypeFor[graph.Route]()
		}
		var edges []reflect.StructField
		for _, to := range words[1:] {
			edges = append(edges, reflect.StructField{Name: strings.ToUpper(to), Type: reflect.TypeFor[graph.Edge[string]]()})
		}
		in, options := []reflect.Type{reflect.TypeFor[ctx]()}, []graph.Option{graph.Name(name)}
		if len(edges) > 0 {
			in = append(in, reflect.StructOf(edges))
		}
		if i == 0 {
			options = append(options, graph.Start())
		}
		if strings.HasPrefix(name, "first") {
			options = append(options, graph.First(1))
		}
		if strings.HasPrefix(name, "first") || strings.HasPrefix(name, "j") {
			in, options = append(in, reflect.TypeFor[[]graph.Arrival[string]]()), append(options, graph.Join())
		}
		body := reflect.MakeFunc(reflect.FuncOf(in, []reflect.Type{result, reflect.TypeFor[error]()}, false), nil)
		nodes = append(nodes, graph.Node(body.Interface(), options...))
	}
	return graph.New("w", nodes...)
}

func TestCheckFindsAFanOutWithAnEarlyJoinAndAnother(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		"a* b c; b first; c j; first; j":                  "node a: its branches can reach the joins first and j",
		"a* b c; b j; c first; first; j":                  "node a: its branches can reach the joins first and j",
		"a* b; b? first j; first; j":                      "node a: its branches can reach the joins first and j",
		"a* b c; b* d; d j2; j2 first; c j; first; j":     "node a: its branches can reach the joins first and j",
		"a* b; b* c d; c first; d j; first j2; j j2; j2":  "node b: its branches can reach the joins first and j",
		"a? b; b? first j; first; j":                      "node a: the branches along edge B can reach the joins first and j",
		"a* b; b? c; c d; d? first first2; first; first2": "node b: the branches along edge C can reach the joins first and first2",
		"a? b; b* c; c j2; j2? first j; first z; j z; z":  "node a: the branches along edge B can reach the joins first and j",
	} {
		failure, ok := errors.AsType[*graph.Error](sketch(text).Check())
		if !ok || len(failure.Defects) != 1 || !strings.Contains(failure.Error(), want) {
			t.Errorf("%s: want the one defect %q, got: %v", text, want, failure)
		}
	}
}

func TestCheckAcceptsEarlyJoinsOfDifferentFanOuts(t *testing.T) {
	t.Parallel()
	for name, text := range map[string]string{
		"no early join":              "a* b c; b j; c j2; j; j2",
		"two ways to one join":       "a* b c; b first; c first; first",
		"one after the other":        "a* b; b first; first* c; c j; j",
		"early inside":               "a* b; b* c; c first; first j; j",
		"early outside":              "a* b; b* c; c j; j first; first",
		"nested, by routes":          "a? b; b? c; c? first; first? j; j",
		"inner fan-out may be left":  "a* b; b? c j; c first; first j; j",
		"inner branch with no work":  "a* b; b? c first j; c first; first j; j",
		"inner fan-out with no work": "a* b; b? j first; j first; first",
		"one fan-out or the other":   "a? b c; b first; c j; first; j",
		"either, with no work":       "s? a; a? b c first j; b first; c j; first; j",
		"rounds":                     "a* b; b first; first? a c; c* d; d j; j? a",
		"recursion":                  "a* b; b? a first; first? first",
	} {
		if err := sketch(text).Check(); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}
