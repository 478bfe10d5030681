package api

import (
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/view"
)

func (s *server) submit(c call, in view.Submission) (view.Run, error) {
	if in.Workspace != "" && !view.CallerOf(c.ctx()).Role.Allows(view.RoleAdmin) && !s.Sandbox.Opens(in.Workspace) {
		return view.Run{}, view.Errorf(view.CodeForbidden,
			"agents write where a run starts, so only an admin may choose the workspace %q; leave it out, or have it added to workspaces under [sandbox]", in.Workspace)
	}
	ctx, cancel := c.ctx(), func() {}
	if !in.Worktree { // a large repository takes its time to check out
		ctx, cancel = context.WithTimeout(ctx, callTimeout)
	}
	defer cancel()
	return c.started(s.Runs.Submit(ctx, c.path("name"), in))
}

// started replies with a run that is new, or that the request's id had already started.
func (c call) started(run view.Run, created bool, err error) (view.Run, error) {
	if !created {
		c.Response().Status = http.StatusOK
	}
	if err == nil {
		c.Response().Header().Set("Location", prefix+"/runs/"+run.ID)
	}
	return run, err
}

func (s *server) listRuns(c call, page view.Page) (view.RunList, error) {
	q := view.RunQuery{Page: page, Workflow: c.QueryParam("workflow"), Text: c.QueryParam("q"), IDPrefix: c.QueryParam("id_prefix"), Workspace: c.QueryParam("workspace")}
	q.Parent, q.ForkedFrom = c.QueryParam("parent"), c.QueryParam("forked_from")
	for status := range strings.FieldsFuncSeq(strings.Join(c.QueryParams()["status"], ","), func(r rune) bool { return r == ',' }) {
		q.Status = append(q.Status, machine.RunStatus(status))
	}
	return s.Runs.List(c.ctx(), q)
}

func (s *server) getRun(c call, _ nothing) (view.Run, error) {
	if text := c.QueryParam("wait"); text != "" {
		wait, err := time.ParseDuration(text)
		if err != nil || wait < 0 {
			return view.Run{}, view.Errorf(view.CodeBadRequest, "wait is %q; it must be a duration, such as 30s or 2m", text)
		}
		ctx, stop := s.untilStopping(c.ctx())
		defer stop()
		ctx, cancel := context.WithTimeout(ctx, wait)
		defer cancel()
		if run, err := s.Runs.Wait(ctx, c.path("id")); err == nil || ctx.Err() == nil {
			return run, err
		}
	}
	ctx, cancel := context.WithTimeout(c.ctx(), callTimeout)
	defer cancel()
	return s.Runs.Get(ctx, c.path("id"))
}

func (s *server) editRun(c call, in view.Edit) (view.Acted, error) {
	if in == (view.Edit{}) {
		return view.Acted{}, errMissing("title and no budget_usd", `{"budget_usd": 5}`)
	}
	return s.Runs.Act(c.ctx(), c.path("id"), machine.Command{Verb: machine.Edit, Title: in.Title, BudgetUSD: in.BudgetUSD})
}

func (s *server) deleteRun(c call, _ nothing) (nothing, error) {
	return nothing{}, s.Runs.Delete(c.ctx(), c.path("id"))
}

func (s *server) verb(v machine.Verb) func(call, nothing) (view.Acted, error) {
	return func(c call, _ nothing) (view.Acted, error) {
		return s.Runs.Act(c.ctx(), c.path("id"), machine.Command{Verb: v, Task: c.path("task")})
	}
}

func (s *server) cancelRun(c call, in view.Cancellation) (view.Acted, error) {
	return s.Runs.Act(c.ctx(), c.path("id"), machine.Command{Verb: machine.Cancel, Force: in.Force})
}

func (s *server) retryRun(c call, in view.RetryRun) (view.Acted, error) {
	return s.Runs.Act(c.ctx(), c.path("id"), machine.Command{Verb: machine.RetryRun, Tolerated: in.Tolerated, AcceptLoss: in.AcceptLoss})
}

func (s *server) signal(c call, in view.Signal) (view.Signalled, error) {
	return s.Runs.Signal(c.ctx(), c.path("id"), in)
}

func (s *server) retryTask(c call, in view.Retry) (view.Acted, error) {
	return s.Runs.Retry(c.ctx(), c.path("id"), c.path("task"), in)
}

func (s *server) steer(c call, in view.Message) (view.Steered, error) {
	return s.Runs.Steer(c.ctx(), c.path("id"), c.path("task"), in)
}

func (s *server) moveTask(c call, in view.Move) (view.Acted, error) {
	return s.actAtNode(c, in.ID, machine.Command{Verb: machine.MoveTask, Task: c.path("task"), Node: in.Node, AcceptLoss: in.AcceptLoss})
}

func (s *server) rerunNode(c call, in view.NodeChoice) (view.Acted, error) {
	return s.actAtNode(c, in.ID, machine.Command{Verb: machine.Rerun, Node: in.Node})
}

func (s *server) actAtNode(c call, id string, command machine.Command) (view.Acted, error) {
	if command.Node == "" {
		return view.Acted{}, errMissing("node", `{"node": "review"}`)
	}
	return s.Runs.ActOnce(c.ctx(), c.path("id"), id, command)
}

func (s *server) position(c call, in view.Position) (view.Acted, error) {
	if in.Index == nil {
		return view.Acted{}, errMissing("index", `{"index": 0}`)
	}
	return s.Runs.Position(c.ctx(), c.path("id"), *in.Index)
}

func (s *server) getGraph(c call, _ nothing) (view.RunGraph, error) {
	return s.Runs.Graph(c.ctx(), c.path("id"))
}

func (s *server) getLog(c call, page view.Page) (view.Log, error) {
	return s.Runs.Log(c.ctx(), c.path("id"), page)
}

func (s *server) getTimeline(c call, _ nothing) (view.Timeline, error) {
	return s.Runs.Timeline(c.ctx(), c.path("id"))
}

func (s *server) getManifest(c call, page view.Page) (view.Manifest, error) {
	return s.Runs.Manifest(c.ctx(), c.path("id"), page)
}

func (s *server) listTasks(c call, page view.Page) (view.TaskList, error) {
	q := view.TaskQuery{Page: page, Node: c.QueryParam("node"), Status: machine.TaskStatus(c.QueryParam("status"))}
	return s.Runs.Tasks(c.ctx(), c.path("id"), q)
}

func (s *server) getTask(c call, _ nothing) (view.Task, error) {
	return s.Runs.Task(c.ctx(), c.path("id"), c.path("task"))
}

func (s *server) listRequests(c call, page view.Page) (view.RequestList, error) {
	status := c.QueryParam("status")
	if status != "" && status != view.StatusOpen && status != view.StatusClosed {
		return view.RequestList{}, view.Errorf(view.CodeBadRequest, "status is %q; it must be open or closed", status)
	}
	return s.Runs.Requests(c.ctx(), view.RequestQuery{Page: page, Run: c.QueryParam("run"), Closed: status == view.StatusClosed})
}

func (s *server) getRequest(c call, _ nothing) (view.Request, error) {
	return s.Runs.Request(c.ctx(), c.path("id"))
}

func (s *server) answer(c call, in view.Answer) (view.Answered, error) {
	if len(in.Value) == 0 {
		return view.Answered{}, errMissing("value", `{"value": true}`)
	}
	return s.Runs.Answer(c.ctx(), c.path("id"), in.Value)
}
