package main

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/trellis-flow/trellis/internal/cli/apiclient"
	"github.com/trellis-flow/trellis/internal/cli/console"
	"github.com/trellis-flow/trellis/internal/view"
)

func (a *app) newTokensCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "tokens",
		Short: "List the named tokens, or add or remove one",
		Long: `List the named tokens. Each has a role, and its name is in the work log beside all that it does.
The host's own token, an admin called admin, is not listed. Only an admin may use this command.`,
		Example: "  trellis tokens\n  trellis tokens add ana --role answerer\n  trellis tokens rm ana",
		Args:    takes(),
		RunE: a.online(func(ctx context.Context, c *apiclient.Client, _ []string) error {
			list, err := c.Tokens(ctx)
			if err != nil {
				return err
			}
			t := table{{"NAME", "ROLE", "ADDED", "BY"}}
			for _, token := range list.Tokens {
				t.add(token.Name, token.Role, token.CreatedAt.Local().Format(time.DateOnly), token.CreatedBy)
			}
			return a.result(list, t.String())
		}),
	}
	cmd.AddCommand(a.newAddTokenCommand(), a.newRemoveTokenCommand())
	return a.withJSON(cmd)
}

func (a *app) newAddTokenCommand() *cobra.Command {
	var role string
	add := a.online(func(ctx context.Context, c *apiclient.Client, args []string) error {
		made, err := c.AddToken(ctx, view.TokenSpec{Name: args[0], Role: view.Role(role)})
		if err != nil {
			return err
		}
		a.Console.Print(console.Faint.Of("The token is shown only this once. Its holder sets it as TRELLIS_TOKEN, or signs in to the dashboard with it."))
		return a.result(made, made.Token+"\n")
	})
	cmd := &cobra.Command{
		Use:   "add NAME --role ROLE",
		Short: "Make a token, and print it",
		Long: `Make a token, and print it. Each role may also do all that those above it may:

  viewer    read
  answerer  answer questions and permission requests
  operator  start, steer and control runs, and run or pause schedules
  admin     register code, and change pools, schedules and tokens`,
		Example: "  trellis tokens add ana --role answerer\n  trellis tokens add ci --role operator > ci-token",
		Args:    takes("NAME"), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			if !slices.Contains(view.Roles, view.Role(role)) {
				return misuse(cmd, errors.New("--role must be viewer, answerer, operator or admin"))
			}
			return add(cmd, args)
		},
	}
	cmd.Flags().StringVar(&role, "role", "", "`ROLE`: viewer, answerer, operator or admin")
	roles := offer(view.Roles, func(r view.Role) (string, string) { return string(r), "" })
	_ = cmd.RegisterFlagCompletionFunc("role", cobra.FixedCompletions(roles, cobra.ShellCompDirectiveNoFileComp)) // Fails only for a flag that does not exist.
	return a.withJSON(cmd)
}

func (a *app) newRemoveTokenCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "rm NAME",
		Short:   "Delete a token, and sign out the browsers that used it",
		Example: "  trellis tokens rm ana",
		Args:    takes("NAME"), ValidArgsFunction: a.complete(tokenNames),
		RunE: a.online(func(ctx context.Context, c *apiclient.Client, args []string) error {
			if err := c.DeleteToken(ctx, args[0]); err != nil {
				return err
			}
			return a.printf("deleted the token %s\n", args[0])
		}),
	}
}

func tokenNames(ctx context.Context, c *apiclient.Client, _ []string) []string {
	list, _ := c.Tokens(ctx)
	return offer(list.Tokens, func(t view.Token) (string, string) { return t.Name, string(t.Role) })
}
