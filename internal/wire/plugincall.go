package wire

import (
	"context"
	"encoding/json"
	"time"
)

// MaxPluginBody bounds, in bytes, what a plugin is sent in one call and what it replies.
const MaxPluginBody = 8 << 20

// Plugin is what a workflow declares with package plugin, without its code.
type Plugin struct {
	Panels   []Panel   `json:"panels,omitempty"`
	Actions  []Action  `json:"actions,omitempty"`
	Routes   []string  `json:"routes,omitempty"`
	Webhooks []Webhook `json:"webhooks,omitempty"`
	// Events holds CallRun and CallRequest, if they have handlers.
	Events []CallKind `json:"events,omitempty"`
	// Assets holds files by path, and AssetsVersion is their digest.
	Assets        map[string][]byte `json:"assets,omitempty"`
	AssetsVersion string            `json:"assets_version,omitempty"`
	// Timeout is the longest that any declaration has.
	Timeout time.Duration `json:"timeout"`
}

// Panel declares a panel.
type Panel struct {
	Placement
	Kind PanelKind `json:"kind"`
	// Script is the asset that holds a custom element.
	Script string `json:"script,omitempty"`
}

// PluginPath returns the path under which a host serves a workflow's plugin.
func PluginPath(workflow string) string { return "/api/plugins/" + workflow }

// PluginCode is a plugin's code, compiled in or behind a subprocess. It may be called concurrently.
type PluginCode interface {
	// CallPlugin runs one declaration. An error means that ctx ended or the code's process was lost.
	CallPlugin(ctx context.Context, call PluginCall, host PluginHost) (PluginReply, error)
}

// CallKind says what a PluginCall is for.
type CallKind string

// The kinds of call.
const (
	CallPanel   CallKind = "panel"
	CallAction  CallKind = "action"
	CallRoute   CallKind = "route"
	CallRun     CallKind = "run"
	CallRequest CallKind = "request"
	CallWebhook CallKind = "webhook"
)

// PluginCall has the fields that its Kind needs.
type PluginCall struct {
	Kind     CallKind        `json:"kind"`
	Name     string          `json:"name,omitempty"`
	Run      RunInfo         `json:"run,omitzero"`
	Input    json.RawMessage `json:"input,omitempty"`
	Question QuestionInfo    `json:"question,omitzero"`
	Request  HTTPRequest     `json:"request,omitzero"`
	Delivery WebhookRequest  `json:"delivery,omitzero"`
	Caller   PluginCaller    `json:"caller,omitzero"`
}

// PluginCaller is on whose behalf a declaration is called. Its queries pass that back to the host.
type PluginCaller struct {
	Name string `json:"name"`
	Role string `json:"role"`
	// Delivery is the host's id for the one that a webhook's handler is called with.
	Delivery string `json:"delivery,omitempty"`
}

// PluginReply has a Failure, Problems, or the field that goes with its call's kind.
type PluginReply struct {
	// Failure says what went wrong, and Stack where, after a panic.
	Failure string `json:"failure,omitempty"`
	Stack   string `json:"stack,omitempty"`
	// Final says that a webhook's Failure is not to be retried. Runs holds those that its handler has started or signalled.
	Final bool     `json:"final,omitempty"`
	Runs  []string `json:"runs,omitempty"`
	// Problems says why an action refused its input.
	Problems []InputProblem `json:"problems,omitempty"`

	// Content is a PanelContent.
	Content  json.RawMessage `json:"content,omitempty"`
	Message  string          `json:"message,omitempty"`
	Response HTTPResponse    `json:"response,omitzero"`
}

// InputProblem is a complaint about the part of an input that Path, a JSON Pointer, names.
type InputProblem struct {
	Path    string `json:"path"`
	Message string `json:"message"`
}

// HTTPRequest is a request to a plugin's route, without the caller's credentials.
type HTTPRequest struct {
	Method string              `json:"method"`
	Host   string              `json:"host"`
	URI    string              `json:"uri"`
	Header map[string][]string `json:"header"`
	Body   []byte              `json:"body,omitempty"`
}

// HTTPResponse is a route's reply.
type HTTPResponse struct {
	Status int                 `json:"status"`
	Header map[string][]string `json:"header,omitempty"`
	Body   []byte              `json:"body,omitempty"`
	// Unrouted says that no route took the request.
	Unrouted bool `json:"unrouted,omitempty"`
}

// RunInfo is a run as a plugin sees it.
type RunInfo struct {
	ID        string    `json:"id"`
	Title     string    `json:"title,omitempty"`
	Status    string    `json:"status"`
	Workspace string    `json:"workspace,omitempty"`
	Error     string    `json:"error,omitempty"`
	CostUSD   *float64  `json:"cost_usd,omitempty"`
	Created   time.Time `json:"created"`
	Ended     time.Time `json:"ended,omitzero"`
}

// QuestionInfo is an open request as a plugin sees it.
type QuestionInfo struct {
	ID      string   `json:"id"`
	Node    string   `json:"node"`
	Prompt  string   `json:"prompt"`
	Options []string `json:"options,omitempty"`
}

// PluginHost answers a plugin's queries, which reach the runs of its own workflow only.
type PluginHost func(ctx context.Context, q PluginQuery) (PluginAnswer, error)

// QueryKind says what a PluginQuery asks for.
type QueryKind string

// The kinds of query. The first three are answered with Runs, the others with Values.
const (
	QueryRun     QueryKind = "run"
	QueryRecent  QueryKind = "recent"
	QuerySubmit  QueryKind = "submit"
	QueryInput   QueryKind = "input"
	QueryOutput  QueryKind = "output"
	QueryResults QueryKind = "results"
	// QuerySubmitWith is QuerySubmit with Worktree, BudgetUSD or Trigger, which an older host would ignore.
	QuerySubmitWith QueryKind = "submit_with"
	// QuerySignal has Input as its value.
	QuerySignal QueryKind = "signal"
)

// PluginQuery has the fields that its Kind needs.
type PluginQuery struct {
	Kind      QueryKind       `json:"kind"`
	Run       string          `json:"run,omitempty"`
	Node      string          `json:"node,omitempty"`
	Limit     int             `json:"limit,omitempty"`
	Input     json.RawMessage `json:"input,omitempty"`
	Title     string          `json:"title,omitempty"`
	Workspace string          `json:"workspace,omitempty"`
	Worktree  bool            `json:"worktree,omitempty"`
	BudgetUSD *float64        `json:"budget_usd,omitempty"`
	Trigger   Trigger         `json:"trigger,omitzero"`
	// Key and ID are a signal's.
	Key string `json:"key,omitempty"`
	ID  string `json:"id,omitempty"`
	// Caller is that of the call. A program of the first release leaves it out.
	Caller PluginCaller `json:"caller,omitzero"`
}

// PluginAnswer answers a PluginQuery.
type PluginAnswer struct {
	// Missing says that the workflow has no such run, and Ended that the run takes no more signals.
	Ended   bool `json:"ended,omitempty"`
	Missing bool `json:"missing,omitempty"`
	// Refused says why a delivery's submission is not worth another try.
	Refused string            `json:"refused,omitempty"`
	Runs    []RunInfo         `json:"runs,omitempty"`
	Values  []json.RawMessage `json:"values,omitempty"`
}
