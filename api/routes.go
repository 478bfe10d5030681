package api

import (
	"net/http"
	"reflect"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/labstack/echo/v4"

	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/view"
	"github.com/trellis-flow/trellis/internal/wire"
)

// route is one operation. The router and the OpenAPI document are both made from it.
type route struct {
	// role is the lowest that may call it, or public.
	role          view.Role
	method, path  string
	name, summary string
	parameters    []parameter
	body, reply   reflect.Type
	// The body must also fit one of needs, if there are any.
	needs []*jsonschema.Schema
	// statuses are those of success; the first is the usual one.
	statuses []int
	// untimed has no time limit; stream replies with server-sent events.
	untimed, stream bool
	// proxied says that a plugin chooses the bodies and the status.
	proxied bool
	// foreignQuery says that a plugin or a provider chooses the query's parameters.
	foreignQuery bool
	handle       echo.HandlerFunc
}

// Who may call a route. public is no role: it needs no token.
const (
	public   view.Role = "public"
	viewer             = view.RoleViewer
	answerer           = view.RoleAnswerer
	operator           = view.RoleOperator
	admin              = view.RoleAdmin
)

// restOfPath is the one parameter of a path that may hold slashes.
const restOfPath = "{path}"

// nothing is the body of a request or a reply that has none.
type nothing struct{}

