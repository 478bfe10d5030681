package nightly

import (
	"context"
	"fmt"
	"os/exec"
	"syscall"
	"time"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/graph/agent"
)

// Mend does a job in one repository, and leaves the change on a branch. It can also be run by itself.
var Mend = graph.New("mend",
	graph.Node(inspect, graph.Start(), graph.Retries(0), graph.Timeout(30*time.Minute), graph.Description("Check that nothing is broken already")),
	graph.Node(work, graph.Retries(1), graph.Description("Have an agent do the job, and check its work")),
)

// Job is the input of both workflows.
type Job struct {
	Goal  string `json:"goal" jsonschema:"What the agent is to do"`
	Check string `json:"check" jsonschema:"A shell command that must pass before and after"`
}

// Change is the output of [Mend].
type Change struct {
	Branch  string `json:"branch"`
	Summary string `json:"summary"`
}

var mender = agent.Spec{
	Name:         "mender",
	Instructions: "Do the job, and sum it up in one sentence. Your changes are committed for you.",
	Permissions:  agent.Allow,
	Isolate:      true,
}

func inspect(ctx context.Context, _ struct{ Work graph.Edge[Job] }, job Job) (Job, error) {
	return job, job.check(ctx, graph.Task(ctx).Workspace)
}

func work(ctx context.Context, job Job) (Change, error) {
	res, err := agent.Run(ctx, mender, fmt.Sprintf("%s\n\nThis must still pass: %s", job.Goal, job.Check))
	if err != nil {
		return Change{}, err
	}
	return Change{res.Branch, res.Text}, job.check(ctx, res.Dir)
}

func (j Job) check(ctx context.Context, dir string) error {
	cmd := exec.CommandContext(ctx, "sh", "-c", j.Check)
	// In a process group of its own, so that a cancel ends all that it has started.
	cmd.Dir, cmd.WaitDelay, cmd.SysProcAttr = dir, time.Second, &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("the check fails (%w): %s", err, out[max(0, len(out)-1000):])
	}
	return nil
}
