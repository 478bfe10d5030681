package main

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/trellis-flow/trellis"
	"github.com/trellis-flow/trellis/internal/catalog/loader"
	"github.com/trellis-flow/trellis/internal/cli/console"
)

// platforms are those on which Trellis runs.
var platforms = []string{"linux/amd64", "linux/arm64", "darwin/amd64", "darwin/arm64"}

func (a *app) newBuildCommand() *cobra.Command {
	var out loader.Output
	cmd := &cobra.Command{
		Use:   "build TARGET",
		Short: "Build a flow program, which is served with no Go toolchain",
		Long: `Check a workflow, and build it into a flow program: one file, which is a target
like any other, and which a host serves with no Go toolchain and no source.

It is built without cgo unless CGO_ENABLED is 1.`,
		Example: `  trellis build flows/hello.go && trellis serve bin/hello
  trellis build flows/hello.go --platform linux/arm64 -o dist/hello`,
		Args: takes("TARGET"),
		RunE: func(cmd *cobra.Command, args []string) error {
			if out.Platform != "" && !slices.Contains(platforms, out.Platform) {
				return misuse(cmd, fmt.Errorf("--platform is %q; choose one of %s", out.Platform, strings.Join(platforms, ", ")))
			}
			set, err := a.Settings(nil)
			if err != nil {
				return err
			}
			a.noteStaleCopy(".")
			l := loader.New(loader.Options{Source: trellis.Source(), Secrets: set.Secrets, Log: a.Log(set)})
			defer l.Close()
			if out, err = l.Build(cmd.Context(), args[0], out); err != nil {
				return err
			}
			target := out.Path
			if !strings.ContainsRune(target, filepath.Separator) {
				target = "./" + target
			}
			return a.result(out, fmt.Sprintf("Built %s for %s. Serve it with: trellis serve %s\n", out.Path, out.Platform, console.ShellQuote(target)))
		},
	}
	cmd.Flags().StringVarP(&out.Path, "output", "o", "", "`FILE` to write (default bin/NAME)")
	cmd.Flags().StringVar(&out.Platform, "platform", "", "`OS/ARCH` on which it is to run (default this machine's)")
	_ = cmd.RegisterFlagCompletionFunc("platform", cobra.FixedCompletions(platforms, cobra.ShellCompDirectiveNoFileComp)) // The flag exists.
	return a.withJSON(cmd)
}
