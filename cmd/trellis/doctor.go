package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/trellis-flow/trellis/internal/cli/doctor"
	"github.com/trellis-flow/trellis/internal/cli/project"
)

func (a *app) newDoctorCommand() *cobra.Command {
	var agents []string
	var host project.HostFlags
	cmd := &cobra.Command{
		Use: "doctor", Short: "Check that this machine can run workflows and agents",
		Long: `Check Go, git, Temporal, the data directory, and each agent that the settings name. An agent is
started in the current directory and opens a session, but gets no prompt, so nothing is spent. A key
that the provider would refuse is therefore not noticed. Run it as the host's user, with its environment.`,
		Example: "  trellis doctor\n  trellis doctor --agent codex", Args: takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			set, err := a.Settings(host.ByKey())
			if err != nil {
				return err
			}
			findings, failed := doctor.Examine(cmd.Context(), set, agents), 0
			var t table
			for _, f := range findings {
				if f.Status == doctor.Failed {
					failed++
				}
				t.add(f.Status, f.Check, f.Detail)
			}
			if err := a.result(map[string]any{"checks": findings}, t.String()); err != nil || failed == 0 {
				return err
			}
			return fmt.Errorf("%d of %d checks failed", failed, len(findings))
		},
	}
	cmd.Flags().StringSliceVar(&agents, "agent", nil, "check this `PROFILE` in place of those in the settings")
	bindTemporal(cmd, &host)
	return a.withJSON(cmd)
}
