package machine_test

import (
	"fmt"
	"slices"
	"time"

	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/wire"
)

// say has a person steer some session, or retry its task with words. It reports whether there was one.
func (p *player) say() bool {
	tasks := slices.DeleteFunc(slices.Clone(p.m.Tasks), func(t *machine.Task) bool { return len(t.Sessions) == 0 || t.Status == machine.TaskDone })
	if len(tasks) == 0 {
		return false
	}
	t := pick(p, tasks)
	c := machine.Command{Verb: machine.RetrySay, Task: machine.TaskID(t.N), Session: pick(p, t.Sessions).Key, Text: wire.Text(p.token()), Graph: new(p.graph)}
	if t.Status.Live() {
		c.Verb = machine.Steer
	}
	p.apply(c)
	return true
}

// likeABody has some calls repeat from one attempt to the next, and the end of a Once drop the records inside it.
func (p *player) likeABody(y *wire.Yield, a *machine.Activity) {
	switch {
	case y.Kind == wire.EffectSessions:
		y.Call = fmt.Sprint("sessions ", len(y.Sessions))
	case (y.Kind == wire.EffectOnce || y.Kind == wire.EffectError) && !a.Step.Batched && !p.cancelled[a.Name()]:
		n := len(p.task(a.Step.Task).Journal)
		y.DropFrom, y.DropTo = p.IntN(n+1), n
	}
}

func (p *player) jobOutcome(a *machine.Activity, task *machine.Task, calm bool) wire.SessionOutcome {
	o := wire.SessionOutcome{Kind: wire.SessionEnded, Result: wire.Text("result")}
	if !calm && p.IntN(3) > 0 {
		o = pick(p, []wire.SessionOutcome{
			{Kind: wire.SessionAsked, Question: &wire.Question{}, Nonce: p.token()}, {Kind: wire.SessionInterrupted},
			{Kind: wire.SessionHeld}, {Kind: wire.SessionBlocked, Error: "full"}, {Kind: wire.SessionHeld, Until: p.now.Add(time.Minute)},
			{Kind: wire.SessionEnded, Result: wire.Text("no key"), Error: "no key", Setup: true},
		})
	}
	s := task.Sessions[slices.IndexFunc(task.Sessions, func(s *machine.Session) bool { return s.Key == a.Job.Key })]
	o.Progress = wire.Progress{
		Seq: s.Progress.Seq + 1, CostUSD: new(float64(s.Progress.Seq+1) / 4), SessionID: "id", Replied: p.IntN(3) > 0, Delivered: len(a.Job.Messages),
	}
	if p.IntN(2) == 0 {
		at := wire.Checkpoint{Tree: p.token(), At: p.now}
		o.Progress.Changes = []wire.Change{{Top: "top", Workspace: true, Before: wire.Checkpoint{Tree: "first", At: p.now}, After: at}}
	}
	return o
}

func (p *player) checkDelivered(t *machine.Task) {
	for _, s := range t.Sessions {
		p.require(s.Status != machine.SessionOK || s.Progress.Delivered == len(s.Messages), "the session %s ended well without its messages", s.Key)
	}
}
