package machine

import (
	"slices"
	"time"

	"github.com/trellis-flow/trellis/internal/wire"
)

// Batch is tasks of Quick nodes that are to run one at a time, in one slot, and be recorded together. They stay ready
// until the driver reports its end, exactly once, with CompleteBatch. It shares nothing that the machine will change.
type Batch struct {
	// Ref has what its steps have in common.
	Ref wire.TaskRef
	// Tasks are those that are ready. Run adds those that they lead to.
	Tasks []BatchTask
	Graph wire.Graph
	// LastTask is the run's. A driver that lets tasks be created before Run must bring it up to date, or else Run's work is partly void.
	LastTask int

	input    wire.Value
	maxTasks int
	began    time.Time
}

// BatchTask is a task that has yet to start.
type BatchTask struct {
	n, after int
	node     string
	replay   wire.Replay
}

// BatchStep is the first step of one task of a batch.
type BatchStep struct {
	Task int `json:"task"`
	// After is set for a task that the batch has led to: it is the one that routed there.
	After int           `json:"after,omitempty"`
	Took  time.Duration `json:"took,omitempty"`
	// Running is set, in place of an outcome, for a step that goes on after its batch. The task's next step waits for it.
	Running *Parked `json:"running,omitempty"`
	wire.Outcome
}

// taskSize is about what a task takes of its run's state, in bytes and without its values.
const taskSize = 200

// Size is about what the step adds to its run's state, in bytes.
func (s *BatchStep) Size() int {
	size := taskSize
	values, _ := OutcomeValues(&s.Outcome)
	for _, v := range values {
		size += len(v.JSON)
	}
	return size
}

// BatchResult is the end of a Batch. If it is zero, the tasks are offered again.
type BatchResult struct {
	Steps []BatchStep `json:"steps,omitempty"`
	// Graph is the registered graph, if nothing ran because the batch's is out of date.
	Graph *wire.Graph `json:"graph,omitempty"`
	// Declined has the tasks run as those of other nodes do.
	Declined bool `json:"declined,omitempty"`
}

// batchable reports whether the task's next step may be part of a batch. Only the first step of its first attempt may.
func (t *Task) batchable() bool {
	return t.quick && !t.unbatched && t.Status == TaskReady && t.Started.IsZero() && t.Revivals == 0 && !t.Finally && t.Say.IsZero()
}

// beginBatch starts a batch of the tasks that wait for one.
func (m *Machine) beginBatch(first *Task, size int, now time.Time) {
	ready := first.filed.set.tasks()
	b := &Batch{Ref: m.runRef(), Graph: m.Graph, input: m.Input, LastTask: m.LastTask, maxTasks: m.Limits.Tasks, began: now}
	b.Tasks = make([]BatchTask, min(size, len(ready)))
	for i, t := range ready[:len(b.Tasks)] {
		b.Tasks[i] = BatchTask{n: t.N, node: t.Node, replay: wire.Replay{Payload: t.Payload, Typing: t.Typing, Arrivals: slices.Clone(t.Arrivals), AcceptLoss: t.AcceptLoss}}
	}
	m.batch, m.plan.Batch = b, b
	m.slots++
}

// Run has run perform one step after another, until one does not return a route, or run says to stop.
//
// A task that goes on to one Quick node is followed there, which needs the number that the new task will get. That is
// known until some task fans out, ends its branch or reaches a join. What comes after that is left to the next batch.
func (b *Batch) Run(run func(wire.Step) (_ BatchStep, goOn bool)) (steps []BatchStep) {
	last, numbered := b.LastTask, true
	for queue := slices.Clip(b.Tasks); len(queue) > 0; queue = queue[1:] {
		t := queue[0]
		step := wire.Step{TaskRef: b.Ref, GraphVersion: b.Graph.Version, Replay: &t.replay, Batched: true}
		step.Task, step.Node, step.Attempt, t.replay.Input = TaskID(t.n), t.node, 1, b.input
		t.replay.Arrivals = slices.Clone(t.replay.Arrivals)
		s, goOn := run(step)
		s.Task, s.After = t.n, t.after
		steps = append(steps, s)
		if !goOn || s.Kind != wire.Returned || s.Route == nil || slices.ContainsFunc(s.Route.Hops, b.endsRace) {
			break
		}
		var to *wire.Node
		if len(s.Route.Hops) == 1 && !s.Route.Fanout {
			to = b.Graph.Node(s.Route.Hops[0].To)
		}
		if numbered = numbered && to != nil && !to.Join && (b.maxTasks == 0 || last < b.maxTasks); !numbered {
			continue
		}
		if last++; to.Batchable() {
			hop := s.Route.Hops[0]
			queue = append(queue, BatchTask{n: last, after: t.n, node: to.Name, replay: wire.Replay{Payload: hop.Payload, Typing: hop.Typing}})
		}
	}
	return steps
}

// endsRace reports whether a hop may make a join cancel the batch's other tasks.
func (b *Batch) endsRace(h wire.Hop) bool {
	to := b.Graph.Node(h.To)
	return to != nil && to.First > 0
}

// CompleteBatch reports the end of a plan's Batch. A step counts for nothing if its task has been cancelled meanwhile,
// or has not come to be.
func (m *Machine) CompleteBatch(b *Batch, result BatchResult, now time.Time) {
	defer m.conclude(now)
	m.batch = nil
	m.slots--
	if m.live.len() > 0 {
		m.adopt(result.Graph)
	}
	if result.Declined {
		for _, offered := range b.Tasks {
			if t := m.task(offered.n); t != nil {
				m.agenda.touch(t)
				t.unbatched = true
			}
		}
	}
	var left time.Duration
	for _, s := range result.Steps {
		left += s.Took
	}
	at := func() time.Time { return now.Add(-min(left, now.Sub(b.began))) }
	taken := make(map[int]bool, len(result.Steps))
	for _, s := range result.Steps {
		began := at()
		left -= s.Took
		t := m.task(s.Task)
		if t != nil && s.After > 0 && (t.Parent != s.After || !taken[s.After]) {
			t = nil
		}
		taken[s.Task] = m.takeBatchStep(t, s, began, at())
	}
}

func (m *Machine) takeBatchStep(t *Task, s BatchStep, began, ended time.Time) (taken bool) {
	if t != nil && s.Running == nil && t.Started.IsZero() {
		s.Outcome = m.keepRecords(t, &wire.Step{Replay: &wire.Replay{}}, s.Outcome)
	}
	if t == nil || t.Status != TaskReady || !t.Started.IsZero() {
		if s.Running != nil {
			m.plan.Release = append(m.plan.Release, *s.Running)
		}
		m.releaseYield(s.Outcome)
		return false
	}
	m.beginStep(t, began)
	if t.Parked = s.Running; s.Running == nil {
		m.endStep(t, s.Outcome, true, ended)
	}
	return true
}
