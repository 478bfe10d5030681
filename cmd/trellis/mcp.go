package main

import (
	"github.com/spf13/cobra"

	"github.com/trellis-flow/trellis/internal/cli/mcpserver"
)

func (a *app) newMCPCommand() *cobra.Command {
	o := mcpserver.Options{Project: &a.Project}
	cmd := &cobra.Command{
		Use:   "mcp",
		Short: "Serve tools with which your coding agent writes and operates workflows",
		Long: `Speak the Model Context Protocol on standard input and output, so that your own coding agent
can check, register, start, follow and retry workflows. It never grants a permission request.

It uses the project's server. With none, and without --read-only, it starts one that lasts as long as it does.`,
		Example: mcpCommands("  "),
		Args:    takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return mcpserver.Serve(cmd.Context(), o, a.stdin, a.stdout)
		},
	}
	cmd.Flags().BoolVar(&o.ReadOnly, "read-only", false, "leave out every tool that changes anything")
	cmd.Flags().BoolVar(&o.MayAnswer, "may-answer", false, "let the agent answer the questions that runs put to people")
	cmd.MarkFlagsMutuallyExclusive("read-only", "may-answer")
	return cmd
}

// mcpCommands returns the lines that connect each agent, in the project's directory. The name is not that of a session's
// own tool server, which Codex would otherwise leave out.
func mcpCommands(indent string) string {
	return indent + "claude mcp add operate-trellis -- trellis mcp\n" +
		indent + "codex mcp add operate-trellis -- trellis mcp\n" +
		indent + "gemini mcp add --scope user operate-trellis trellis mcp"
}
