package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/trellis-flow/trellis/internal/cli/apiclient"
	"github.com/trellis-flow/trellis/internal/cli/project"
	"github.com/trellis-flow/trellis/internal/view"
)

// change acts on the run whose id is args[0].
type change func(ctx context.Context, c *apiclient.Client, args []string) (view.Acted, error)

// changeCommand makes cmd call do and print the run's new state.
func (a *app) changeCommand(cmd *cobra.Command, do change) *cobra.Command {
	cmd.RunE = a.onRun(func(ctx context.Context, c *apiclient.Client, args []string) error {
		acted, err := do(ctx, c, args)
		if err != nil {
			return err
		}
		return a.result(acted, describeChange(acted)+"\n")
	})
	return a.withJSON(cmd)
}

func describeChange(acted view.Acted) (text string) {
	if acted.TaskID != "" {
		text = "started task " + acted.TaskID + "\n"
	}
	if acted.Error != nil {
		return text + fmt.Sprintf("run %s has failed: %s", acted.ID, acted.Error.Message)
	}
	return text + fmt.Sprintf("run %s is %s", acted.ID, status(acted.Run))
}

// attachableCommand is changeCommand for a change that lets a run continue, and so can follow it.
func (a *app) attachableCommand(cmd *cobra.Command, do change) *cobra.Command {
	var (
		attach  bool
		hosting project.HostFlags
	)
	plain := a.changeCommand(cmd, do).RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if !attach {
			return plain(cmd, args)
		}
		return a.attach(cmd.Context(), hosting, false, args, func(ctx context.Context, c *apiclient.Client, args []string) error {
			_, err := do(ctx, c, args)
			return err
		})
	}
	cmd.Flags().BoolVarP(&attach, "attach", "a", false, "then follow the run, starting a server if there is none")
	bindHost(cmd, &hosting)
	return cmd
}

func (a *app) newPauseCommand() *cobra.Command {
	return a.changeCommand(&cobra.Command{
		Use: "pause RUN", Short: "Pause a run: work under way finishes, and no more starts", Example: "  trellis pause 4f2a",
		Args: takes("RUN"), ValidArgsFunction: a.complete(runIDs),
	}, func(ctx context.Context, c *apiclient.Client, args []string) (view.Acted, error) {
		return c.Pause(ctx, args[0])
	})
}

func (a *app) newResumeCommand() *cobra.Command {
	return a.attachableCommand(&cobra.Command{
		Use: "resume RUN", Short: "Resume a paused run", Example: "  trellis resume 4f2a --attach",
		Args: takes("RUN"), ValidArgsFunction: a.complete(runIDs),
	}, func(ctx context.Context, c *apiclient.Client, args []string) (view.Acted, error) {
		return c.Resume(ctx, args[0])
	})
}

func (a *app) newCancelCommand() *cobra.Command {
	return a.changeCommand(&cobra.Command{
		Use: "cancel RUN [TASK]", Short: "Cancel a run, or one of its tasks", Example: "  trellis cancel 4f2a\n  trellis cancel 4f2a t3",
		Args: takes("RUN", "[TASK]"), ValidArgsFunction: a.complete(runIDs, taskIDs),
	}, func(ctx context.Context, c *apiclient.Client, args []string) (view.Acted, error) {
		if len(args) == 2 {
			return c.CancelTask(ctx, args[0], args[1])
		}
		return c.Cancel(ctx, args[0])
	})
}

func (a *app) newRetryCommand() *cobra.Command {
	var acceptLoss bool
	cmd := a.attachableCommand(&cobra.Command{
		Use: "retry RUN [TASK]", Short: "Try a run's failed tasks again",
		Long: `Retry a failed (dead_letter) or cancelled task, on the code that is registered now. With no
TASK, it retries all that keep the run from completing. Finished tasks do not run again.

A task that its body's error or a cancel ended asks its questions and pays for its sessions
anew, but for those in graph.Once. A blocked task just tries again at once.`,
		Example: "  trellis retry 4f2a --attach\n  trellis retry 4f2a t3",
		Args:    takes("RUN", "[TASK]"), ValidArgsFunction: a.complete(runIDs, taskIDs),
	}, func(ctx context.Context, c *apiclient.Client, args []string) (view.Acted, error) {
		switch {
		case len(args) == 1:
			return c.Retry(ctx, args[0], view.RetryRun{AcceptLoss: acceptLoss})
		case acceptLoss:
			return c.RetryTaskWithLoss(ctx, args[0], args[1])
		}
		return c.RetryTask(ctx, args[0], args[1])
	})
	cmd.Flags().BoolVar(&acceptLoss, "accept-loss", false, "go on without the stored fields that the code's types no longer have")
	return cmd
}

func (a *app) newRerunCommand() *cobra.Command {
	return a.attachableCommand(&cobra.Command{
		Use: "rerun RUN NODE", Short: "Run a node again with its last payload, and continue from there", Example: "  trellis rerun 4f2a report --attach",
		Args: takes("RUN", "NODE"), ValidArgsFunction: a.complete(runIDs, nodeNames),
	}, func(ctx context.Context, c *apiclient.Client, args []string) (view.Acted, error) {
		return c.Rerun(ctx, args[0], args[1])
	})
}

func (a *app) newMoveCommand() *cobra.Command {
	var acceptLoss bool
	cmd := a.attachableCommand(&cobra.Command{
		Use: "move RUN TASK NODE", Short: "Send a task's payload to another node", Example: "  trellis move 4f2a t3 drop",
		Args: takes("RUN", "TASK", "NODE"), ValidArgsFunction: a.complete(runIDs, taskIDs, nodeNames),
	}, func(ctx context.Context, c *apiclient.Client, args []string) (view.Acted, error) {
		if acceptLoss {
			return c.MoveTaskWithLoss(ctx, args[0], args[1], args[2])
		}
		return c.MoveTask(ctx, args[0], args[1], args[2])
	})
	cmd.Flags().BoolVar(&acceptLoss, "accept-loss", false, "drop the payload's fields that the node's type lacks")
	return cmd
}

func (a *app) newEditCommand() *cobra.Command {
	var (
		title    string
		usd      float64
		position int
	)
	cmd := &cobra.Command{
		Use: "edit RUN", Short: "Change a run's title, budget or place in its pool's queue",
		Example: "  trellis edit 4f2a --budget 20\n  trellis edit 4f2a --position 0",
		Args:    takes("RUN"), ValidArgsFunction: a.complete(runIDs),
	}
	flags := cmd.Flags()
	flags.StringVar(&title, "title", "", "the new `TEXT` to show in lists")
	flags.Float64Var(&usd, "budget", 0, "the new budget in `USD`")
	flags.IntVar(&position, "position", 0, "the new `INDEX` in the queue; 0 is the front")
	return a.attachableCommand(cmd, func(ctx context.Context, c *apiclient.Client, args []string) (acted view.Acted, err error) {
		var edit view.Edit
		if edit.BudgetUSD, err = budget(cmd, usd); err != nil {
			return acted, err
		}
		if flags.Changed("title") {
			edit.Title = &title
		}
		if flags.Changed("position") {
			if acted, err = c.Position(ctx, args[0], position); err != nil || edit == (view.Edit{}) {
				return acted, err
			}
		}
		if edit == (view.Edit{}) {
			return acted, misuse(cmd, errors.New("nothing to change; give --title, --budget or --position"))
		}
		return c.Edit(ctx, args[0], edit)
	})
}
