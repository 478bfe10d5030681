package apiclient

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/trellis-flow/trellis/internal/view"
)

// Submit starts a run. With an ID that it has seen, the server returns that run instead.
func (c *Client) Submit(ctx context.Context, workflow string, s view.Submission) (view.Run, error) {
	run, _, err := c.SubmitOrGet(ctx, workflow, s)
	return run, err
}

// SubmitOrGet is Submit, and also reports whether the run is new.
func (c *Client) SubmitOrGet(ctx context.Context, workflow string, s view.Submission) (run view.Run, created bool, _ error) {
	return c.startOrGet(ctx, path("workflows", workflow, "runs"), s)
}

func (c *Client) startOrGet(ctx context.Context, route string, body any) (run view.Run, created bool, _ error) {
	resp, err := c.send(ctx, http.MethodPost, route, body)
	if err != nil {
		return run, false, err
	}
	defer resp.Body.Close()
	run, err = decode[view.Run](ctx, c, resp)
	return run, resp.StatusCode != http.StatusOK, err
}

// Runs returns a page of runs. Only an empty NextPageToken marks the last page.
func (c *Client) Runs(ctx context.Context, q view.RunQuery) (view.RunList, error) {
	states := make([]string, len(q.Status))
	for i, s := range q.Status {
		states[i] = string(s)
	}
	return get[view.RunList](ctx, c, "/runs"+query(q.Page,
		"status", strings.Join(states, ","), "workflow", q.Workflow, "q", q.Text, "id_prefix", q.IDPrefix, "workspace", q.Workspace, "parent", q.Parent, "forked_from", q.ForkedFrom))
}

// Resolve returns the id of the run that has this id or, failing that, of the only run whose id begins so.
func (c *Client) Resolve(ctx context.Context, prefix string) (string, error) {
	if prefix == "" {
		return "", view.Errorf(view.CodeNotFound, "the run's id is empty; `trellis ls` lists the runs")
	}
	const shown = 5
	list, err := c.Runs(ctx, view.RunQuery{IDPrefix: prefix, Page: view.Page{Limit: shown}})
	if err != nil {
		return "", err
	}
	var ids []string
	for _, r := range list.Runs {
		if r.ID == prefix {
			return prefix, nil
		}
		ids = append(ids, r.ID)
	}
	// The exact id may be on a later page, or too new for the list of a host that did not start it.
	if _, err := c.Graph(ctx, prefix); view.CodeOf(err) != view.CodeNotFound || len(ids) == 0 {
		return prefix, err
	}
	if len(ids) == 1 {
		return ids[0], nil
	}
	if list.NextPageToken != "" {
		ids = append(ids, "…")
	}
	return "", view.Errorf(view.CodeConflict, "several runs begin with %q: %s; give more of the id", prefix, strings.Join(ids, ", "))
}

// Run returns a run with its input and output.
func (c *Client) Run(ctx context.Context, id string) (view.Run, error) {
	return get[view.Run](ctx, c, path("runs", id))
}

// Root returns the first of a run's ancestors that still exists, or else the run itself.
func (c *Client) Root(ctx context.Context, run view.Run) (view.Run, error) {
	for run.Parent != nil {
		parent, err := c.Run(ctx, run.Parent.RunID)
		if view.CodeOf(err) == view.CodeNotFound {
			break
		} else if err != nil {
			return run, err
		}
		run = parent
	}
	return run, nil
}

// Wait returns a run once it has ended, or as it is after d.
func (c *Client) Wait(ctx context.Context, id string, d time.Duration) (view.Run, error) {
	return get[view.Run](ctx, c, path("runs", id)+query(view.Page{}, "wait", d.String()))
}

// Graph returns a run's graph with the state of each node.
func (c *Client) Graph(ctx context.Context, id string) (view.RunGraph, error) {
	return get[view.RunGraph](ctx, c, path("runs", id, "graph"))
}

// Tasks returns a page of a run's tasks.
func (c *Client) Tasks(ctx context.Context, id string, q view.TaskQuery) (view.TaskList, error) {
	return get[view.TaskList](ctx, c, path("runs", id, "tasks")+query(q.Page, "node", q.Node, "status", string(q.Status)))
}

// Task returns a task with its payload, result and sessions.
func (c *Client) Task(ctx context.Context, id, task string) (view.Task, error) {
	return get[view.Task](ctx, c, path("runs", id, "tasks", task))
}

// Timeline returns where a run's time went.
func (c *Client) Timeline(ctx context.Context, id string) (view.Timeline, error) {
	return get[view.Timeline](ctx, c, path("runs", id, "timeline"))
}

// Log returns a page of a run's work log. To follow it, pass the Cursor as the next page's token.
func (c *Client) Log(ctx context.Context, id string, page view.Page) (view.Log, error) {
	return get[view.Log](ctx, c, path("runs", id, "log")+query(page))
}

// Manifest returns the whole of a run's manifest.
func (c *Client) Manifest(ctx context.Context, id string) (view.Manifest, error) {
	all := view.Manifest{Sessions: []view.Session{}}
	for {
		page, err := get[view.Manifest](ctx, c, path("runs", id, "manifest")+query(view.Page{Token: all.NextPageToken}))
		if err != nil {
			return view.Manifest{}, err
		}
		page.Sessions = append(all.Sessions, page.Sessions...)
		if all = page; all.NextPageToken == "" {
			return all, nil
		}
	}
}

// Requests returns a page of open requests. Only an empty NextPageToken marks the last page.
func (c *Client) Requests(ctx context.Context, q view.RequestQuery) (view.RequestList, error) {
	status := ""
	if q.Closed {
		status = view.StatusClosed
	}
	return get[view.RequestList](ctx, c, "/requests"+query(q.Page, "run", q.Run, "status", status))
}

