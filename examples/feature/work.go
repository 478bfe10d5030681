package feature

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"time"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/graph/agent"
)

// maxRounds bounds the loop from the tests and the reviewer back to the coder.
const maxRounds = 3

// Work is one feature on its way round that loop.
type Work struct {
	Feature
	Session, Dir, Branch string
	Rounds               int
	// Complaint is why the last round was not accepted, and Verdict what the reviewer said of the one that was.
	Complaint, Verdict string
}

func (w Work) left(why string) string { return fmt.Sprintf("%s: %s; see %s", w.Name, why, w.Branch) }

// Verdict is the reviewer's judgement.
type Verdict struct {
	Approved bool   `json:"approved"`
	Notes    string `json:"notes" jsonschema:"What must change, or else one line on what the change does"`
}

var (
	coder = agent.Spec{
		Name:         "coder",
		Instructions: "Build the feature, with tests. Your changes are committed for you.",
		Permissions:  agent.Allow,
		Isolate:      true,
	}
	reviewer = agent.Spec{
		Name:         "reviewer",
		Instructions: "Approve a change only if it does what its brief says, and no more.",
		Tools:        []agent.Tool{agent.Read, agent.Search},
		Permissions:  agent.Deny,
	}
)

// code sends a complaint into the session that did the work, which has its worktree still.
func code(ctx context.Context, _ struct{ Test graph.Edge[Work] }, w Work) (Work, error) {
	w.Rounds++
	prompt, options := fmt.Sprintf("Build %s.\n\n%s", w.Name, w.Brief), []agent.Option{agent.Label(fmt.Sprintf("%s, round %d", w.Name, w.Rounds))}
	if w.Session != "" {
		prompt, options = w.Complaint, append(options, agent.Resume(w.Session))
	}
	res, err := agent.Run(ctx, coder, prompt, options...)
	w.Session, w.Dir, w.Branch, w.Complaint = res.SessionID, res.Dir, res.Branch, ""
	return w, err
}

// sendBack starts another round, unless that was the last.
func (w Work) sendBack(complaint string, again, giveUp graph.Edge[Work]) graph.Route {
	if w.Complaint = complaint; w.Rounds < maxRounds {
		return again(w)
	}
	return giveUp(w)
}

func test(ctx context.Context, to struct{ Code, Review, Approve graph.Edge[Work] }, w Work) (graph.Route, error) {
	req, err := graph.Input[Request](ctx)
	if err != nil {
		return nil, err
	}
	limited, cancel := context.WithTimeout(ctx, 30*time.Minute)
	defer cancel()
	out, err := run(limited, w.Dir, "sh", "-c", req.Test)
	if _, failed := errors.AsType[*exec.ExitError](err); failed && ctx.Err() == nil {
		graph.Log(ctx, fmt.Sprintf("%s: the tests fail in round %d", w.Name, w.Rounds))
		tail := out[max(0, len(out)-8<<10):]
		return w.sendBack(fmt.Sprintf("The tests fail (%v). Fix that.\n\n$ %s\n%s", err, req.Test, tail), to.Code, to.Approve), nil
	}
	return to.Review(w), err
}

func review(ctx context.Context, to struct{ Code, Approve graph.Edge[Work] }, w Work) (graph.Route, error) {
	diff, err := run(ctx, graph.Task(ctx).Workspace, "git", "diff", "--no-color", "--stat", "--patch", "HEAD..."+w.Branch)
	if err != nil {
		return nil, fmt.Errorf("git diff: %w: %s", err, diff)
	}
	prompt := fmt.Sprintf("Review %s.\n\n%s\n\nThe change, or as much as fits:\n\n%.50000s", w.Name, w.Brief, diff)
	verdict, _, err := agent.Get[Verdict](ctx, reviewer, prompt, agent.In(w.Dir))
	if err != nil {
		return nil, err
	}
	if !verdict.Approved {
		return w.sendBack("The reviewer asks for changes:\n\n"+verdict.Notes, to.Code, to.Approve), nil
	}
	w.Verdict = verdict.Notes
	return to.Approve(w), nil
}

func run(ctx context.Context, dir, name string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Dir, cmd.WaitDelay = dir, time.Second
	out, err := cmd.CombinedOutput()
	return strings.TrimSpace(string(out)), err
}
