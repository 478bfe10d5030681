package machine_test

import (
	"encoding/json"
	"slices"

	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/wire"
)

// post holds a run's messages to its children and its parent, and what a reset would need.
type post struct {
	syncs  []*machine.Sync
	report *machine.Report
	// closing says that a Closing is under way.
	closing bool
	// steered says that an operator has acted on the run.
	steered bool

	// saved is a state to reset to, with the tasks archived by then. since holds the messages that came later, which Temporal repeats.
	saved         string
	savedArchived []*machine.Task
	since         []func()
}

func (p *player) find(id string) *player {
	if i := slices.IndexFunc(p.runs, func(r *player) bool { return r.m.ID == id }); i >= 0 {
		return p.runs[i]
	}
	return nil
}

func (p *player) send(plan machine.Plan) {
	p.syncs = append(p.syncs, plan.Syncs...)
	if c := plan.Closing; c != nil {
		p.require(!p.closing && (!c.Commit || len(p.pending) == 0), "the files are committed beside other work")
		p.closing = true
	}
	if p.report == nil {
		if r, ok := p.m.News(); ok {
			p.report = &r
		}
	}
}

func (p *player) receive(message func()) {
	p.since = append(p.since, message)
	message()
}

// deliver takes one message to its run, if there is any. Unless calm, its sender may be told that it failed.
func (p *player) deliver(calm bool) bool {
	switch {
	case p.closing:
		result := pick(p, []*wire.Closed{{}, {}, {Error: "a merge is under way"}, nil})
		p.note("closed %s", p.encode(result))
		p.closing = false
		p.seen["closed"]++
		p.m.CompleteClosing(result, p.now)
	case p.report != nil && (len(p.syncs) == 0 || p.IntN(2) == 0):
		r, parent := *p.report, p.find(p.m.Parent.Run())
		p.note("report %s", p.encode(r))
		parent.receive(func() { parent.m.Hear(r) })
		if calm || p.IntN(8) > 0 {
			p.report = nil
		}
	case len(p.syncs) > 0:
		s, result := pick(p, p.syncs), machine.Synced{Error: "away"}
		p.syncs = slices.DeleteFunc(p.syncs, func(other *machine.Sync) bool { return other == s })
		if roll := p.IntN(12); calm || roll > 1 {
			result = p.sync(s)
		} else if roll == 1 {
			p.sync(s)
		}
		p.note("sync %s: %s", p.encode(s), p.encode(result))
		p.m.CompleteSync(s, result, p.now)
	default:
		return false
	}
	return true
}

func (p *player) sync(s *machine.Sync) machine.Synced {
	child := p.find(s.Child)
	switch {
	case child == nil && s.Call == nil:
		return machine.Gone(s.Child)
	case child == nil && len(p.runs) > 5:
		return machine.Synced{Refused: &wire.ChildResult{Code: machine.CodeLimit}}
	case child == nil:
		p.begin(machine.Submission{ID: s.Child, Parent: new(s.Parent)})
		p.seen["child"]++
		p.count("grandchild", p.m.Parent != nil)
		return machine.Synced{}
	}
	obey := func() { child.m.Obey(s.Parent, machine.Command{}, p.now) }
	if !child.m.Finished() || child.report != nil {
		child.receive(obey)
		return machine.Synced{}
	}
	closed := child.encode(child.m.State)
	if obey(); !child.m.Finished() {
		child.saved = "" // it is a new execution
		return machine.Synced{}
	}
	report := child.m.Report()
	child.restoreText(closed)
	return machine.Synced{Report: &report}
}

func (p *player) restoreText(text string) {
	var state machine.State
	p.require(json.Unmarshal([]byte(text), &state) == nil, "a state does not decode")
	p.restore(&state)
}

// reset goes back to the state that the last call saved, or saves one.
func (p *player) reset() {
	if p.saved == "" || p.m.Finished() {
		if p.saved = ""; len(p.pending)+len(p.syncs) == 0 && p.batch == nil && p.report == nil && !p.closing && !p.m.Finished() {
			p.note("save")
			p.saved, p.savedArchived, p.since = p.encode(p.m.State), slices.Clone(p.archived), nil
		}
		return
	}
	p.note("reset")
	p.cut = true
	p.restoreText(p.saved)
	since := p.since
	p.archived, p.pending, p.post, p.wasReset = p.savedArchived, nil, post{steered: p.steered}, true
	p.batch, p.cancelled, p.takers = nil, map[string]bool{}, map[string]string{}
	for _, message := range since {
		message()
	}
	for _, run := range p.runs {
		if run == p || (run.m.Parent != nil && run.m.Parent.Run() == p.m.ID && !run.m.Finished()) {
			run.m.Apply(machine.Command{Verb: machine.Recheck}, p.now)
		}
	}
	p.seen["reset"]++
}

// checkTree delivers every message, and checks what must then hold between each child and its parent.
func (p *player) checkTree() {
	for moved, rounds := true, 0; moved; rounds++ {
		p.require(rounds < 200, "parents and children keep writing to each other")
		moved = false
		for _, run := range p.runs {
			run.dispatch()
			moved = run.deliver(true) || moved
		}
	}
	for _, child := range p.runs {
		if child.m.Parent == nil {
			continue
		}
		parent := p.find(child.m.Parent.Run())
		known, summary := parent.m.Children[child.m.ID], child.m.Summary()
		if known != nil && known.NotBefore.After(p.now) {
			continue
		}
		if known == nil {
			parent.require(p.wasReset && child.m.Finished(), "it does not know its child %s", child.m.ID)
			continue
		}
		spent := costOf(child.m.Spend)
		parent.require(costOf(known.Spend) == spent || p.wasReset, "its child %s has spent %g", child.m.ID, spent)
		awaited := slices.ContainsFunc(parent.m.Tasks, func(t *machine.Task) bool { return t.Wait != nil && t.Wait.Child == child.m.ID })
		parent.require(!awaited || !child.m.Finished(), "it waits for %s, which has finished", child.m.ID)
		if summary.Status.Ended() || summary.Ending != "" {
			continue
		}
		parent.require(awaited || child.steered || (p.wasReset && (known.Task == 0 || parent.task(machine.TaskID(known.Task)).Status.Live())),
			"nobody waits for %s, which goes on", child.m.ID)
		if above := parent.m.Summary(); above.Status == machine.Paused && !known.Finally {
			parent.require(summary.Status == machine.Paused && summary.HeldBy != "", "it is paused, and %s is %s", child.m.ID, summary.Status)
			p.seen["held"]++
		} else if awaited {
			parent.require(summary.HeldBy == "", "it is %s, and %s is held", above.Status, child.m.ID)
		}
	}
}
