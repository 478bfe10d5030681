package mcpserver

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/trellis-flow/trellis/internal/cli/apiclient"
	"github.com/trellis-flow/trellis/internal/clip"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/view"
	"github.com/trellis-flow/trellis/internal/wire"
)

const (
	// maxWait stays below the minute after which clients give a tool up.
	maxWait = 50 * time.Second
	// maxValue bounds a value or an error in a reply, in bytes, and maxRows the items of a list.
	maxValue = 1500
	maxRows  = 5
)

type showInput struct {
	Run  string `json:"run" jsonschema:"The run's id, or its start"`
	Task string `json:"task,omitempty" jsonschema:"A task's id, such as t3, for its payload, result, error and sessions"`
	Wait int    `json:"wait_seconds,omitempty" jsonschema:"First wait up to this long, and at most 50, until the run ends or needs a person"`
}

// report is a reply of labelled lines.
type report struct{ strings.Builder }

// add leaves out an empty value. The lines of a value are indented, so that none passes for a label.
func (r *report) add(label, value string) {
	if value != "" {
		fmt.Fprintf(r, "%s: %s\n", label, strings.ReplaceAll(clip.Head(value, maxValue), "\n", "\n  "))
	}
}

func (s *server) show(ctx context.Context, c *apiclient.Client, in showInput) (string, error) {
	id, err := c.Resolve(ctx, in.Run)
	if err != nil {
		return "", err
	}
	run, err := c.Run(ctx, id)
	until := time.Now().Add(time.Duration(min(in.Wait, int(maxWait.Seconds()))) * time.Second)
	for err == nil && !run.Status.Ended() && run.Status != machine.Paused && run.Requests == 0 && time.Now().Before(until) {
		run, err = c.Wait(ctx, id, 500*time.Millisecond)
	}
	switch {
	case err != nil:
		return "", err
	case in.Task != "":
		return showTask(ctx, c, id, in.Task)
	}
	r := &report{}
	r.WriteString(headline(run) + "\n")
	r.add("started by", run.StartedBy())
	r.add("at", strings.Join(run.Nodes, ", "))
	r.add("blocked", run.Blocked)
	r.add("branch", run.Branch)
	r.add("output", string(run.Output))
	if run.Error != nil {
		r.add("error", run.Error.Message)
	}
	if run.OverBudget {
		r.add("paused", "it has spent its budget, which only a person can raise")
	}
	if run.Unregistered && !run.Status.Ended() {
		r.add("waits", "its workflow is not registered")
	}
	for _, add := range []func(context.Context, *apiclient.Client, string, *report) error{s.addRequests, addTasks, addLog} {
		if err := add(ctx, c, id, r); err != nil {
			return "", err
		}
	}
	return r.String(), nil
}

func (s *server) addRequests(ctx context.Context, c *apiclient.Client, run string, r *report) error {
	open, err := c.Requests(ctx, view.RequestQuery{Run: run, Page: view.Page{Limit: maxRows}})
	for _, q := range open.Requests {
		label := "question " + q.ID + ", for a person to answer"
		if len(q.Approvers) > 0 {
			label = "question " + q.ID + ", for " + wire.Approvers(q.Approvers).String() + " to answer"
		}
		if q.Mode == wire.ModePermission {
			label = "permission request " + q.ID + ", for a person to grant"
		} else if s.MayAnswer && q.CannotAnswer == "" {
			label = "question " + q.ID + ", with the schema " + clip.Head(string(q.Schema), 600)
		}
		r.add(label, clip.Head(q.Prompt, 600))
	}
	if open.NextPageToken != "" {
		r.add("questions", "there are more")
	}
	return err
}

func addTasks(ctx context.Context, c *apiclient.Client, run string, r *report) error {
	for _, status := range []machine.TaskStatus{machine.TaskDeadLetter, machine.TaskWaiting} {
		list, err := c.Tasks(ctx, run, view.TaskQuery{Status: status, Page: view.Page{Limit: maxRows}})
		if err != nil {
			return err
		}
		for _, t := range list.Tasks {
			label := "task " + t.ID + " at " + t.Node
			r.add(label+" awaits the signal", t.Awaits)
			r.add(label+" waits for the child run", t.Calls)
			r.add(label+" failed", clip.Head(t.Error, 300))
		}
	}
	return nil
}

func addLog(ctx context.Context, c *apiclient.Client, run string, r *report) error {
	var last []view.LogEntry
	for page := (view.Page{Limit: 1000}); ; {
		log, err := c.Log(ctx, run, page)
		if err != nil {
			return err
		}
		last = append(last, log.Entries...)
		if last, page.Token = last[max(0, len(last)-maxRows):], log.NextPageToken; page.Token == "" {
			break
		}
	}
	for _, e := range last {
		label := strings.TrimSpace("log " + e.Task)
		if e.By != "" {
			label += " by " + e.By
		}
		r.add(label, clip.Head(e.Text, 300))
	}
	return nil
}

func showTask(ctx context.Context, c *apiclient.Client, run, id string) (string, error) {
	t, err := c.Task(ctx, run, id)
	if err != nil {
		return "", err
	}
	r := &report{}
	fmt.Fprintf(r, "task %s at %s: %s, attempt %d\n", t.ID, t.Node, t.Status, t.Attempt)
	r.add("error", t.Error)
	r.add("payload", string(t.Payload))
	r.add("result", string(t.Result))
	r.add("next", strings.Join(t.Next, ", "))
	r.add("child runs", strings.Join(t.Children, ", "))
	for _, session := range t.Sessions[max(0, len(t.Sessions)-maxRows):] {
		r.add("session of "+session.Agent, strings.TrimSpace(string(session.Outcome)+" "+clip.Head(session.Error, 300)))
	}
	return r.String(), nil
}
