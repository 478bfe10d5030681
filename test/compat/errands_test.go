package compat

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/graph/agent"
)

// errand and notes are the workflows of what data directories have had since v0.2.0.
var (
	errand = graph.New("errand", graph.Node(runErrand, graph.Start(), graph.Retries(0)))
	notes  = graph.New("notes", graph.Node(addLine, graph.Start(), graph.Checkpoint()))
)

func runErrand(ctx context.Context, scene string) (string, error) {
	switch scene {
	case "parent":
		text, err := graph.Call[string](ctx, "errand", "child")
		return "the child says: " + text, err
	case "child":
		var by string
		colour, err := graph.Ask[string](ctx, "Which colour?", graph.Approvers("ana"), graph.AnsweredBy(&by))
		return colour + ", by " + by, err
	case "signalled":
		taken, errTaken := graph.Await[string](ctx, "word")
		_, errAsk := graph.Ask[bool](ctx, "Ready?")
		unread, errUnread := graph.Await[string](ctx, "word")
		stored, errStored := graph.Await[string](ctx, "word")
		return fmt.Sprintf("%s %s %t", taken, unread, stored == large), errors.Join(errTaken, errAsk, errUnread, errStored)
	case "paid":
		res, err := agent.Run(ctx, agent.Spec{Name: "writer"}, "Write a draft.")
		return res.Text, err
	}
	return scene, nil
}

// addLine returns the file as it leaves it.
func addLine(ctx context.Context, line string) (string, error) {
	path := filepath.Join(graph.Task(ctx).Workspace, "notes.txt")
	text, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	text = append(text, line+"\n"...)
	return string(text), os.WriteFile(path, text, 0o600)
}
