package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/spf13/cobra"

	"github.com/trellis-flow/trellis/internal/cli/apiclient"
	"github.com/trellis-flow/trellis/internal/cli/console"
	"github.com/trellis-flow/trellis/internal/cli/follow"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/view"
)

// backlog is how much of a run's past is shown on attaching.
const backlog = 200

func bindQuiet(cmd *cobra.Command, quiet *bool) {
	cmd.Flags().BoolVarP(quiet, "quiet", "q", false, "show questions only: no progress, work log or transcripts")
}

func (a *app) newAttachCommand() *cobra.Command {
	var (
		hosting hostFlags
		quiet   bool
	)
	cmd := &cobra.Command{
		Use:   "attach RUN",
		Short: "Follow a run to its end",
		Long: `Follow a run as "trellis run" does. If this data directory has no server, one is
started for as long as it takes, with the target from which the workflow was last run.`,
		Example:           "  trellis attach 4f2a",
		Args:              takes("RUN"),
		ValidArgsFunction: a.complete(runIDs),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.attach(cmd.Context(), hosting, quiet, args, func(context.Context, *apiclient.Client, []string) error { return nil })
		},
	}
	hosting.bind(cmd)
	bindQuiet(cmd, &quiet)
	return cmd
}

// attach does first to the run that args[0] names, and then follows it.
func (a *app) attach(ctx context.Context, flags hostFlags, quiet bool, args []string, first action) error {
	set, err := a.settings(nil)
	if err != nil {
		return err
	}
	// A data directory that was never used has no run to start a server for.
	if _, err := os.Stat(set.Data); errors.Is(err, fs.ErrNotExist) {
		if _, err := a.locate(ctx); err != nil {
			return err
		}
	}
	h, err := a.openHost(ctx, flags, a.registerProject)
	if err != nil {
		return err
	}
	defer h.close()
	if args[0], err = h.Resolve(ctx, args[0]); err != nil {
		return err
	}
	run, err := h.Run(ctx, args[0])
	if err != nil {
		return err
	}
	if err := h.recall(ctx, run.Workflow); err != nil {
		return err
	}
	if err := h.remember(ctx, run.Workflow); err != nil {
		return err
	}
	if err := first(ctx, h.Client, args); err != nil {
		return err
	}
	return h.follow(ctx, run, quiet)
}

// follow watches a run, prints its output and sums it up. The error is nil if it completed.
func (h *host) follow(ctx context.Context, run view.Run, quiet bool) error {
	run, err := h.watch(ctx, run, quiet)
	if err != nil {
		return err
	}
	if run.Status == machine.Completed {
		if err := h.app.printJSON(run.Output, "  "); err != nil {
			return err
		}
	}
	return h.conclude(ctx, run)
}

// watch shows a run and asks its questions, and returns it once it has ended.
func (h *host) watch(ctx context.Context, run view.Run, quiet bool) (view.Run, error) {
	a := h.app
	a.console.Print(console.Bold.Of("%s", run.Workflow), console.Faint.Of(" · run %s", run.ID))
	printer, past := &follow.Printer{Console: a.console}, true
	ended, err := follow.Run(ctx, follow.Options{
		Client: h.Client, Console: a.console, Run: run.ID, Command: a.command(),
		Progress: !quiet, Transcripts: !quiet, Ask: true, Flush: printer.Flush,
		Reconnect: func(ctx context.Context) (*apiclient.Client, error) {
			c, err := h.reconnect(ctx)
			if err == nil {
				err = h.recall(ctx, run.Workflow)
			}
			return c, err
		},
		Items: func(items []follow.Item) {
			if quiet {
				return
			}
			if past && len(items) > backlog {
				a.console.Print(console.Faint.Of("  … for all that came before: %s logs %s", a.command(), run.ID))
				items = items[len(items)-backlog:]
			}
			past = false
			printer.Print(items)
		},
	})
	again := fmt.Sprintf("%s attach %s%s", a.command(), run.ID, h.flags.spelled())
	switch {
	case err == nil:
		return ended, nil
	case ctx.Err() != nil && h.own != nil:
		return run, exitf(exitInterrupted, "interrupted. The run is saved, and goes on with:\n  %s", again)
	case ctx.Err() != nil:
		return run, exitf(exitInterrupted, "interrupted. The run goes on; follow it again with:\n  %s", again)
	case view.CodeOf(err) == view.CodeNotFound:
		return run, err
	}
	return run, fmt.Errorf("%w\nThe run is still alive; follow it again with:\n  %s", err, again)
}

// conclude prints the cost of a run that has ended and the path of its manifest. The error is nil if it completed.
func (h *host) conclude(ctx context.Context, run view.Run) error {
	a, path := h.app, manifestNote(h.settings.Data, run.ID)
	manifest, err := h.Manifest(ctx, run.ID)
	if err == nil {
		err = writeNote(path, manifest)
	}
	cost := follow.Dollars(run.CostUSD)
	if err != nil {
		path = "not written: " + err.Error()
	}
	if run.CostUSD == nil {
		cost = "not reported"
		if err == nil && len(manifest.Sessions) == 0 {
			cost = "none (no agent sessions)"
		}
	}
	style := console.Red
	if run.Status == machine.Completed {
		style = console.Green
	}
	a.console.Print(style.Of("%s", run.Status), console.Faint.Of(" after %s · cost %s\nmanifest %s", span(run.Created, run.Ended), cost, path))

	switch {
	case run.Status == machine.Completed:
		return nil
	case run.Error == nil:
		return exitf(exitFailed, "run %s was %s", run.ID, run.Status)
	case run.Error.TaskID == "":
		return exitf(exitFailed, "run %s failed: %s", run.ID, run.Error.Message)
	}
	return exitf(exitFailed, "run %s failed: %s\nOnce the cause is fixed, go on from there with:\n  %s retry %s --attach%s",
		run.ID, run.Error.Message, a.command(), run.ID, h.flags.spelled())
}
