// Package flows holds the workflows that the faults are aimed at. The suite
// serves a copy of it, which it edits in order to reload it.
package flows

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/trellis-flow/trellis/graph"
)

// Free and Capped are one graph. The suite puts Capped into a pool.
var (
	Free   = build("free")
	Capped = build("capped")
)

// Only flaky has a retry, so a fault that spent one would fail a run.
func build(name string) *graph.Workflow {
	never := graph.Retries(0)
	return graph.New(name,
		graph.Node(begin, graph.Start(), never, graph.Description("first revision")),
		graph.Node(loop, never), graph.Node(flaky, graph.Retries(1)),
		graph.Node(branch, never), graph.Node(leaf, never), graph.Node(innerJoin, graph.Join(), never), graph.Node(outerJoin, graph.Join(), never),
		graph.Node(interview, never), graph.Node(consult, never), graph.Node(rebuild, never), graph.Node(deadline, never),
		graph.Node(holdBody, never), graph.Node(holdAgent, never),
		graph.Node(largeOnce, never), graph.Node(largeSession, never), graph.Node(largePayload, never),
		graph.Node(permission, never), graph.Node(crash, never),
	)
}

// Shape is the way that a run takes through the graph.
type Shape string

// The shapes.
const (
	Loop      Shape = "loop"      // Size passes with a Once and a Sleep each, and then a node that fails once
	Tree      Shape = "tree"      // two nested fan-outs of Size, and their joins
	Interview Shape = "interview" // Size questions, and then a session that asks too
	Rebuild   Shape = "rebuild"   // a Once with a session in it, which fails and then succeeds; and a question
	Deadline  Shape = "deadline"  // sessions and a question under a deadline that passes; and a question

	Held         Shape = "held"          // a body and an agent, side by side
	LargeOnce    Shape = "large-once"    // a Once whose value needs the blob store
	LargeSession Shape = "large-session" // a session whose result does
	LargePayload Shape = "large-payload" // a node whose payload does
	Permission   Shape = "permission"    // a session that asks for permission
	Exit         Shape = "exit"          // a body that calls os.Exit
	Panic        Shape = "panic"         // a body with a goroutine that panics
)

// Data is too large for a history, so it goes to the blob store.
var Data = strings.Repeat("d", 20_000)

// Unanswered ends the prompt of a question that clients leave open.
const Unanswered = "/unanswered"

// Plan is a run's input.
type Plan struct {
	Shape Shape `json:"shape"`
	Size  int   `json:"size"`
	// Ticks is how long each node works, and StopTicks how long it goes on once it is cancelled.
	Ticks     int `json:"ticks"`
	StopTicks int `json:"stop_ticks"`
	// Hold has a body work until the file RUN.release exists. The agents of Held and LargeSession always do.
	Hold bool `json:"hold"`
	// Padding travels through every node.
	Padding string `json:"padding"`
}

// Payload is what each node hands on, and the run's output.
type Payload struct {
	Plan Plan `json:"plan"`
	// Path tells apart the tasks of one node.
	Path string `json:"path"`
	// Text is what the nodes have said so far, which follows from the plan.
	Text string `json:"text"`
	Data string `json:"data"`
	// Key names the task that made the payload. Nonce is new each time that its body begins.
	Key   string `json:"key"`
	Nonce string `json:"nonce"`
}

type edge = graph.Edge[Payload]

func (p Payload) say(format string, args ...any) Payload {
	p.Text += fmt.Sprintf(format, args...)
	return p
}

func (p Payload) split() []Payload {
	parts := make([]Payload, p.Plan.Size)
	for i := range parts {
		parts[i] = p
		parts[i].Path += fmt.Sprint(".", i)
	}
	return parts
}

type shapeEdges struct {
	Loop, Branch, Interview, Rebuild, Deadline, HoldBody, HoldAgent edge
	LargeOnce, LargeSession, LargePayload, Permission, Crash        edge
}

func begin(ctx context.Context, to shapeEdges, plan Plan) (graph.Route, error) {
	p, err := take(ctx, Payload{Plan: plan})
	switch plan.Shape {
	case Tree:
		return graph.Each(p.split(), to.Branch), err
	case Held:
		return graph.Fanout{to.HoldBody(p), to.HoldAgent(p)}, err
	case LargePayload:
		p.Data = Data
		return to.LargePayload(p), cmp.Or(err, hold(ctx, p))
	default:
		return map[Shape]edge{
			Loop: to.Loop, Interview: to.Interview, Rebuild: to.Rebuild, Deadline: to.Deadline,
			LargeOnce: to.LargeOnce, LargeSession: to.LargeSession, Permission: to.Permission, Exit: to.Crash, Panic: to.Crash,
		}[plan.Shape](p), err
	}
}
