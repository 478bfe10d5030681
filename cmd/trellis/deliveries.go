package main

import (
	"cmp"
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/trellis-flow/trellis/internal/cli/apiclient"
	"github.com/trellis-flow/trellis/internal/cli/console"
	"github.com/trellis-flow/trellis/internal/view"
)

func (a *app) newDeliveriesCommand() *cobra.Command {
	var query view.DeliveryQuery
	cmd := &cobra.Command{
		Use:   "deliveries [ID]",
		Short: "List what webhooks have accepted, or show one delivery",
		Example: `  trellis deliveries --status failed
  trellis deliveries retry 9f2c41d07be3a6580c1d22e7`,
		Args: takes("[ID]"), ValidArgsFunction: a.complete(deliveryIDs),
		RunE: a.online(func(ctx context.Context, c *apiclient.Client, args []string) error {
			if len(args) == 1 && args[0] != "ls" {
				d, err := c.Delivery(ctx, args[0])
				if err != nil {
					return err
				}
				return a.result(d, describeDelivery(d))
			}
			list, err := c.Deliveries(ctx, query)
			if err != nil {
				return err
			}
			if list.NextPageToken != "" && !a.json {
				defer a.Console.Print(console.Faint.Of("There may be more; -n lists up to 1000."))
			}
			t := table{{"DELIVERY", "RECEIVED", "WEBHOOK", "EVENT", "STATUS", "TRIES", "OUTCOME"}}
			for _, d := range list.Deliveries {
				t.add(d.ID, localTime(d.Received), d.Workflow+"/"+d.Webhook, cmp.Or(d.Event, "-"), d.Status, d.Count, clip(cmp.Or(d.Error, strings.Join(d.RunIDs, ", ")), 80))
			}
			return a.result(list, t.String())
		}),
	}
	cmd.Flags().StringVar((*string)(&query.Status), "status", "", "list only those whose `STATE` is pending, handled or failed")
	cmd.Flags().IntVarP(&query.Limit, "limit", "n", 50, "list at most `N`")
	cmd.AddCommand(a.withJSON(&cobra.Command{
		Use: "retry ID", Short: "Have a delivery's handler try it again now",
		Example: "  trellis deliveries retry 9f2c41d07be3a6580c1d22e7", Args: takes("ID"), ValidArgsFunction: a.complete(deliveryIDs),
		RunE: a.online(func(ctx context.Context, c *apiclient.Client, args []string) error {
			d, err := c.RetryDelivery(ctx, args[0])
			if err != nil {
				return err
			}
			return a.result(d, "trying again; for the outcome: "+a.Command()+" deliveries "+d.ID+"\n")
		}),
	}))
	return a.withJSON(cmd)
}

func describeDelivery(d view.Delivery) string {
	return keyValues("Delivery", d.ID, "Sender's id", d.SenderID, "Webhook", d.Workflow+"/"+d.Webhook, "Event", d.Event, "Received", localTime(d.Received),
		"Status", string(d.Status), "Tries", strconv.Itoa(d.Count), "Error", d.Error, "Next try", localTime(d.Next), "Runs", strings.Join(d.RunIDs, "\n"))
}

// localTime is empty for the zero time.
func localTime(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Local().Format(time.DateTime)
}

func deliveryIDs(ctx context.Context, c *apiclient.Client, _ []string) []string {
	list, _ := c.Deliveries(ctx, view.DeliveryQuery{})
	return offer(list.Deliveries, func(d view.Delivery) (string, string) { return d.ID, d.Webhook + ", " + string(d.Status) })
}
