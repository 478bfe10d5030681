// Package flows holds workflows that do no work, in the shapes that are measured.
package flows

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/graph/agent"
)

type ctx = context.Context

var (
	// Chain runs as many tasks as its input says, one after another.
	Chain = graph.New("chain", graph.Node(link, graph.Start()))
	// Pooled is Chain under another name.
	Pooled = graph.New("pooled", graph.Node(link, graph.Start()))
	// Fan fans out, and checks that every branch comes back in its place.
	Fan = graph.New("fan", graph.Node(spread, graph.Start()), graph.Node(leaf), graph.Node(sum, graph.Join()))
	// QuickChain and QuickFan are Chain and Fan with Quick nodes.
	QuickChain = graph.New("quickChain", graph.Node(link, graph.Start(), graph.Quick()))
	QuickFan   = graph.New("quickFan", graph.Node(spread, graph.Start(), graph.Quick()), graph.Node(leaf, graph.Quick()), graph.Node(sum, graph.Join(), graph.Quick()))
	// Beside is Fan with one more branch, which is an agent session.
	Beside = graph.New("beside", graph.Node(split, graph.Start()), graph.Node(session), graph.Node(spread), graph.Node(leaf), graph.Node(sum, graph.Join()))
	// Nest opens as many frames inside each other as its input says, and closes them all.
	Nest = graph.New("nest", graph.Node(descend, graph.Start()), graph.Node(ascend, graph.Join()))
	// Carry hands its input from task to task, 200 times.
	Carry = graph.New("carry", graph.Node(carry, graph.Start()))
	// Wait asks a question.
	Wait = graph.New("wait", graph.Node(ask, graph.Start()))
	// Parent is Fan with a child run of Chain in each branch.
	Parent = graph.New("parent", graph.Node(spread, graph.Start()), graph.Node(callChain, graph.Name("leaf")), graph.Node(sum, graph.Join()))
	// Delegate waits for a child run of Wait.
	Delegate = graph.New("delegate", graph.Node(callWait, graph.Start()))
)

func link(c ctx, to struct{ Link graph.Edge[int] }, left int) (graph.Route, error) {
	if left > 1 {
		return to.Link(left - 1), nil
	}
	return graph.End(graph.Task(c).ID), nil
}

func carry(c ctx, to struct{ Carry graph.Edge[string] }, text string) (graph.Route, error) {
	if graph.Task(c).ID == "t200" {
		return graph.End(len(text)), nil
	}
	return to.Carry(text), nil
}

// Shape is a number of branches, each with so many bytes there and back.
type Shape struct{ Branches, Bytes int }

func spread(_ ctx, to struct{ Leaf graph.Edge[string] }, s Shape) (routes graph.Fanout, _ error) {
	for i := range s.Branches {
		routes = append(routes, to.Leaf(fmt.Sprint(i, ":", strings.Repeat("x", s.Bytes))))
	}
	return routes, nil
}

func split(_ ctx, to struct{ Session, Spread graph.Edge[Shape] }, s Shape) (graph.Fanout, error) {
	return graph.Fanout{to.Session(s), to.Spread(s)}, nil
}

// session returns how many processes its agent took.
func session(c ctx) (int, error) {
	res, err := agent.Run(c, agent.Spec{}, "Work for long.")
	return res.Attempts, err
}

func leaf(_ ctx, _ struct{ Sum graph.Edge[string] }, text string) (string, error) {
	return strings.ToUpper(text), nil
}

func sum(_ ctx, arrivals []graph.Arrival[string]) (s Shape, _ error) {
	for i, a := range arrivals {
		rest, ok := strings.CutPrefix(a.Value, fmt.Sprint(i, ":"))
		if !ok {
			return s, graph.NonRetryable(fmt.Errorf("branch %d brought %.20q", i, a.Value))
		}
		s.Branches, s.Bytes = s.Branches+1, s.Bytes+strings.Count(rest, "X")
	}
	return s, nil
}

func descend(_ ctx, to struct{ Descend, Ascend graph.Edge[int] }, left int) (graph.Route, error) {
	if left == 0 {
		return to.Ascend(0), nil
	}
	return graph.Fanout{to.Descend(left - 1), to.Ascend(1)}, nil
}

func ascend(c ctx, to struct{ Ascend graph.Edge[int] }, arrivals []graph.Arrival[int]) (graph.Route, error) {
	depth, err := graph.Input[int](c)
	closed := arrivals[0].Value + arrivals[1].Value
	if closed == depth {
		return graph.End(closed), err
	}
	return to.Ascend(closed), err
}

func ask(c ctx) (string, error) { return graph.Ask[string](c, "Well?") }

func callChain(c ctx, to struct{ Sum graph.Edge[string] }, text string) (string, error) {
	if last, err := graph.Call[string](c, "chain", 1); err != nil || last != "t1" {
		return "", cmp.Or(err, fmt.Errorf("the child gave %q", last))
	}
	return leaf(c, to, text)
}

func callWait(c ctx) (string, error) { return graph.Call[string](c, "wait", nil) }
