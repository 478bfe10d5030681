package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/trellis-flow/trellis/internal/cli/apiclient"
	"github.com/trellis-flow/trellis/internal/cli/project"
)

// action is the work of a command that needs a running server.
type action func(ctx context.Context, c *apiclient.Client, args []string) error

func (a *app) online(do action) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		c, err := a.Connect(cmd.Context())
		if err != nil {
			return err
		}
		return do(cmd.Context(), c, args)
	}
}

// onRun is online for a command whose first argument is a run: do gets its whole id there.
func (a *app) onRun(do action) func(*cobra.Command, []string) error {
	return a.online(func(ctx context.Context, c *apiclient.Client, args []string) (err error) {
		if args[0], err = c.Resolve(ctx, args[0]); err != nil {
			return err
		}
		return do(ctx, c, args)
	})
}

// bindHost adds the flags of a command that may start a host.
func bindHost(cmd *cobra.Command, h *project.HostFlags) {
	flags := cmd.Flags()
	flags.StringVar(&h.Listen, "listen", "", "`ADDR` for the API (serve: 127.0.0.1:7420; otherwise a free port)")
	bindTemporal(cmd, h)
	flags.StringVar(&h.Blobs, "blobs", "", "`STORE` that all hosts share: a directory or s3://BUCKET/PREFIX")
	flags.StringVar(&h.Agent, "agent", "", "`PROFILE` for agents that name none")
	flags.StringVar(&h.LogLevel, "log-level", "", "`LEVEL`: debug, info, warn or error")
}

func bindTemporal(cmd *cobra.Command, h *project.HostFlags) {
	cmd.Flags().StringVar(&h.Temporal, "temporal", "", "`ADDR` of a Temporal server to use instead of starting one")
	cmd.Flags().StringVar(&h.Namespace, "namespace", "", "Temporal's namespace `NAME`")
}
