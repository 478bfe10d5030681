package machine_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/wire"
)

var (
	cases = flag.Uint64("cases", 200, "how many runs to generate")
	seed  = flag.Uint64("seed", 0, "the seed of the first")
)

// world is what a run and its descendants share.
type world struct {
	*rand.Rand
	t     *testing.T
	seed  uint64
	now   time.Time
	graph wire.Graph // the registered one
	// removed says that no host serves the workflow.
	removed bool
	runs    []*player
	// wasReset says that some run has gone back to an earlier state.
	wasReset bool

	tokens int
	moves  []string
	seen   map[string]int
}

// player plays the host, the program, the agents and the operator of one run. New verbs and effects get a move here.
type player struct {
	// requests holds those that checkEntries last found in the machine checked.
	requests map[string]int
	checked  *machine.Machine

	*world
	m     *machine.Machine
	slots int

	pending   []*machine.Activity
	batch     *machine.Batch
	cancelled map[string]bool // by the activity's name
	archived  []*machine.Task
	// takers holds, for the value of each signal, the call that took it.
	takers map[string]string
	post
	traced
}

func (w *world) begin(s machine.Submission) *player {
	p := &player{world: w, cancelled: map[string]bool{}, takers: map[string]string{}}
	s.Graph, s.Limits = w.graph, machine.Limits{Fanout: 5, Nesting: 3, Tasks: 40, CallDepth: 2, Children: 3}
	if s.Parent == nil && p.IntN(3) == 0 {
		s.Worktree = "tree"
	}
	p.slots, p.m = pick(p, []int{1, 2, 100}), machine.New(s, w.now)
	p.trace()
	w.runs = append(w.runs, p)
	return p
}

func pick[T any](p *player, from []T) T { return from[p.IntN(len(from))] }

func (p *player) note(format string, args ...any) {
	if p.m != nil {
		format = p.m.ID + ": " + format
	}
	p.moves = append(p.moves, fmt.Sprintf(format, args...))
}

func (p *player) require(holds bool, format string, args ...any) {
	if !holds {
		p.t.Helper()
		p.t.Fatalf("-seed %d: %s\n%s\n%s", p.seed, fmt.Sprintf(format, args...), strings.Join(p.moves, "\n"), p.encode(p.m.State))
	}
}

func (p *player) encode(v any) string {
	raw, err := json.Marshal(v)
	if err != nil {
		p.t.Fatal(err)
	}
	return string(raw)
}

func (p *player) token() string {
	p.tokens++
	return fmt.Sprint("k", p.tokens)
}

var nodeNames = []string{"a", "b", "c", "d", "e"}

// reload registers a new graph, which may lack nodes that have tasks, or make joins of them.
func (p *player) reload() {
	p.graph = wire.Graph{Name: "w", Version: p.token(), Start: "a"}
	for i, name := range nodeNames {
		n := wire.Node{Name: name, Join: i > 1 && p.IntN(2) == 0, Tolerate: p.IntN(2) == 0, Retries: p.IntN(2), MayFanOut: true, Quick: p.IntN(2) == 0}
		n.Edges = []string{pick(p, nodeNames), pick(p, nodeNames[min(i+1, 4):])}
		if p.IntN(4) == 0 {
			n.Priority = new(p.IntN(3))
		}
		if n.Limit = max(0, p.IntN(6)-3); n.Join {
			n.First, n.Deadline = max(0, p.IntN(5)-2), time.Duration(max(0, p.IntN(4)-1))*time.Minute
		}
		if i == 0 || p.IntN(12) > 0 {
			p.graph.Nodes = append(p.graph.Nodes, n)
		}
	}
	if p.IntN(2) == 0 {
		p.graph.Nodes = append(p.graph.Nodes, wire.Node{Name: "last", Finally: true, Retries: p.IntN(2)})
	}
	p.note("reload %s", p.encode(p.graph))
}

