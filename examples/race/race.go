// Package race has three agents try one task, each in a worktree of its own. The first
// whose work passes the check wins: that work is merged, and the others are stopped.
package race

import (
	"context"
	"fmt"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/graph/agent"
)

// Workflow is the race. It fails if nobody's work passes.
var Workflow = graph.New("race",
	graph.Node(begin, graph.Start(), graph.Quick(), graph.Description("Start a branch for each approach")),
	graph.Node(try, graph.Description("Have an agent try the task")),
	graph.Node(check, graph.Retries(0), graph.Timeout(30*time.Minute), graph.Description("Check its work")),
	graph.Node(merge, graph.Join(), graph.First(1), graph.Description("Merge the first that passes")),
)

// Task is the run's input.
type Task struct {
	Goal  string `json:"goal" jsonschema:"What the agents are to do"`
	Check string `json:"check" jsonschema:"A shell command that passes once it is done"`
}

// entry is one agent's try.
type entry struct {
	Task
	Approach string
	Work     agent.Result
}

// Winner is the run's output.
type Winner struct {
	Approach string `json:"approach"`
	Commit   string `json:"commit"`
}

var approaches = []string{"Make the smallest change", "Write a failing test first", "Rewrite the part at fault"}

var racer = agent.Spec{Name: "racer", Instructions: "Your changes are committed for you.", Permissions: agent.Allow, Isolate: true}

func begin(_ context.Context, to struct{ Try graph.Edge[entry] }, task Task) (graph.Fanout, error) {
	var branches graph.Fanout
	for _, approach := range approaches {
		branches = append(branches, to.Try(entry{Task: task, Approach: approach}))
	}
	return branches, nil
}

func try(ctx context.Context, _ struct{ Check graph.Edge[entry] }, e entry) (entry, error) {
	res, err := agent.Run(ctx, racer, fmt.Sprintf("%s\n\n%s. This must pass: %s", e.Goal, e.Approach, e.Check), agent.Label(e.Approach))
	e.Work = res
	return e, err
}

// check fails its branch, which does not fail the run while another can still win.
func check(ctx context.Context, _ struct{ Merge graph.Edge[entry] }, e entry) (entry, error) {
	cmd := exec.CommandContext(ctx, "sh", "-c", e.Check)
	// In a process group of its own, so that losing the race ends all that it has started.
	cmd.Dir, cmd.WaitDelay, cmd.SysProcAttr = e.Work.Dir, time.Second, &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	if out, err := cmd.CombinedOutput(); err != nil {
		return e, fmt.Errorf("the check fails on %s (%w): %s", e.Work.Branch, err, out[max(0, len(out)-1000):])
	}
	return e, nil
}

func merge(ctx context.Context, first []graph.Arrival[entry]) (Winner, error) {
	e := first[0].Value
	merged, err := agent.Merge(ctx, "", e.Work.Branch)
	if len(merged.Conflicts) > 0 {
		err = graph.NonRetryable(fmt.Errorf("%s has won, but conflicts in %s", e.Work.Branch, strings.Join(merged.Conflicts, ", ")))
	} else if err == nil {
		err = agent.Discard(ctx, e.Work) // with whatever the check has left in it
	}
	return Winner{e.Approach, merged.Commit}, err
}