// Request returns an open request.
func (c *Client) Request(ctx context.Context, id string) (view.Request, error) {
	return get[view.Request](ctx, c, path("requests", id))
}

// Answer returns once value has been recorded as the answer to a request.
func (c *Client) Answer(ctx context.Context, request string, value json.RawMessage) (view.Answered, error) {
	return call[view.Answered](ctx, c, http.MethodPost, path("requests", request, "answer"), view.Answer{Value: value})
}

// Edit changes a run's title or budget.
func (c *Client) Edit(ctx context.Context, id string, e view.Edit) (view.Acted, error) {
	return call[view.Acted](ctx, c, http.MethodPatch, path("runs", id), e)
}

// Delete cancels a run if it is open, and deletes it with all that it stored.
func (c *Client) Delete(ctx context.Context, id string) error {
	_, err := call[struct{}](ctx, c, http.MethodDelete, path("runs", id), nil)
	return err
}

func (c *Client) act(ctx context.Context, body any, elems ...string) (view.Acted, error) {
	return call[view.Acted](ctx, c, http.MethodPost, "/runs"+path(elems...), body)
}

// Pause stops a run from starting more work.
func (c *Client) Pause(ctx context.Context, id string) (view.Acted, error) {
	return c.act(ctx, nil, id, "pause")
}

// Resume undoes Pause.
func (c *Client) Resume(ctx context.Context, id string) (view.Acted, error) {
	return c.act(ctx, nil, id, "resume")
}

// Cancel ends a run.
func (c *Client) Cancel(ctx context.Context, id string) (view.Acted, error) {
	return c.act(ctx, nil, id, "cancel")
}

// CancelByForce is Cancel without the Finally node, in the run and its descendants.
func (c *Client) CancelByForce(ctx context.Context, id string) (view.Acted, error) {
	return c.act(ctx, view.Cancellation{Force: true}, id, "cancel")
}

// Retry retries the tasks that keep a run from completing.
func (c *Client) Retry(ctx context.Context, id string, r view.RetryRun) (view.Acted, error) {
	return c.act(ctx, r, id, "retry")
}

// Signal returns once a run has stored a signal.
func (c *Client) Signal(ctx context.Context, id string, s view.Signal) (view.Signalled, error) {
	return call[view.Signalled](ctx, c, http.MethodPost, path("runs", id, "signals"), s)
}

// Rerun runs a node again with its last payload.
func (c *Client) Rerun(ctx context.Context, id, node string) (view.Acted, error) {
	return c.act(ctx, view.NodeChoice{Node: node}, id, "rerun")
}

// Position moves a run within its pool's queue; 0 is the front.
func (c *Client) Position(ctx context.Context, id string, index int) (view.Acted, error) {
	return c.act(ctx, view.Position{Index: &index}, id, "position")
}

// RetryTask retries a failed or cancelled task.
func (c *Client) RetryTask(ctx context.Context, id, task string) (view.Acted, error) {
	return c.act(ctx, nil, id, "tasks", task, "retry")
}

// RetryTaskWith is RetryTask with options.
func (c *Client) RetryTaskWith(ctx context.Context, id, task string, r view.Retry) (view.Acted, error) {
	return c.act(ctx, r, id, "tasks", task, "retry")
}

// Steer returns once a task's session has stored a message. With no task, it is the only one that has such a session.
func (c *Client) Steer(ctx context.Context, id, task string, m view.Message) (none view.Steered, _ error) {
	if task == "" {
		open, err := c.OpenSessions(ctx, id)
		if err != nil {
			return none, err
		}
		var tasks []string
		for _, s := range open {
			if slices.Contains([]string{"", s.Key, s.SessionID, s.Label, s.Agent}, m.Session) {
				tasks = append(tasks, s.TaskID)
			}
		}
		switch tasks = slices.Compact(tasks); {
		case len(tasks) == 0 && m.Session != "":
			return none, view.Errorf(view.CodeConflict, "run %s has no session %q under way", id, m.Session)
		case len(tasks) == 0:
			run, err := c.Run(ctx, id)
			var hint string
			if run.Children > 0 && !run.Status.Ended() {
				hint = "; for one of a child, name the child"
			}
			return none, cmp.Or[error](err, view.Errorf(view.CodeConflict, "run %s (%s) has no agent session under way%s", id, run.Status, hint))
		case len(tasks) > 1:
			return none, view.Errorf(view.CodeInvalid, "several tasks of run %s have a session under way; name one: %s", id, strings.Join(tasks[:min(len(tasks), 20)], ", "))
		}
		task = tasks[0]
	}
	return call[view.Steered](ctx, c, http.MethodPost, path("runs", id, "tasks", task, "messages"), m)
}

// OpenSessions returns a run's agent sessions that have yet to end.
func (c *Client) OpenSessions(ctx context.Context, id string) ([]view.Session, error) {
	m, err := c.Manifest(ctx, id)
	return slices.DeleteFunc(m.Sessions, func(s view.Session) bool { return !s.Outcome.Open() }), err
}

// MoveTask sends a task's payload to another node.
func (c *Client) MoveTask(ctx context.Context, id, task, node string) (view.Acted, error) {
	return c.act(ctx, view.Move{Node: node}, id, "tasks", task, "move")
}

// MoveTaskWithLoss is MoveTask for a node that takes only a part of the payload.
func (c *Client) MoveTaskWithLoss(ctx context.Context, id, task, node string) (view.Acted, error) {
	return c.act(ctx, view.Move{Node: node, AcceptLoss: true}, id, "tasks", task, "move")
}

// CancelTask ends one task.
func (c *Client) CancelTask(ctx context.Context, id, task string) (view.Acted, error) {
	return c.act(ctx, nil, id, "tasks", task, "cancel")
}
