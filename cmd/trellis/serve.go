package main

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/trellis-flow/trellis"
	"github.com/trellis-flow/trellis/internal/cli/project"
	"github.com/trellis-flow/trellis/internal/logging"
	"github.com/trellis-flow/trellis/internal/settings"
)

func (a *app) newServeCommand() *cobra.Command {
	return a.hostCommand(false, &cobra.Command{
		Use:   "serve [TARGET...]",
		Short: "Serve workflows, the API and Temporal",
		Long: `Serve workflows and the REST API until interrupted. Runs continue when it is next started.

With no targets, it loads the [workflows.NAME] tables of trellis.toml and every exported
workflow under ./flows. Unless a Temporal server is named, it runs one of its own on a
database in the data directory. A workflow that another calls is loaded at the first
call, from beside the caller's target, from trellis.toml or from ./flows.`,
		Example: `  trellis serve --watch
  trellis serve flows/triage.go:Workflow --agent claude
  trellis serve --temporal 127.0.0.1:7233 --listen 127.0.0.1:8080`,
	})
}

// hostCommand makes cmd a command that hosts its targets until it is interrupted.
func (a *app) hostCommand(worker bool, cmd *cobra.Command) *cobra.Command {
	var (
		flags project.HostFlags
		watch bool
	)
	cmd.RunE = func(cmd *cobra.Command, targets []string) error {
		return a.serve(cmd.Context(), flags, worker, watch, targets)
	}
	bindHost(cmd, &flags)
	cmd.Flags().BoolVar(&watch, "watch", false, "reload a workflow when its files change")
	return cmd
}

func (a *app) serve(ctx context.Context, flags project.HostFlags, worker, watch bool, targets []string) error {
	set, err := a.Settings(flags.ByKey())
	if err != nil {
		return err
	}
	log, err := logging.New(a.stderr, set.LogLevel)
	if err != nil {
		return err
	}
	config := a.HostConfig(flags, log)
	config.Worker, config.Watch = worker, watch
	server, err := trellis.New(config)
	if err != nil {
		return err
	}
	defer server.Close()
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()

	for _, target := range targets {
		if _, err := server.RegisterTarget(ctx, target); err != nil {
			return err
		}
	}
	if len(targets) == 0 {
		if err = server.RegisterConfigured(); err == nil || is[*trellis.LoadError](err) {
			err = errors.Join(err, server.RegisterDiscovered(ctx))
		}
		// Under --watch, the next save may fix it.
		if watch && is[*trellis.LoadError](err) {
			log.Error().Msg(err.Error())
		} else if err != nil {
			return err
		}
	}

	served := make(chan error, 1)
	go func() { served <- server.Serve(ctx) }()
	if info, err := server.Ready(ctx); err == nil {
		// A service is given its token, and its output is a log, which must not hold that.
		if set.Token != "" && !logging.IsTerminal(a.stdout) {
			info.SignInURL = "with the link from: " + a.Command() + " open --print"
		}
		_ = a.printf("%s", banner(info, set, worker)) // A closed stdout is no reason to stop serving.
	}
	return <-served
}

func banner(info trellis.Info, set *settings.Settings, worker bool) string {
	var t table
	title, none := "Trellis is serving at ", "none yet; add one with: trellis workflows add TARGET"
	if worker {
		title, none = "A Trellis worker is running; its health checks and metrics are at ", "none"
	} else {
		t.add("  Sign in", info.SignInURL)
	}
	t.add("  Temporal", info.Temporal+", namespace "+info.Namespace)
	if info.TemporalUI != "" {
		t.add("  Temporal UI", info.TemporalUI)
	}
	t.add("  Data", set.Data)
	if filepath.Dir(set.Blobs) != set.Data {
		t.add("  Blobs", set.Blobs)
	}
	t.add("  Workflows", cmp.Or(strings.Join(info.Workflows, ", "), none))
	return title + info.URL + "\n" + t.String()
}
