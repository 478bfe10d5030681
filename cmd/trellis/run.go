package main

import (
	"github.com/spf13/cobra"

	"github.com/trellis-flow/trellis/internal/cli/project"
)

func (a *app) newRunCommand() *cobra.Command {
	var (
		submission submitFlags
		hosting    project.HostFlags
		quiet      bool
	)
	cmd := &cobra.Command{
		Use:   "run TARGET|NAME [JSON|@FILE|-]",
		Short: "Run a workflow and follow it to its end",
		Long: `Run a workflow, show its progress, ask its questions and print its output as JSON.

It uses this data directory's server, where a TARGET is added or reloaded, or else
starts one until the run ends. Lines piped to standard input answer questions.
Ctrl-C does not cancel the run, so its Finally node waits until the run ends.

A workflow that it calls is built at the first call, from beside TARGET, from
trellis.toml or from ./flows. The children's questions are asked here too.`,
		Example: `  trellis run flows/triage.go:Workflow '{"files": ["a.go"]}'
  trellis run triage @ticket.json -w ~/src/app --agent claude --budget 5
  echo yes | trellis run ./examples/audit:Workflow > result.json`,
		Args:              takes("TARGET or NAME", "[JSON]"),
		ValidArgsFunction: a.complete(workflowNames),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			s, err := submission.read(a, cmd, args[1:])
			if err != nil {
				return err
			}
			h, name, err := a.HostFor(ctx, hosting, args[0])
			if err != nil {
				return err
			}
			defer h.Close()
			run, err := h.Start(ctx, name, s)
			if err != nil {
				return err
			}
			return a.follow(ctx, h, run, quiet, a.printOutput)
		},
	}
	submission.bind(cmd)
	bindHost(cmd, &hosting)
	bindQuiet(cmd, &quiet)
	return cmd
}
