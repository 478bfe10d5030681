package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/trellis-flow/trellis/internal/cli/apiclient"
	"github.com/trellis-flow/trellis/internal/cli/console"
	"github.com/trellis-flow/trellis/internal/cli/exit"
	"github.com/trellis-flow/trellis/internal/cli/project"
	"github.com/trellis-flow/trellis/internal/datadir"
	"github.com/trellis-flow/trellis/internal/machine"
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
		return a.result(acted, a.describeChange(acted)+"\n")
	})
	return a.withJSON(cmd)
}

func started(acted view.Acted) string {
	switch {
	case acted.Warning != "":
		return "started task " + acted.TaskID + "; " + acted.Warning
	case acted.Retried > 1:
		return fmt.Sprintf("started %d tasks, of which the first is %s", acted.Retried, acted.TaskID)
	case acted.TaskID != "":
		return "started task " + acted.TaskID
	}
	return ""
}

func (a *app) describeChange(acted view.Acted) string {
	text := started(acted)
	if text != "" {
		text += "\n"
	}
	if acted.Ending == machine.Completed {
		return text + fmt.Sprintf("run %s is about to complete", acted.ID)
	} else if acted.Ending != "" {
		return text + fmt.Sprintf("run %s ends as %s once its work and its children have stopped and its Finally node is done; to cut that short: %s cancel %[1]s --force", acted.ID, acted.Ending, a.Command())
	}
	if acted.Error != nil {
		return text + fmt.Sprintf("run %s has failed: %s", acted.ID, acted.Error.Message)
	}
	return text + fmt.Sprintf("run %s is %s", acted.ID, status(acted.Run))
}

// attachableCommand is changeCommand for a change that lets a run continue, and so can follow it.
func (a *app) attachableCommand(cmd *cobra.Command, do change) *cobra.Command {
	return a.withAttach(a.changeCommand(cmd, do), func(ctx context.Context, c *apiclient.Client, args []string) error {
		acted, err := do(ctx, c, args)
		if text := started(acted); text != "" {
			a.Console.Print(console.Faint.Of("%s", text))
		}
		return err
	})
}

// withAttach gives cmd the flag --attach, with which it calls first in place of its own work, and then follows the run.
func (a *app) withAttach(cmd *cobra.Command, first action) *cobra.Command {
	var (
		attach  bool
		hosting project.HostFlags
	)
	plain := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if attach {
			return a.attach(cmd.Context(), hosting, false, args, first)
		}
		err := plain(cmd, args)
		if errors.Is(err, datadir.ErrNoServer) {
			return exit.Errorf(exit.NoServer, "%w\nWith --attach, this command starts one until the run has ended.", err)
		}
		return err
	}
	cmd.Flags().BoolVarP(&attach, "attach", "a", false, "then follow the run, starting a server if there is none")
	bindHost(cmd, &hosting)
	return cmd
}

// wholeRun is takes("RUN", "[TASK]") for a command with a flag that applies only to a whole run.
func wholeRun(flag string, set *bool) cobra.PositionalArgs {
	return cobra.MatchAll(takes("RUN", "[TASK]"), func(_ *cobra.Command, args []string) error {
		if *set && len(args) == 2 {
			return fmt.Errorf("--%s applies to a whole run; leave out either it or the task %s", flag, args[1])
		}
		return nil
	})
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
	var force bool
	cmd := a.attachableCommand(&cobra.Command{
		Use: "cancel RUN [TASK]", Short: "Cancel a run, or one of its tasks",
		Long: `Cancel a run with its children, or one of its tasks. A run that has a Finally node goes on
running until that is done, and a second cancel leaves it alone. Only --force cuts it short.`,
		Example: "  trellis cancel 4f2a\n  trellis cancel 4f2a --force\n  trellis cancel 4f2a t3",
		Args:    wholeRun("force", &force), ValidArgsFunction: a.complete(runIDs, taskIDs),
	}, func(ctx context.Context, c *apiclient.Client, args []string) (view.Acted, error) {
		if force {
			return c.CancelByForce(ctx, args[0])
		}
		if len(args) == 2 {
			return c.CancelTask(ctx, args[0], args[1])
		}
		return c.Cancel(ctx, args[0])
	})
	cmd.Flags().BoolVarP(&force, "force", "f", false, "skip the Finally node, or cut it short, in the run and its children")
	return cmd
}