func (p *player) move() {
	p.now = p.now.Add(time.Nanosecond)
	switch roll := p.IntN(44); {
	case p.IntN(3) == 0 && p.deliver(false):
	case p.batch != nil && p.IntN(2) == 0:
		p.endBatch(false)
	case p.IntN(40) == 0:
		p.fork()
	case p.IntN(6) == 0 && p.say():
	case roll == 43:
		p.signal()
	case roll == 42:
		p.checkTree()
	case roll >= 40:
		p.reset()
	case roll < 22 && len(p.pending) > 0:
		p.complete(pick(p, p.pending), false)
	case roll < 26 && len(p.m.Requests) > 0:
		p.answer(pick(p, p.m.Requests))
	case roll < 27 && len(p.pending) > 0:
		if a := pick(p, p.pending); a.Job != nil {
			p.note("permit %s", a.Name())
			p.m.Permit(a.Job.Key, p.token(), "host", &wire.Question{}, p.now)
		}
	case roll < 30:
		p.now = p.now.Add(time.Duration(p.IntN(90)) * time.Second)
	case roll < 36:
		p.command()
	case roll < 37:
		p.reload()
	case roll < 38:
		p.removed = !p.removed && p.IntN(2) == 0
		p.note("removed %t", p.removed)
	case roll < 39 || p.IntN(4) > 0:
		p.continueAsNew()
	default:
		p.terminate()
	}
}

func (p *player) answer(r *machine.Request) {
	p.note("answer %s", r.ID)
	first, second := machine.Answer{Request: r.ID, Value: wire.Text("yes")}, machine.Answer{Request: r.ID, Value: wire.Text("no")}
	p.require(p.m.Answer(first, p.now).Refusal == "" && p.m.Answer(second, p.now).Refusal == machine.Conflict, "a request takes exactly one answer")
}

func (p *player) command() {
	c := machine.Command{
		Verb: pick(p, []machine.Verb{
			machine.Pause, machine.Resume, machine.Resume, machine.Cancel, machine.Edit, machine.Rerun, machine.Rerun,
			machine.RetryTask, machine.RetryTask, machine.RetryTask, machine.MoveTask, machine.MoveTask, machine.CancelTask, machine.RetryRun,
		}),
		Task: machine.TaskID(1 + p.IntN(p.m.LastTask)), Node: pick(p, nodeNames), BudgetUSD: new(float64(p.IntN(5))), Graph: new(p.graph),
		Force: p.IntN(3) == 0, Tolerated: p.IntN(2) == 0,
	}
	if p.IntN(12) == 0 {
		c.Node = "last"
	}
	p.apply(c)
}

func (p *player) apply(c machine.Command) {
	if p.m.Finished() {
		p.restore(p.m.State)
	}
	before := p.encode(p.m.State)
	receipt := p.m.Apply(c, p.now)
	p.note("%s %s %s: %s", c.Verb, c.Task, c.Node, receipt.Refusal)
	if receipt.Refusal != "" {
		p.require(p.encode(p.m.State) == before, "a refused command changed the run from\n%s", before)
	} else {
		p.seen[string(c.Verb)]++
		p.steered = true
	}
}

func (p *player) signal() {
	s, id := machine.Signal{Key: pick(p, keys), Value: wire.Text(p.token())}, p.token()
	p.note("signal %s", s.Key)
	unread, ended := len(p.m.Signals), p.m.Status().Ended()
	first, second := p.m.Signal(s, id, "", "ana", p.now), p.m.Signal(s, id, "", "ana", p.now)
	p.require((first.Refusal != "") == ended && second.Duplicate == !ended, "a signal got %+v, and its repeat %+v", first, second)
	p.require(ended || (first.Task != "") != (len(p.m.Signals) == unread+1), "a signal is either taken or kept")
}

var keys = []string{"ci", "deploy"}

func (p *player) restore(s *machine.State) {
	var state machine.State
	err := json.Unmarshal([]byte(p.encode(s)), &state)
	if err == nil {
		p.m, err = machine.Restore(&state)
	}
	p.require(err == nil, "restoring: %v", err)
	p.trace()
}

func (p *player) continueAsNew() {
	if !p.m.CanCarry() || len(p.syncs) > 0 || p.closing {
		return
	}
	p.note("continue as new")
	for _, page := range p.m.Archivable() {
		p.m.Archive(page, wire.Text("page"))
		p.archived = append(p.archived, page...)
	}
	before, names := p.encode(p.m.State)+p.encode(p.m.Detail()), p.names()
	p.restore(p.m.Carry())
	p.pending = p.m.Reattach()
	p.seen["carried"] += len(names)
	p.require(slices.Equal(p.names(), names), "the activities %v became %v", names, p.names())
	p.require(p.encode(p.m.State)+p.encode(p.m.Detail()) == before, "continuing as new changed the run from\n%s", before)
}

