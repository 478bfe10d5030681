package main

import (
	"context"
	"errors"
	"html"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"

	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"

	"github.com/trellis-flow/trellis/api"
	"github.com/trellis-flow/trellis/internal/cli/apiclient"
	"github.com/trellis-flow/trellis/internal/cli/console"
)

func (a *app) newOpenCommand() *cobra.Command {
	var temporalUI, printOnly bool
	cmd := &cobra.Command{
		Use:     "open [RUN]",
		Short:   "Sign a browser in to the server, or open a run's history",
		Long:    "Sign a browser in to the server or, given a run, open its history in Temporal's Web UI. The link is printed too.",
		Example: "  trellis open\n  trellis open 4f2a --print",
		Args:    takes("[RUN]"), ValidArgsFunction: a.complete(runIDs),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			contact, err := a.Locate(ctx)
			if err != nil {
				return err
			}
			link := api.SignInURL(contact.URL, contact.Token)
			if temporalUI || len(args) == 1 {
				if link, err = temporalLink(ctx, apiclient.New(contact.URL, contact.Token), args); err != nil {
					return err
				}
			}
			if err := a.printf("%s\n", link); err != nil || printOnly {
				return err
			}
			if err := browse(link); err != nil {
				a.Console.Print(console.Yellow.Of("No browser could be started (%v); open the link yourself.", err))
			}
			return nil
		},
	}
	cmd.Flags().BoolVar(&temporalUI, "temporal-ui", false, "open Temporal's Web UI")
	cmd.Flags().BoolVar(&printOnly, "print", false, "only print the link")
	return cmd
}

func temporalLink(ctx context.Context, c *apiclient.Client, args []string) (string, error) {
	health, err := c.Health(ctx)
	switch {
	case err != nil:
		return "", err
	case health.Temporal.UI == "":
		return "", errors.New("the server knows of no Web UI for the Temporal at " + health.Temporal.Address + "; name it in the setting temporal_ui")
	case len(args) == 0:
		return health.Temporal.UI, nil
	}
	id, err := c.Resolve(ctx, args[0])
	if err != nil {
		return "", err
	}
	run, err := c.Run(ctx, id)
	return run.TemporalURL, err
}

// browse goes by way of a private page, since a link may hold the token and every user can read a command line.
func browse(link string) error {
	cache, err := os.UserCacheDir()
	if err != nil {
		return err
	}
	page := filepath.Join(cache, "trellis", "open.html")
	if err := os.MkdirAll(filepath.Dir(page), 0o700); err != nil {
		return err
	}
	if err := renameio.WriteFile(page, []byte(`<meta http-equiv="refresh" content="0;url=`+html.EscapeString(link)+`">`), 0o600); err != nil {
		return err
	}
	opener := "xdg-open"
	if runtime.GOOS == "darwin" {
		opener = "open"
	}
	return exec.Command(opener, page).Start()
}
