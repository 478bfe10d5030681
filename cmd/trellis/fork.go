package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/trellis-flow/trellis/internal/cli/apiclient"
	"github.com/trellis-flow/trellis/internal/cli/console"
	"github.com/trellis-flow/trellis/internal/view"
	"github.com/trellis-flow/trellis/internal/wire"
)

func (a *app) newForkCommand() *cobra.Command {
	var (
		request view.Fork
		payload string
	)
	cmd := &cobra.Command{
		Use: "fork RUN TASK", Short: "Start a new run from one of a run's tasks, with the files of that moment",
		Long: `Start a new run from the beginning of a task, on the code that is registered now, and print
its id. It works in a git worktree of its own, with the files as they were then. What had
finished before the task is not run or paid for again, and the original is left as it is.`,
		Example: `  trellis fork 4f2a t3 --say "Keep the old API." --attach
  trellis fork 4f2a t3 --payload '{"file": "b.go"}'`,
		Args: takes("RUN", "TASK"), ValidArgsFunction: a.complete(runIDs, taskIDs),
	}
	flags := cmd.Flags()
	flags.StringVar(&payload, "payload", "", "`JSON`, @FILE or - to give the task in place of its own")
	flags.StringVar(&request.Say, "say", "", "`TEXT` to add to the task's first prompt")
	flags.StringVar(&request.ID, "id", "", "the new run's `ID`; if that run exists, no new one starts")
	flags.BoolVar(&request.InPlace, "in-place", false, "work in the original's workspace, on the files as they are now")

	fork := func(ctx context.Context, c *apiclient.Client, args []string) (run view.Run, err error) {
		if flags.Changed("payload") {
			if request.Payload, err = a.readInput(ctx, []string{payload}); err != nil {
				return run, err
			} else if len(request.Payload) == 0 {
				return run, misuse(cmd, errors.New("--payload is empty; leave it out to keep the task's own"))
			}
		}
		run, created, err := c.ForkOrGet(ctx, args[0], args[1], request)
		if err == nil && created {
			a.Console.Print(console.Faint.Of("Run %s goes on from task %s in %s", run.ID, args[1], run.Workspace))
		} else if err == nil {
			a.Console.Print(console.Yellow.Of("Run %s exists already, so no new one starts.", run.ID))
		}
		return run, err
	}
	cmd.RunE = a.onRun(func(ctx context.Context, c *apiclient.Client, args []string) error {
		run, err := fork(ctx, c, args)
		if err != nil {
			return err
		}
		log, _ := c.Log(ctx, run.ID, view.Page{Limit: 5}) // the fork stands without it
		for _, e := range log.Entries {
			if e.Task == "" && e.Source == wire.FromEngine {
				a.Console.Print(console.Faint.Of("%s", e.Text))
			}
		}
		return a.result(run, run.ID+"\n")
	})
	return a.withAttach(a.withJSON(cmd), func(ctx context.Context, c *apiclient.Client, args []string) (err error) {
		run, err := fork(ctx, c, args)
		args[0] = run.ID
		return err
	})
}

// describeForks links a run to its original and to its forks, each after an empty line.
func describeForks(ctx context.Context, c *apiclient.Client, run view.Run) (text string, _ error) {
	if from := run.ForkedFrom; from != nil {
		text = fmt.Sprintf("\nForked from task %s of run %s.\n", from.TaskID, from.RunID)
	}
	forks, err := c.Runs(ctx, view.RunQuery{ForkedFrom: run.ID})
	t := table{{"FORK", "FROM", "STATUS", "BRANCH"}}
	for _, f := range forks.Runs {
		if f.ForkedFrom != nil { // the first release ignores the filter
			t.add(f.ID, f.ForkedFrom.TaskID, status(f), f.Branch)
		}
	}
	if len(t) > 1 {
		text += "\n" + t.String()
	}
	return text, err
}