func (a *app) newRetryCommand() *cobra.Command {
	var (
		acceptLoss, tolerated bool
		say, session          string
		words                 *string
	)
	cmd := a.attachableCommand(&cobra.Command{
		Use: "retry RUN [TASK]", Short: "Try a run's failed tasks again",
		Long: `Retry a failed (dead_letter) or cancelled task, on the code that is registered now. With no
TASK, it retries all that keep the run from completing. Finished tasks do not run again,
unless a branch reaches a join that has run: the join and all after it then run again.
A task that called a child run reopens that child where it stopped.

A task that its body's error or a cancel ended asks its questions and pays for its sessions
anew, but for those in graph.Once. One that died of an agent's set-up goes on from that call.
A task that is blocked, or waits for a usage limit, just tries again at once.

With --say, a task goes back only to its last agent call, whose session goes on with those words.`,
		Example: "  trellis retry 4f2a --attach\n  trellis retry 4f2a --tolerated\n  trellis retry 4f2a t3 --say \"The test needs a database\"",
		PreRunE: func(cmd *cobra.Command, args []string) error {
			switch flags := cmd.Flags(); {
			case flags.Changed("session") && !flags.Changed("say"):
				return misuse(cmd, errors.New("--session picks the one that gets the words of --say; give both, or neither"))
			case !flags.Changed("say"):
				return nil
			case len(args) == 1:
				return misuse(cmd, errors.New("--say needs a TASK"))
			}
			text, err := a.readPrompt(cmd.Context(), say)
			words = &text
			return err
		},
		Args: wholeRun("tolerated", &tolerated), ValidArgsFunction: a.complete(runIDs, taskIDs),
	}, func(ctx context.Context, c *apiclient.Client, args []string) (view.Acted, error) {
		switch {
		case len(args) == 1:
			return c.Retry(ctx, args[0], view.RetryRun{Tolerated: tolerated, AcceptLoss: acceptLoss})
		case acceptLoss || words != nil:
			return c.RetryTaskWith(ctx, args[0], args[1], view.Retry{AcceptLoss: acceptLoss, Say: words, Session: session})
		}
		return c.RetryTask(ctx, args[0], args[1])
	})
	cmd.Flags().BoolVar(&acceptLoss, "accept-loss", false, "go on without the stored fields that the code's types no longer have")
	cmd.Flags().StringVar(&say, "say", "", "go on with the last agent session, and tell it `TEXT` (or @FILE, or -)")
	cmd.Flags().StringVar(&session, "session", "", sessionFlag)
	cmd.Flags().BoolVar(&tolerated, "tolerated", false, "also retry the failed tasks without which a join has gone on")
	return cmd
}

func (a *app) newRerunCommand() *cobra.Command {
	return a.attachableCommand(&cobra.Command{
		Use: "rerun RUN NODE", Short: "Run a node again with its last payload, and continue from there",
		Long:    "Run a node again with its last payload, and continue from there. If that reaches a join\nthat has run, the join and all after it run again.\n\nThe files stay as they are. To go back to them as they were, use \"trellis fork\".",
		Example: "  trellis rerun 4f2a report --attach",
		Args:    takes("RUN", "NODE"), ValidArgsFunction: a.complete(runIDs, nodeNames),
	}, func(ctx context.Context, c *apiclient.Client, args []string) (view.Acted, error) {
		acted, err := c.Rerun(ctx, args[0], args[1])
		if err != nil {
			return acted, err
		}
		// The new task's parent is the one that it repeats.
		if t, err := c.Task(ctx, args[0], acted.TaskID); err == nil && t.ParentID != "" {
			a.Console.Print(console.Faint.Of("The files stay as they are. For a run from those of that moment: %s fork %s %s", a.Command(), args[0], t.ParentID))
		}
		return acted, nil
	})
}

func (a *app) newMoveCommand() *cobra.Command {
	var acceptLoss bool
	cmd := a.attachableCommand(&cobra.Command{
		Use: "move RUN TASK NODE", Short: "Send a task's payload to another node",
		Long:    "Send a task's payload to another node. If that reaches a join that has run, the join and\nall after it run again.",
		Example: "  trellis move 4f2a t3 drop",
		Args:    takes("RUN", "TASK", "NODE"), ValidArgsFunction: a.complete(runIDs, taskIDs, nodeNames),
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
