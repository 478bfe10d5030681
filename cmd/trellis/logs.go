package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/trellis-flow/trellis/internal/cli/apiclient"
	"github.com/trellis-flow/trellis/internal/cli/console"
	"github.com/trellis-flow/trellis/internal/cli/follow"
	"github.com/trellis-flow/trellis/internal/cli/project"
)

func (a *app) newLogsCommand() *cobra.Command {
	var keepFollowing, full, noAgents bool
	cmd := &cobra.Command{
		Use:   "logs RUN [TASK]",
		Short: "Print a run's work log and its agents' transcripts",
		Long:  "Print a run's work log and its agents' transcripts, in order of time. With --json, each line is an object.",
		Example: `  trellis logs -f 4f2a
  trellis logs 4f2a t3 --full`,
		Args: takes("RUN", "[TASK]"), ValidArgsFunction: a.complete(runIDs, taskIDs),
		RunE: a.onRun(func(ctx context.Context, c *apiclient.Client, args []string) error {
			printer := &follow.Printer{Console: console.New(nil, a.stdout), Times: true, Full: full}
			o := follow.Options{
				Client: c, Console: a.Console, Run: args[0], Transcripts: !noAgents, Once: !keepFollowing, Items: printer.Print, Flush: printer.Flush,
				Reconnect: func(ctx context.Context) (*apiclient.Client, error) { return a.Reconnect(ctx, project.ServerTimeout) },
			}
			if len(args) == 2 {
				o.Task = args[1]
				if _, err := c.Task(ctx, o.Run, o.Task); err != nil {
					return err
				}
			}
			var unwritten error
			if a.json {
				o.Items = func(items []follow.Item) {
					for i := 0; i < len(items) && unwritten == nil; i++ {
						unwritten = a.printJSON(items[i], "")
					}
				}
			}
			if _, err := follow.Run(ctx, o); err != nil {
				return err
			}
			return unwritten
		}),
	}
	flags := cmd.Flags()
	flags.BoolVarP(&keepFollowing, "follow", "f", false, "keep printing until the run has ended")
	flags.BoolVar(&full, "full", false, "also print thoughts, and prompts and tool calls in full")
	flags.BoolVar(&noAgents, "no-agents", false, "print the work log only")
	return a.withJSON(cmd)
}
