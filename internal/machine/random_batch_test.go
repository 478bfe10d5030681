package machine_test

import (
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/wire"
)

// endBatch ends the pending batch, which any other moves may have overtaken.
func (p *player) endBatch(calm bool) {
	b := p.batch
	p.batch = nil
	var result machine.BatchResult
	switch roll := p.IntN(10); {
	case p.removed || roll == 0:
		result.Declined = true
	case b.Graph.Version != p.graph.Version:
		result.Graph = new(p.graph)
	case roll > 1:
		result.Steps = b.Run(func(step wire.Step) (machine.BatchStep, bool) {
			p.require(b.Graph.Node(step.Node).Batchable(), "a batch has a task of node %s", step.Node)
			if p.IntN(10) == 0 {
				p.seen["slow"]++
				return machine.BatchStep{Running: &machine.Parked{Token: p.token(), Host: "host"}}, true
			}
			return machine.BatchStep{Outcome: p.stepOutcome(&machine.Activity{Step: &step}, calm)}, p.IntN(8) > 0
		})
		p.count("batch that followed a task", slices.ContainsFunc(result.Steps, func(s machine.BatchStep) bool { return s.After > 0 }))
	}
	p.note("batch: %s", p.encode(result))
	p.m.CompleteBatch(b, result, p.now)
}

// program is a graph whose bodies depend only on what they are given. Its joins wait for every branch, so no order of events matters.
type program struct {
	seed  uint64
	graph wire.Graph
}

func newProgram(seed uint64) program {
	random := rand.New(rand.NewPCG(seed, 2))
	g := wire.Graph{Name: "w", Start: "a"}
	for i, name := range nodeNames {
		n := wire.Node{Name: name, Join: i > 3, Tolerate: random.IntN(2) == 0, Retries: random.IntN(2), Limit: max(0, random.IntN(8)-5), MayFanOut: true}
		if n.Edges = []string{nodeNames[random.IntN(4)], nodeNames[random.IntN(5)]}; random.IntN(4) == 0 {
			n.Priority = new(random.IntN(3))
		}
		g.Nodes = append(g.Nodes, n)
	}
	return program{seed, g}
}

// given spells all that a step's body is given. A payload is the path that has led to it.
func given(node string, payload wire.Value, arrivals []wire.Arrival) string {
	text := node + strings.Trim(string(payload.JSON), `"`)
	for _, a := range arrivals {
		text += "(" + strings.Trim(string(a.Value.JSON), `"`) + a.Error + ")"
	}
	return text
}

func (p program) outcome(step *wire.Step) wire.Outcome {
	in := given(step.Node, step.Replay.Payload, step.Replay.Arrivals)
	sum := fnv.New64()
	fmt.Fprint(sum, in, step.Attempt, len(step.Replay.Journal))
	random := rand.New(rand.NewPCG(p.seed, sum.Sum64()))
	hop := func(to string, i int) wire.Hop { return wire.Hop{To: to, Payload: wire.Text(fmt.Sprint(i, in))} }
	edges, route := p.graph.Node(step.Node).Edges, &wire.Route{}
	switch roll := random.IntN(20); {
	case len(in) > 40:
		route.Value = wire.Text(in)
	case roll == 0:
		return wire.Outcome{Kind: wire.Failed, Error: "broke"}
	case roll == 1:
		return wire.Outcome{Kind: wire.Yielded, Yield: &wire.Yield{Kind: wire.EffectSleep, Token: "k", Call: "sleep", Sleep: new(time.Minute)}}
	case len(in) < 7 && roll < 12:
		route.Fanout, route.Hops = true, []wire.Hop{hop(edges[0], 0), hop(edges[0], 1), hop(edges[1], 2)}
	case len(in) > 12 && step.Node != "e":
		route.Hops = []wire.Hop{hop("e", 0)}
	default:
		route.Hops = []wire.Hop{hop(edges[roll%2], 0)}
	}
	return wire.Outcome{Kind: wire.Returned, Route: route}
}

// play runs the program with batches of any size, of which some are cut short and some are lost, and spells all that came of it.
func (p program) play(t *testing.T, random *rand.Rand) (result string, batched int) {
	t.Helper()
	now := time.Unix(1e9, 0)
	m := machine.New(machine.Submission{ID: "r", Graph: p.graph}, now)
	room := machine.Capacity{Activities: 1 + random.IntN(8), Slots: 1 + random.IntN(4), Batch: 1 + random.IntN(8)}
	var work []func()
	told := map[string]string{} // by task: what its recorded step in a batch was given
	for !m.Finished() {
		plan := m.Dispatch(now, room)
		for _, a := range plan.Start {
			work = append(work, func() { m.CompleteStep(a, p.outcome(a.Step), now) })
		}
		if b := plan.Batch; b != nil {
			work = append(work, func() {
				b.LastTask = m.LastTask
				lost := random.IntN(5) == 0
				steps := b.Run(func(step wire.Step) (machine.BatchStep, bool) {
					if !lost {
						told[step.Task] = given(step.Node, step.Replay.Payload, step.Replay.Arrivals)
					}
					return machine.BatchStep{Outcome: p.outcome(&step)}, random.IntN(20) > 0
				})
				if lost {
					steps = nil
				}
				batched += len(steps)
				m.CompleteBatch(b, machine.BatchResult{Steps: steps}, now)
			})
		}
		if len(work) == 0 {
			now = plan.Wake
			continue
		}
		i := random.IntN(len(work))
		work[i]()
		work = slices.Delete(work, i, i+1)
	}
	if batched != len(told) {
		t.Fatalf("-seed %d: %d steps of batches were for %d tasks", p.seed, batched, len(told))
	}
	var tasks []string
	for _, task := range m.Tasks {
		in := given(task.Node, task.Payload, task.Arrivals)
		if step, ok := told[machine.TaskID(task.N)]; ok && step != in {
			t.Fatalf("-seed %d: t%d has %s, and a batch ran %s under its id", p.seed, task.N, in, step)
		}
		tasks = append(tasks, fmt.Sprintf("%s %s %d %s", in, task.Status, task.Attempt, task.Result.JSON))
	}
	slices.Sort(tasks)
	return fmt.Sprintf("%s %s\n%s", m.Status(), wire.Output(m.Output()), strings.Join(tasks, "\n")), batched
}

func TestRandomQuickNodesChangeNoOutput(t *testing.T) {
	t.Parallel()
	total, completed := 0, 0
	for n := range *cases {
		p, random := newProgram(*seed+n), rand.New(rand.NewPCG(*seed+n, 3))
		want, _ := p.play(t, random)
		for i := range p.graph.Nodes {
			p.graph.Nodes[i].Quick = random.IntN(4) > 0
		}
		got, batched := p.play(t, random)
		if got != want {
			t.Fatalf("-seed %d: with Quick nodes:\n%s\n\nwithout:\n%s", p.seed, got, want)
		}
		if total += batched; strings.HasPrefix(got, "completed") {
			completed++
		}
	}
	if *cases >= 100 && (total < 5*int(*cases) || completed < int(*cases)/10) {
		t.Errorf("only %d tasks ran in batches, and %d runs completed", total, completed)
	}
}
