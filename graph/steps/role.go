package steps

import "github.com/trellis-flow/trellis/graph/agent"

func role(name string, permissions agent.Permissions) agent.Spec {
	return agent.Spec{Name: name, Instructions: prompt("role-" + name), Permissions: permissions}
}

// Coordinator reads and hands out work, but changes nothing itself. It is the agent of a step for [Delegate].
// Like the other roles, it names no profile, and is a plain Spec that you may change.
func Coordinator() agent.Spec { return role("coordinator", agent.ReadOnly) }

// Worker does one assignment with all of its tools, puts long output in the workbench and reports in a few lines.
func Worker() agent.Spec { return role("worker", agent.Ask) }

// Clarifier reads, and asks a person what it cannot find out. It is the agent of [Clarify].
func Clarifier() agent.Spec {
	spec := role("clarifier", agent.ReadOnly)
	spec.CanAsk = true
	return spec
}

// Judge reads, and holds work that it had no part in against a checklist. It is the agent of [Goal] and the judge of [WithGoal].
func Judge() agent.Spec { return role("judge", agent.ReadOnly) }

// Oracle reads, and answers a question about a run from outside it. It is the agent of `trellis once --about RUN`.
func Oracle() agent.Spec { return role("oracle", agent.ReadOnly) }
