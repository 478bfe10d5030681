// Package errand has a workflow that does what its input says, with no retries to spend.
package errand

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/graph/agent"
)

var Workflow = graph.New("errand", graph.Node(do, graph.Start(), graph.Retries(0)))

type Order struct {
	// Asks is a number of questions, Until a file to wait for, Prompt for an agent and Pad a size to return.
	Asks          int
	Until, Prompt string
	Pad           int
	Cargo         string
}

type Report struct {
	Host      int
	Said, Pad string
	Cargo     int
	Inherited []string
}

func do(ctx context.Context, o Order) (Report, error) {
	r := Report{Host: os.Getppid(), Pad: strings.Repeat("x", o.Pad), Cargo: len(o.Cargo)}
	for _, variable := range os.Environ() {
		if strings.Contains(variable, "test-secret") {
			r.Inherited = append(r.Inherited, variable)
		}
	}
	fmt.Println("printed by the body")
	graph.Log(ctx, fmt.Sprint("began on ", r.Host))
	for i := range o.Asks {
		if _, err := graph.Ask[bool](ctx, fmt.Sprint("Question ", i)); err != nil {
			return r, err
		}
	}
	for o.Until != "" && ctx.Err() == nil {
		if _, err := os.Stat(o.Until); err == nil {
			break
		}
		time.Sleep(20 * time.Millisecond)
	}
	if o.Prompt == "" {
		return r, ctx.Err()
	}
	res, err := agent.Run(ctx, agent.Spec{Name: "runner", Permissions: agent.Allow}, o.Prompt)
	r.Said = res.Text
	return r, err
}
