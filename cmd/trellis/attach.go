package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/trellis-flow/trellis/internal/cli/apiclient"
	"github.com/trellis-flow/trellis/internal/cli/console"
	"github.com/trellis-flow/trellis/internal/cli/exit"
	"github.com/trellis-flow/trellis/internal/cli/follow"
	"github.com/trellis-flow/trellis/internal/cli/project"
	"github.com/trellis-flow/trellis/internal/datadir"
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
		hosting project.HostFlags
		quiet   bool
	)
	cmd := &cobra.Command{
		Use:   "attach RUN",
		Short: "Follow a run to its end",
		Long: `Follow a run as "trellis run" does. If this data directory has no server, one is
started until the run ends, with the target from which the workflow was last run.`,
		Example:           "  trellis attach 4f2a",
		Args:              takes("RUN"),
		ValidArgsFunction: a.complete(runIDs),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.attach(cmd.Context(), hosting, quiet, args, func(context.Context, *apiclient.Client, []string) error { return nil })
		},
	}
	bindHost(cmd, &hosting)
	bindQuiet(cmd, &quiet)
	return cmd
}

// attach calls first on the run that args[0] names, and then follows the one that it names by then.
func (a *app) attach(ctx context.Context, flags project.HostFlags, quiet bool, args []string, first action) error {
	set, err := a.Settings(nil)
	if err != nil {
		return err
	}
	// A data directory that was never used has no run to start a server for.
	if _, err := os.Stat(set.Data); errors.Is(err, fs.ErrNotExist) {
		if _, err := a.Locate(ctx); err != nil {
			return err
		}
	}
	h, err := a.OpenHost(ctx, flags, a.RegisterAll)
	if err != nil {
		return err
	}
	defer h.Close()
	if args[0], err = h.Resolve(ctx, args[0]); err != nil {
		return err
	}
	run, err := h.Run(ctx, args[0])
	if err != nil {
		return err
	}
	// The host finds a child's workflow from its root's.
	root, err := h.Root(ctx, run)
	if err != nil {
		return err
	}
	if err := h.Serve(ctx, root.Workflow); err != nil {
		return err
	}
	if err := first(ctx, h.Client, args); err != nil {
		return err
	}
	run.ID = args[0]
	return a.follow(ctx, h, run, quiet, a.printOutput)
}

func (a *app) printOutput(output json.RawMessage) error { return a.printJSON(output, "  ") }

// follow watches a run, shows its output, status and cost, and saves its manifest. The error is nil if it completed.
func (a *app) follow(ctx context.Context, h *project.Host, run view.Run, quiet bool, show func(output json.RawMessage) error) error {
	run, err := a.watch(ctx, h, run, quiet)
	if err != nil {
		return err
	}
	style, cost := console.Red, ""
	if run.Status == machine.Completed {
		style = console.Green
		if err := show(run.Output); err != nil {
			return err
		}
	}
	manifest, err := h.SaveManifest(ctx, run.ID)
	if run.CostUSD != nil || len(manifest.Sessions) > 0 {
		cost = " · " + spent(run.CostUSD)
	}
	a.Console.Print(style.Of("%s", run.Status), console.Faint.Of(" after %s%s", span(run.Created, run.Ended), cost))
	if err != nil {
		a.Console.Print(console.Yellow.Of("The list of the run's agent sessions could not be saved: %v", err))
	} else if !quiet && len(manifest.Sessions) > 0 {
		a.Console.Print(console.Faint.Of("Its agent sessions are listed in %s", datadir.ManifestFile(h.Settings.Data, run.ID)))
	}
	if run.Branch != "" && run.Status == machine.Completed {
		a.Console.Print(console.Plain.Of("Its work is on the branch %s", run.Branch), console.Faint.Of(", in %s", run.Workspace))
	} else if run.Branch != "" {
		a.Console.Print(console.Plain.Of("Its files are in %s", run.Workspace), console.Faint.Of(", on the branch %s, and may not be committed", run.Branch))
	}
	if run.FinallyError != "" {
		a.Console.Print(console.Yellow.Of("Its Finally node failed: %s", oneLine(run.FinallyError)))
	}
	if hint := a.toleratedHint(run); hint != "" {
		a.Console.Print(console.Yellow.Of("%s --attach%s", hint, h.Flags.Args()))
	}
	switch {
	case run.Status == machine.Completed:
		return nil
	case run.Error == nil:
		return exit.Errorf(exit.Failed, "run %s was %s", run.ID, run.Status)
	case run.Error.TaskID == "":
		return exit.Errorf(exit.Failed, "run %s failed: %s", run.ID, run.Error.Message)
	}
	return exit.Errorf(exit.Failed, "run %s failed: %s\nOnce the cause is fixed, retry the failed tasks with:\n  %s retry %s --attach%s",
		run.ID, run.Error.Message, a.Command(), run.ID, h.Flags.Args())
}

// watch shows a run and asks its questions, and returns it once it has ended.
func (a *app) watch(ctx context.Context, h *project.Host, run view.Run, quiet bool) (view.Run, error) {
	a.Console.Print(console.Bold.Of("%s", run.Workflow), console.Faint.Of(" · run %s", run.ID))
	printer, past := &follow.Printer{Console: a.Console}, true
	ended, err := follow.Run(ctx, follow.Options{
		Client: h.Client, Console: a.Console, Run: run.ID, Command: a.Command(),
		Progress: !quiet, Transcripts: !quiet, Ask: true, Flush: printer.Flush,
		AwaitChildren: func() bool { return h.Own != nil },
		Reconnect:     func(ctx context.Context) (*apiclient.Client, error) { return h.Reconnect(ctx, run.Workflow) },
		Items: func(items []follow.Item) {
			if quiet {
				return
			}
			if past && len(items) > backlog {
				a.Console.Print(console.Faint.Of("  … for the earlier lines: %s logs %s", a.Command(), run.ID))
				items = items[len(items)-backlog:]
			}
			past = false
			printer.Print(items)
		},
	})
	again := fmt.Sprintf("%s attach %s%s", a.Command(), run.ID, h.Flags.Args())
	switch {
	case err == nil:
		return ended, nil
	case ctx.Err() != nil && h.Own != nil:
		return run, exit.Errorf(exit.Interrupted, "interrupted. %s; continue it with:\n  %s", a.leftUndone(ctx, h, ended), again)
	case ctx.Err() != nil:
		return run, exit.Errorf(exit.Interrupted, "interrupted. The run continues on the server; follow it again with:\n  %s", again)
	case view.CodeOf(err) == view.CodeNotFound:
		return run, err
	}
	return run, fmt.Errorf("%w\nThe run is not affected; follow it again with:\n  %s", err, again)
}

// leftUndone says what waits for the next server when this command's own stops. run is as it was last seen.
func (a *app) leftUndone(ctx context.Context, h *project.Host, run view.Run) string {
	saved := "The run is saved"
	if run.Children > 0 {
		saved += " with its children, which stop too"
	}
	switch {
	case run.Status.Ended():
		return "The run has ended, but some of its children have yet to, and their Finally nodes are not done"
	case run.Ending != "":
		return saved + ", but its Finally node is not done"
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	graph, _ := h.Graph(ctx, run.ID) // without it, there is only less to say
	if run.Children == 0 && !slices.ContainsFunc(graph.Nodes, func(n view.RunNode) bool { return n.Finally }) {
		return saved
	}
	return fmt.Sprintf("A Finally node runs only when its run ends. To end this one now:\n  %s cancel %s --attach%s\n%s", a.Command(), run.ID, h.Flags.Args(), saved)
}
