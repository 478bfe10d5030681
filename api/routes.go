package api

import (
	"net/http"
	"reflect"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/view"
	"github.com/trellis-flow/trellis/internal/wire"
)

// route is one operation. The router and the OpenAPI document are both made from it.
type route struct {
	method, path  string
	name, summary string
	query         []parameter
	body, reply   reflect.Type
	// statuses are those of success; the first is the usual one.
	statuses []int
	// public needs no token; patient has no time limit; stream replies with server-sent events.
	public, patient, stream bool
	// opaque says that a plugin chooses the bodies and the status.
	opaque bool
	handle echo.HandlerFunc
}

// restOfPath is the one parameter of a path that may hold slashes.
const restOfPath = "{path}"

// parameter is a part of a query string.
type parameter struct{ name, kind, about string }

// nothing is the body of a request or a reply that has none.
type nothing struct{}

func (s *server) routes() []route {
	paged := with(
		parameter{"limit", "integer", "The most items in a page, up to 1000."},
		parameter{"page_token", "string", "The next_page_token of the page before."})
	after := parameter{"after", "string", "The id of the last event seen. The header Last-Event-ID takes precedence."}
	routes := []route{
		op(s, "GET /health", "health", "Say that the host is alive", s.health, public),
		op(s, "GET /health/ready", "ready", "Say whether the host can reach Temporal", s.ready, public),
		raw("GET /openapi.json", "openapi", "Describe the API", reflect.TypeFor[map[string]any](), s.openAPI),

		raw("GET /sign-in", "followSignInLink", "Set a browser's cookie and go to the dashboard", nil, s.followSignInLink,
			public, replies(http.StatusSeeOther), with(parameter{"token", "string", "The host's token."})),
		op(s, "POST /session", "signIn", "Set a browser's cookie", s.signIn, public),
		op(s, "GET /session", "checkSession", "Succeed if the caller is admitted", func(call, nothing) (nothing, error) { return nothing{}, nil }),
		op(s, "DELETE /session", "signOut", "Clear a browser's cookie", s.signOut),

		op(s, "GET /workflows", "listWorkflows", "List the registered workflows", s.listWorkflows),
		op(s, "POST /workflows", "addWorkflow", "Load a target and register its workflow", s.addWorkflow, patient, replies(http.StatusCreated, http.StatusOK),
			with(parameter{"replace", "boolean", "Replace a workflow that has the same name, and then reply 200."})),
		op(s, "GET /workflows/{name}", "getWorkflow", "Describe a workflow", s.getWorkflow),
		op(s, "PUT /workflows/{name}", "replaceWorkflow", "Load new code for a workflow", s.replaceWorkflow, patient),
		op(s, "DELETE /workflows/{name}", "removeWorkflow", "Unregister a workflow", s.removeWorkflow, patient,
			with(parameter{"persist", "boolean", "Also delete the workflow's row from the settings file."})),
		op(s, "GET /workflows/{name}/source", "getSource", "Read a workflow's code", s.getSource),
		op(s, "POST /workflows/{name}/runs", "submitRun", "Start a run, or return the one that has this id", s.submit,
			replies(http.StatusCreated, http.StatusOK)),

		op(s, "GET /runs", "listRuns", "List runs", s.listRuns, paged, with(
			parameter{"status", "string", "One state, or several with commas between."},
			parameter{"workflow", "string", "A workflow's name."},
			parameter{"q", "string", "Text to find in the id, the title or the workflow's name."},
			parameter{"workspace", "string", "The absolute path of the run's workspace."},
			parameter{"id_prefix", "string", "The start of the id."})),
		op(s, "GET /runs/{id}", "getRun", "Read a run", s.getRun, patient,
			with(parameter{"wait", "string", "How long to wait for the run to end, such as 30s."})),
		op(s, "PATCH /runs/{id}", "editRun", "Change a run's title or budget", s.editRun),
		op(s, "DELETE /runs/{id}", "deleteRun", "Cancel a run and delete all that it stored", s.deleteRun),
		op(s, "POST /runs/{id}/pause", "pauseRun", "Start no more work", s.verb(machine.Pause)),
		op(s, "POST /runs/{id}/resume", "resumeRun", "Go on after a pause", s.verb(machine.Resume)),
		op(s, "POST /runs/{id}/cancel", "cancelRun", "End a run", s.verb(machine.Cancel)),
		op(s, "POST /runs/{id}/rerun", "rerunNode", "Run a node again", s.verbAtNode(machine.Rerun)),
		op(s, "POST /runs/{id}/position", "positionRun", "Move a run within its pool's queue", s.position),
		op(s, "GET /runs/{id}/graph", "getGraph", "Read a run's graph with the state of each node", s.getGraph),
		op(s, "GET /runs/{id}/log", "getLog", "Read a run's work log", s.getLog, paged),
		op(s, "GET /runs/{id}/manifest", "getManifest", "Read a run's agent sessions and their cost", s.getManifest, paged),

		op(s, "GET /runs/{id}/tasks", "listTasks", "List a run's tasks", s.listTasks, paged, with(
			parameter{"node", "string", "A node's name."}, parameter{"status", "string", "A task's state."})),
		op(s, "GET /runs/{id}/tasks/{task}", "getTask", "Read a task with its payload and result", s.getTask),
		op(s, "POST /runs/{id}/tasks/{task}/retry", "retryTask", "Set a task going again", s.verb(machine.RetryTask)),
		op(s, "POST /runs/{id}/tasks/{task}/move", "moveTask", "Send a task's payload to another node", s.verbAtNode(machine.MoveTask)),
		op(s, "POST /runs/{id}/tasks/{task}/cancel", "cancelTask", "End a task", s.verb(machine.CancelTask)),
		raw("GET /runs/{id}/tasks/{task}/stream", "streamTranscript", "Stream a task's transcript", reflect.TypeFor[view.Chunk](), s.transcript,
			stream, with(after, parameter{"follow", "boolean", "False ends the stream with what is stored, not with the task."})),

		op(s, "GET /requests", "listRequests", "List the open requests", s.listRequests, paged, with(parameter{"run", "string", "A run's id."})),
		op(s, "GET /requests/{id}", "getRequest", "Read an open request", s.getRequest),
		op(s, "POST /requests/{id}/answer", "answerRequest", "Answer a request", s.answer),

		op(s, "GET /pools", "listPools", "List the pools", s.listPools),
		op(s, "PUT /pools/{name}", "setPool", "Create or resize a pool", s.setPool),

		op(s, "GET /plugins", "listPlugins", "List what the workflows' plugins declare", s.listPlugins),
		op(s, "GET /plugins/{workflow}", "getPlugin", "Describe a workflow's plugin", s.getPlugin),
		raw("GET /plugins/{workflow}/panels/{name}", "readPanel", "Read what a panel shows", reflect.TypeFor[wire.PanelContent](), s.readPanel,
			patient, with(parameter{"run", "string", "A run's id, unless the panel's scope is workflow."})),
		op(s, "POST /plugins/{workflow}/actions/{name}", "doAction", "Do an action", s.doAction, patient),
		raw("GET /plugins/{workflow}/assets/{version}/"+restOfPath, "readAsset", "Read a plugin's file", nil, s.readAsset, opaque),

		raw("GET /events", "streamEvents", "Stream hints of what has changed", reflect.TypeFor[view.Event](), s.events,
			stream, with(after, parameter{"run", "string", "A run's id, to hear of that run only."})),
	}
	for _, method := range []string{"get", "post", "put", "patch", "delete"} {
		pattern := strings.ToUpper(method) + " /plugins/{workflow}/routes/" + restOfPath
		routes = append(routes, raw(pattern, method+"PluginRoute", "Call a plugin's own route", nil, s.callRoute, opaque))
	}
	return routes
}

type trait func(*route)

func public(r *route)  { r.public = true }
func patient(r *route) { r.patient = true }
func stream(r *route)  { r.stream, r.patient = true, true }
func opaque(r *route)  { r.opaque, r.patient = true, true }

func replies(statuses ...int) trait { return func(r *route) { r.statuses = statuses } }
func with(query ...parameter) trait { return func(r *route) { r.query = append(r.query, query...) } }

// raw is a route whose handler writes the reply.
func raw(pattern, name, summary string, reply reflect.Type, handle echo.HandlerFunc, traits ...trait) route {
	r := route{name: name, summary: summary, reply: reply, statuses: []int{http.StatusOK}, handle: handle}
	r.method, r.path, _ = strings.Cut(pattern, " ")
	for _, apply := range traits {
		apply(&r)
	}
	return r
}

// op is a route that takes and gives JSON. Its handler may set another of the route's statuses on the response.
func op[In, Out any](s *server, pattern, name, summary string, handle func(call, In) (Out, error), traits ...trait) route {
	r := raw(pattern, name, summary, bodyType[Out](), nil, traits...)
	if r.body = bodyType[In](); r.reply == nil {
		r.statuses = []int{http.StatusNoContent}
	}
	limit := s.MaxBody
	if r.public {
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
