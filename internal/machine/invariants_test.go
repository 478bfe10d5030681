package machine_test

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/wire"
)

// dispatch starts what the machine plans, and checks all that must hold between two moves.
func (p *player) dispatch() machine.Plan {
	before, unstarted := map[int]machine.TaskStatus{}, map[int]bool{}
	for _, t := range p.m.Tasks {
		before[t.N], unstarted[t.N] = t.Status, t.Started.IsZero() || t.Revived
	}
	p.require(p.m.Misfiled() == nil, "Dispatch would overlook %+v", p.m.Misfiled())
	plan := p.m.Dispatch(p.now, machine.Capacity{Activities: 6, Slots: p.slots, Syncs: 2, Batch: 3})
	p.send(plan)
	for _, a := range plan.Cancel {
		p.require(slices.Contains(p.pending, a), "%s is cancelled, but not pending", a.Name())
		p.cancelled[a.Name()] = true
	}
	held := p.m.Status() == machine.Paused
	p.require(held || !p.m.Paused, "a pause does not hold")
	if plan.Batch != nil {
		p.require(!held && p.batch == nil && !p.m.NotBefore.After(p.now), "a batch began in a run that is held, or beside another")
		p.batch = plan.Batch
	}
	for _, a := range plan.Start {
		p.note("start %s", a.Name())
		task := p.task(a.Ref().Task)
		p.require(!held || (a.Step != nil && before[task.N] != machine.TaskReady), "%s began in a run that is paused", a.Name())
		p.require(a.Job == nil || !p.m.OverBudget(), "%s began over the budget", a.Name())
		if limit := cmp.Or(p.m.Graph.Node(task.Node), &wire.Node{}).Limit; limit > 0 && unstarted[task.N] {
			others := slices.DeleteFunc(slices.Clone(p.m.Tasks), func(t *machine.Task) bool {
				return t.Node != task.Node || !t.Status.Live() || t.Started.IsZero() || t.Revived
			})
			p.require(len(others) <= limit, "%s began, and its node has %d tasks under way", a.Name(), len(others))
		}
		p.require(!task.Finally || !unstarted[task.N] || (len(p.pending) == 0 && p.batch == nil), "the Finally node began beside other work")
		p.require(!p.m.NotBefore.After(p.now), "%s began beside a terminated execution's work", a.Name())
		for _, other := range p.pending {
			apart := other.Ref().Task != a.Ref().Task || (a.Job != nil && other.Job != nil && a.Job.Key != other.Job.Key && !p.cancelled[other.Name()])
			p.require(apart && other.Name() != a.Name(), "%s began while %s was pending", a.Name(), other.Name())
		}
		p.pending = append(p.pending, a)
	}
	busy, pending := map[string]bool{}, len(p.pending)
	if p.batch != nil {
		busy["batch"] = true
		pending++
	}
	for _, a := range p.pending {
		if !p.task(a.Ref().Task).Finally {
			busy[a.Ref().Task] = true
		}
		p.require(p.cancelled[a.Name()] || p.task(a.Ref().Task).Status.Live(), "%s goes on, though its task has ended", a.Name())
	}
	p.require(len(busy) <= plan.Slots && plan.Slots <= p.slots, "%d tasks are at work in %d slots of %d", len(busy), plan.Slots, p.slots)
	p.require(pending == p.m.Pending() && len(p.pending) <= 6, "%d activities are pending", len(p.pending))
	p.checkTasks()
	p.checkTotals()
	p.checkEntries()
	p.checkPhases()
	return plan
}

// checkEntries finds each request either open or closed once, from when it is first seen.
func (p *player) checkEntries() {
	requests, last := map[string]int{}, int64(0)
	for _, e := range p.m.Entries {
		p.require(e.Seq > last, "entry %d follows %d", e.Seq, last)
		if last = e.Seq; e.Request != nil {
			requests[e.Request.ID]++
			p.seen[string(e.Closure)]++
		}
	}
	p.require(p.m.Entered.Last == last && p.m.Entered.Requests == len(requests), "the entries are summed up as %+v", p.m.Entered)
	for _, r := range p.m.Requests {
		requests[r.ID]++
	}
	for id, n := range requests {
		p.require(n == 1, "request %s is there %d times", id, n)
	}
	if p.checked == p.m { // a reset takes requests back
		for id := range p.requests {
			p.require(requests[id] == 1, "request %s has gone without an entry", id)
		}
	}
	p.checked, p.requests = p.m, requests
}

