package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/trellis-flow/trellis/internal/view"
)

func (a *app) newCheckCommand() *cobra.Command {
	var graph bool
	cmd := &cobra.Command{
		Use:   "check TARGET",
		Short: "Build a workflow and report every error in its graph",
		Long:  "Build a workflow and report every error in its graph. It needs no server, and runs no node.",
		Example: `  trellis check flows/triage.go:Workflow
  trellis check ./examples/audit --graph > audit.mmd`,
		Args: takes("TARGET"),
		RunE: func(cmd *cobra.Command, args []string) error {
			a.noteStaleCopy(".")
			w, err := a.Check(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			if graph {
				return a.result(w, mermaid(w))
			}
			return a.result(w, fmt.Sprintf("ok: workflow %s\n%s", w.Name, outline(w)))
		},
	}
	cmd.Flags().BoolVar(&graph, "graph", false, "print the graph as a Mermaid flowchart")
	return a.withJSON(cmd)
}

func outline(w view.Workflow) string {
	var t table
	for _, n := range w.Nodes {
		var notes []string
		note := func(applies bool, text string) {
			if applies {
				notes = append(notes, text)
			}
		}
		note(n.Name == w.Start, "start")
		note(n.Join, "join")
		notes = append(notes, rules(n)...)
		note(n.TimeoutMS > 0, "timeout "+duration(n.TimeoutMS))
		t.add("  "+n.Name, "→ "+cmp.Or(strings.Join(n.Edges, ", "), "(end)"), strings.Join(notes, ", "))
	}
	var hooks table
	for _, h := range w.Webhooks {
		hooks.add("  POST "+h.Path, string(h.Scheme)+", with the secret "+h.Secret)
	}
	return t.String() + hooks.String()
}

func duration(ms int64) string { return (time.Duration(ms) * time.Millisecond).String() }

// rules lists the options that say when a node runs.
func rules(n view.Node) (all []string) {
	add := func(applies bool, text string) {
		if applies {
			all = append(all, text)
		}
	}
	add(n.First > 0, fmt.Sprintf("first %d", n.First))
	add(n.DeadlineMS > 0, "deadline "+duration(n.DeadlineMS))
	add(n.Tolerate, "tolerates failures")
	add(n.Limit > 0, fmt.Sprintf("limit %d", n.Limit))
	add(n.Finally, "finally")
	add(n.Quick, "quick")
	return all
}

// mermaid numbers the nodes, since a name such as "end" is a word of Mermaid's own.
func mermaid(w view.Workflow) string {
	escape := strings.NewReplacer("#", "#35;", `"`, "#quot;", "<", "#lt;", ">", "#gt;", "&", "#amp;", "`", "#96;", "%", "#37;")
	var b strings.Builder
	b.WriteString("flowchart TD\n")
	for i, n := range w.Nodes {
		shape := `["%s"]`
		if n.Name == w.Start {
			shape = `(["%s"])`
		} else if n.Join {
			shape = `{{"%s"}}`
		} else if n.Finally {
			shape = `[["%s"]]`
		}
		label := escape.Replace(oneLine(cmp.Or(n.Label, n.Name)))
		if all := rules(n); len(all) > 0 {
			label += "<br>" + strings.Join(all, ", ")
		}
		fmt.Fprintf(&b, "    n%d"+shape+"\n", i, label)
	}
	for i, n := range w.Nodes {
		for _, edge := range n.Edges {
			fmt.Fprintf(&b, "    n%d --> n%d\n", i, slices.IndexFunc(w.Nodes, func(to view.Node) bool { return to.Name == edge }))
		}
	}
	return b.String()
}
