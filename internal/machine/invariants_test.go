package machine_test

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/trellis-flow/trellis/internal/machine"
)

// dispatch starts what the machine plans, and checks all that must hold between two moves.
func (p *player) dispatch() machine.Plan {
	before := map[int]machine.TaskStatus{}
	for _, t := range p.m.Tasks {
		before[t.N] = t.Status
	}
	plan := p.m.Dispatch(p.now, machine.Capacity{Activities: 6, Slots: p.slots})
	for _, a := range plan.Cancel {
		p.require(slices.Contains(p.pending, a), "%s is cancelled, but not pending", a.Name())
		p.cancelled[a.Name()] = true
	}
	held := p.m.Paused || p.m.OverBudget()
	for _, a := range plan.Start {
		p.note("start %s", a.Name())
		task := p.task(a.Ref().Task)
		p.require(!held || (a.Step != nil && before[task.N] != machine.TaskReady), "%s began in a run that is paused", a.Name())
		p.require(!p.m.NotBefore.After(p.now), "%s began beside a terminated execution's work", a.Name())
		for _, other := range p.pending {
			apart := other.Ref().Task != a.Ref().Task || (a.Job != nil && other.Job != nil && a.Job.Key != other.Job.Key && !p.cancelled[other.Name()])
			p.require(apart && other.Name() != a.Name(), "%s began while %s was pending", a.Name(), other.Name())
		}
		p.pending = append(p.pending, a)
	}
	busy := map[string]bool{}
	for _, a := range p.pending {
		busy[a.Ref().Task] = true
		p.require(p.cancelled[a.Name()] || p.task(a.Ref().Task).Status.Live(), "%s goes on, though its task has ended", a.Name())
	}
	p.require(len(busy) <= plan.Slots && plan.Slots <= p.slots, "%d tasks are at work in %d slots of %d", len(busy), plan.Slots, p.slots)
	p.require(len(p.pending) == p.m.Pending() && len(p.pending) <= 6, "%d activities are pending", len(p.pending))
	p.checkTasks()
	p.checkTotals()
	return plan
}

func (p *player) checkTasks() {
	inFrame, inBranch, live := map[int]int{}, map[string]bool{}, 0
	for _, t := range p.m.Tasks {
		if t.Closes > 0 {
			p.seen["joined"]++
		}
		if !t.Status.Live() {
			p.require(t.Wait == nil && t.Parked == nil && t.Blocked == "" && !t.Ended.IsZero(), "t%d has ended, and still waits", t.N)
			p.require(!slices.ContainsFunc(t.Sessions, func(s *machine.Session) bool { return s.Status.Open() }), "t%d has ended with an open session", t.N)
			continue
		}
		live++
		p.require(t.Status != machine.TaskWaiting || t.Wait != nil, "t%d waits for nothing", t.N)
		p.require(!inBranch[fmt.Sprint(t.Branch)], "t%d is the second live task of its branch", t.N)
		inBranch[fmt.Sprint(t.Branch)] = true
		for _, b := range t.Branch {
			inFrame[b.Frame]++
		}
	}
	for id, f := range p.m.Frames {
		p.require(f.Live == inFrame[id], "frame %d counts %d live tasks, and has %d", id, f.Live, inFrame[id])
	}
	for _, r := range p.m.Requests {
		p.require(p.task(machine.TaskID(r.Task)).Wait != nil, "request %s is open, and its task does not wait", r.ID)
	}
	p.require(p.m.Status().Ended() == (live == 0) && p.m.Ended.IsZero() == (live > 0), "the run is %s with %d live tasks", p.m.Status(), live)
}

func (p *player) checkTotals() {
	counts, cost := map[string]map[machine.TaskStatus]int{}, 0.0
	for _, t := range slices.Concat(p.archived, p.m.Tasks) {
		if counts[t.Node] == nil {
			counts[t.Node] = map[machine.TaskStatus]int{}
		}
		counts[t.Node][t.Status]++
		cost += *cmp.Or(t.Spend().CostUSD, new(0.0))
	}
	for node, stats := range p.m.NodeStats {
		p.require(maps.Equal(stats.Tasks, counts[node]), "node %s counts %v, and has %v", node, stats.Tasks, counts[node])
	}
	p.require(len(p.archived)+len(p.m.Tasks) == p.m.LastTask, "a task is missing")
	p.require(*cmp.Or(p.m.Spend.CostUSD, new(0.0)) == cost, "the sessions cost %g", cost)
}
