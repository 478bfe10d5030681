package main

import (
	"github.com/spf13/cobra"

	"github.com/trellis-flow/trellis/internal/session/fakeagent"
)

func (a *app) newFakeAgentCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "fake-agent SCRIPT",
		Short: "Run an agent that follows a script and calls no model",
		Long: `Speak the Agent Client Protocol on standard input and output, and reply as a TOML
script says. Name it as an agent's command to try a workflow for free.
docs/scripted-agent.md has the format.`,
		Example: `  # trellis.toml
  [agents.scripted]
  command = ["trellis", "fake-agent", "/path/to/agent.toml"]

  # agent.toml
  [[reply]]
  match = "Summarise"
  say = "All is well."`,
		Args: takes("SCRIPT"),
		RunE: func(cmd *cobra.Command, args []string) error {
			return fakeagent.Serve(cmd.Context(), args[0], a.stdin, a.stdout)
		},
	}
}
