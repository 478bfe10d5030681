// Package flows holds the workflows of hosts that are processes.
package flows

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/graph/agent"
	"github.com/trellis-flow/trellis/graph/plugin"
)

// Quiet does nothing. Its webhook adds each delivery's id to the file handled.
var Quiet = graph.New("quiet", graph.Node(nothing, graph.Start()), plugin.Webhook("note", plugin.GitHub("HOOK"), note))

func nothing(context.Context) (bool, error) { return true, nil }

func note(_ context.Context, d plugin.Delivery) error {
	f, err := os.OpenFile("handled", os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(f, d.ID)
	return errors.Join(err, f.Close())
}

// Leaky does with the secret TOKEN all that should not spread it, and fails.
var Leaky = graph.New("leaky",
	graph.Node(leak, graph.Start(), graph.Retries(0)),
	graph.Node(fail, graph.Retries(0)),
	plugin.Webhook("in", plugin.Bearer("TOKEN"), func(ctx context.Context, d plugin.Delivery) error {
		token, err := graph.Secret(ctx, "TOKEN")
		return graph.NonRetryable(errors.Join(err, fmt.Errorf("handler: %s %v", token, d.Header)))
	}),
)

func leak(ctx context.Context, _ struct{ Fail graph.Edge[string] }) (string, error) {
	token, err := graph.Secret(ctx, "TOKEN")
	if err != nil {
		return "", err
	}
	graph.Log(ctx, "body: "+token+", inherited: ("+os.Getenv("TEST_TOKEN")+")")
	fmt.Print("printed: ", token[:9])
	time.Sleep(50 * time.Millisecond) // so that the host reads two pieces
	fmt.Println(token[9:])
	if _, err := agent.Run(ctx, agent.Spec{Permissions: agent.Allow}, "Look."); err != nil {
		return "", err
	}
	res, err := agent.Run(ctx, agent.Spec{Secrets: []string{"TOKEN"}, CanAsk: true}, "Leak.")
	return res.Text, err
}

func fail(ctx context.Context, said string) error {
	token, err := graph.Secret(ctx, "TOKEN")
	return errors.Join(err, fmt.Errorf("failed with %q after %s", token, said))
}
