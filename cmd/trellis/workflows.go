package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/trellis-flow/trellis/internal/cli/apiclient"
	"github.com/trellis-flow/trellis/internal/view"
)

func (a *app) newWorkflowsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "workflows [NAME]",
		Short: "List, add, reload and remove workflows while serving",
		Example: `  trellis workflows
  trellis workflows triage
  trellis workflows add flows/chat.go:Workflow --pool local --persist
  trellis workflows reload chat`,
		Args: takes("[NAME]"), ValidArgsFunction: a.complete(workflowNames),
		RunE: a.online(func(ctx context.Context, c *apiclient.Client, args []string) error {
			if len(args) == 1 && args[0] != "ls" {
				w, err := c.Workflow(ctx, args[0])
				if err != nil {
					return err
				}
				return a.result(w, keyValues("Workflow", w.Name, "Version", w.Version, "Target", w.Target, "Pool", w.Pool, "Input", string(w.InputSchema))+"\n"+outline(w)+reloadErrors(w))
			}
			all, err := c.Workflows(ctx)
			if err != nil {
				return err
			}
			t := table{{"WORKFLOW", "VERSION", "NODES", "POOL", "TARGET"}}
			for _, w := range all {
				t.add(w.Name, w.Version, len(w.Nodes), cmp.Or(w.Pool, "-"), cmp.Or(w.Target, "(compiled in)"))
			}
			return a.result(view.WorkflowList{Workflows: all}, t.String()+reloadErrors(all...))
		}),
	}
	cmd.AddCommand(a.newAddCommand(), a.newReloadCommand(), a.newUnregisterCommand())
	return a.withJSON(cmd)
}

func reloadErrors(workflows ...view.Workflow) string {
	var text strings.Builder
	for _, w := range workflows {
		if w.ReloadError != "" {
			fmt.Fprintf(&text, "\nThe last save of %s did not load, so the older version %s still serves: %s\n", w.Name, w.Version, w.ReloadError)
		}
	}
	return text.String()
}

// registerCommand makes cmd send a registration, with the target that its arguments hold from index at.
func (a *app) registerCommand(cmd *cobra.Command, at int, done string, send func(context.Context, *apiclient.Client, string, view.Registration) (view.Workflow, error)) *cobra.Command {
	var (
		r    view.Registration
		pool string
	)
	cmd.Flags().StringVar(&pool, "pool", "", "put the workflow in the pool `NAME`; empty is none")
	cmd.Flags().BoolVar(&r.Persist, "persist", false, "also save the workflow in the server's trellis.toml, and its pool if the file lacks that")
	cmd.RunE = a.online(func(ctx context.Context, c *apiclient.Client, args []string) error {
		r.Target = a.ServerTarget(strings.Join(args[at:], ""))
		if cmd.Flags().Changed("pool") {
			r.Pool = &pool
		}
		w, err := send(ctx, c, args[0], r)
		if err != nil {
			return err
		}
		return a.result(w, fmt.Sprintf("%s %s, version %s\n", done, w.Name, w.Version))
	})
	return a.withJSON(cmd)
}

func (a *app) newAddCommand() *cobra.Command {
	return a.registerCommand(&cobra.Command{
		Use: "add TARGET", Short: "Build a target and serve its workflow",
		Example: "  trellis workflows add flows/chat.go:Workflow --persist", Args: takes("TARGET"),
	}, 0, "added", func(ctx context.Context, c *apiclient.Client, _ string, r view.Registration) (view.Workflow, error) {
		return c.AddWorkflow(ctx, r)
	})
}

func (a *app) newReloadCommand() *cobra.Command {
	return a.registerCommand(&cobra.Command{
		Use: "reload NAME [TARGET]", Short: "Build a workflow again, from its own target or another",
		Long:    "Build a workflow again. Attempts under way finish on the old code, and every run's next task uses the new.",
		Example: "  trellis workflows reload chat", Args: takes("NAME", "[TARGET]"), ValidArgsFunction: a.complete(workflowNames),
	}, 1, "reloaded", func(ctx context.Context, c *apiclient.Client, name string, r view.Registration) (view.Workflow, error) {
		return c.ReplaceWorkflow(ctx, name, r)
	})
}

func (a *app) newUnregisterCommand() *cobra.Command {
	var persist bool
	cmd := &cobra.Command{
		Use: "rm NAME", Short: "Stop serving a workflow; its runs wait until it is back",
		Example: "  trellis workflows rm chat --persist", Args: takes("NAME"), ValidArgsFunction: a.complete(workflowNames),
		RunE: a.online(func(ctx context.Context, c *apiclient.Client, args []string) error {
			removed, err := c.RemoveWorkflow(ctx, args[0], persist)
			if err != nil {
				return err
			}
			text := "removed " + args[0]
			if n := len(removed.TaskIDs); n > 0 {
				text += fmt.Sprintf("; tasks interrupted: %d", n)
			}
			if removed.ReturnsFrom != "" {
				text += "\nIt comes back when the host starts, from " + removed.ReturnsFrom + ". To keep it away, move that file out of ./flows, or begin its name with _."
			}
			return a.result(removed, text+"\n")
		}),
	}
	cmd.Flags().BoolVar(&persist, "persist", false, "also delete the workflow from the server's trellis.toml")
	return a.withJSON(cmd)
}
