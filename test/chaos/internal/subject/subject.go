// Package subject holds the workflows that the faults are aimed at. The suite
// serves a copy of this one file, which it edits in order to reload it.
package subject

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/graph/agent"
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
		graph.Node(begin, graph.Start(), never, graph.Description("first edition")),
		graph.Node(loop, never), graph.Node(flaky, graph.Retries(1)),
		graph.Node(branch, never), graph.Node(leaf, never), graph.Node(twig, graph.Join(), never), graph.Node(trunk, graph.Join(), never),
		graph.Node(interview, never), graph.Node(consult, never),
		graph.Node(stand, never), graph.Node(attend, never),
	)
}

// Shape is the way that a run takes through the graph.
type Shape string

// The shapes.
const (
	Loop      Shape = "loop"      // Size passes with a Once and a Sleep each, and then a node that fails once
	Tree      Shape = "tree"      // two nested fan-outs of Size, and their joins
	Interview Shape = "interview" // Size questions, and then a session that asks too
	Witness   Shape = "witness"   // a body and an agent, which work until the file RUN.release exists
)

// Plan is a run's input.
type Plan struct {
	Shape Shape `json:"shape"`
	Size  int   `json:"size"`
	// Ticks is how long each node works.
	Ticks int `json:"ticks"`
	// Ballast travels through every node.
	Ballast string `json:"ballast"`
}

// Baton is what each node hands on, and the run's output.
type Baton struct {
	Plan Plan `json:"plan"`
	// Path tells apart the tasks of one node.
	Path string `json:"path"`
	// Text is the story so far, which follows from the plan.
	Text string `json:"text"`
	// Key names the task that made the baton. Proof is new each time that its body begins.
	Key   string `json:"key"`
	Proof string `json:"proof"`
}

type edge = graph.Edge[Baton]

// Ledger is the file, in the workspace, that Note appends to.
const Ledger = "ledger"

