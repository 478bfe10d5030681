package main

import (
	"cmp"
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/trellis-flow/trellis/internal/cli/apiclient"
	"github.com/trellis-flow/trellis/internal/view"
)

func (a *app) newNotificationsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "notifications",
		Short: "List the channels, and the notifications that are failing",
		Long:  "List the channels, and the notifications that are failing.\nChannels come from the [notify.NAME] tables of trellis.toml.",
		Example: `  trellis notifications
  trellis notifications test team`,
		Args: takes(),
		RunE: a.online(func(ctx context.Context, c *apiclient.Client, _ []string) error {
			list, err := c.Notifications(ctx)
			if err != nil {
				return err
			}
			return a.result(list, describeNotifications(list))
		}),
	}
	cmd.AddCommand(a.withJSON(&cobra.Command{
		Use: "test CHANNEL", Short: "Have the server send a test notification",
		Example: "  trellis notifications test team", Args: takes("CHANNEL"), ValidArgsFunction: a.complete(channelNames),
		RunE: a.online(func(ctx context.Context, c *apiclient.Client, args []string) error {
			if err := c.TestChannel(ctx, args[0]); err != nil {
				return err
			}
			return a.result(map[string]string{"sent": args[0]}, "channel "+args[0]+" took the test notification\n")
		}),
	}))
	return a.withJSON(cmd)
}

func describeNotifications(list view.Notifications) string {
	channels := table{{"CHANNEL", "ON", "WORKFLOWS"}}
	for _, c := range list.Channels {
		channels.add(c.Name, strings.Join(c.On, ", "), cmp.Or(strings.Join(c.Workflows, ", "), "(all)"))
	}
	if len(list.Failing) == 0 {
		return channels.String() + "\nNo notification is failing.\n"
	}
	failing := table{{"SINCE", "CHANNEL", "TYPE", "RUN", "TRIES", "NEXT TRY", "ERROR"}}
	for _, n := range list.Failing {
		next := cmp.Or(localTime(n.Next), "now")
		if n.GivenUp {
			next = "given up"
		}
		failing.add(localTime(n.Created), n.Channel, n.Type, cmp.Or(n.RunID, "-"), n.Count, next, n.Error)
	}
	return channels.String() + "\n" + failing.String()
}

func channelNames(ctx context.Context, c *apiclient.Client, _ []string) []string {
	list, _ := c.Notifications(ctx)
	return offer(list.Channels, func(c view.Channel) (string, string) { return c.Name, strings.Join(c.On, ", ") })
}