func (p *player) checkTasks() {
	inFrame, live := map[int]int{}, []*machine.Task{}
	for _, t := range p.m.Tasks {
		p.count("joined", t.Closes > 0)
		p.count("lost", t.Lost)
		p.count("finally", t.Finally)
		p.require(!t.Late, "t%d has missed its join", t.N)
		p.checkSignals(t)
		if !t.Status.Live() {
			p.require(t.Wait == nil && t.Parked == nil && t.Blocked == "" && !t.Ended.IsZero(), "t%d has ended, and still waits", t.N)
			p.require(!slices.ContainsFunc(t.Sessions, func(s *machine.Session) bool { return s.Status.Open() }), "t%d has ended with an open session", t.N)
			continue
		}
		p.require(t.Status != machine.TaskWaiting || t.Wait != nil, "t%d waits for nothing", t.N)
		for _, other := range live {
			p.require(sideBySide(t.Branch, other.Branch), "t%d and t%d are live, and one comes after the other", t.N, other.N)
		}
		live = append(live, t)
		if t.Wait != nil && t.Wait.Child != "" {
			p.require(p.m.Children[t.Wait.Child].Task == t.N, "t%d has called another task's child", t.N)
		}
		for _, b := range t.Branch {
			p.require(p.m.Frames[b.Frame] != nil && p.m.Frames[b.Frame].ExcusedBy == 0, "no join waits for t%d", t.N)
			inFrame[b.Frame]++
		}
	}
	for id, f := range p.m.Frames {
		p.require(f.Live == inFrame[id], "frame %d counts %d live tasks, and has %d", id, f.Live, inFrame[id])
		p.count("redone", f.Prior > 0)
	}
	for _, r := range p.m.Requests {
		p.require(p.task(machine.TaskID(r.Task)).Wait != nil, "request %s is open, and its task does not wait", r.ID)
	}
	ended := len(live) == 0 && !p.m.Closing
	p.require(p.m.Status().Ended() == ended && p.m.Ended.IsZero() != ended, "the run is %s with %d live tasks", p.m.Status(), len(live))
	p.require(len(live) == 0 || !p.m.Closing, "the files are being closed under a live task")
	p.require(p.m.Worktree == "" || p.m.Status() != machine.Completed || (p.m.Closed && p.m.CloseError == ""), "the run has completed without its commit")
	if p.m.Graph.Node("last") != nil && ended {
		p.require(p.m.Finally > 0 || p.m.SkipFinally, "the run has ended without its Finally node")
	}
}

func (p *player) count(what string, happened bool) {
	if happened {
		p.seen[what]++
	}
}

func sideBySide(a, b []machine.BranchIndex) bool {
	for len(a) > 0 && len(b) > 0 && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	return len(a) > 0 && len(b) > 0 && a[0].Frame == b[0].Frame
}

func (p *player) checkSignals(t *machine.Task) {
	p.require(t.Wait == nil || !slices.ContainsFunc(p.m.Signals, func(s machine.Signal) bool { return s.Key == t.Wait.Key }), "t%d waits for a signal that has come", t.N)
	for _, r := range t.Journal {
		if len(r.Values) == 1 && strings.HasPrefix(string(r.Values[0].JSON), `"k`) {
			value, taker := string(r.Values[0].JSON), r.Call
			p.require(cmp.Or(p.takers[value], taker) == taker, "the signal %s was taken twice", value)
			p.takers[value] = taker
			p.seen["signalled"]++
		}
	}
}

func (p *player) checkTotals() {
	counts, cost := map[string]map[machine.TaskStatus]int{}, 0.0
	for _, t := range slices.Concat(p.archived, p.m.Tasks) {
		if counts[t.Node] == nil {
			counts[t.Node] = map[machine.TaskStatus]int{}
		}
		counts[t.Node][t.Status]++
		for _, s := range t.Sessions {
			cost += *cmp.Or(s.Progress.CostUSD, new(0.0))
		}
	}
	for _, c := range p.m.Children {
		cost += costOf(c.Spend)
	}
	for node, stats := range p.m.NodeStats {
		p.require(maps.Equal(stats.Tasks, counts[node]), "node %s counts %v, and has %v", node, stats.Tasks, counts[node])
	}
	p.require(len(p.archived)+len(p.m.Tasks) == p.m.Summary().Tasks, "a task is missing")
	p.require(costOf(p.m.Spend) == cost, "the sessions and the children cost %g", cost)
}

func costOf(s machine.Spend) float64 { return *cmp.Or(s.CostUSD, new(0.0)) }
