package steps

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/graph/agent"
	"github.com/trellis-flow/trellis/internal/clip"
)

// Judging configures [WithGoal]. The zero value is three rounds before a judge that only reads.
type Judging struct {
	// Rounds limits the attempts at the work; zero means 3. It takes the place of the step's Retries.
	Rounds int
	// Judge is the judge's agent; nil means [Judge], in a sandbox if the step's agent is.
	Judge *agent.Spec
	// CanRun allows the judge whatever it asks for, and has it work in a throwaway copy of the directory.
	CanRun bool
	// Within limits each wait for a person; zero means 30 minutes.
	Within time.Duration
}

// WithGoal returns step with the checklist of goal, an earlier step made by [Goal], added to its prompts.
// After each round that passes the step's own Gate, a judge in a new session gives a verdict:
//
//   - achieved: the step passes.
//   - not_yet: the checks that failed are sent into the working session.
//   - unreachable: a person accepts the work as it is, amends the goal, which earns a round, or
//     overrules the judge. If nobody answers, the step is aborted.
//
// Without a verdict the step fails, whatever the judge has said.
func WithGoal(step, goal Step, judging Judging) Step {
	if judging.Judge == nil {
		judging.Judge = new(Judge())
		judging.Judge.Sandbox = step.Agent.Sandbox
	}
	t := judgedStep{Judging: judging, step: step.Name, goal: goal}
	step.Prompt, step.ResumePrompt = t.withChecks(step.Prompt), t.withChecks(step.ResumePrompt)
	step.Retries = max(0, cmp.Or(judging.Rounds, 3)-1)
	step.judge, step.restore, step.needs = t.judge, t.restore, append(slices.Clip(step.needs), goal.Name)
	if goal.brief == "" {
		step.err = errors.Join(step.err, errors.New("the goal of steps.WithGoal must be made by steps.Goal"))
	}
	if judging.Rounds < 0 || judging.Within < 0 {
		step.err = errors.Join(step.err, errors.New("neither Rounds nor Within can be negative"))
	}
	return step
}

type judgedStep struct {
	Judging
	step string
	goal Step
}

// verdict is what a judge submits. prompts/verdict.json is its schema.
type verdict struct {
	Outcome string `json:"verdict"`
	Reason  string `json:"reason"`
	Failed  []struct {
		Check    string `json:"check"`
		Evidence string `json:"evidence"`
	} `json:"failed"`
}

func (v verdict) findings() string {
	text := v.Reason
	for _, f := range v.Failed {
		text += fmt.Sprintf("\n- %s\n  Seen: %s", oneLine(f.Check), oneLine(f.Evidence))
	}
	return text
}

func (t judgedStep) checks(c *Context) (string, error) {
	checks, err := Value[[]string](c, t.goal.Name)
	if err == nil && len(checks) == 0 {
		err = fmt.Errorf("there is no checklist, since step %q has no value", t.goal.Name)
	}
	return bullets(checks), err
}

func (t judgedStep) withChecks(write func(*Context) (string, error)) func(*Context) (string, error) {
	if write == nil {
		return nil
	}
	return func(c *Context) (string, error) {
		text, err := write(c)
		if err != nil {
			return "", err
		}
		checks, err := t.checks(c)
		return text + "\n\n" + prompt("judged", "checks", checks), err
	}
}

func (t judgedStep) judge(c *Context, work agent.Result, last bool) (decision, error) {
	v, err := t.runJudge(c, work)
	if err != nil && c.Err() == nil {
		// The work may have taken hours, and should not fail because one judge did.
		c.logf("The judge gave no verdict, so a second judge is started: %v", err)
		v, err = t.runJudge(c.labelled("again"), work)
	}
	switch {
	case err != nil:
		return decision{}, fmt.Errorf("the judge gave no verdict: %w", err)
	case v.Outcome == "unreachable":
		return t.askPerson(c, v, last)
	case v.Outcome == "achieved" && len(v.Failed) == 0:
		c.logf("Judged achieved: %s", v.Reason)
		return decision{Passed: true}, nil
	}
	return decision{Reason: "judged not_yet: " + v.findings(), Feedback: prompt("not-yet", "findings", v.findings())}, nil
}

// runJudge has a judge look at the work, in a session of its own.
func (t judgedStep) runJudge(c *Context, work agent.Result) (verdict, error) {
	checks, err := t.checks(c)
	if err != nil {
		return verdict{}, err
	}
	brief, err := briefOf(c, t.goal.brief)
	if err != nil {
		return verdict{}, err
	}
	spec, dir, means := *t.Judge, work.Dir, prompt("judge-reads")
	switch {
	case t.CanRun:
		spec.Permissions, means = agent.Allow, prompt("judge-runs")
		dir, err = record(c, "copy", func(*Context) (string, error) { return temporaryCopy(work.Dir) })
	case filepath.Clean(dir) != filepath.Clean(graph.Task(c).Workspace):
		// An agent that only reads is kept to its directory, and the workbench is not in this one.
		means, err = record(c, "artifacts", func(c *Context) (string, error) {
			return prompt("judge-reads-elsewhere", "artifacts", workbenchOf(c).quoteArtifacts()), nil
		})
	}
	if err != nil {
		return verdict{}, err
	}
	v, _, err := get[verdict](c, agent.Call{
		Spec: spec, Options: []agent.Option{agent.In(dir), agent.Within(cmp.Or(t.Within, defaultWait))},
		Prompt: prompt("judge", "brief", brief.String(), "checks", checks, "report", clip.Tail(work.Text, maxReport), "means", means),
	}, "verdict")
	// A body that is only being evicted leaves the copy to the judge, who is still at work in it.
	if t.CanRun && c.Err() == nil {
		if err := os.RemoveAll(dir); err != nil {
			c.logf("The judge's copy could not be removed: %v", err)
		}
	}
	return v, err
}

// askPerson puts a goal that the judge finds unreachable to a person.
func (t judgedStep) askPerson(c *Context, v verdict, last bool) (decision, error) {
	ask := func(question string, options ...graph.AskOption) (string, error) {
		answer, err := graph.Ask[string](c, question, append(options, graph.Within(cmp.Or(t.Within, defaultWait)))...)
		if errors.Is(err, graph.ErrNoAnswer) {
			err = Abort("the judge finds the goal unreachable, and nobody said what to do: " + v.findings())
		}
		return strings.TrimSpace(answer), err
	}
	for {
		choice, err := ask(prompt("unreachable", "step", t.step, "findings", v.findings()), graph.Options("accept", "amend", "overrule"))
		switch {
		case err != nil:
			return decision{}, err
		case choice == "accept":
			return decision{Passed: true}, nil
		case choice == "overrule":
			// To be overruled in the last round would otherwise mean nothing.
			return decision{Reason: "the judge was overruled", Feedback: prompt("overruled", "findings", v.findings()), ExtraAttempt: last}, nil
		}
		if words, err := ask("How should the goal change?"); err != nil {
			return decision{}, err
		} else if words != "" {
			return t.amend(c, words)
		}
	}
}
