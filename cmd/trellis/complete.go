package main

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/trellis-flow/trellis/internal/cli/apiclient"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/view"
	"github.com/trellis-flow/trellis/internal/wire"
)

// A completer offers values for one argument, each perhaps with a tab and a description.
// It is given the arguments so far and, last, the one being typed. What it cannot read, it does not offer.
type completer func(ctx context.Context, c *apiclient.Client, args []string) []string

// complete takes a completer for each argument. Where nothing from the server fits, the shell offers files.
func (a *app) complete(completers ...completer) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		if len(args) >= len(completers) {
			return nil, cobra.ShellCompDirectiveDefault
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), 5*time.Second)
		defer cancel()
		c, err := a.Connect(ctx)
		if err != nil {
			return nil, cobra.ShellCompDirectiveDefault
		}
		offers := completers[len(args)](ctx, c, slices.Concat(args, []string{typed}))
		return slices.DeleteFunc(offers, func(o string) bool { return !strings.HasPrefix(o, typed) }), cobra.ShellCompDirectiveDefault
	}
}

func offer[T any](rows []T, describe func(T) (value, description string)) []string {
	offers := make([]string, len(rows))
	for i, row := range rows {
		value, description := describe(row)
		offers[i] = cobra.CompletionWithDesc(oneLine(value), clip(description, 60))
	}
	return offers
}

func runIDs(ctx context.Context, c *apiclient.Client, args []string) []string {
	list, _ := c.Runs(ctx, view.RunQuery{IDPrefix: args[len(args)-1]})
	return offer(list.Runs, func(r view.Run) (string, string) { return r.ID, r.Workflow + ", " + status(r) + " " + r.Title })
}

func taskIDs(ctx context.Context, c *apiclient.Client, args []string) []string {
	id, _ := c.Resolve(ctx, args[0])
	list, _ := c.Tasks(ctx, id, view.TaskQuery{})
	return offer(list.Tasks, func(t view.Task) (string, string) { return t.ID, t.Node + ", " + string(t.Status) })
}

func awaitedKeys(ctx context.Context, c *apiclient.Client, args []string) []string {
	id, _ := c.Resolve(ctx, args[0])
	tasks, _ := c.AllTasks(ctx, id, machine.TaskWaiting, 0)
	offered := map[string]bool{"": true}
	tasks = slices.DeleteFunc(tasks, func(t view.Task) bool {
		again := offered[t.Awaits]
		offered[t.Awaits] = true
		return again || oneLine(t.Awaits) != t.Awaits // a shell would be given another key
	})
	return offer(tasks, func(t view.Task) (string, string) { return t.Awaits, t.Node + " " + t.ID })
}

func nodeNames(ctx context.Context, c *apiclient.Client, args []string) []string {
	id, _ := c.Resolve(ctx, args[0])
	graph, _ := c.Graph(ctx, id)
	return offer(graph.Nodes, func(n view.RunNode) (string, string) { return n.Name, n.Description })
}

func workflowNames(ctx context.Context, c *apiclient.Client, _ []string) []string {
	all, _ := c.Workflows(ctx)
	return offer(all, func(w view.Workflow) (string, string) { return w.Name, w.Target })
}

func poolNames(ctx context.Context, c *apiclient.Client, _ []string) []string {
	all, _ := c.Pools(ctx)
	return offer(all, func(p view.Pool) (string, string) { return p.Name, strings.Join(p.Workflows, ", ") })
}

func requestIDs(ctx context.Context, c *apiclient.Client, _ []string) []string {
	list, _ := c.Requests(ctx, view.RequestQuery{})
	return offer(list.Requests, func(r view.Request) (string, string) { return r.ID, r.Prompt })
}

func requestOptions(ctx context.Context, c *apiclient.Client, args []string) []string {
	r, _ := c.Request(ctx, args[0])
	if r.Mode == wire.ModeConfirm {
		r.Options = []string{"yes", "no"}
	}
	return offer(r.Options, func(option string) (string, string) { return option, "" })
}
