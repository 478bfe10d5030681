package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/trellis-flow/trellis"
	"github.com/trellis-flow/trellis/internal/catalog/loader"
	"github.com/trellis-flow/trellis/internal/cli/apiclient"
	"github.com/trellis-flow/trellis/internal/cli/console"
	"github.com/trellis-flow/trellis/internal/cli/exit"
	"github.com/trellis-flow/trellis/internal/settings"
	"github.com/trellis-flow/trellis/internal/view"
)

func misuse(cmd *cobra.Command, err error) error {
	return exit.Errorf(exit.Usage, "%s\nUsage: %s\nSee %s --help", strings.TrimSpace(err.Error()), cmd.UseLine(), cmd.CommandPath())
}

// takes checks the arguments against their names, of which those in brackets may be left out.
func takes(names ...string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		switch {
		case len(args) > len(names):
			return fmt.Errorf("unexpected argument %q; put quotes around a value that holds spaces", args[len(names)])
		case len(args) < len(names) && !strings.HasPrefix(names[len(args)], "["):
			return fmt.Errorf("%s is missing", names[len(args)])
		}
		return nil
	}
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

// report prints err, and returns the exit code that goes with it.
func (a *app) report(ctx context.Context, err error) int {
	code := exit.Failed
	chosen, explicit := errors.AsType[exit.Error](err)
	switch {
	case err == nil:
		return 0
	case explicit:
		code = chosen.Code
	case ctx.Err() != nil:
		code, err = exit.Interrupted, errors.New("interrupted")
	case errors.Is(err, apiclient.ErrUnreachable):
		code = exit.NoServer
	case is[*trellis.LoadError](err), is[*loader.Error](err), is[*settings.Error](err), view.CodeOf(err) == view.CodeLoadFailed:
		code = exit.Usage
	}
	a.Console.Status()
	a.Console.Print(console.Red.Of("trellis: "), console.Plain.Of("%v", err))
	return code
}
