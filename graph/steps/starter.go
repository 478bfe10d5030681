package steps

import (
	"cmp"
	"errors"
	"math"
	"time"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/graph/agent"
)

// Request is the input of [Starter].
type Request struct {
	Want string `json:"want,omitempty" jsonschema:"What you want. It may be empty where there is a brief to go on with."`
	// Rounds is that of [Judging], and JudgeCanRun its CanRun.
	Rounds      int  `json:"rounds,omitempty" jsonschema:"Rounds of judged work; 3 by default."`
	JudgeCanRun bool `json:"judge_can_run,omitempty" jsonschema:"Let the judge run commands, in a throwaway copy."`
	// TimeoutSeconds limits each wait for a person; nil means 30 minutes. With zero, the clarifier asks nothing.
	TimeoutSeconds *int   `json:"timeout_seconds,omitempty" jsonschema:"How long to wait for each answer; 1800 by default."`
	Isolate        bool   `json:"isolate,omitempty" jsonschema:"Give each worker a git worktree, and merge it afterwards."`
	Allow          bool   `json:"allow,omitempty" jsonschema:"Allow workers whatever they ask for."`
	NoGoal         bool   `json:"no_goal,omitempty" jsonschema:"Work from the brief, with no checklist and no judge."`
	ClarifyOnly    bool   `json:"clarify_only,omitempty" jsonschema:"Stop once there is a brief."`
	Agent          string `json:"agent,omitempty" jsonschema:"The profile of every agent; the host's default_agent by default."`
}

// Starter returns the workflow behind `trellis go`, which is called starter: [Clarify] as the step
// brief, [Goal] as the step goal, and as the step work a [Coordinator] and its workers under [WithGoal].
func Starter() *graph.Workflow {
	// Each step depends on the run's input.
	from := func(name string, build func(Request) Step) Step {
		return Step{Name: name, hooks: hooks{build: func(c *Context) (Step, error) {
			r, err := Input[Request](c)
			if r.Rounds < 0 || (r.TimeoutSeconds != nil && *r.TimeoutSeconds < 0) {
				err = graph.NonRetryable(errors.New("neither rounds nor timeout_seconds can be negative"))
			}
			return build(r), err
		}}}
	}
	return Chain("starter", []Step{from("brief", Request.brief), from("goal", Request.goal), from("work", Request.work)}, Takes[Request]())
}

func (r Request) within() time.Duration {
	if r.TimeoutSeconds == nil {
		return defaultWait
	}
	return max(time.Duration(min(*r.TimeoutSeconds, math.MaxInt32))*time.Second, 1)
}

func (r Request) brief() Step {
	s := Clarify("brief", Text(r.Want))
	s.Agent.CanAsk, s.Options = r.within() >= time.Second, []agent.Option{agent.Within(r.within())}
	s.Agent.Profile = r.Agent
	return s
}

func (r Request) goal() Step {
	s := Goal("goal", "brief")
	s.Agent.Profile = r.Agent
	s.When = func(*Context) (bool, error) { return !r.ClarifyOnly && !r.NoGoal, nil }
	return s
}

func (r Request) work() Step {
	write := func(file string) func(*Context) (string, error) {
		return func(c *Context) (string, error) {
			brief, err := briefOf(c, "brief")
			return prompt(file, "brief", brief.String(), "words", cmp.Or(r.Want, "Go on.")), err
		}
	}
	coordinator, worker, judge := Coordinator(), Worker(), Judge()
	coordinator.Profile, worker.Profile, judge.Profile = r.Agent, r.Agent, r.Agent
	if worker.Isolate = r.Isolate; r.Allow {
		worker.Permissions = agent.Allow
	}
	s := Delegate(Step{
		Name: "work", Agent: coordinator, Prompt: write("work"), ResumePrompt: write("work-again"),
		When: func(*Context) (bool, error) { return !r.ClarifyOnly, nil },
	}, Team{Worker: &worker, Options: []agent.Option{agent.Within(r.within())}})
	if r.NoGoal {
		return s
	}
	return WithGoal(s, r.goal(), Judging{Rounds: r.Rounds, Judge: &judge, CanRun: r.JudgeCanRun, Within: r.within()})
}