func (s *server) routes() []route {
	text, boolean := &jsonschema.Schema{Type: "string"}, &jsonschema.Schema{Type: "boolean"}
	pages := with(
		query("limit", &jsonschema.Schema{Type: "integer", Minimum: new(1.0)}, "The most items in a page. More than 1000 gives 1000."),
		query("page_token", text, "The next_page_token of the page before."))
	resumable := with(query("after", text, "The id of the last event seen."),
		parameter{Name: "Last-Event-ID", In: "header", Schema: text, Description: "The same as after, and takes precedence."})
	routes := []route{
		op(s, public, "GET /health", "health", "Say that the host is alive", s.health),
		op(s, public, "GET /health/ready", "ready", "Say whether the host can use Temporal and the blob store", s.ready),
		raw(viewer, "GET /openapi.json", "openapi", "Describe the API", reflect.TypeFor[map[string]any](), s.openAPI),

		raw(public, "GET /sign-in", "followSignInLink", "Begin a browser's session and go to the dashboard", nil, s.followSignInLink,
			replies(http.StatusSeeOther), with(parameter{Name: "token", In: "query", Schema: text, Description: "The host's own token, or a named one.", Required: true})),
		op(s, public, "POST /session", "signIn", "Begin a browser's session", s.signIn),
		op(s, viewer, "GET /session", "checkSession", "Succeed if the caller is signed in", func(call, nothing) (nothing, error) { return nothing{}, nil }),
		op(s, viewer, "DELETE /session", "signOut", "End a browser's session", s.signOut),
		op(s, viewer, "GET /caller", "getCaller", "Say who the caller is", getCaller),
		op(s, public, "GET /oidc", "getSingleSignOn", "Say where single sign-on begins, if the host has it", s.singleSignOn),
		raw(public, "GET /oidc/start", "startSingleSignOn", "Send a browser to the provider", nil, s.startOIDC, replies(http.StatusSeeOther)),
		raw(public, "GET /oidc/callback", "finishSingleSignOn", "Begin the session of a browser that the provider has sent back", nil, s.finishOIDC,
			replies(http.StatusSeeOther), foreignQuery, with(query("code", text, "From the provider."), query("state", text, "From the provider."))),

		op(s, admin, "GET /tokens", "listTokens", "List the named tokens", s.listTokens),
		op(s, admin, "POST /tokens", "addToken", "Make a named token, and show it once", s.addToken, replies(http.StatusCreated)),
		op(s, admin, "DELETE /tokens/{name}", "deleteToken", "Delete a named token, and end its sessions", s.deleteToken),

		op(s, viewer, "GET /workflows", "listWorkflows", "List the registered workflows", s.listWorkflows),
		op(s, admin, "POST /workflows", "addWorkflow", "Load a target and register its workflow", s.addWorkflow, untimed, replies(http.StatusCreated, http.StatusOK),
			needsOneOf(1, "target"), with(query("replace", boolean, "Replace a workflow that has the same name, and then reply 200."))),
		op(s, viewer, "GET /workflows/{name}", "getWorkflow", "Describe a workflow", s.getWorkflow),
		op(s, admin, "PUT /workflows/{name}", "replaceWorkflow", "Load new code for a workflow", s.replaceWorkflow, untimed),
		op(s, admin, "DELETE /workflows/{name}", "removeWorkflow", "Unregister a workflow", s.removeWorkflow, untimed,
			with(query("persist", boolean, "Also delete the workflow from the settings file."))),
		op(s, viewer, "GET /workflows/{name}/source", "getSource", "Read a workflow's code", s.getSource),
		op(s, operator, "POST /workflows/{name}/runs", "submitRun", "Start a run, or return the one that has this id", s.submit,
			untimed, replies(http.StatusCreated, http.StatusOK)),

		op(s, viewer, "GET /runs", "listRuns", "List runs", paged(s.listRuns), pages, with(
			query("status", &jsonschema.Schema{Type: "array", Items: runStatus}, "States to select. Several may share one parameter, with commas between."),
			query("workflow", text, "A workflow's name."),
			query("q", text, "Words, or phrases in double quotes, each of which is to be found in the id, the title or the workflow's name."),
			query("workspace", text, "The absolute path of the run's workspace."),
			query("id_prefix", text, "The start of the id."),
			query("parent", text, "A run's id, for its children. With no parameter at all, child runs are left out."),
			query("forked_from", text, "A run's id, for its forks."))),
		op(s, viewer, "GET /runs/{id}", "getRun", "Read a run", s.getRun, untimed,
			with(query("wait", duration, "How long to wait for the run to end, such as 30s."))),
		op(s, operator, "PATCH /runs/{id}", "editRun", "Change a run's title or budget", s.editRun, needsOneOf(0, "title", "budget_usd")),
		op(s, operator, "DELETE /reserve", "freeReserve", "Give up the space that is held in reserve, if the disk is full", s.freeReserve),
		op(s, operator, "DELETE /runs/{id}", "deleteRun", "Cancel a run and delete all that it and its descendants stored", s.deleteRun, untimed),
		op(s, operator, "POST /runs/{id}/pause", "pauseRun", "Pause a run, which then starts no more work", s.verb(machine.Pause)),
		op(s, operator, "POST /runs/{id}/resume", "resumeRun", "Resume a paused run", s.verb(machine.Resume)),
		op(s, operator, "POST /runs/{id}/cancel", "cancelRun", "Cancel a run and its descendants", s.cancelRun),
		op(s, operator, "POST /runs/{id}/retry", "retryRun", "Retry the tasks that keep a run from completing", s.retryRun),
		op(s, operator, "POST /runs/{id}/signals", "signalRun", "Send a signal to a run", s.signal),
		op(s, operator, "POST /runs/{id}/rerun", "rerunNode", "Run a node again", s.rerunNode),
		op(s, operator, "POST /runs/{id}/position", "positionRun", "Move a run within its pool's queue", s.position),
		op(s, viewer, "GET /runs/{id}/graph", "getGraph", "Read a run's graph with the state of each node", s.getGraph),
		op(s, viewer, "GET /runs/{id}/log", "getLog", "Read a run's work log", paged(s.getLog), pages),
		op(s, viewer, "GET /runs/{id}/manifest", "getManifest", "Read a run's agent sessions and their cost", paged(s.getManifest), pages),
		op(s, viewer, "GET /runs/{id}/timeline", "getTimeline", "Read where the time of a run and its descendants went", s.getTimeline),
		op(s, viewer, "GET /runs/{id}/diff", "getDiff", "Read what a run or one of its tasks has changed in files", paged(s.getDiff), pages, untimed, with(
			query("task", text, "A task's id."), query("dir", text, "One of the reply's dirs."), query("path", text, "The path of one file."),
			query("stat", boolean, "Leave the patches out."))),

		op(s, viewer, "GET /runs/{id}/tasks", "listTasks", "List a run's tasks", paged(s.listTasks), pages, with(
			query("node", text, "A node's name."), query("status", taskStatus, "A task's state."))),
		op(s, viewer, "GET /runs/{id}/tasks/{task}", "getTask", "Read a task with its payload and result", s.getTask),
		op(s, operator, "POST /runs/{id}/tasks/{task}/retry", "retryTask", "Retry a failed or cancelled task", s.retryTask),
		op(s, operator, "POST /runs/{id}/tasks/{task}/messages", "steer", "Send a message to a task's agent session", s.steer),
		op(s, operator, "POST /runs/{id}/tasks/{task}/move", "moveTask", "Send a task's payload to another node", s.moveTask),
		op(s, operator, "POST /runs/{id}/tasks/{task}/fork", "forkRun", "Start a new run from the beginning of a task, or return the one that has this id", s.fork,
			untimed, replies(http.StatusCreated, http.StatusOK)),
		op(s, operator, "POST /runs/{id}/tasks/{task}/cancel", "cancelTask", "Cancel a task", s.verb(machine.CancelTask)),
		raw(viewer, "GET /runs/{id}/tasks/{task}/stream", "streamTranscript", "Stream a task's transcript", reflect.TypeFor[view.Chunk](), s.transcript,
			stream, resumable, with(query("follow", boolean, "False ends the stream with what is stored, not with the task."))),

		op(s, viewer, "GET /requests", "listRequests", "List the open requests, or a run's closed ones", paged(s.listRequests), pages,
			with(query("run", text, "A run's id, for its requests and its descendants'."),
				query("status", enum(view.StatusOpen, view.StatusClosed), "open by default. closed needs run."))),
		op(s, viewer, "GET /requests/{id}", "getRequest", "Read an open request", s.getRequest),
		op(s, answerer, "POST /requests/{id}/answer", "answerRequest", "Answer a request", s.answer),

		op(s, viewer, "GET /worktrees", "listWorktrees", "List the worktrees on disk", s.listWorktrees, untimed,
			with(query("run", text, "A run's id, for its worktrees and its descendants'. The run may have been deleted."))),
		op(s, operator, "POST /worktrees/remove", "removeWorktrees", "Remove worktrees and their branches", s.removeWorktrees, untimed, needsOneOf(1, "run", "path")),
		op(s, admin, "POST /prune", "prune", "Delete the runs that ended long ago, and all that they left", s.prune, untimed, needsOneOf(1, "older_than")),

		op(s, viewer, "GET /costs", "getCosts", "Sum up what agent sessions have cost", paged(s.getCosts), untimed, with(
			query("by", &jsonschema.Schema{Type: "array", Items: enum(view.CostGroups...)}, "What to group by. Several may share one parameter, with commas between."),
			query("since", text, "The first date, such as 2026-03-01, or a time in RFC 3339."),
			query("until", text, "The last date, or the first time that is left out."),
			query("timezone", text, "That of all dates, such as Europe/Berlin. UTC by default."),
			query("limit", &jsonschema.Schema{Type: "integer", Minimum: new(1.0)}, "Keep only this many rows, the dearest."))),

		op(s, viewer, "GET /agents", "listAgents", "List the host's agent profiles", func(call, nothing) (view.Agents, error) { return s.Agents, nil }),

		op(s, viewer, "GET /pools", "listPools", "List the pools", s.listPools),
		op(s, admin, "PUT /pools/{name}", "setPool", "Create or resize a pool", s.setPool),
		op(s, admin, "DELETE /pools/{name}", "deletePool", "Delete a pool that nothing uses", s.deletePool,
			with(query("persist", boolean, "Also delete the pool from the settings file. A pool that is in it is refused otherwise."))),

		op(s, viewer, "GET /schedules", "listSchedules", "List the schedules", s.listSchedules),
		op(s, viewer, "GET /schedules/{name}", "getSchedule", "Read a schedule", s.getSchedule),
		op(s, admin, "PUT /schedules/{name}", "putSchedule", "Create or replace a schedule", s.putSchedule),
		op(s, admin, "DELETE /schedules/{name}", "deleteSchedule", "Delete a schedule, and leave its runs", s.deleteSchedule),
		op(s, operator, "POST /schedules/{name}/run", "runSchedule", "Make a tick now, and say what came of it", s.runSchedule),
		op(s, operator, "POST /schedules/{name}/pause", "pauseSchedule", "Pause a schedule", s.pauseSchedule(true)),
		op(s, operator, "POST /schedules/{name}/resume", "resumeSchedule", "Resume a schedule", s.pauseSchedule(false)),

		op(s, viewer, "GET /deliveries", "listDeliveries", "List what webhooks have accepted in the last 30 days", paged(s.listDeliveries), pages,
			with(query("status", deliveryStatus, "A delivery's state."))),
		op(s, viewer, "GET /deliveries/{id}", "getDelivery", "Read a delivery", s.getDelivery),
		op(s, operator, "POST /deliveries/{id}/retry", "retryDelivery", "Try a delivery again that has not been handled", s.retryDelivery),

		op(s, viewer, "GET /notifications", "listNotifications", "List the channels, and the notifications that are failing", s.listNotifications),
		op(s, operator, "POST /notifications/{channel}/test", "testChannel", "Send a test notification", s.testChannel),

		op(s, viewer, "GET /plugins", "listPlugins", "List what the workflows' plugins declare", s.listPlugins),
		op(s, viewer, "GET /plugins/{workflow}", "getPlugin", "Describe a workflow's plugin", s.getPlugin),
		raw(viewer, "GET /plugins/{workflow}/panels/{name}", "readPanel", "Read what a panel shows", reflect.TypeFor[wire.PanelContent](), s.readPanel,
			untimed, with(query("run", text, "A run's id, unless the panel's scope is workflow."))),
		op(s, operator, "POST /plugins/{workflow}/actions/{name}", "doAction", "Run a plugin's action", s.doAction, untimed),
		raw(viewer, "GET /plugins/{workflow}/assets/{version}/"+restOfPath, "readAsset", "Read a plugin's file", nil, s.readAsset, proxied),

		raw(viewer, "GET /events", "streamEvents", "Stream events that say what has changed", reflect.TypeFor[view.Event](), s.events,
			stream, resumable, with(query("run", text, "A run's id, for the events of that run and its descendants only."))),
	}
	for method, role := range map[string]view.Role{"get": viewer, "post": operator, "put": operator, "patch": operator, "delete": operator} {
		pattern := strings.ToUpper(method) + " /plugins/{workflow}/routes/" + restOfPath
		routes = append(routes, raw(role, pattern, method+"PluginRoute", "Call a plugin's own route", nil, s.callRoute, proxied))
	}
	return routes
}