func (p *player) names() (names []string) {
	for _, a := range p.pending {
		names = append(names, a.Name())
	}
	return names
}

func (p *player) terminate() {
	p.note("terminate")
	working := slices.ContainsFunc(p.pending, func(a *machine.Activity) bool { return !p.cancelled[a.Name()] })
	p.restore(p.m.State)
	p.m.Terminate(p.now, time.Minute)
	p.cut = true
	p.pending, p.batch, p.post = nil, nil, post{steered: p.steered}
	p.m.Apply(machine.Command{Verb: machine.Recheck}, p.now)
	p.require(!working || p.m.NotBefore.After(p.now), "work could start beside that of the terminated execution")
}

// complete ends an activity. A calm one ends its branch or its session well.
func (p *player) complete(a *machine.Activity, calm bool) {
	p.pending = slices.DeleteFunc(p.pending, func(other *machine.Activity) bool { return other == a })
	task := p.task(a.Ref().Task)
	was := *task
	var hostsFault bool
	if a.Job != nil {
		o := p.jobOutcome(a, task, calm)
		p.note("%s: %s", a.Name(), p.encode(o))
		hostsFault = o.Kind != wire.SessionEnded && o.Kind != wire.SessionAsked
		p.m.CompleteJob(a, o, p.now)
		p.checkDelivered(task)
	} else {
		o := p.stepOutcome(a, calm)
		p.note("%s: %s", a.Name(), p.encode(o))
		if o.Graph = new(p.graph); p.removed {
			p.m.Decline(a)
		}
		hostsFault = o.Kind == wire.Blocked || o.Kind == wire.Interrupted || (o.Kind == wire.Lost && !o.Crashed)
		p.m.CompleteStep(a, o, p.now)
		if o.KeepJournal && !p.cancelled[a.Name()] {
			p.require(len(task.Journal) == len(was.Journal), "a failure that was not the body's dropped its records")
		}
	}
	if hostsFault || p.cancelled[a.Name()] {
		p.require(task.Status.Live() == was.Status.Live() && task.Attempt == was.Attempt && task.Retried == was.Retried && len(task.Journal) == len(was.Journal),
			"an activity that was cancelled, or whose host failed, changed its task from %s", p.encode(was))
	}
}

func (p *player) task(id string) *machine.Task {
	return p.m.Tasks[slices.IndexFunc(p.m.Tasks, func(t *machine.Task) bool { return machine.TaskID(t.N) == id })]
}

func (p *player) stepOutcome(a *machine.Activity, calm bool) wire.Outcome {
	node := p.graph.Node(a.Step.Node)
	switch roll := p.IntN(30); {
	case p.removed:
		return wire.Outcome{Kind: wire.Interrupted}
	case node == nil:
		return wire.Outcome{Kind: wire.Failed, Final: true, KeepJournal: true, Error: "no such node"}
	case calm || roll < 2 || (node.Finally && roll < 15):
		return wire.Outcome{Kind: wire.Returned, Route: &wire.Route{Value: wire.Text("end")}}
	case roll < 15:
		route := &wire.Route{Fanout: roll < 7}
		for len(route.Hops) == 0 || (route.Fanout && p.IntN(5) > 1) {
			route.Hops = append(route.Hops, wire.Hop{To: pick(p, node.Edges), Payload: wire.Text(p.token())})
		}
		return wire.Outcome{Kind: wire.Returned, Route: route}
	case roll < 23:
		call := wire.SessionCall{Request: wire.Text("work")}
		y := pick(p, []wire.Yield{
			{Kind: wire.EffectQuestion, Question: &wire.Question{Prompt: wire.Text("?"), Within: time.Duration(p.IntN(2)) * time.Minute}},
			{Kind: wire.EffectSleep, Sleep: new(time.Minute)},
			{Kind: wire.EffectOnce, Once: &wire.Once{Name: p.token(), Value: wire.Text("done")}},
			{Kind: wire.EffectSignal, Await: &wire.Await{Key: pick(p, keys), Within: time.Duration(p.IntN(2)) * time.Minute}},
			{Kind: wire.EffectChild, Child: &wire.ChildCall{Name: "first", Place: "1"}},
			{Kind: wire.EffectChild, Child: &wire.ChildCall{Name: pick(p, []string{"first", "other"}), Place: "1", Within: time.Duration(p.IntN(2)) * time.Minute}},
			{Kind: wire.EffectError, End: wire.EndDeadline},
			{Kind: wire.EffectSessions, Sessions: []wire.SessionCall{call}},
			{Kind: wire.EffectSessions, Sessions: []wire.SessionCall{call, call}},
		})
		y.Token, y.Call, y.Host = p.token(), p.token(), "host"
		p.likeABody(&y, a)
		return wire.Outcome{Kind: wire.Yielded, Yield: &y}
	case roll < 25:
		return wire.Outcome{Kind: wire.Failed, Error: "broke", Final: p.IntN(2) == 0}
	case roll < 26 && a.Step.Replay == nil:
		return wire.Outcome{Kind: wire.Missed}
	}
	return pick(p, []wire.Outcome{{Kind: wire.Lost}, {Kind: wire.Lost, Crashed: true}, {Kind: wire.Interrupted}, {Kind: wire.Blocked, Error: "full"}})
}

