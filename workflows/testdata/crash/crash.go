// Package crash is a workflow that stands still at a chosen moment, so that a test can kill something then.
package crash

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/graph/agent"
)

var Workflow = graph.New("crash",
	graph.Node(first, graph.Start(), graph.Retries(0)),
	graph.Node(work, graph.Retries(0)),
	graph.Node(last, graph.Retries(0)),
)

// note appends a line to the run's diary, in the workspace.
func note(ctx context.Context, line string) error {
	task := graph.Task(ctx)
	f, err := os.OpenFile(filepath.Join(task.Workspace, task.RunID+".diary"), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(f, line)
	return errors.Join(err, f.Close())
}

func first(ctx context.Context, _ struct{ Work graph.Edge[int] }) (int, error) {
	fmt.Println(`{"this": "is no part of the protocol"`)
	return 1, errors.Join(note(ctx, "first"), os.WriteFile(filepath.Join(graph.Task(ctx).Workspace, "program.pid"), fmt.Append(nil, os.Getpid()), 0o600))
}

func work(ctx context.Context, to struct {
	Work graph.Edge[int]
	Last graph.Edge[[]string]
}, pass int) (graph.Route, error) {
	if err := note(ctx, fmt.Sprint("pass ", pass)); err != nil || pass == 1 {
		return to.Work(2), err
	}
	moment, err1 := graph.Input[string](ctx)
	_, err2 := graph.Once(ctx, "reset", func(ctx context.Context) (bool, error) { return true, note(ctx, "reset") })
	name, err3 := graph.Ask[string](ctx, "name?")
	early, err4 := agent.Run(ctx, agent.Spec{Name: "early"}, "early "+moment)
	if err := errors.Join(err1, err2, err3, err4); err != nil {
		return nil, err
	}
	if moment == "body" {
		if err := errors.Join(note(ctx, "standing"), stand(ctx)); err != nil {
			return nil, err
		}
	}
	late, err1 := agent.Run(ctx, agent.Spec{Name: "late"}, "late "+moment)
	sure, err2 := graph.Ask[string](ctx, "sure?")
	return to.Last([]string{name, early.Text, late.Text, sure}), errors.Join(err1, err2)
}

func stand(ctx context.Context) error {
	for ctx.Err() == nil {
		if _, err := os.Stat(filepath.Join(graph.Task(ctx).Workspace, "go")); err == nil {
			return nil
		}
		time.Sleep(20 * time.Millisecond)
	}
	return ctx.Err()
}

func last(ctx context.Context, said []string) ([]string, error) { return said, note(ctx, "last") }
