package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/trellis-flow/trellis/internal/cli/apiclient"
	"github.com/trellis-flow/trellis/internal/cli/console"
	"github.com/trellis-flow/trellis/internal/cli/follow"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/view"
	"github.com/trellis-flow/trellis/internal/wire"
)

func (a *app) newSignalCommand() *cobra.Command {
	var signal view.Signal
	cmd := &cobra.Command{
		Use:   "signal RUN KEY [JSON|@FILE|-]",
		Short: "Send a signal to a run",
		Long: `Send a signal to the task that awaits KEY with graph.Await. If none does yet, the run keeps
it for the first that will. It goes to that run only: for a child's task, name the child.`,
		Example: `  trellis signal 4f2a deployed
  trellis signal 4f2a ci '{"passed": true}' --id build-812
  trellis signal 4f2a review @verdict.json --attach`,
		Args: takes("RUN", "KEY", "[JSON]"), ValidArgsFunction: a.complete(runIDs, awaitedKeys),
		PreRunE: func(cmd *cobra.Command, args []string) (err error) {
			signal.Key = args[1]
			switch err := wire.CheckKey(signal.Key); {
			case !utf8.ValidString(signal.ID): // JSON would change it
				return misuse(cmd, fmt.Errorf("the id %q is not UTF-8", signal.ID))
			case err != nil:
				return misuse(cmd, err)
			case cmd.Flags().Changed("id") && signal.ID == "":
				return misuse(cmd, errors.New("the id after --id is empty"))
			}
			signal.Value, err = a.readJSON(cmd.Context(), "value", args[2:])
			return err
		},
		RunE: a.onRun(func(ctx context.Context, c *apiclient.Client, args []string) error {
			sent, err := c.Signal(ctx, args[0], signal)
			if err != nil {
				return err
			}
			if !a.json && sent.TaskID == "" && !sent.Duplicate {
				defer a.noteOtherWaits(ctx, c, sent.RunID)
			}
			return a.result(sent, describeSignal(sent, signal.ID)+"\n")
		}),
	}
	cmd.Flags().StringVar(&signal.ID, "id", "", "an `ID` that makes this safe to repeat: a second signal with it is dropped")
	return a.withAttach(a.withJSON(cmd), func(ctx context.Context, c *apiclient.Client, args []string) error {
		sent, err := c.Signal(ctx, args[0], signal)
		if err == nil {
			a.Console.Print(console.Faint.Of("%s", describeSignal(sent, signal.ID)))
		}
		return err
	})
}

func describeSignal(sent view.Signalled, id string) string {
	switch {
	case sent.Duplicate:
		return fmt.Sprintf("dropped as a duplicate: run %s has had a signal with the id %q", sent.RunID, id)
	case sent.TaskID != "":
		return fmt.Sprintf("task %s of run %s got the signal %q; if its value does not fit, the run's log says so", sent.TaskID, sent.RunID, sent.Key)
	}
	return fmt.Sprintf("run %s keeps the signal %q until a task awaits it", sent.RunID, sent.Key)
}

// noteOtherWaits helps with a signal that no task took, whose key or run may be the wrong one.
func (a *app) noteOtherWaits(ctx context.Context, c *apiclient.Client, run string) {
	tasks, _ := c.AllTasks(ctx, run, machine.TaskWaiting, shownTasks) // the signal is stored all the same
	if text := a.describeAwaits(run, tasks); text != "" {
		a.Console.Print(console.Yellow.Of("%s", strings.TrimSpace(text)))
	}
	if slices.ContainsFunc(tasks, func(t view.Task) bool { return t.Calls != "" }) {
		a.Console.Print(console.Yellow.Of("A signal does not reach the run's children. For their ids: %s ls --parent %s", a.Command(), run))
	}
}

// describeAwaits has a line for each task that awaits a signal, with the command that sends it.
func (a *app) describeAwaits(run string, tasks []view.Task) (text string) {
	for _, t := range tasks {
		if t.Awaits != "" {
			text += fmt.Sprintf("%s %s awaits a signal: %s\n", t.Node, t.ID, follow.SignalCommand(a.Command(), run, t.Awaits))
		}
	}
	return text
}
