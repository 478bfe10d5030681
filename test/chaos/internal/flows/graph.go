// Package flows holds the workflows that the faults are aimed at. The suite
// serves a copy of it, which it edits in order to reload it.
package flows

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/trellis-flow/trellis/graph"
)

// Free and Capped are one graph, but for a Finally node. The suite puts Capped into a pool.
var (
	Free   = build("free")
	Capped = build("capped", graph.Node(tidy, graph.Finally(), graph.Retries(0)))
)

// Only flaky has a retry, so a fault that spent one would fail a run.
func build(name string, more ...graph.Part) *graph.Workflow {
	never, quick := graph.Retries(0), graph.Quick()
	return graph.New(name, append([]graph.Part{
		graph.Node(begin, graph.Start(), never, graph.Description("first revision")),
		graph.Node(loop, never), graph.Node(flaky, graph.Retries(1)),
		graph.Node(branch, never), graph.Node(leaf, never), graph.Node(innerJoin, graph.Join(), never), graph.Node(outerJoin, graph.Join(), never),
		graph.Node(interview, never), graph.Node(consult, never), graph.Node(rebuild, never), graph.Node(deadline, never),
		graph.Node(holdBody, never), graph.Node(holdAgent, never),
		graph.Node(largeOnce, never), graph.Node(largeSession, never), graph.Node(largePayload, never),
		graph.Node(permission, never), graph.Node(crash, never),
		graph.Node(call, never), graph.Node(ignored, never), graph.Node(listen, never), graph.Node(limited, graph.Limit(Limit), never),
		graph.Node(winner, never), graph.Node(loser, never), graph.Node(outerJoin, graph.Name("firstJoin"), graph.Join(), graph.First(1), never),
		graph.Node(straggler, never), graph.Node(outerJoin, graph.Name("timedJoin"), graph.Join(), graph.Deadline(3*time.Second), never),
		graph.Node(venture, never), graph.Node(brittle, never), graph.Node(tolerantJoin, graph.Join(), graph.Tolerate(), never),
		graph.Node(stride, quick, never), graph.Node(hurdle, quick, never), graph.Node(quickJoin, graph.Join(), quick, never), graph.Node(lap, never),
	}, more...)...)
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
	Relay     Shape = "relay"     // Quick tasks, with an ordinary one after each lap

	Family    Shape = "family"    // Size children, of which the first has one of its own
	Abandoned Shape = "abandoned" // the same, cancelled once one of them has asked
	Race      Shape = "race"      // a First(1) whose winner gets its signal once the loser's child has asked
	Late      Shape = "late"      // a Deadline that a held child misses
	Tolerant  Shape = "tolerant"  // Size children, of which the first fails, is tolerated and is then retried
	Signals   Shape = "signals"   // Size signals
	Narrow    Shape = "narrow"    // Size more branches than their Limit, each with a question

	Ignored Shape = "ignored" // a child whose question gets no answer
	Brittle Shape = "brittle" // a child that fails once, after a session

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
	// Hold has a body work until the file ROOT.release exists. The agents of Held and LargeSession always do.
	Hold bool `json:"hold"`
	// Padding travels through every node.
	Padding string `json:"padding"`
	// Caller is the key of the task that called the run. It takes the place of the run's id in the keys of its tasks.
	Caller string `json:"caller"`
}

// Payload is what each node hands on, and the run's output.
type Payload struct {
	Plan Plan `json:"plan"`
	// Path tells apart the tasks of one node.
	Path string `json:"path"`
	// Branch is the index in the last fan-out.
	Branch int `json:"branch"`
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

func (p Payload) split(n int) []Payload {
	parts := make([]Payload, n)
	for i := range parts {
		parts[i] = p
		parts[i].Branch = i
		parts[i].Path += fmt.Sprint(".", i)
	}
	return parts
}

type shapeEdges struct {
	Loop, Branch, Interview, Rebuild, Deadline, HoldBody, HoldAgent edge
	LargeOnce, LargeSession, LargePayload, Permission, Crash        edge
	Call, Winner, Loser, Straggler, TimedJoin, Venture              edge
	Listen, Limited, Ignored, Brittle, Stride                       edge
}

func begin(ctx context.Context, to shapeEdges, plan Plan) (graph.Route, error) {
	if plan.Caller != "" {
		note(ctx, "child", plan.Caller, graph.Task(ctx).RunID)
	}
	p, err := take(ctx, Payload{Plan: plan})
	switch plan.Shape {
	case Tree:
		return graph.Each(p.split(plan.Size), to.Branch), err
	case Family, Abandoned:
		return graph.Each(p.split(plan.Size), to.Call), err
	case Tolerant:
		return graph.Each(p.split(plan.Size), to.Venture), err
	case Narrow:
		return graph.Each(p.split(Limit+plan.Size), to.Limited), err
	case Race:
		return graph.Fanout{to.Loser(p), to.Winner(p)}, err
	case Late:
		return graph.Fanout{to.Straggler(p), to.TimedJoin(p.say("punctual"))}, err
	case Held:
		return graph.Fanout{to.HoldBody(p), to.HoldAgent(p)}, err
	case LargePayload:
		p.Data = Data
		return to.LargePayload(p), cmp.Or(err, hold(ctx, p))
	default:
		return map[Shape]edge{
			Loop: to.Loop, Interview: to.Interview, Rebuild: to.Rebuild, Deadline: to.Deadline,
			LargeOnce: to.LargeOnce, LargeSession: to.LargeSession, Permission: to.Permission, Exit: to.Crash, Panic: to.Crash,
			Signals: to.Listen, Ignored: to.Ignored, Brittle: to.Brittle, Relay: to.Stride,
		}[plan.Shape](p), err
	}
}
