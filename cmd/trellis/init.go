package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/trellis-flow/trellis"
	"github.com/trellis-flow/trellis/internal/cli/console"
	"github.com/trellis-flow/trellis/internal/cli/scaffold"
)

func (a *app) newInitCommand() *cobra.Command {
	var upgrade bool
	cmd := &cobra.Command{
		Use:   "init [DIR]",
		Short: "Make a project with a workflow and its test",
		Long: `Make a project in DIR, or here: a workflow, its test, trellis.toml, .gitignore,
a note for coding agents, and a Go module. No file that exists is changed.

` + scaffold.CopyDir + ` gets a copy of the packages that workflows import, so that
go test and editors find them. Commit it. --upgrade updates it from this Trellis.`,
		Example: `  trellis init && trellis run hello
  trellis init --upgrade`,
		Args: takes("[DIR]"),
		RunE: func(_ *cobra.Command, args []string) error {
			dir := append(args, ".")[0]
			if upgrade {
				return a.upgrade(dir)
			}
			report, err := scaffold.Init(dir, trellis.Source())
			if err != nil {
				return fmt.Errorf("making the project: %w", err)
			}
			a.noteStaleCopy(dir)
			return a.result(report, describeProject(dir, report))
		},
	}
	cmd.Flags().BoolVar(&upgrade, "upgrade", false, "update the project's copy of Trellis, and do nothing else")
	return a.withJSON(cmd)
}

func describeProject(dir string, r scaffold.Report) string {
	var files table
	for _, name := range r.Created {
		files.add("created", name)
	}
	for _, name := range r.Kept {
		files.add("kept", name)
	}
	next := r.Commands
	if slices.Contains(r.Created, scaffold.Example) {
		next = append(next, "trellis run hello", "go test ./...")
	}
	connect := "\nTo let your coding agent write and run workflows, run one of these in the project:\n" + mcpCommands("  ") + "\n"
	if len(next) == 0 {
		return files.String() + connect
	}
	if dir != "." {
		next = slices.Insert(next, 0, "cd "+console.ShellQuote(dir))
	}
	return files.String() + "\nNext:\n  " + strings.Join(next, "\n  ") + "\n" + connect
}

func (a *app) upgrade(dir string) error {
	changed, err := scaffold.Upgrade(dir, trellis.Source())
	if err != nil {
		return err
	}
	text := scaffold.CopyDir + " is up to date.\n"
	if changed {
		text = fmt.Sprintf("%s is now from Trellis %s. Run go mod tidy and your tests, and commit.\n", scaffold.CopyDir, trellis.Version())
	}
	return a.result(map[string]bool{"changed": changed}, text)
}

func (a *app) noteStaleCopy(dir string) {
	if scaffold.Stale(dir, trellis.Source()) {
		a.Console.Print(console.Yellow.Of("%s is from another version of Trellis. To update it: trellis init --upgrade", scaffold.CopyDir))
	}
}