func TestRandomVerbsReloadsAndRemovalsKeepTheInvariants(t *testing.T) {
	t.Parallel()
	seen := map[string]int{}
	for n := range *cases {
		p := &player{world: &world{Rand: rand.New(rand.NewPCG(*seed+n, 1)), t: t, seed: *seed + n, now: time.Unix(1e9, 0).UTC(), seen: seen}}
		p.reload()
		root := p.begin(machine.Submission{ID: "r"})
		for i := 0; i < 70*min(len(p.runs), 2); i++ { //nolint:intrange // a move may add a run
			next := pick(p, append([]*player{root}, p.runs...))
			next.dispatch()
			next.move()
			next.dispatch()
		}
		root.finish()
		seen[string(root.m.Status())]++
	}
	for _, want := range []string{
		"completed", "failed", "cancelled", "carried", "rerun", "retry", "retry_run", "move", "cancel_task",
		"joined", "lost", "redone", "finally", "signalled", "child", "grandchild", "held", "reset", "closed", "fork", "fork in a branch", "steer", "retry_say",
		"slow", "batch that followed a task", "answered", "timed_out", "withdrawn",
		"span of session", "span of question", "span of sleep", "span of signal", "span of child", "span of usage_limit",
		"task's host", "task's back_off", "task's person", "session's usage_limit", "session's person", "session's slot", "session's back_off",
	} {
		if *cases >= 100 && seen[want] < 3 {
			t.Errorf("too few runs had %s: %v", want, seen)
		}
	}
}

// finish shows that nothing is stuck: with a host, a budget, answers and signals, every run ends.
func (p *player) finish() {
	p.note("finish")
	p.removed = false
	for turns := 0; ; turns++ {
		moved, finished, wake := false, true, p.now.Add(24*time.Hour)
		for _, run := range p.runs {
			if run.m.Paused || run.m.OverBudget() {
				run.m.Apply(machine.Command{Verb: machine.Edit, BudgetUSD: new(1e9)}, p.now)
				run.m.Apply(machine.Command{Verb: machine.Resume}, p.now)
			}
			if plan := run.dispatch(); !plan.Wake.IsZero() && plan.Wake.Before(wake) {
				wake = plan.Wake
			}
			moved, finished = run.help() || moved, finished && run.m.Finished()
		}
		if finished && !moved {
			break
		}
		if p.require(turns < 2000, "the runs are stuck"); !moved {
			p.now = wake
		}
	}
	p.checkTree()
	for _, run := range p.runs {
		run.checkSpans()
	}
}

// help gives a run one thing that it waits for, if there is any.
func (p *player) help() bool {
	awaiting := slices.IndexFunc(p.m.Tasks, func(t *machine.Task) bool { return t.Wait != nil && t.Wait.Key != "" })
	switch {
	case p.deliver(true):
	case p.batch != nil:
		p.endBatch(true)
	case len(p.pending) > 0:
		p.complete(p.pending[0], true)
	case len(p.m.Requests) > 0:
		p.answer(p.m.Requests[0])
	case awaiting >= 0:
		p.m.Signal(machine.Signal{Key: p.m.Tasks[awaiting].Wait.Key, Value: wire.Text(p.token())}, "", "", "ana", p.now)
	default:
		return false
	}
	return true
}
