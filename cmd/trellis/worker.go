package main

import "github.com/spf13/cobra"

func (a *app) newWorkerCommand() *cobra.Command {
	return a.hostCommand(true, &cobra.Command{
		Use:   "worker [TARGET...]",
		Short: "Join other hosts and do the work of chosen workflows",
		Long: `Do the work of workflows for the hosts that share this Temporal namespace and blob store,
until interrupted. Work under way is then handed back to them, which does not count as a retry.

Targets are chosen as for serve. A worker has health checks and metrics but no other API: any
"trellis serve" among those hosts lists its workflows and starts their runs.`,
		Example: `  trellis worker flows/triage.go:Workflow --temporal temporal:7233 --blobs /mnt/trellis
  trellis worker --temporal temporal:7233 --blobs s3://acme/trellis --listen :7420`,
	})
}