type routeOption func(*route)

func untimed(r *route)      { r.untimed = true }
func stream(r *route)       { r.stream, r.untimed = true, true }
func proxied(r *route)      { r.proxied, r.untimed, r.foreignQuery = true, true, true }
func foreignQuery(r *route) { r.foreignQuery = true }

func replies(statuses ...int) routeOption { return func(r *route) { r.statuses = statuses } }
func with(p ...parameter) routeOption {
	return func(r *route) { r.parameters = append(r.parameters, p...) }
}

// needsOneOf documents that the handler refuses a body in which all of these optional fields are null, absent or shorter than minLength.
func needsOneOf(minLength int, fields ...string) routeOption {
	return func(r *route) {
		for _, name := range fields {
			given := map[string]*jsonschema.Schema{name: {MinLength: &minLength, Not: &jsonschema.Schema{Type: "null"}}}
			r.needs = append(r.needs, &jsonschema.Schema{Required: []string{name}, Properties: given})
		}
	}
}

func query(name string, schema *jsonschema.Schema, description string) parameter {
	return parameter{Name: name, In: "query", Schema: schema, Description: description}
}

// raw is a route whose handler writes the reply.
func raw(role view.Role, pattern, name, summary string, reply reflect.Type, handle echo.HandlerFunc, options ...routeOption) route {
	r := route{role: role, name: name, summary: summary, reply: reply, statuses: []int{http.StatusOK}, handle: handle}
	r.method, r.path, _ = strings.Cut(pattern, " ")
	for _, apply := range options {
		apply(&r)
	}
	return r
}

// op is a route that takes and gives JSON. Its handler may set another of the route's statuses on the response.
func op[In, Out any](s *server, role view.Role, pattern, name, summary string, handle func(call, In) (Out, error), options ...routeOption) route {
	r := raw(role, pattern, name, summary, bodyType[Out](), nil, options...)
	if r.body = bodyType[In](); r.reply == nil {
		r.statuses = []int{http.StatusNoContent}
	}
	limit := s.MaxBody
	if role == public {
		limit = maxPublicBody
	}
	r.handle = func(c echo.Context) error {
		var in In
		if r.body != nil {
			if err := (call{c}).decode(&in, limit); err != nil {
				return err
			}
		}
		c.Response().Status = r.statuses[0]
		out, err := handle(call{c}, in)
		if err != nil {
			return err
		}
		if r.reply == nil {
			return c.NoContent(c.Response().Status)
		}
		return c.JSON(c.Response().Status, out)
	}
	return r
}

func bodyType[T any]() reflect.Type {
	if t := reflect.TypeFor[T](); t != reflect.TypeFor[nothing]() {
		return t
	}
	return nil
}