// Note appends a line to the ledger in one write, so the order of its lines is the order of events.
func Note(workspace, kind, subject, value string) {
	f, err := os.OpenFile(filepath.Join(workspace, Ledger), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	if err == nil {
		_, err = fmt.Fprintln(f, kind, subject, value)
		err = errors.Join(err, f.Close())
	}
	if err != nil {
		panic(err)
	}
}

func note(ctx context.Context, kind, subject, value string) {
	Note(graph.Task(ctx).Workspace, kind, subject, value)
}

// take begins a body: it notes the results that it was given, and the one that it will return.
func take(ctx context.Context, given ...Baton) (Baton, error) {
	for _, b := range given {
		if b.Key != "" {
			note(ctx, "used", b.Key, b.Proof)
		}
	}
	b, task := given[0], graph.Task(ctx)
	b.Key, b.Proof = task.RunID+"/"+task.Node+b.Path, rand.Text()[:8]
	note(ctx, "made", b.Key, b.Proof)
	return b, work(ctx, b, func(ticks int) bool { return ticks >= b.Plan.Ticks })
}

// work is a stretch in which a body shows that it is alive. testdata/work.sh is an agent's.
func work(ctx context.Context, b Baton, enough func(ticks int) bool) error {
	stretch := fmt.Sprintf("body-%d-%s", os.Getpid(), rand.Text()[:4])
	for ticks := 0; ctx.Err() == nil; ticks++ {
		if enough(ticks) {
			note(ctx, "done", b.Key, stretch)
			return nil
		}
		note(ctx, "tick", b.Key, stretch)
		select {
		case <-time.After(100 * time.Millisecond):
		case <-ctx.Done():
		}
	}
	note(ctx, "cut", b.Key, stretch)
	return ctx.Err()
}

func once(ctx context.Context, b Baton) error {
	key := b.Key + "/once"
	proof, err := graph.Once(ctx, "proof", func(ctx context.Context) (string, error) {
		proof := rand.Text()[:8]
		note(ctx, "made", key, proof)
		return proof, nil
	})
	if err == nil {
		note(ctx, "used", key, proof)
	}
	return err
}

// session runs an agent on a prompt that testdata/agent.toml replies to.
func session(ctx context.Context, b Baton, verb string) (agent.Result, error) {
	res, err := agent.Run(ctx, agent.Spec{Name: verb, CanAsk: true}, verb+" "+b.Key)
	if err == nil {
		note(ctx, "used", b.Key+"/session", res.SessionID)
	}
	return res, err
}

func (b Baton) say(format string, args ...any) Baton {
	b.Text += fmt.Sprintf(format, args...)
	return b
}

func (b Baton) split() []Baton {
	parts := make([]Baton, b.Plan.Size)
	for i := range parts {
		parts[i] = b
		parts[i].Path += fmt.Sprint(".", i)
	}
	return parts
}

func begin(ctx context.Context, to struct{ Loop, Branch, Interview, Stand, Attend edge }, p Plan) (graph.Route, error) {
	b, err := take(ctx, Baton{Plan: p})
	switch p.Shape {
	case Loop:
		return to.Loop(b), err
	case Tree:
		return graph.Each(b.split(), to.Branch), err
	case Interview:
		return to.Interview(b), err
	default:
		return graph.Fanout{to.Stand(b), to.Attend(b)}, err
	}
}

func loop(ctx context.Context, to struct{ Loop, Flaky edge }, b Baton) (graph.Route, error) {
	b, err := take(ctx, b)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(once(ctx, b), graph.Sleep(ctx, 100*time.Millisecond)); err != nil {
		return nil, err
	}
	if b.Path += "+"; len(b.Path) < b.Plan.Size {
		return to.Loop(b.say("pass ")), nil
	}
	return to.Flaky(b.say("pass ")), nil
}

func flaky(ctx context.Context, b Baton) (Baton, error) {
	b, err := take(ctx, b)
	if err != nil {
		return b, err
	}
	attempt := graph.Task(ctx).Attempt
	if err = once(ctx, b); err == nil && attempt == 1 {
		err = errors.New("the first attempt fails")
	}
	return b.say("attempt %d", attempt), err
}

func branch(ctx context.Context, to struct{ Leaf edge }, b Baton) (graph.Route, error) {
	b, err := take(ctx, b)
	return graph.Each(b.split(), to.Leaf), err
}

func leaf(ctx context.Context, _ struct{ Twig edge }, b Baton) (Baton, error) {
	b, err := take(ctx, b)
	return b.say("%s", b.Path), err
}

func twig(ctx context.Context, _ struct{ Trunk edge }, all []graph.Arrival[Baton]) (Baton, error) {
	return trunk(ctx, all)
}

func trunk(ctx context.Context, all []graph.Arrival[Baton]) (Baton, error) {
	var given []Baton
	var texts []string
	for _, a := range all {
		given, texts = append(given, a.Value), append(texts, a.Value.Text)
	}
	b, err := take(ctx, given...)
	b.Text = "(" + strings.Join(texts, " ") + ")"
	return b, err
}

func interview(ctx context.Context, _ struct{ Consult edge }, b Baton) (Baton, error) {
	b, err := take(ctx, b)
	for i := 0; err == nil && i < b.Plan.Size; i++ {
		key := fmt.Sprint(b.Key, "/question", i)
		var answer string
		if answer, err = graph.Ask[string](ctx, key); err == nil {
			note(ctx, "used", key, answer)
			b, err = b.say("answer "), work(ctx, b, func(ticks int) bool { return ticks > 0 })
		}
	}
	return b, err
}

func consult(ctx context.Context, b Baton) (Baton, error) {
	b, err := take(ctx, b)
	if err != nil {
		return b, err
	}
	res, err := session(ctx, b, "consult")
	if err != nil {
		return b, err
	}
	// The wait leaves time for a fault that makes the body start again, with the session on record.
	return b.say("advice %t", strings.HasSuffix(res.Text, "Advised.")), graph.Sleep(ctx, 500*time.Millisecond)
}

func stand(ctx context.Context, _ struct{ Trunk edge }, b Baton) (Baton, error) {
	b, err := take(ctx, b)
	if err == nil { // a new record is progress, so that losses on a slow machine do not add up to a dead letter
		_, err = graph.Once(ctx, b.Proof, func(context.Context) (bool, error) { return true, nil })
	}
	if err != nil {
		return b, err
	}
	task := graph.Task(ctx)
	return b.say("stood"), work(ctx, b, func(int) bool {
		_, err := os.Stat(filepath.Join(task.Workspace, task.RunID+".release"))
		return err == nil
	})
}

func attend(ctx context.Context, _ struct{ Trunk edge }, b Baton) (Baton, error) {
	b, err := take(ctx, b)
	if err == nil {
		_, err = session(ctx, b, "attend")
	}
	return b.say("attended"), err
}
