package steps

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/trellis-flow/trellis/graph/agent"
	"github.com/trellis-flow/trellis/internal/clip"
)

// maxReport bounds the part of one agent's report that another is given. It is
// the end that is kept, since a report comes after whatever was said along the way.
const maxReport = 4000

// Team configures [Delegate].
type Team struct {
	// Worker is each worker's agent; nil means [Worker], in a sandbox if the step's agent is. With Isolate,
	// each gets a worktree, which is merged when it has finished; conflicts are reported to the coordinator.
	Worker *agent.Spec
	// Options go with each worker's session, such as agent.Within.
	Options []agent.Option
	// Waves limits how often one attempt may hand out work; zero means 20.
	Waves int
}

// Delegate returns step with an agent, usually a [Coordinator], that hands the work to others. It submits up to
// eight assignments, each of which runs at once as a durable session that knows nothing else. It is then given their
// reports, and so on until it assigns none. The step's Result has its last report as Text, and the whole team's CostUSD.
func Delegate(step Step, team Team) Step {
	if step.runSession != nil {
		step.err = errors.Join(step.err, errors.New("steps.Delegate cannot take a step made by Clarify, Goal or Delegate"))
	}
	if team.Waves < 0 {
		step.err = errors.Join(step.err, errors.New("its Waves cannot be negative"))
	}
	worker := Worker()
	worker.Sandbox = step.Agent.Sandbox
	team.Worker, team.Waves = new(*cmp.Or(team.Worker, &worker)), cmp.Or(team.Waves, 20)
	step.runSession = delegation{team, step.Name}.runSession
	return step
}

type delegation struct {
	Team
	step string
}

// wavePlan is what a coordinator submits. prompts/orders.json is its schema.
type wavePlan struct {
	Report      string       `json:"report"`
	Assignments []assignment `json:"assignments"`
}

type assignment struct {
	Name  string `json:"name"`
	Brief string `json:"brief"`
}

func (d delegation) runSession(c *Context, call agent.Call, own []agent.Option) (res agent.Result, err error) {
	var cost *float64
	spend := func(r agent.Result) {
		if r.CostUSD != nil {
			cost = new(*cmp.Or(cost, new(0.0)) + *r.CostUSD)
		}
	}
	defer func() { res.CostUSD = cost }()

	place := "team-shared"
	if d.Worker.Isolate {
		place = "team-isolated"
	}
	call.Prompt += "\n\n" + prompt("delegate", "place", prompt(place))
	for wave, turn := 1, c; ; wave++ {
		var o wavePlan
		o, res, err = get[wavePlan](turn, call, "orders")
		if spend(res); err != nil {
			return res, err
		}
		if res.Text = o.Report; len(o.Assignments) == 0 {
			return res, nil
		}
		if wave > d.Waves {
			return res, fmt.Errorf("the coordinator had not finished after %d waves of workers", d.Waves)
		}
		results, err := d.assign(c.labelled(fmt.Sprintf("wave %d", wave)), res.Dir, o.Assignments)
		if err != nil {
			return res, err
		}
		for _, r := range results {
			if spend(r); r.StopReason == agent.StopSetup { // no other assignment would fare better
				failure := "a worker could not start: "
				if r.Branch != "" && strings.Contains(r.Error, r.Branch) { // its work could not be committed
					failure = "a worker failed: "
				}
				res.OK, res.StopReason, res.Error = false, r.StopReason, failure+r.Error
			}
		}
		// The work of those that finished is merged in any case.
		if call.Prompt, err = d.collect(c, res.Dir, o.Assignments, results); err != nil {
			return res, err
		}
		if !res.OK {
			return res, errors.New(res.Error)
		}
		call.Options, turn = append(slices.Clip(own), agent.Resume(res.SessionID)), c.labelled(fmt.Sprintf("reports %d", wave))
	}
}

// assign runs the workers. That some fail is no error.
func (d delegation) assign(c *Context, dir string, assignments []assignment) ([]agent.Result, error) {
	bench, err := record(c, d.step+"/workbench", func(c *Context) (string, error) {
		if _, err := c.Workbench(); err != nil {
			return "", err
		}
		return workbenchPrompt(c)
	})
	if err != nil {
		return nil, err
	}
	calls := make([]agent.Call, len(assignments))
	for i, a := range assignments {
		calls[i] = agent.Call{Spec: *d.Worker, Prompt: a.Brief + bench, Options: append(slices.Clip(d.Options), agent.In(dir))}
		// Their transcripts and permission requests come interleaved.
		calls[i].Spec.Name = oneLine(d.Worker.Name + " " + a.Name)
	}
	results, _ := agent.All(c, calls...) // each Result holds its own
	return results, context.Cause(c)
}

// collect merges the workers' branches in order, and returns the coordinator's next message.
func (d delegation) collect(c *Context, dir string, assignments []assignment, results []agent.Result) (string, error) {
	var reports []string
	for i, r := range results {
		name, outcome := oneLine(assignments[i].Name), "Finished."
		switch {
		case !r.OK && r.Branch != "":
			outcome = prompt("abandoned", "cause", r.Error, "dir", r.Dir, "branch", r.Branch)
			c.logf("Worker %s: %s", name, outcome)
		case !r.OK:
			outcome = "Failed: " + r.Error
		case r.Branch != "":
			var err error
			if outcome, err = record(c, d.step+"/merge", func(c *Context) (string, error) { return merge(c, name, dir, r.Branch) }); err != nil {
				return "", err
			}
		}
		if len(r.Denied) > 0 {
			outcome += " It was not permitted to do this: " + clip.Head(strings.Join(r.Denied, "; "), 500)
		}
		reports = append(reports, strings.TrimSpace(fmt.Sprintf("## %s\n\n%s\n\n%s", name, outcome, clip.Tail(r.Text, maxReport))))
	}
	return prompt("reports", "reports", strings.Join(reports, "\n\n")), nil
}

// merge says what became of a worker's branch.
func merge(c *Context, worker, dir, branch string) (string, error) {
	outcome := "Finished, and merged."
	if merged, err := agent.Merge(c, dir, branch); err != nil {
		outcome = prompt("unmerged", "branch", branch, "cause", err.Error())
	} else if len(merged.Conflicts) > 0 {
		outcome = prompt("unmerged", "branch", branch, "cause", "it conflicts in "+strings.Join(merged.Conflicts, ", "))
	}
	c.logf("Worker %s: %s", worker, outcome)
	return outcome, context.Cause(c)
}
